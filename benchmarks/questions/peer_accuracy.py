"""Accuracy against skada, method by method. Needs the benchmark extra.

Every method gets the same preprocessed rows, and every adapter the same final classifier.
"""

import argparse
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import normalize

import skda

from ..helpers import peer
from ..helpers.common import Task, accuracy, office_caltech, preprocessed, reviews, show
from ..helpers.measure import isolated

LINEAR = {"n_components": 30, "kernel": "linear"}
#: skada's adapter, its parameters beyond the defaults, and skda's method of that kind.
ADAPTERS: dict[str, tuple[str, dict[str, Any], Any]] = {
    "TCA": ("TransferComponentAnalysis", LINEAR, skda.TCA()),
    "TJM": ("TransferJointMatching", LINEAR | {"max_iter": 10}, skda.TJM()),
    "CORAL": ("CORAL", {}, skda.CORAL()),
    "reweighting": ("DiscriminatorReweight", {}, skda.ImportanceWeightedClassifier()),
    "KMM": ("KMMReweight", {}, skda.ImportanceWeightedClassifier(method="kmm")),
    "KLIEP": ("KLIEPReweight", {"gamma": 0.5}, skda.ImportanceWeightedClassifier(method="kliep")),
    "JDOT": ("JDOTClassifier", {"n_iter_max": 10}, skda.JDOTClassifier()),
    "subspace alignment": ("SubspaceAlignment", {"n_components": 30}, skda.SubspaceAlignment()),
    "linear OT": ("LinearOTMapping", {}, skda.OptimalTransport()),
    "entropic OT": ("EntropicOTMapping", {"reg_e": 0.05}, skda.OptimalTransport("entropic")),
}
CLASSIFIERS = {"1-NN": KNeighborsClassifier(1), "logistic": LogisticRegression(max_iter=1000)}


def unit_length(task: Task, width: int) -> Task:
    """``preprocessed``, on the columns most often not zero in both domains, with unit rows."""
    used = sum(np.ravel((X != 0).sum(axis=0)) for X in (task.X, task.X_target))
    keep = np.sort(np.argsort(-used, kind="stable")[:width])
    task = preprocessed(task._replace(X=task.X[:, keep], X_target=task.X_target[:, keep]))
    # In float32, skada's TJM stops on a matrix that is not positive definite.
    X, X_target = (normalize(rows.astype(np.float64)) for rows in (task.X, task.X_target))
    return task._replace(X=X, X_target=X_target)


def table(tasks: list[Task], classifiers: list[str], methods: list[str]) -> pd.DataFrame:
    def mean(*steps: Any) -> float:
        return float(np.mean([accuracy(skda.make_pipeline(*steps), task) for task in tasks]))

    rows: dict[str, dict[str, float]] = {name: {} for name in ["no adaptation", *methods]}
    for kind in classifiers:
        last = CLASSIFIERS[kind]
        ours = f"skda, {kind}"
        theirs = f"skada, {kind}"
        rows["no adaptation"] |= dict.fromkeys([theirs, ours], mean(last))
        for name in methods:
            adapter, params, own = ADAPTERS[name]
            if is_classifier(own) and kind == "1-NN":  # It takes no weights.
                continue
            rows[name][theirs] = isolated(peer.shallow, adapter, params, last, tasks)["accuracy"]
            steps = [own.set_params(estimator=last)] if is_classifier(own) else [own, last]
            rows[name][ours] = mean(*steps)
    return pd.DataFrame(rows).T


TOY = "--data surf --classifiers logistic --methods TCA"


def main() -> None:
    sets = {"surf": office_caltech, "reviews": reviews}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", nargs="+", choices=sets, default=list(sets))
    parser.add_argument("--classifiers", nargs="+", choices=CLASSIFIERS, default=list(CLASSIFIERS))
    parser.add_argument("--methods", nargs="+", choices=ADAPTERS, default=list(ADAPTERS))
    parser.add_argument("--every", type=int, default=1, help="take every n-th task")
    parser.add_argument("--width", type=int, default=2000, help="skada's CORAL and OT are cubic")
    args = parser.parse_args()
    for name in args.data:
        tasks = [unit_length(task, args.width) for task in list(sets[name]())[:: args.every]]
        names = " ".join(task.name for task in tasks)
        show(
            f"{name}: mean target accuracy (%) on {names}",
            table(tasks, args.classifiers, args.methods),
        )

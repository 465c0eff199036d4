"""How much accuracy does a search lose against the best of its pool, with few labels or none?"""

import argparse
import warnings
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from joblib import Memory, Parallel, delayed
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import Normalizer, StandardScaler

import skda
from skda import make_pipeline
from skda.model_selection import make_target_scorer
from skda.model_selection._search import margins

from ..helpers.common import Task, office_caltech, reviews, show
from ..helpers.options import data_folder, shortened
from ..helpers.table_tasks import classification, encoded

METHODS = ["committee", "reverse", "importance", "information", "source"]
DEFAULT = "DTN"


def plausible() -> dict[str, Any]:
    """Settings that a user might put in a grid."""
    last = {
        "source only": skda.SourceOnlyClassifier(random_state=0),
        "RLS": skda.RLSClassifier(),
        "ARRLS": skda.ARRLSClassifier(),
        DEFAULT: skda.DTNClassifier(random_state=0),
        **{f"DTN, {v}": skda.DTNClassifier(lam=v, mu=v, random_state=0) for v in (0, 3000)},
        **{f"DSAN, {v}": skda.DSANClassifier(lam=v, random_state=0) for v in (0.5, 50)},
    }
    return {name: make_pipeline(StandardScaler(), model) for name, model in last.items()}


def mixed() -> dict[str, Any]:
    """Deep and shallow settings, good and bad. The networks are small to keep the run short."""
    deep = {"hidden_layer_sizes": 64, "max_steps": 300, "lr": 0.002, "random_state": 0}
    nearest = KNeighborsClassifier(1)
    scale = [Normalizer("l1"), skda.DomainScaler()]
    kernel = {"solver": "scalable", "n_landmarks": 600}
    steps = {
        "source only": [skda.SourceOnlyClassifier(**deep)],
        "DTN": [skda.DTNClassifier(**deep)],
        "DTN, scaled": [*scale, skda.DTNClassifier(**deep)],
        "DTN, lam=1000": [skda.DTNClassifier(lam=1000, **deep)],
        "DSAN, no dropout": [*scale, skda.DSANClassifier(input_dropout=0, **deep)],
        "1-NN": [nearest],
        "logistic": [Normalizer(), LogisticRegression(C=10)],
        "TCA": [*scale, skda.TCA(), nearest],
        "TCA, 2 components": [skda.TCA(2), nearest],
        "ARRLS, linear": [*scale, skda.ARRLSClassifier(kernel="linear", sigma=1, max_rounds=3)],
        "RLS, narrow": [skda.RLSClassifier(bandwidth=0.2, **kernel)],
        "MEDA": [*scale, skda.MEDAClassifier(**kernel)],
    }
    return {name: make_pipeline(*chain) for name, chain in steps.items()}


POOLS = {"plausible": plausible, "mixed": mixed}


def tables() -> Iterator[Task]:
    for task in classification(data_folder()):
        cut = encoded(task._replace(X=task.X[:1000], X_target=task.X_target[:700]))
        yield Task(
            f"{task.data} {task.name}", cut.X, task.y[:1000], cut.X_target, task.y_target[:700]
        )


def fit(model: Any, X: Any, y: Any, X_target: Any) -> Any:
    return shortened(clone(model)).fit(X, y, X_target=X_target)


def measure(task: Task, pool: str, args: argparse.Namespace) -> dict[str, float]:
    """The points lost by each way of choosing. Rows whose labels it had are not scored."""
    warnings.simplefilter("ignore")
    X, X_target = (
        A.toarray().astype(np.float32) if sparse.issparse(A) and pool == "plausible" else A
        for A in (task.X, task.X_target)
    )
    y = task.y
    rows = np.arange(len(task.y))
    models = POOLS[pool]()
    cached_fit = Memory(args.cache, verbose=0).cache(fit)
    default = list(models).index(DEFAULT)
    whole = [cached_fit(model, X, y, X_target) for model in models.values()]
    predicted = [fitted.predict(X_target) for fitted in whole]
    hits = 100 * (np.array(predicted) == task.y_target)
    splits = [(rows, whole)]
    if args.folds > 1:
        splits = [
            (test, [cached_fit(model, X[train], y[train], X_target) for model in models.values()])
            for train, test in StratifiedKFold(args.folds, shuffle=True, random_state=0).split(X, y)
        ]
    lost = defaultdict(list)

    def choose(
        name: str, scorer: Any, accuracy: np.ndarray, splits: list[Any], n_labels: int = 0
    ) -> None:
        scores = np.array([[scorer(f, X[test], y[test]) for f in fits] for test, fits in splits])
        lost[f"{name}, highest score"].append(accuracy.max() - accuracy[scores.mean(0).argmax()])
        if scorer.method == "committee":
            # The rule of TargetGridSearchCV, on fits that all draws of the labels share.
            chosen = np.argmax(scores.mean(0) - margins(predicted, default, n_labels, True))
            lost[f"{name}, the search"].append(accuracy.max() - accuracy[chosen])

    accuracy = hits.mean(axis=1)
    lost["chance"] = accuracy.max() - accuracy
    lost["the default"] = accuracy.max() - accuracy[default]
    for method in args.methods:
        choose(method, make_target_scorer(X_target, method), accuracy, splits)
    rng = np.random.default_rng(0)
    for count in np.repeat(args.labels, args.draws):
        known = rng.choice(hits.shape[1], count, replace=False)
        labels = {"X_target_labeled": X_target[known], "y_target_labeled": task.y_target[known]}
        accuracy = np.delete(hits, known, axis=1).mean(axis=1)
        seen = hits[:, known].sum(axis=1)
        lost[f"{count} labels, hits alone"].append(
            accuracy.max() - accuracy[seen == seen.max()].mean()
        )
        scorer = make_target_scorer(X_target, **labels)
        choose(f"{count} labels", scorer, accuracy, [(rows, whole)], count)
    return {name: float(np.mean(points)) for name, points in lost.items()}


TOY = "--data surf --pools plausible --labels 20 --draws 1"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--data", nargs="*", choices=["surf", "reviews", "tables"], default=["surf", "reviews"]
    )
    parser.add_argument("--pools", nargs="+", choices=POOLS, default=list(POOLS))
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS[:1])
    parser.add_argument("--folds", type=int, default=1, help="1 fits once; only the committee can")
    parser.add_argument("--labels", nargs="*", type=int, default=[20, 50])
    parser.add_argument("--draws", type=int, default=5)
    parser.add_argument("--every", type=int, default=1, help="take every n-th task of --data")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--cache", help="a folder that keeps the pools' fits between runs")
    args = parser.parse_args()
    if args.folds == 1 and args.methods != METHODS[:1]:
        parser.error("methods other than the committee need --folds of 2 or more")
    loaders = {"surf": office_caltech, "reviews": reviews, "tables": tables}
    sets = {name: list(loaders[name]())[:: args.every] for name in args.data}
    for name, tasks in sets.items():
        for pool in args.pools:
            lost = pd.DataFrame(Parallel(args.jobs)(delayed(measure)(t, pool, args) for t in tasks))
            show(
                f"{name}, {len(tasks)} tasks, {pool} pool: points lost", lost.agg(["mean", "max"]).T
            )

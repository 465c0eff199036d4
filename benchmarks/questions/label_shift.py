"""Targets whose classes are not the source's: other proportions, fewer classes, or new ones."""

import argparse
import warnings
from collections.abc import Iterator
from itertools import permutations, product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression

import skda

from ..helpers import shift_tasks
from ..helpers.common import Task, accuracy, arrow, office_caltech, office_caltech_domains, show
from ..helpers.options import data_folder
from .images import office31_tasks
from .tables import auto, plain

DATA = ["surf", "decaf", "office31", "digits", "emg", "bearings"]
TARGETS = {
    "as it is": lambda task: task,
    "partial": shift_tasks.partial,
    "skewed": shift_tasks.skewed,
    "long tail": shift_tasks.long_tailed,
}
#: Each method, and the same model without adaptation.
BASELINES = dict.fromkeys(["DTN", "DSAN", "adapt"], "SourceOnly")
BASELINES |= dict.fromkeys(["ARRLS", "MEDA", "SPL", "AutoAdapt"], "RLS")


def load(data: str, folder: Path) -> list[Task]:
    if data == "office31":
        return office31_tasks()
    if data == "decaf":
        domains = {
            k: v
            for k, v in office_caltech_domains("decaf6", False).items()
            if k in ("dslr", "webcam")
        }
        return [Task(arrow(s, t), *domains[s], *domains[t]) for s, t in permutations(domains, 2)]
    if data == "digits":
        return [Task(data, *skda.datasets.load_shifted_digits(return_X_y=True))]
    signals = {"emg": shift_tasks.muscles, "bearings": shift_tasks.bearings}
    return list(office_caltech() if data == "surf" else signals[data](folder))


def as_vectors(task: Task) -> Task:
    if task.X.ndim == 2:
        return task
    return task._replace(
        X=shift_tasks.band_powers(task.X), X_target=shift_tasks.band_powers(task.X_target)
    )


def run(task: Task, methods: list[str], targets: list[str], seed: int) -> dict[str, Any]:
    """Networks take raw signals, and the others band powers. ``adapt`` never sees the source."""
    warnings.simplefilter("ignore")
    names = dict.fromkeys([*(BASELINES[method] for method in methods), *methods])
    if "adapt" in names:
        shipped = skda.SourceOnlyClassifier(random_state=seed).fit(task.X, task.y)
    found: dict[str, Any] = {}
    for target, name in product(targets, names):
        rows = TARGETS[target](task)
        scores = found.setdefault(target, {})
        if name == "adapt":
            scores["shipped"] = 100 * shipped.score(rows.X_target, rows.y_target)
            scores[name] = 100 * shipped.adapt(rows.X_target).score(rows.X_target, rows.y_target)
            continue
        model = getattr(skda, f"{name}Classifier")()
        model.set_params(**{"random_state": seed} if hasattr(model, "random_state") else {})
        scores[name] = accuracy(model, rows if hasattr(model, "module") else as_vectors(rows))
    return found


def proportions(tasks: dict[str, list[Task]], args: argparse.Namespace) -> None:
    keys = [
        (data, task, seed) for data in tasks for task in tasks[data] for seed in range(args.seeds)
    ]
    runs = Parallel(args.jobs)(
        delayed(run)(task, args.methods, args.targets, seed) for _, task, seed in keys
    )
    results = pd.concat(
        {(d, t.name, s): pd.DataFrame(r).T for (d, t, s), r in zip(keys, runs, strict=True)}
    )
    results = (
        results.groupby(level=[3, 0, 1], sort=False).mean().rename_axis(["target", "data", "task"])
    )
    before = pd.DataFrame(
        {m: results["shipped" if m == "adapt" else BASELINES[m]] for m in args.methods}
    )
    gains = results[args.methods] - before
    show("Accuracy (%) on each task", results, 1)
    show("Accuracy (%)", results.groupby(["target", "data"]).mean(), 1)
    show("Mean gain over the unadapted model", gains.groupby("target").mean(), 1)
    show(
        f"Tasks of {sum(map(len, tasks.values()))} that lose over 5 points",
        (gains < -5).groupby("target").sum(),
    )
    show(
        "Worst gain where the unadapted model scores over 90",
        gains[before > 90].groupby("target").min(),
        1,
    )


def with_new_classes(task: Task, seed: int) -> dict[str, float]:
    warnings.simplefilter("ignore")
    task = as_vectors(task)
    found = {}
    for rows in task, shift_tasks.open_set(task):
        classes, y = np.unique(rows.y, return_inverse=True)
        model = skda.AutoAdaptClassifier(preset="fast", unknown_label=-1, random_state=seed)
        predicted = model.fit(rows.X, y, X_target=rows.X_target).predict(rows.X_target)
        if (known := np.isin(rows.y_target, classes)).all():
            found["flagged where nothing is new"] = np.mean(predicted == -1)
            continue
        hits = predicted == np.where(known, np.searchsorted(classes, rows.y_target), -1)
        right = hits[known].mean()
        caught = hits[~known].mean()
        found |= {
            "known": right,
            "caught": caught,
            "harmonic mean": 2 * right * caught / (right + caught),
        }
        found |= {"accuracy": hits.mean(), "estimate": model.report_.estimated_accuracy}
    return found


def open_set(tasks: dict[str, list[Task]], args: argparse.Namespace) -> None:
    keys = [
        (data, task, seed) for data in tasks for task in tasks[data] for seed in range(args.seeds)
    ]
    runs = Parallel(args.jobs)(delayed(with_new_classes)(task, seed) for _, task, seed in keys)
    means = 100 * pd.DataFrame(runs, [key[0] for key in keys]).groupby(level=0).mean()
    show("A source that lacks every fourth class (%)", pd.concat([means, means.agg(["mean"])]), 1)


def on_table(task: Any, seed: int) -> dict[str, float]:
    warnings.simplefilter("ignore")
    models = {"plain": plain(seed).fit(task.X, task.y), "AutoAdapt": auto(task, seed)}
    return {name: 100 * model.score(task.X_target, task.y_target) for name, model in models.items()}


def on_text(task: Task, seed: int) -> dict[str, float]:
    warnings.simplefilter("ignore")
    words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True).fit(task.X)
    task = task._replace(X=words.transform(task.X), X_target=words.transform(task.X_target))
    logistic = LogisticRegression(C=10, max_iter=1000).fit(task.X, task.y)
    return {
        "plain": 100 * logistic.score(task.X_target, task.y_target),
        "AutoAdapt": accuracy(skda.AutoAdaptClassifier(random_state=seed), task),
    }


def against_plain(title: str, score: Any, tasks: Iterator[Any], args: argparse.Namespace) -> None:
    keys = list(product(tasks, range(args.seeds)))
    runs = Parallel(args.jobs)(delayed(score)(*key) for key in keys)
    names = [f"{getattr(task, 'data', '')} {task.name}".strip() for task, _ in keys]
    table = pd.DataFrame(runs, names).groupby(level=0, sort=False).mean()
    table["gain"] = table["AutoAdapt"] - table["plain"]
    show(title, pd.concat([table, table.agg(["mean", "min"])]), 1)


TOY = "--parts proportions open sites --data surf --methods ARRLS --targets partial"


def main() -> None:
    parts = ["proportions", "open", "sites", "text"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--data", nargs="+", choices=DATA, default=DATA)
    parser.add_argument("--methods", nargs="+", choices=BASELINES, default=list(BASELINES))
    parser.add_argument("--targets", nargs="+", choices=TARGETS, default=list(TARGETS))
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--jobs", type=int, default=1)
    args = parser.parse_args()
    needed = args.data if {"proportions", "open"} & set(args.parts) else []
    tasks = {data: load(data, data_folder()) for data in needed}
    if "proportions" in args.parts:
        proportions(tasks, args)
    if "open" in args.parts:
        open_set(tasks, args)
    if "sites" in args.parts:
        against_plain("Tables of several classes", on_table, shift_tasks.sites(data_folder()), args)
    if "text" in args.parts:
        against_plain(
            "TF-IDF, against logistic regression", on_text, shift_tasks.texts(data_folder()), args
        )

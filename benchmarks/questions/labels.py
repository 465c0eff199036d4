"""What a few target labels do for AutoAdaptClassifier, and whether its intervals hold.

Every figure is scored on the target rows that were not labelled.
"""

import argparse
import copy
import time
import warnings
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.base import clone
from sklearn.model_selection import train_test_split
from sklearn.utils import _safe_indexing as take

from skda.model_selection import estimate_accuracy

from ..helpers.common import office_caltech, reviews, show
from ..helpers.options import data_folder
from ..helpers.table_tasks import TableTask, classification
from .images import office31_tasks
from .tables import auto, plain

#: A result is poor if it is this many points below what the model scores on the source.
POOR = 10


def judged(accuracy: float, estimate: float, low: float, high: float) -> dict[str, float]:
    figures = {
        "holds": low <= accuracy <= high,
        "width": high - low,
        "error": abs(estimate - accuracy),
    }
    return {name: 100.0 * value for name, value in ({"accuracy": accuracy} | figures).items()}


def with_labels(
    task: TableTask, fitted: Any, rows: np.ndarray, before: np.ndarray
) -> dict[str, float]:
    model = copy.copy(fitted)
    rest = np.setdiff1d(np.arange(len(before)), rows)
    start = time.perf_counter()
    if len(rows):
        model.update(take(task.X_target, rows), task.y_target[rows])
    seconds = time.perf_counter() - start
    report = model.report_
    X = take(task.X_target, rest)
    y = task.y_target[rest]
    sets = model.predict_set(X)
    accuracy = model.score(X, y)
    return judged(accuracy, report.estimated_accuracy, *report.accuracy_interval) | {
        "gain": 100 * (accuracy - np.mean(before[rest] == y)),
        "sets hold": 100 * np.mean(sets[np.arange(len(y)), np.searchsorted(model.classes_, y)]),
        "set size": sets.sum(axis=1).mean(),
        "warns": 100.0 * bool(report.warnings),
        "poor": 100.0 * (100 * (report.source_accuracy - accuracy) > POOR),
        "update / fit": seconds,
    }


def refitted_plain(task: TableTask, rows: np.ndarray, seed: int) -> dict[str, float]:
    X = pd.concat([task.X, task.X_target.iloc[rows]])
    y = np.r_[task.y, task.y_target[rows]]
    weight = np.repeat([1, 5], [len(task.y), len(rows)])
    model = plain(seed).fit(X, y, votingclassifier__sample_weight=weight)
    rest = np.setdiff1d(np.arange(len(task.y_target)), rows)
    return {"accuracy": 100 * model.score(task.X_target.iloc[rest], task.y_target[rest])}


def estimates_for_plain(task: TableTask, draws: dict[Any, np.ndarray]) -> list[dict[str, Any]]:
    X, X_held, y, y_held = train_test_split(task.X, task.y, random_state=0)
    model = clone(plain(0)).fit(X, y)
    results = []
    hits = model.predict(task.X_target) == task.y_target
    for (n, _), rows in draws.items():
        labels = {
            "X_target_labeled": task.X_target.iloc[rows],
            "y_target_labeled": task.y_target[rows],
        }
        found = estimate_accuracy(model, X_held, y_held, task.X_target, **labels if n else {})
        results.append(
            {"model": "estimate_accuracy of plain", "labels": n}
            | judged(np.delete(hits, rows).mean(), **found)
        )
    return results


def run(task: TableTask, counts: list[int], n_draws: int, with_plain: bool) -> list[dict[str, Any]]:
    warnings.simplefilter("ignore")
    start = time.perf_counter()
    model = auto(task, 0)
    seconds = time.perf_counter() - start
    before = model.predict(task.X_target)
    results = []
    draws = {
        (n, seed): np.random.default_rng(seed).choice(len(before), n, replace=False)
        for n in counts
        for seed in range(n_draws if n else 1)
    }
    for (n, seed), rows in draws.items():
        choices = {"auto, random rows": rows}
        if n == 20:
            choices["auto, suggested rows"] = model.suggest_labels(
                task.X_target, n, random_state=seed
            )
        for name, chosen in choices.items():
            results.append({"model": name, "labels": n} | with_labels(task, model, chosen, before))
            results[-1]["update / fit"] /= seconds
        if with_plain:
            results.append(
                {"model": "plain, refitted", "labels": n} | refitted_plain(task, rows, seed)
            )
    if with_plain:
        results += estimates_for_plain(task, draws)
    return [{"task": f"{task.data} {task.name}"} | result for result in results]


def summarize(name: str, results: pd.DataFrame) -> pd.DataFrame:
    tasks = results.groupby(["model", "labels", "task"]).mean()
    groups = tasks.groupby(["model", "labels"])
    table = groups.mean().assign(
        **{"worst gain": groups["gain"].min(), "update / fit": groups["update / fit"].max()}
    )
    show(f"{name}: means (%), and the largest time of update", table)
    unlabeled = tasks.loc["auto, random rows", 0]
    show(
        f"{name}: tasks with no labels", pd.crosstab(unlabeled["poor"] > 0, unlabeled["warns"] > 0)
    )
    return table


def draw(table: pd.DataFrame, path: str) -> None:
    import matplotlib.pyplot as plt

    figure, axes = plt.subplots(figsize=(6, 3.4), layout="constrained")
    names = {
        "auto, random rows": "AutoAdaptClassifier.update",
        "plain, refitted": "plain ensemble, refitted with the labels",
    }
    for key, label in names.items():
        axes.plot(table.loc[key, "accuracy"], marker="o", label=label)
    axes.set(xlabel="labelled target rows", ylabel="accuracy (%), mean of 24 tables")
    axes.legend(loc="lower right")
    figure.savefig(path, dpi=110)


TOY = "--data tables --labels 20 --draws 1"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    loaders = {"surf": office_caltech, "reviews": reviews, "office31": office31_tasks}
    parser.add_argument("--data", nargs="+", choices=["tables", *loaders], default=["tables"])
    parser.add_argument("--labels", type=int, nargs="+", default=[20, 50])
    parser.add_argument("--draws", type=int, default=10)
    parser.add_argument("--no-plain", action="store_true", help="skip the slow refits of plain")
    parser.add_argument("--plot", help="draw the tables' accuracy against the labels, to this file")
    parser.add_argument("--jobs", type=int, default=1)
    args = parser.parse_args()
    data = {"tables": classification(data_folder())} if "tables" in args.data else {}
    for name in filter(loaders.__contains__, args.data):
        data[name] = [
            TableTask(name, t.name, t.X, t.y, None, t.X_target, t.y_target) for t in loaders[name]()
        ]
    if args.plot and (args.no_plain or "tables" not in data):
        parser.error("--plot needs the tables and plain")
    for name, tasks in data.items():
        with_plain = name == "tables" and not args.no_plain
        runs = Parallel(args.jobs)(
            delayed(run)(task, [0, *args.labels], args.draws, with_plain) for task in tasks
        )
        table = summarize(name, pd.DataFrame([row for rows in runs for row in rows]))
        if args.plot and with_plain:
            draw(table, args.plot)

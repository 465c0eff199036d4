"""AutoAdaptClassifier on raw features, against logistic regression on the source."""

import argparse
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import sparse
from sklearn.datasets import load_breast_cancer, load_digits, load_wine
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score, train_test_split
from sklearn.preprocessing import StandardScaler, normalize

import skda
from skda.datasets import load_shifted_digits, make_shift

from ..helpers.common import Task, office_caltech, reviews, show
from .images import office31_tasks

CONDITIONS = ["as is", "cut", "cut, shares given", "no shift"]


def others() -> Iterator[Task]:
    """Small tables and pictures: generated shifts, and real data seen through other gains."""
    yield Task("digits", *load_shifted_digits(return_X_y=True))
    for kind in ("mean", "scale", "moons"):
        yield Task(kind, *make_shift(kind, n_source=500, n_target=500, random_state=0))
    for load in (load_breast_cancer, load_wine, load_digits):
        X, y = load(return_X_y=True)
        gains = np.exp(0.3 * np.random.default_rng(0).standard_normal(X.shape[1]))
        name = f"{load.__name__.split('_')[-1]}, gains"
        yield Task(name, X[::2], y[::2], X[1::2] * gains, y[1::2])


def cut(task: Task, seed: int) -> Task:
    """Cut half of the target's classes to a fifth of their rows. Which half alternates."""
    rng = np.random.default_rng(seed)
    classes = np.unique(task.y)
    keep = np.ones(len(task.y_target), dtype=bool)
    for label in classes[:: 1 if seed % 2 else -1][: len(classes) // 2]:
        rows = np.flatnonzero(task.y_target == label)
        keep[rng.permutation(rows)[-(-len(rows) // 5) :]] = False
    return task._replace(X_target=task.X_target[keep], y_target=task.y_target[keep])


def unshifted(task: Task) -> Task:
    halves = train_test_split(task.X, task.y, test_size=0.5, stratify=task.y, random_state=0)
    return Task(task.name, halves[0], halves[2], halves[1], halves[3])


def baseline(task: Task) -> dict[str, float]:
    parts = [X.toarray() if sparse.issparse(X) else X for X in (task.X, task.X_target)]
    rows = normalize(StandardScaler().fit_transform(np.concatenate(parts)))
    X, X_target = np.split(rows, [len(task.y)])
    model = LogisticRegression(C=10, max_iter=1000)
    return {
        "source CV": 100 * cross_val_score(model, X, task.y, cv=3).mean(),
        "baseline": 100 * model.fit(X, task.y).score(X_target, task.y_target),
    }


def run(task: Task, condition: str, position: int, preset: str, seed: int) -> dict[str, Any]:
    if condition != "as is":
        task = unshifted(task) if condition == "no shift" else cut(task, position)
    given = pd.Series(task.y_target).value_counts() if "given" in condition else None
    model = skda.AutoAdaptClassifier(preset=preset, target_shares=given, random_state=seed)
    with warnings.catch_warnings(action="ignore"):
        model.fit(task.X, task.y, X_target=task.X_target)
        scores = baseline(task)
    return scores | {
        "auto": 100 * model.score(task.X_target, task.y_target),
        "estimate": 100 * model.report_.estimated_accuracy,
        "warns (%)": 100 * bool(model.report_.warnings),
    }


def summarize(results: pd.DataFrame) -> None:
    tasks = results.groupby(["data", "condition", "task"], sort=False).mean().drop(columns="seed")
    tasks["gain"] = tasks["auto"] - tasks["baseline"]
    show("Each task (%)", tasks, 1)
    groups = tasks.groupby(level=[0, 1], sort=False)
    table = groups.mean()[["baseline", "auto", "gain", "warns (%)"]]
    table.insert(3, "worst gain", groups["gain"].min())
    errors = tasks[["estimate", "source CV"]].sub(tasks["auto"], axis=0).abs()
    show("Means", table.join(errors.groupby(level=[0, 1]).mean().add_suffix(" error")))
    show("Mean absolute error of the accuracy's estimates (points)", errors.mean().to_frame("").T)


TOY = "--data surf"


def main() -> None:
    sets = {
        "surf": office_caltech,
        "reviews": reviews,
        "others": others,
        "office31": office31_tasks,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", nargs="+", choices=sets, default=list(sets)[:3])
    parser.add_argument("--conditions", nargs="+", choices=CONDITIONS, default=CONDITIONS)
    parser.add_argument("--preset", choices=["best", "fast"], default="best")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--jobs", type=int, default=1)
    args = parser.parse_args()
    data = {name: list(sets[name]()) for name in args.data}

    keys = []
    jobs = []
    for name, tasks in data.items():
        for condition in args.conditions:
            # Without the shift, tasks with one source are the same task.
            distinct = {(task.X.shape, task.X.sum()): task for task in tasks}.values()
            for position, task in enumerate(distinct if condition == "no shift" else tasks):
                for seed in range(args.seeds):
                    keys.append({"data": name, "condition": condition, "task": task.name})
                    keys[-1]["seed"] = seed
                    jobs.append(delayed(run)(task, condition, position, args.preset, seed))
    summarize(pd.DataFrame(keys).join(pd.DataFrame(Parallel(args.jobs)(jobs))))

"""How much target accuracy does each label-free scorer lose against the best of a fixed pool?"""

import argparse
import time
from typing import Any

import numpy as np
import pandas as pd
from common import Task, office_caltech, reviews, show
from joblib import Memory, Parallel, delayed
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import Normalizer

import skda
from skda import make_pipeline
from skda.model_selection import make_target_scorer

METHODS = ["committee", "reverse", "importance", "information", "source"]


def pool() -> dict[str, Any]:
    """Deep and shallow settings, good and bad. The networks are small to keep the run short."""
    deep = {"hidden_layer_sizes": 64, "max_steps": 300, "lr": 0.002, "random_state": 0}
    nearest, scale = KNeighborsClassifier(1), [Normalizer("l1"), skda.DomainScaler()]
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


def fit(model: Any, X: Any, y: Any, X_target: Any) -> Any:
    return clone(model).fit(X, y, X_target=X_target)


def measure(task: Task, methods: list[str], memory: Memory) -> pd.DataFrame:
    """For each setting, its mean score by each method, and the accuracy of its refit."""
    _, X, y, X_target, y_target = task
    folds = list(StratifiedKFold(3, shuffle=True, random_state=0).split(X, y))
    scorers = {method: make_target_scorer(X_target, method) for method in methods}
    rows, cached_fit = {}, memory.cache(fit)
    for name, model in pool().items():
        fits = [(cached_fit(model, X[train], y[train], X_target), test) for train, test in folds]
        rows[name] = {
            method: np.mean([scorer(fitted, X[test], y[test]) for fitted, test in fits])
            for method, scorer in scorers.items()
        }
        predicted = cached_fit(model, X, y, X_target).predict(X_target)
        rows[name]["accuracy"] = 100 * np.mean(predicted == y_target)
    return pd.DataFrame(rows).T


def losses(table: pd.DataFrame) -> dict[str, float]:
    accuracy = table.pop("accuracy")
    chosen = {method: accuracy[scores.idxmax()] for method, scores in table.items()}
    chosen["a random setting"] = accuracy.mean()
    return {method: accuracy.max() - value for method, value in chosen.items()}


def time_search() -> None:
    _, X, y, X_target, _ = next(office_caltech())
    grid = {"lam": [1, 10, 100], "mu": [1, 10]}
    seconds = {}
    for n_jobs in (2, 1):
        search = GridSearchCV(
            skda.DTNClassifier(random_state=0),
            grid,
            scoring=make_target_scorer(X_target),
            n_jobs=n_jobs,
        )
        start = time.perf_counter()
        search.fit(X, y, X_target=X_target)
        seconds[n_jobs] = time.perf_counter() - start
    print(
        f"A search of 6 settings x 5 folds: {seconds[1]:.1f} s with n_jobs=1, {seconds[2]:.1f} s "
        f"with n_jobs=2 (starting the workers included); ratio {seconds[2] / seconds[1]:.2f}"
    )


def main() -> None:
    sets = {"surf": office_caltech, "reviews": reviews}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", nargs="+", choices=sets, default=list(sets))
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    parser.add_argument("--every", type=int, default=1, help="take every n-th task")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--cache", help="a folder that keeps the pool's fits between runs")
    parser.add_argument("--timing", action="store_true", help="time n_jobs=2 against 1 instead")
    args = parser.parse_args()
    if args.timing:
        return time_search()
    memory = Memory(args.cache, verbose=0)
    for name in args.data:
        tasks = list(sets[name]())[:: args.every]
        tables = Parallel(args.jobs)(delayed(measure)(task, args.methods, memory) for task in tasks)
        accuracy = pd.DataFrame(
            {t.name: table["accuracy"] for t, table in zip(tasks, tables, strict=True)}
        )
        lost = pd.DataFrame(map(losses, tables), index=accuracy.columns).T
        show(
            f"{name}: target accuracy of the pool (%)",
            accuracy.assign(mean=accuracy.mean(axis=1)),
            1,
        )
        show(f"{name}: points lost against the best setting", lost.assign(mean=lost.mean(axis=1)))


if __name__ == "__main__":
    main()

"""Time and memory of the methods as the rows grow. Each fit has a process of its own."""

import argparse
import tempfile
import time
import warnings
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.neighbors import KNeighborsClassifier
from sklearn.utils.validation import has_fit_parameter

import skda

from ..helpers.common import PAPER_SIZE, Task, accuracy, mixed_decaf, reviews, show, usps_to_mnist
from ..helpers.measure import isolated, meter
from ..helpers.options import sized

METHODS = {
    **{name: getattr(skda, name)() for name in ("TCA", "JDA", "TJM", "GFK", "FSSL", "CORAL")},
    "TCA, RBF": skda.TCA(kernel="rbf"),
    **{name: getattr(skda, f"{name}Classifier")() for name in ("RLS", "ARRLS", "MEDA", "SPL")},
}
PUBLISHED = {"RLS": 16.57, "GFK": 33.71, "ARRLS": 52.09}
NOT_VECTORS = {"ImageFeatures", "Pipeline", "SignalFeatures", "TextFeatures", "Thumbnails"}
#: The votes have no default members.
REQUIRED = {
    "AdaptiveVotingClassifier": {
        "estimators": [("rls", skda.RLSClassifier()), ("spl", skda.SPLClassifier())]
    },
    "AdaptiveVotingRegressor": {
        "estimators": [("ridge", skda.RobustRidgeRegressor()), ("pls", skda.PLSRegressorCV())]
    },
}


def classifier(model: Any) -> Any:
    return model if is_classifier(model) else skda.make_pipeline(model, KNeighborsClassifier(1))


def part(task: Task, n_source: int, n_target: int) -> Task:
    name, X, y, X_target, y_target = task[:5]
    return Task(name, X[:n_source], y[:n_source], X_target[:n_target], y_target[:n_target])


def fit(model: Any, task: Task, score: bool = True) -> dict[str, float]:
    model = classifier(model)
    with meter() as result:
        model.fit(task.X, task.y, X_target=task.X_target)
    return result | ({"accuracy": 100 * model.score(*task[3:5])} if score else {})


def dense_solve_seconds(n: int, small: int = sized(5000, 100)) -> float:
    """The time of ARRLS's n x n solve, from a smaller one and the cubic law."""
    A = np.random.default_rng(0).standard_normal((small, small))
    start = time.perf_counter()
    linalg.lu_solve(linalg.lu_factor(A.T, overwrite_a=True, check_finite=False), np.ones(small))
    return (time.perf_counter() - start) * (n / small) ** 3


def full_size(task: Task, figure: str | None) -> None:
    """USPS > MNIST at full size, and its growth from a tenth of each domain."""
    n = len(task.X) + len(task.X_target)
    shares = sized([0.1, 0.3, 1.0], [0.5, 1.0])
    tasks = [part(task, round(s * len(task.X)), round(s * len(task.X_target))) for s in shares]
    runs = {
        name: pd.DataFrame([isolated(fit, model, t, t is tasks[-1]) for t in tasks])
        for name, model in METHODS.items()
    }
    table = pd.DataFrame({name: run.iloc[-1] for name, run in runs.items()}).T
    for label, column in ("time grew", "seconds"), ("memory grew", "added MB"):
        table[label] = [run[column].iloc[-1] / run[column].iloc[0] for run in runs.values()]
    table["DTN paper"] = pd.Series(PUBLISHED)
    table.loc["1-NN", "accuracy"] = accuracy(skda.make_pipeline(KNeighborsClassifier(1)), task)
    show(f"USPS > MNIST, {n:,} rows; growth is from {n // 10:,} rows", table, 1)
    solve = dense_solve_seconds(n)
    share = solve / table.loc["ARRLS", "seconds"]
    print(f"One dense solve would take {solve:,.0f} s. ARRLS takes 1/{share:.0f} of that.")
    if figure:
        plot(runs, [share * n for share in shares], figure)


def plot(runs: dict[str, pd.DataFrame], sizes: list[float], path: str) -> None:
    from matplotlib.figure import Figure

    figure = Figure((9, 3.6), layout="constrained")
    labels = {"seconds": "seconds to fit", "added MB": "peak memory added (MB)"}
    for axes, (column, label) in zip(figure.subplots(1, 2), labels.items(), strict=True):
        for i, (name, run) in enumerate(runs.items()):
            axes.loglog(sizes, run[column], "os"[i // 10] + "-", label=name, markersize=4)
        top = max(run[column].iloc[0] for run in runs.values())
        axes.loglog(sizes, top * np.divide(sizes, sizes[0]), "k:", label="linear growth")
        axes.set(xlabel="rows in both domains", ylabel=label)
        axes.set_xticks(sizes, [f"{size:,.0f}" for size in sizes])
        axes.set_xticks([], minor=True)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right", frameon=False)
    figure.savefig(path, dpi=100)


def solvers(task: Task) -> None:
    """Four samples, since relabelling can turn a small difference into a large one."""
    name, X, y, X_target, y_target = task[:5]
    samples = [Task(name, X[i::4], y[i::4], X_target[i::20], y_target[i::20]) for i in range(4)]
    sets = {"USPS > MNIST, 4 samples of 4,825 rows": samples}
    sets["reviews, 2 tasks of 4,000 rows"] = list(reviews())[::11]
    for title, tasks in sets.items():
        rows = {}
        # On 256 features, the linear methods have one solver.
        for name in ("TJM", "TCA, RBF", "RLS", "ARRLS", "MEDA"):
            models = [clone(METHODS[name]).set_params(solver=s) for s in ("exact", "scalable")]
            scores = np.array([[accuracy(classifier(m), t) for t in tasks] for m in models])
            rows[name] = [*scores.mean(axis=1), np.abs(scores[0] - scores[1]).max()]
        columns = ["exact", "scalable", "largest gap"]
        show(
            f"Accuracy (%) by solver: {title}",
            pd.DataFrame.from_dict(rows, "index", columns=columns),
        )


def switch(task: Task) -> None:
    """The cost on either side of each size at which solver="auto" changes its way."""
    rows = {}
    for name, size in product(["RLS", "ARRLS", "MEDA", "TCA, RBF"], [1800, 4000]):
        n_source = size if name == "RLS" else size // 2
        sides = [part(task, n_source + extra, size // 2) for extra in (0, 2)]
        below, above = (pd.Series(isolated(fit, METHODS[name], side, False)) for side in sides)
        rows[name, size] = (below / above)[["seconds", "added MB"]]
    show("Cost at this many rows, as a multiple of that at two more", pd.DataFrame(rows).T)


def from_memory_map(name: str, X: np.ndarray, y: np.ndarray, path: Path) -> dict[str, float]:
    model = getattr(skda, name)()
    if not is_classifier(model):
        model = skda.make_pipeline(model, skda.RLSClassifier(kernel="linear"))
    X_target = np.load(path, mmap_mode="r")
    X_target.sum()  # Maps every page, so that the memory added is beyond the data.
    with meter() as result:
        predicted = model.fit(X, y, X_target=X_target).predict(X_target)
    return result | {"accuracy": 100 * np.mean(predicted == np.arange(len(predicted)) % 3)}


def huge(n: int) -> None:
    rng = np.random.default_rng(0)
    centers = 0.35 * rng.standard_normal((3, 100))
    shift = 0.5 * rng.standard_normal(100)
    y = np.arange(10_000) % 3
    X = (centers[y] + rng.standard_normal((len(y), 100))).astype(np.float32)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "target.npy")
        target = np.lib.format.open_memmap(path, "w+", np.float32, (n, 100))
        for rows in np.array_split(np.arange(n), 20):
            target[rows] = centers[rows % 3] + shift + rng.standard_normal((len(rows), 100))
        target.flush()
        names = ["TCA", "ARRLSClassifier", "DTNClassifier", "DSANClassifier"]
        rows = {name: isolated(from_memory_map, name, X, y, path) for name in names}
    show(f"Fit and predict a memory-mapped target of {n:,} x 100", pd.DataFrame(rows).T, 1)


def one_at_paper_size(name: str, shape: tuple[int, int, int]) -> dict[str, float]:
    warnings.simplefilter("ignore")
    task = mixed_decaf(*shape)
    model = getattr(skda, name)(**REQUIRED.get(name, {}))
    y, y_target = (labels * 1.0 if is_regressor(model) else labels for labels in task[2:5:2])
    offered = {
        "X_target": task.X_target,
        "X_standards": task.X[:15],
        "X_target_standards": task.X_target[:15],
    }
    if name.startswith("TrAdaBoost"):
        offered |= {"X_target_labeled": task.X_target[:50], "y_target_labeled": y_target[:50]}
    given = {key: rows for key, rows in offered.items() if has_fit_parameter(model, key)}
    with meter() as result:
        model.fit(task.X, y, **given)
    answer = model.predict if hasattr(model, "predict") else getattr(model, "transform", np.asarray)
    if not np.isfinite(answer(task.X_target[:100])).all():
        raise ValueError(f"{name} gave values that are not finite.")
    return result


def paper_size(shape: tuple[int, int, int], only: list[str] | None) -> None:
    """Every estimator of numeric rows with its defaults, at the DTN paper's largest size."""
    names = [n for n in skda.__all__ if hasattr(getattr(skda, n), "fit") and n not in NOT_VECTORS]
    rows = {}
    for name in dict.fromkeys(["TCA", *(only or names)]):
        rows[name] = isolated(one_at_paper_size, name, shape)
        print(f"{name}: {rows[name]['seconds']:.1f} s", flush=True)
    table = pd.DataFrame(rows).T.sort_values("seconds")
    table["times TCA's"] = table["seconds"] / table.loc["TCA", "seconds"]
    show("Fits of {:,} + {:,} rows of {:,} features".format(*shape), table, 1)


TOY = "--parts digits paper --shape 200 100 64 --only DTNClassifier"


def main() -> None:
    parts = ["digits", "solvers", "switch", "huge", "paper"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--figure", help="where to save the plot of the growth")
    parser.add_argument("--rows", type=int, default=2_000_000, help="rows of the huge target")
    parser.add_argument(
        "--shape", type=int, nargs=3, default=PAPER_SIZE, help="source rows, target rows, features"
    )
    parser.add_argument("--only", nargs="+", help="the estimators to fit at that size, beside TCA")
    args = parser.parse_args()
    if "paper" in args.parts:
        paper_size(tuple(args.shape), args.only)
    if "digits" in args.parts:
        full_size(usps_to_mnist(), args.figure)
    if "solvers" in args.parts:
        solvers(usps_to_mnist())
    if "switch" in args.parts:
        switch(usps_to_mnist())
    if "huge" in args.parts:
        huge(args.rows)

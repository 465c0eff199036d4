"""The deep methods between USPS and MNIST, and the DTN paper's sensitivity plots."""

import argparse
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import skda
from skda import datasets, metrics

from ..helpers.common import SourceFree, Task, show, usps_to_mnist
from ..helpers.measure import isolated, meter
from ..helpers.options import shortened, trimmed

NO_TERMS: dict[str, Any] = {"lam": 0, "mu": 0}
PAPER: dict[str, Any] = {"preset": "paper"}
METHODS: dict[str, tuple[str, dict[str, Any]]] = {
    "source only": ("SourceOnly", {}),
    "DTN": ("DTN", {}),
    "DTN, lam=0, mu=0": ("DTN", NO_TERMS),
    **{name: (name, {}) for name in ("DSAN", "DAN", "DeepCORAL", "DANN", "CDAN", "MCC", "MDD")},
    "mean teacher": ("MeanTeacher", {}),
    "source only, then adapt": ("adapt", {}),
    "paper DTN": ("DTN", PAPER),
    "paper DTN, lam=0, mu=0": ("DTN", PAPER | NO_TERMS),
    "paper DSAN": ("DSAN", PAPER),
    "paper DSAN, lam=0": ("DSAN", PAPER | {"lam": 0}),
}
#: Each sweep changes one thing in a fit that is short and has no warps, like the paper's.
SHORT = {"max_steps": 400, "input_warp": 0}
SWEEPS = {
    "lam and mu": {value: {"lam": value, "mu": value} for value in (0.1, 1, 10, 100, 1000)},
    "batch_size": {value: {"batch_size": value} for value in (20, 60, 200, 600)},
    "max_rounds": {value: {"max_rounds": value} for value in (1, 5, 20, 50)},
}


def mnist_to_usps() -> Task:
    """The target's rows are USPS's training set. Its test set, never seen, gives the score.

    The pictures are 28 x 28, as in the DSAN paper.
    """
    options = {"size": 28, "as_images": True, "return_X_y": True}
    X_target, _ = datasets.fetch_usps(subset="train", **options)
    return Task(
        "MNIST>USPS",
        *trimmed(*datasets.fetch_mnist(subset="train", **options)),
        *trimmed(X_target, None),
    )


def usps_test_set() -> tuple[np.ndarray, np.ndarray]:
    return datasets.fetch_usps(subset="test", size=28, as_images=True, return_X_y=True)


def run(name: str, params: dict[str, Any], task: Task, distances: bool) -> dict[str, float]:
    model = (
        SourceFree(**params) if name == "adapt" else getattr(skda, f"{name}Classifier")(**params)
    )
    with meter() as result:
        shortened(model).fit(task.X, task.y, X_target=task.X_target)
    model = getattr(model, "model_", model)
    X_test, y_test = task[3:5]
    if y_test is None:
        X_test, y_test = usps_test_set()
    result["accuracy"] = 100 * model.score(X_test, y_test)
    if distances:
        # True labels, as in the DSAN paper. They only measure the finished features.
        source = model.transform(task.X[:4000])
        target = model.transform(X_test[:4000])
        result["A-distance"] = metrics.proxy_a_distance(source, target)
        result["local A-distance"] = metrics.local_a_distance(
            source, task.y[:4000], target, y_test[:4000]
        )
    return result


def in_processes(jobs: list[tuple[Any, ...]], n_jobs: int) -> pd.DataFrame:
    parallel = Parallel(n_jobs, prefer="threads")
    return pd.DataFrame(parallel(delayed(isolated)(run, *job) for job in jobs))


def accuracy_table(task: Task, args: argparse.Namespace) -> None:
    names = [name for name in args.methods for _ in range(args.seeds)]
    jobs = [
        (METHODS[name][0], METHODS[name][1] | {"random_state": i % args.seeds}, task, True)
        for i, name in enumerate(names)
    ]
    runs = in_processes(jobs, args.jobs).groupby(np.array(names), sort=False)
    table = runs.mean()[["accuracy", "A-distance", "local A-distance", "peak MB"]]
    table.insert(1, "lowest", runs.min()["accuracy"])
    show(f"{task.name}: means over {args.seeds} seed(s)", table)


def sensitivity(task: Task, args: argparse.Namespace) -> None:
    from matplotlib.figure import Figure

    def mean_accuracy(name: str, settings: list[dict[str, Any]]) -> np.ndarray:
        jobs = [
            (name, SHORT | params | {"random_state": seed}, small, False)
            for params in settings
            for seed in range(args.seeds)
        ]
        return in_processes(jobs, args.jobs)["accuracy"].to_numpy().reshape(-1, args.seeds).mean(1)

    small = task._replace(X_target=task.X_target[:5000], y_target=task.y_target[:5000])
    figure = Figure((11, 2.8), layout="constrained")
    *panels, last = figure.subplots(1, 4)
    baseline = mean_accuracy("SourceOnly", [{}])[0]
    for axes, (name, sweep) in zip(panels, SWEEPS.items(), strict=True):
        scores = mean_accuracy("DTN", list(sweep.values()))
        show(f"{name} (source only: {baseline:.1f})", pd.DataFrame([scores], ["%"], sweep), 1)
        axes.semilogx(list(sweep), scores, "o-", label="DTN")
        axes.axhline(baseline, color="grey", linestyle=":", label="source only")
        axes.set(xlabel=name, ylabel="accuracy on MNIST (%)", ylim=(0, 100))
        axes.set_xticks(list(sweep), [str(value) for value in sweep])
        axes.minorticks_off()
    panels[0].legend(frameon=False)

    # Two passes over the rows, as the paper fixes passes and not steps. One fit at a time.
    sizes = [5000, 10_000, 20_000, 40_000]
    seconds = []
    for n in sizes:
        rows = task._replace(X_target=task.X_target[:n], y_target=task.y_target[:n])
        params = SHORT | {"max_steps": n // 50, "max_rounds": 4, "random_state": 0}
        seconds.append(isolated(run, "DTN", params, rows, False)["seconds"])
    show("Time against target rows", pd.DataFrame([seconds], ["seconds"], sizes), 1)
    last.plot(sizes, seconds, "o-")
    last.set(xlabel="target rows", ylabel="seconds for two passes", xlim=0, ylim=0)
    last.set_xticks([0, 20_000, 40_000])
    figure.savefig(args.sensitivity, dpi=100)


TOY = "--methods DTN --seeds 1"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--reverse", action="store_true", help="MNIST > USPS")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--sensitivity", metavar="PNG", help="draw the sweeps to this file instead")
    args = parser.parse_args()
    if args.sensitivity:
        sensitivity(usps_to_mnist(as_images=True), args)
    else:
        accuracy_table(mnist_to_usps() if args.reverse else usps_to_mnist(as_images=True), args)

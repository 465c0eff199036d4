"""Our figure beside each published one of the DTN and DSAN papers that skda can fetch data for.

It takes about half an hour on two cores. Each finished fit is kept in a folder, so that an
interrupted run goes on where it stopped. Every figure is that of the last step.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from joblib import Memory, Parallel, delayed
from sklearn.base import clone
from tqdm.auto import tqdm

import skda

from ..helpers.common import Task, accuracy, office_caltech, protocol, show, usps_to_mnist
from ..helpers.options import shortened
from .digits import mnist_to_usps, usps_test_set
from .office_caltech import DEEP, PUBLISHED, SHALLOW
from .scaling import PUBLISHED as ON_DIGITS

#: The twelve published accuracies of DTN are all whole fractions of these numbers of rows. So we
#: infer that it was scored on full batches alone, as in the authors' code. The paper is silent.
PAPERS_ROWS = {"A": 900, "W": 200, "D": 100, "C": 1100}
ON_SURF = {name: float(row.split()[-1]) for name, row in PUBLISHED.items()}
ON_SURF |= {"JDA": 46.8, "CORAL": 48.8, "MEDA": 52.7}
Row = tuple[str, str, float, Any, tuple[Any, ...]]


def seeded(model: Any, seed: int) -> Any:
    return shortened(clone(model)).set_params(random_state=seed)


def on_surf(steps: list[Any]) -> np.ndarray:
    """The mean accuracy on all the rows of each target, and on the paper's."""

    def scores(task: Task) -> list[float]:
        model = protocol(*map(clone, steps)).fit(task.X, task.y, X_target=task.X_target)
        hits = model.predict(task.X_target) == task.y_target
        return [hits.mean(), hits[: PAPERS_ROWS[task.name[-1]]].mean()]

    return 100 * np.mean([scores(task) for task in office_caltech()], axis=0)


def on_mnist(steps: list[Any], as_images: bool) -> float:
    return accuracy(skda.make_pipeline(*map(clone, steps)), usps_to_mnist(as_images))


def on_usps(model: Any) -> float:
    task = mnist_to_usps()
    return 100 * model.fit(task.X, task.y, X_target=task.X_target).score(*usps_test_set())


def shallow(seeds: int) -> Iterator[Row]:
    for name in filter(SHALLOW.__contains__, ON_SURF):
        yield "SURF", name, ON_SURF[name], on_surf, (SHALLOW[name],)
    for name, published in ON_DIGITS.items():
        yield "USPS > MNIST", name, published, on_mnist, (SHALLOW[name], False)


def surf(seeds: int) -> Iterator[Row]:
    published_for = {"source only": ON_SURF["source only"], "paper DTN": ON_SURF["DTN"]}
    for seed in range(seeds):
        for name in "source only", "DTN", "DSAN", "paper DTN", "paper DTN, lam=0, mu=0":
            steps = [seeded(DEEP[name], seed)]
            published = published_for.get(name, np.nan)
            yield "SURF", name, published, on_surf, (steps,)


def dtn(seeds: int) -> Iterator[Row]:
    for seed in range(seeds):
        for name in "paper DTN", "paper DTN, lam=0, mu=0", "DTN", "source only":
            published = 81.04 if name in ("paper DTN", "DTN") else np.nan
            yield "USPS > MNIST", name, published, on_mnist, ([seeded(DEEP[name], seed)], True)


def dsan(seeds: int) -> Iterator[Row]:
    for seed in range(seeds):
        for name, published in ("paper DSAN", 96.9), ("DSAN", 96.9), ("source only", np.nan):
            yield "MNIST > USPS", name, published, on_usps, (seeded(DEEP[name], seed),)


TOY = "--seeds 1 --methods TCA ARRLS DTN DSAN --cache {scratch}"


def main() -> None:
    parts = {part.__name__: part for part in (shallow, surf, dtn, dsan)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--methods", nargs="+", choices=[*SHALLOW, *DEEP], metavar="NAME")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--cache", default="papers-cache", help="the folder of finished fits")
    args = parser.parse_args()
    memory = Memory(Path(args.cache, skda.__version__), verbose=0)
    for part in args.parts:
        rows = [row for row in parts[part](args.seeds) if row[1] in (args.methods or row)]
        if not rows:
            continue
        runs = pd.DataFrame([row[:3] for row in rows], columns=["data", "method", "published"])
        fits = (delayed(memory.cache(run))(*given) for *_, run, given in rows)
        finished = Parallel(args.jobs, return_as="generator")(fits)
        scores = tqdm(finished, desc=part, total=len(rows), unit="figure")
        runs[["ours", "cut"]] = [np.r_[score, np.nan][:2] for score in scores]
        table = runs.groupby(["data", "method"], sort=False).agg(
            published=("published", "first"),
            ours=("ours", "mean"),
            lowest=("ours", "min"),
            runs=("ours", "size"),
            **{"on the paper's rows": ("cut", "mean")},
        )
        show(f"Target accuracy (%): {part}", table)

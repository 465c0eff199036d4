"""Our figure beside each published one that we have the data for.

It takes about 45 minutes on one core. Every figure is that of the last step.
"""

import argparse
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from common import Task, accuracy, office_caltech, protocol, show, usps_to_mnist
from digits import mnist_to_usps, usps_test_set
from joblib import Parallel, delayed
from office_caltech import DEEP, PUBLISHED, SHALLOW
from scaling import PUBLISHED as ON_DIGITS
from sklearn.base import clone

import skda

#: The twelve published accuracies of DTN are all whole fractions of these numbers of rows. So we
#: infer that it was scored on full batches alone, as in the authors' code. The paper is silent.
PAPERS_ROWS = {"A": 900, "W": 200, "D": 100, "C": 1100}
ON_SURF = {name: float(row.split()[-1]) for name, row in PUBLISHED.items()}
ON_SURF |= {"JDA": 46.8, "CORAL": 48.8, "MEDA": 52.7}
Row = tuple[str, str, float, Any, tuple[Any, ...]]


def seeded(model: Any, seed: int) -> Any:
    return clone(model).set_params(random_state=seed)


def on_surf(steps: list[Any], cut: bool = False) -> float:
    def score(task: Task) -> float:
        model = protocol(*map(clone, steps)).fit(task.X, task.y, X_target=task.X_target)
        rows = slice(PAPERS_ROWS[task.name[-1]] if cut else None)
        return 100 * model.score(task.X_target[rows], task.y_target[rows])

    return float(np.mean([score(task) for task in office_caltech()]))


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
    for seed in range(seeds):
        for name in "source only", "DTN", "DSAN", "paper DTN", "paper DTN, lam=0, mu=0":
            steps, published = [seeded(DEEP[name], seed)], ON_SURF.get(name, np.nan)
            yield "SURF", name, published, on_surf, (steps,)
            if name.startswith("paper"):
                published = ON_SURF["DTN"] if name == "paper DTN" else np.nan
                yield "SURF, the paper's rows", name, published, on_surf, (steps, True)


def dtn(seeds: int) -> Iterator[Row]:
    for seed in range(seeds):
        for name, published in ("paper DTN", 81.04), ("paper DTN, lam=0, mu=0", np.nan):
            yield "USPS > MNIST", name, published, on_mnist, ([seeded(DEEP[name], seed)], True)


def dsan(seeds: int) -> Iterator[Row]:
    for seed in range(seeds):
        for name, published in ("DSAN", 96.9), ("source only", np.nan):
            yield "MNIST > USPS", name, published, on_usps, (seeded(DEEP[name], seed),)


def main() -> None:
    parts = {part.__name__: part for part in (shallow, surf, dtn, dsan)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--jobs", type=int, default=1)
    args = parser.parse_args()
    for part in args.parts:
        rows = list(parts[part](args.seeds))
        runs = pd.DataFrame([row[:3] for row in rows], columns=["data", "method", "published"])
        runs["ours"] = Parallel(args.jobs)(delayed(run)(*given) for *_, run, given in rows)
        table = runs.groupby(["data", "method"], sort=False).agg(
            published=("published", "first"),
            ours=("ours", "mean"),
            lowest=("ours", "min"),
            runs=("ours", "size"),
        )
        show(f"Target accuracy (%): {part}", table)


if __name__ == "__main__":
    main()

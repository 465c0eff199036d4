"""Batch effects and calibration transfer: ComBat, and piecewise direct standardisation.

Rows that were labelled as controls, or measured as standards, are not scored.
"""

import argparse
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.io import loadmat
from sklearn.cross_decomposition import PLSRegression
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import root_mean_squared_error as rmse
from sklearn.preprocessing import StandardScaler

import skda

from ..helpers import wide_tasks
from ..helpers.common import show
from ..helpers.options import data_folder, sized
from ..helpers.table_tasks import TableTask

N_CONTROLS = 30
N_STANDARDS = 15
N_DRAWS = sized(10, 1)


def with_combat(task: TableTask, seed: int) -> dict[str, float]:
    """The controls are target rows of its commonest class, and at most half of that class."""
    y = task.y_target
    rng = np.random.default_rng(seed)
    own = np.flatnonzero(y == pd.Series(y).mode()[0])
    controls = rng.choice(own, min(N_CONTROLS, len(own) // 2), replace=False)
    rest = np.setdiff1d(np.arange(len(y)), controls)
    labels = {"X_target_labeled": task.X_target[controls], "y_target_labeled": y[controls]}

    def accuracy(*first: Any, **given: Any) -> float:
        model = skda.make_pipeline(
            *first, StandardScaler(), LogisticRegression(C=0.3, max_iter=500)
        )
        model.fit(task.X, task.y, X_target=task.X_target, **given)
        return 100 * model.score(task.X_target[rest], y[rest])

    return {
        "plain": accuracy(),
        "DomainScaler": accuracy(skda.DomainScaler()),
        "ComBat": accuracy(skda.ComBat()),
        "ComBat, controls": accuracy(skda.ComBat(), **labels),
    }


def batches(folder: Path) -> None:
    rows = [
        {"data": task.data, "mix": mix} | with_combat(task._replace(sites=None), seed)
        for mix, task in wide_tasks.cases(folder)
        if task.data in ("rna", "cells", "gas") and mix != wide_tasks.UNSHIFTED
        for seed in range(2)
    ]
    table = pd.DataFrame(rows)
    table["mix"] = table["mix"].where(table["mix"] == "as it is", "other proportions")
    show("Accuracy (%) of logistic regression", table.groupby(["data", "mix"]).mean(), 1)


def transferred(
    first: np.ndarray, second: np.ndarray, y: np.ndarray, n_components: int, seed: int
) -> dict[str, float]:
    """Calibrate on half of the samples, and predict the others from the second instrument."""
    ours, theirs = np.array_split(np.random.default_rng(seed).permutation(len(y)), 2)
    standards = {"X_standards": first[ours[:N_STANDARDS]]}
    standards["X_target_standards"] = second[ours[:N_STANDARDS]]

    def error(*steps: Any, X_target: np.ndarray = second[theirs], **given: Any) -> float:
        model = skda.make_pipeline(*steps, PLSRegression(n_components, scale=False))
        model.fit(first[ours], y[ours], X_target=X_target, **given)
        return rmse(y[theirs], model.predict(X_target))

    return {
        "the first instrument": error(X_target=first[theirs]),
        "plain": error(),
        "centred": error(skda.MomentAligner(with_std=False)),
        "piecewise": error(skda.PiecewiseDirectStandardization(), **standards),
        "alpha=1e-6": error(skda.PiecewiseDirectStandardization(alpha=1e-6), **standards),
    }


def instruments(folder: Path) -> None:
    corn = loadmat(folder / "tables/corn.mat", simplify_cells=True)
    m5, mp5, mp6, values = (corn[k]["data"] for k in ("m5spec", "mp5spec", "mp6spec", "propvals"))
    tasks = {
        "tablets": (*wide_tasks.tablets(folder), 4),
        "corn protein, m5 to mp5": (m5, mp5, values[:, 2], 10),
        "corn moisture, m5 to mp6": (m5, mp6, values[:, 0], 10),
        "corn oil, mp5 to m5": (mp5, m5, values[:, 1], 10),
    }
    table = {
        name: pd.DataFrame([transferred(*task, seed) for seed in range(N_DRAWS)]).mean()
        for name, task in tasks.items()
    }
    table["tablets, the first draw"] = pd.Series(transferred(*tasks["tablets"], 0))
    show(f"RMSE of PLS, over {N_DRAWS} draws", pd.DataFrame(table).T, 3)


TOY = "--parts instruments"


def main() -> None:
    parts = {part.__name__: part for part in (batches, instruments)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    for part in arguments.parts:
        parts[part](data_folder())

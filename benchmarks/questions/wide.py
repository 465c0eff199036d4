"""AutoAdaptClassifier against plain models on 245 cases from 34 data sets.

The first run fits each case, which takes about three minutes on two cores, and keeps the models and
their members' probabilities in a folder. Later runs read those, so that another way of combining
the members can be tried in seconds. Delete the folder after a change to a member.
"""

import argparse
import time
import warnings
from itertools import chain
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd

import skda

from ..helpers import wide_tasks
from ..helpers.common import show
from ..helpers.options import data_folder
from ..helpers.table_tasks import TableTask
from ..helpers.weights import Case, Problem
from ..helpers.wide_tasks import N_CASES, summary


def fit_case(mix: str, task: TableTask, seed: int, path: Path) -> None:
    warnings.simplefilter("ignore")
    start = time.perf_counter()
    plain = 100 * np.mean(wide_tasks.plain(task) == task.y_target)
    middle = time.perf_counter()
    model = skda.AutoAdaptClassifier(preset="fast", random_state=seed)
    model.fit(task.X, task.y, X_target=task.X_target, source_domain=task.sites)
    accuracy = 100 * model.score(task.X_target, task.y_target)
    seconds = time.perf_counter() - middle, middle - start
    vote = model.estimator_[-1]
    rows = model.estimator_[:-1].transform(task.X_target)
    y = np.searchsorted(model.classes_, task.y_target)
    outputs = vote.predict_members(rows).astype(np.float32)
    joblib.dump((model, task), path.with_suffix(".model"))
    joblib.dump(
        (Case(task.data, mix, plain, y, outputs, vote.gate_features_), accuracy, seconds), path
    )


def fitted(folder: Path, cache: Path, seed: int, jobs: int) -> list[Path]:
    """Return the file of each case, after fitting those that have none."""
    cache.mkdir(parents=True, exist_ok=True)
    paths = [
        cache / f"seed {seed} case {i}.outputs" for i in range(N_CASES + wide_tasks.N_SYNTHETIC)
    ]
    if not all(path.exists() for path in paths):
        pairs = zip(chain(wide_tasks.cases(folder), wide_tasks.synthetic()), paths, strict=True)
        todo = (joblib.delayed(fit_case)(*c, seed, path) for c, path in pairs if not path.exists())
        joblib.Parallel(jobs)(todo)
    return paths


def left_out(cases: list[Case], without: tuple[str, ...] = ()) -> pd.DataFrame:
    problem = Problem(cases, without)
    return problem.results(problem.left_out_weights())


def parser_with_cache(description: Any) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--cache", type=Path, default=Path("wide-cache"))
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--jobs", type=int, default=2)
    return parser


TOY = "--cache {scratch} --jobs 1"


def main() -> None:
    parser = parser_with_cache(__doc__)
    parser.add_argument("--ablate", action="store_true", help="remove each member and feature")
    arguments = parser.parse_args()
    runs = [
        joblib.load(path)
        for seed in range(arguments.seeds)
        for path in fitted(data_folder(), arguments.cache, seed, arguments.jobs)
    ]
    cases, accuracies, seconds = map(list, zip(*runs, strict=True))
    problem = Problem(cases)
    shipped = problem.table.assign(gain=accuracies - problem.table["plain"])
    honest = left_out(cases)
    equal = problem.results(~problem.absent)
    rows = {"as shipped": shipped, "each data set left out": honest, "equal weights": equal}
    if arguments.ablate:
        each = joblib.Parallel(arguments.jobs)(
            joblib.delayed(left_out)(cases, (name,)) for name in problem.names
        )
        rows |= {f"without {name}": r for name, r in zip(problem.names, each, strict=True)}
    show("Points of accuracy over plain", pd.DataFrame({k: summary(r) for k, r in rows.items()}).T)
    shifted = honest[honest["mix"] != wide_tasks.UNSHIFTED].groupby("data")["gain"]
    show("Each data set, left out of the fit", shifted.agg(["mean", "min"]), 1)
    show("The weights and coefficients of all cases", problem.coefficients().to_frame("fitted"))
    ours, plain = np.transpose(
        [pair for c, pair in zip(cases, seconds, strict=True) if c.data != wide_tasks.SYNTHETIC]
    )
    print(f"\nTime against plain's: {ours.sum() / plain.sum():.1f} in all, ", end="")
    print(f"and {np.median(ours / plain):.1f} in the median case.")

"""How well are the target's class proportions estimated, and do their intervals hold?

Each data set is left out in turn. It prints the coefficients that belong in
``skda/_stats/share_blend.py``. The cases are the wide benchmark's rows as numbers. Pure label
shifts of held-out source rows, and drifts of Gaussian classes, help to fit the blend too.
"""

import argparse
import warnings
from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from joblib import Memory, Parallel, delayed
from scipy import optimize
from scipy.special import softmax

from skda._stats import share_blend
from skda._stats.label_shift import share_gap, shares_of
from skda._stats.share_blend import Candidates
from skda._stats.shift_model import blended, candidates_for
from skda._stats.standardizing import fit_scaler
from skda.base import Domain, Domains
from skda.datasets import make_shift

from ..helpers import wide_tasks
from ..helpers.common import show
from ..helpers.options import data_folder, few
from ..helpers.table_tasks import TableTask

ESTIMATES = ["the source's", "counts", "mean", "mixture"]
#: The penalties on the squared coefficients, beside mean losses.
BLEND_PENALTY = 2e-5
REACH_PENALTY = 1e-4
#: The intervals are fitted a little wide, since one reach serves all kinds of target.
QUANTILE = 0.95


class Case(NamedTuple):
    data: str
    mix: str
    truth: np.ndarray
    candidates: Candidates


def generated(kind: str) -> Iterator[tuple[str, TableTask]]:
    """Yield shifts of Gaussian classes, each as it is and with a long tail. They are not scored."""
    for seed, (strength, n_classes, width) in enumerate(
        few(product([0.5, 1, 1.5], [2, 3, 6], [6, 20]))
    ):
        sizes = {"n_classes": n_classes, "n_features": width, "n_target": 800}
        X, y, X_target, truth = make_shift(
            kind, strength=strength, random_state=100 + seed, **sizes
        )
        task = TableTask(f"{wide_tasks.SYNTHETIC} {kind}", str(seed), X, y, None, X_target, truth)
        yield "as it is", task
        yield from wide_tasks.label_shifts(task)


def tasks() -> Iterator[tuple[str, TableTask]]:
    for mix, task in wide_tasks.cases(data_folder()):
        yield mix, task
        if mix == wide_tasks.UNSHIFTED:
            yield from wide_tasks.label_shifts(task)
    for kind in "mean", "scale", "shares":
        yield from generated(kind)


def describe(mix: str, task: TableTask) -> Case:
    warnings.simplefilter("ignore")
    X, X_target = wide_tasks.vectors(task)
    classes, y = np.unique(task.y, return_inverse=True)
    data = Domains(Domain(X, y), Domain(X_target))
    scaler: Any = fit_scaler(data, "auto")[0]
    truth = shares_of(np.searchsorted(classes, task.y_target), len(classes))
    return Case(task.data, mix, truth, candidates_for(data.map(scaler.transform)))


def all_cases(jobs: int) -> list[Case]:
    return Parallel(jobs)(delayed(describe)(*pair) for pair in tasks())


def importances(cases: Sequence[Case]) -> np.ndarray:
    """Return weights by which each data set counts the same in each kind of target."""
    keys = pd.DataFrame([(case.data, case.mix) for case in cases])
    weights = 1 / keys.groupby([0, 1])[0].transform("size").to_numpy()
    return weights / weights.sum()


def fit_blend(cases: Sequence[Case]) -> dict[str, tuple[float, ...]]:
    """Return the coefficients with the least mean total variation, rounded a little at zero."""
    cases = [case for case in cases if case.candidates.features["domains differ"]]
    features = pd.DataFrame([case.candidates.features for case in cases])
    features = features.drop(columns="domains differ")
    F = features.to_numpy()
    # Each class of each case is one row of these.
    owner = np.repeat(np.arange(len(cases)), [len(case.truth) for case in cases])
    errors = np.vstack([(case.candidates.shares - case.truth).T for case in cases])
    importance = importances(cases)[owner] / 2

    def loss(theta: np.ndarray) -> tuple[float, np.ndarray]:
        weights = softmax(F @ theta.reshape(F.shape[1], -1), axis=1)[owner]
        error = np.sum(weights * errors, axis=1)
        size = np.sqrt(error**2 + 1e-5)
        by_logit = weights * (errors - error[:, None]) * (importance * error / size)[:, None]
        gradient = (F[owner].T @ by_logit).ravel() + 2 * BLEND_PENALTY * theta
        return importance @ size + BLEND_PENALTY * theta @ theta, gradient

    start = np.zeros(F.shape[1] * len(ESTIMATES))
    theta = optimize.minimize(loss, start, jac=True, method="L-BFGS-B").x
    rows = theta.reshape(F.shape[1], -1).round(2).tolist()
    return dict(zip(features, map(tuple, rows), strict=True))


def fit_reach(cases: Sequence[Case], estimates: Sequence[np.ndarray]) -> dict[str, float]:
    """Return the coefficients of a quantile regression of the logarithms of the errors."""
    pairs = list(zip(cases, estimates, strict=True))
    features = pd.concat(pd.DataFrame(c.candidates.error_features(e)) for c, e in pairs)
    gaps = np.concatenate([share_blend.angles(e) - share_blend.angles(c.truth) for c, e in pairs])
    log_errors = np.log(np.abs(gaps) + 0.005)
    sizes = [len(case.truth) for case in cases]
    importance = np.repeat(importances(cases) / sizes, sizes)
    F = features.to_numpy()
    tilt = 2 * QUANTILE - 1

    def loss(theta: np.ndarray) -> tuple[float, np.ndarray]:
        residuals = log_errors - F @ theta
        size = np.sqrt(residuals**2 + 1e-3)
        value = importance @ (size + tilt * residuals) / 2 + REACH_PENALTY * theta @ theta
        slopes = importance * (residuals / size + tilt) / 2
        return value, 2 * REACH_PENALTY * theta - slopes @ F

    theta = optimize.minimize(loss, np.zeros(F.shape[1]), jac=True, method="L-BFGS-B").x
    return dict(zip(features, theta.round(2).tolist(), strict=True))


def judged(case: Case, estimate: np.ndarray, reach: Any) -> dict[str, float]:
    low, high = share_blend.intervals(estimate, case.candidates.reach(estimate, reach), 0.9).T
    return {
        "blend": 100 * share_gap(estimate, case.truth),
        "holds": 100 * np.mean((low <= case.truth) & (case.truth <= high)),
        "width": 100 * np.mean(high - low),
    }


TOY = "--jobs 1"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--cache", help="a folder that keeps the cases' estimates between runs")
    arguments = parser.parse_args()
    cases = Memory(arguments.cache, verbose=0).cache(all_cases)(arguments.jobs)
    names = dict.fromkeys(case.data for case in cases)
    blends = {name: fit_blend([case for case in cases if case.data != name]) for name in names}
    estimates = [blended(case.candidates, blends[case.data])[0] for case in cases]
    reaches = {}
    for name in names:
        others = [i for i, case in enumerate(cases) if case.data != name]
        reaches[name] = fit_reach([cases[i] for i in others], [estimates[i] for i in others])

    rows = []
    for case, estimate in zip(cases, estimates, strict=True):
        gaps = [100 * share_gap(shares, case.truth) for shares in case.candidates.shares]
        shipped = blended(case.candidates, share_blend.BLEND)[0]
        row = {"data": case.data, "mix": case.mix} | dict(zip(ESTIMATES, gaps, strict=True))
        row |= judged(case, estimate, reaches[case.data])
        rows.append(row | {"blend, as shipped": 100 * share_gap(shipped, case.truth)})
    table = pd.DataFrame(rows)
    table = table[~table["data"].str.startswith(wide_tasks.SYNTHETIC)]
    means = table.groupby(["mix", "data"]).mean().groupby("mix").mean()
    show("Errors in points of total variation, and the 90% intervals (%)", means, 1)
    print(f"\nBLEND = {fit_blend(cases)}\nREACH = {fit_reach(cases, estimates)}")

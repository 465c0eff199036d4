"""The member for spectra and other wide rows of related measurements."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import softmax

from ..._core.domains import Domain
from ..._core.held_out import folds
from ..._core.numeric.blocks import column_moments, dense, sample_rows
from ..._core.numeric.pls import pls_path
from ..._core.typing import Array, Matrix
from .learners import rmse

_WIDTHS = (30, 5000)
_MAX_ROWS, _MAX_COMPONENTS = 1000, 15
#: Each further component fits the source's own instrument more closely, and must earn this much
#: in the logarithm of the error.
_COST, _TOLERANCE = 0.03, 0.1


def _held_out(source: Domain, splits: list[tuple[Array, Array]]) -> Array:
    """The predictions for the test parts, with each number of components."""
    each = []
    for train, test in splits:
        rows = source.take(train)
        path = pls_path(rows.X, rows.y, _MAX_COMPONENTS, rows.weight)
        centered = source.X[test] - np.average(rows.X, axis=0, weights=rows.weight)
        each.append(centered @ path.T + np.average(rows.y, weights=rows.weight))
    return np.concatenate(each)


@dataclass(frozen=True)
class Spectral:
    """PLS on the measured columns, unscaled. Aligning centres the target, and does no more."""

    columns: Array
    coef: Array
    source_mean: Array
    target_mean: Array
    level: float

    @staticmethod
    def suits(measured: Array, n_rows: int) -> bool:
        return _WIDTHS[0] <= measured.sum() <= _WIDTHS[1] and n_rows >= 10

    @classmethod
    def fit(
        cls, source: Domain, target: Matrix, measured: Array, rng: np.random.Generator
    ) -> tuple[Self, Array]:
        """The member, and its predictions for the source; held out, for those it learns from."""
        columns, rows = np.flatnonzero(measured), sample_rows(len(source), _MAX_ROWS, rng)
        whole = Domain(dense(source.X[:, columns]), source.y, source.weight)
        sample = whole.take(rows)
        splits = list(folds(np.zeros(len(rows), int), 10 if len(rows) < 200 else 3, rng))
        tested, each = np.concatenate([test for _, test in splits]), _held_out(sample, splits)
        errors = np.log([rmse(values[:, None], sample.take(tested)) for values in each.T])
        weights = softmax(-(errors + _COST * np.arange(_MAX_COMPONENTS)) / _TOLERANCE)
        member = cls(
            columns,
            weights @ pls_path(sample.X, sample.y, _MAX_COMPONENTS, sample.weight),
            column_moments([sample.X], sample.weight)[0],
            column_moments([target[:, columns]])[0],
            float(np.average(sample.y, weights=sample.weight)),
        )
        predicted = member(source.X, aligned=False)
        predicted[rows[tested], 0] = each @ weights
        return member, predicted

    def __call__(self, X: Matrix, aligned: bool) -> Array:
        mean = self.target_mean if aligned else self.source_mean
        return ((dense(X[:, self.columns]) - mean) @ self.coef + self.level)[:, None]

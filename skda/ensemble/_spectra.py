"""Spectra and other measurements by an instrument: PLS, and telling when the instrument changed."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import linalg, stats
from scipy.special import softmax
from sklearn.linear_model import LinearRegression

from .._core.clusters import ramp
from .._core.cross_validation import folds
from .._core.domains import Domain
from .._core.numeric.blocks import column_moments, dense, sample_rows, spaced_rows
from .._core.numeric.subspaces import pls_path
from .._core.saving import Saved
from .._core.scaling import MIN_ROWS_TO_ALIGN
from .._core.typing import Array, Matrix
from . import _defaults as defaults
from ._data import TrainingData
from ._learners import base_member, log_rmse
from ._members import Member, View
from ._views import Centered, Imputed

PLS = "PLS"
_MIN_WIDTH, _MAX_WIDTH, _MIN_ROWS = 30, 5000, 10
_MAX_ROWS, _MAX_COMPONENTS = 1000, 15
_MAX_SVD_ROWS, _MAX_AXES = 2000, 20


def suits_pls(data: TrainingData) -> bool:
    is_wide = _MIN_WIDTH <= data.encoder.measured.sum() <= _MAX_WIDTH
    return is_wide and len(data.source) >= _MIN_ROWS and isinstance(data.source.X, np.ndarray)


def _held_out(source: Domain, splits: list[tuple[Array, Array]]) -> Array:
    """The predictions for the test parts, with each number of components."""
    each = []
    for train, test in splits:
        rows = source.take(train)
        path = pls_path(rows.X, rows.y, _MAX_COMPONENTS, rows.weight)
        centered = source.X[test] - np.average(rows.X, axis=0, weights=rows.weight)
        each.append(centered @ path.T + np.average(rows.y, weights=rows.weight))
    return np.concatenate(each)


def fit_pls(data: TrainingData, X_target: Matrix) -> tuple[list[Member], Array]:
    """PLS on the measured columns, unscaled, with the target as it is and centred.

    Also returns its predictions for the source; held out, for those rows that it learns from.
    """
    source, columns = data.imputed_source, np.flatnonzero(data.encoder.measured)
    rows, X = sample_rows(len(source), _MAX_ROWS, data.rng), dense(source.X[:, columns])
    sample = Domain(X, source.y, source.weight).take(rows)
    splits = list(folds(np.zeros(len(rows), int), 10 if len(rows) < 200 else 3, data.rng))
    tested, each = np.concatenate([test for _, test in splits]), _held_out(sample, splits)
    errors = np.array([log_rmse(values[:, None], sample.take(tested)) for values in each.T])
    errors += defaults.COMPONENT_COST * np.arange(_MAX_COMPONENTS)
    weights, model = softmax(-errors / defaults.COMPONENT_TOLERANCE), LinearRegression()
    model.coef_ = weights @ pls_path(sample.X, sample.y, _MAX_COMPONENTS, sample.weight)
    model.intercept_ = np.average(sample.y, weights=sample.weight)
    means = column_moments([sample.X], sample.weight)[0], column_moments([X_target[:, columns]])[0]
    predicted, imputer = model.predict(X - means[0]), Imputed(data.encoder)
    predicted[rows[tested]] = each @ weights
    views = [(imputer, Centered(columns, means[0], mean)) for mean in means]
    return [base_member(PLS, model, views[a], 0.5, a) for a in (False, True)], predicted[:, None]


def leading_axes(Z: Array) -> tuple[Array, Array]:
    """The leading deviations of a sample of the rows, and their axes as columns."""
    Z = Z[spaced_rows(len(Z), min(_MAX_SVD_ROWS, 200 + 10**5 // Z.shape[1]))].astype(np.float64)
    _, values, axes = linalg.svd(Z - Z.mean(axis=0), full_matrices=False)
    kept = min(_MAX_AXES, np.sum(values > 1e-4 * values[0]))
    return values[:kept] / np.sqrt(len(Z)), axes[:kept].T


@dataclass(frozen=True)
class SourceAxes(Saved):
    """The source's mean and leading axes, in some columns of a view."""

    view: View
    columns: Array
    mean: Array
    deviations: Array
    axes: Array

    @classmethod
    def fit(cls, view: View, columns: Array, X: Matrix) -> Self | None:
        """None if the encoded source is too small."""
        if X.shape[0] < MIN_ROWS_TO_ALIGN or not len(columns):
            return None
        Z = dense(view[0](X, True)[:, columns])
        return cls(view, columns, Z.mean(axis=0), *leading_axes(Z))

    def evidence_of_drift(self, X: Matrix) -> float:
        """From 0 to 1: how surely the target's mean lies where no real rows of the source could."""
        if X.shape[0] < MIN_ROWS_TO_ALIGN or not len(self.deviations):
            return 0.0
        Z = dense(self.view[0](X, False)[:, self.columns])
        # A target that is far wider than the source is far from it for that reason alone.
        # Medians keep one row with a spike, which no column's bounds show, from hiding the gap.
        scores = (Z - self.mean) @ self.axes
        spread = stats.median_abs_deviation(scores, scale="normal")
        gaps = np.abs(np.median(scores, axis=0)) / np.sqrt((self.deviations**2 + spread**2) / 2)
        far = ramp(float(np.median(gaps)), defaults.INSTRUMENT_DRIFT)
        return far * ramp(len(gaps), defaults.AXES)

"""One small model of the members' weights, for ``gate=True``.

A member's weight is its prior weight times ``exp(features @ coefficients)``. The features say how
it did on held-out source rows, whether it learns from the target, how far that target lies from the
source, and whether the shift looks like a plain drift.
``python -m benchmarks wide`` fits the classifier's coefficients.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import linalg, stats
from sklearn.linear_model import Ridge

from .._core.estimators import steps_of
from .._core.numeric.blocks import dense, sample_rows, spaced_rows
from .._core.routing import target_arguments
from .._core.saving import Saved
from .._core.typing import Array, Matrix
from .._stats.clusters import ramp
from .._stats.scaling import MIN_ROWS_TO_ALIGN, Standardize, align_domains, has_few_values
from ..base import Domain

CLASSIFIER_COEFFICIENTS = {
    "held-out accuracy": 9.51,
    "adapts, by distance": 0.57,
    "adapts, with two classes": -0.61,
    "aligns, by a plain drift": 1.86,
}
#: These are set by hand, since twenty tasks are too few to fit them.
REGRESSOR_COEFFICIENTS = {
    "held-out error": -5.0,
    "aligns, by drift": 15.0,
    "aligns, by the sites' gain": 30.0,
}

_MAX_SITES = 8
_MAX_ROWS = 2000
_MAX_AXES = 20
#: The gap along the source's median principal axis, in deviations, from which an instrument may
#: have changed, and from which it surely has. Another population moves along a few axes only.
_INSTRUMENT_DRIFT = (1.2, 2.0)
#: With fewer axes than the first number, a gap along most of them may be a real change as well.
_ENOUGH_AXES = (5, 9)


def adapts(estimator: Any) -> bool:
    """Return whether the estimator, or any step of it, learns from the target."""
    steps = steps_of(estimator)
    return any(getattr(s, "_adapts", True) and "X_target" in target_arguments(s) for s in steps)


def aligns(estimator: Any) -> bool:
    """Return whether a step of the estimator maps the target's rows unlike the source's."""
    return any(hasattr(s, "adapt") and adapts(s) for s in steps_of(estimator)[:-1])


def gain_from_aligning(source: Domain, columns: Array) -> float:
    """Return how much aligning the source's own domains helps, each predicted from the others.

    The result is the mean fall in the log RMSE of a ridge regression, over the eight
    largest domains. It is 0 if the error rises, or unless there are two with 20 rows. On the
    seven regressions of the benchmark that name their domains, it changes the error by 0.01%.
    """
    if source.site is None:
        return 0.0
    rows = sample_rows(len(source), 2 * _MAX_ROWS, np.random.default_rng(0))
    X = dense(source.X[rows][:, columns])
    y = source.y[rows]
    site = source.site[rows]
    counts = np.bincount(site)
    large = [d for d in np.argsort(-counts)[:_MAX_SITES] if counts[d] >= MIN_ROWS_TO_ALIGN]
    if len(large) < 2:
        return 0.0
    chosen = ~has_few_values(X)
    X = Standardize().fit(X).transform(X)

    def log_rmse(Z: Array, held: Array) -> float:
        predicted = Ridge(0.1 * len(Z)).fit(Z[~held], y[~held]).predict(Z[held])
        return np.log(np.mean((predicted - y[held]) ** 2) + 1e-300) / 2

    aligned = align_domains(X, site, chosen)
    gains = [log_rmse(X, site == d) - log_rmse(aligned, site == d) for d in large]
    return max(0.0, float(np.mean(gains)))


@dataclass(frozen=True)
class PrincipalAxes(Saved):
    """The source's mean and leading principal axes, in some of its columns."""

    columns: Array
    mean: Array
    deviations: Array
    axes: Array
    #: This maps the rows first, if they are not to be measured as they are.
    scaler: Any = None

    @classmethod
    def fit(cls, X: Matrix, scaler: Any) -> Self:
        X = dense(X[spaced_rows(X.shape[0], min(_MAX_ROWS, 200 + 10**5 // X.shape[1]))])
        columns = np.flatnonzero(~has_few_values(X) & (len(X) >= MIN_ROWS_TO_ALIGN))
        Z = (X if scaler is None else scaler.transform(X))[:, columns]
        _, values, axes = linalg.svd(Z - Z.mean(axis=0), full_matrices=False)
        kept = min(_MAX_AXES, np.sum(values > 1e-4 * values.max(initial=0)))
        return cls(columns, Z.mean(axis=0), values[:kept] / np.sqrt(len(Z)), axes[:kept].T, scaler)

    def evidence_of_drift(self, X: Matrix) -> float:
        """Return how surely the target lies where no real rows of the source could, from 0 to 1.

        Without it, the mean error on the benchmark's twenty regressions is 18% higher.
        """
        if X.shape[0] < MIN_ROWS_TO_ALIGN or not len(self.deviations):
            return 0.0
        Z = dense((X if self.scaler is None else self.scaler.transform(X))[:, self.columns])
        # A target that is far wider than the source is far from it for that reason alone.
        # Medians keep one row with a spike, which no column's bounds show, from hiding the gap.
        scores = (Z - self.mean) @ self.axes
        spread = stats.median_abs_deviation(scores, scale="normal")
        gaps = np.abs(np.median(scores, axis=0)) / np.sqrt((self.deviations**2 + spread**2) / 2)
        return ramp(float(np.median(gaps)), _INSTRUMENT_DRIFT) * ramp(len(gaps), _ENOUGH_AXES)

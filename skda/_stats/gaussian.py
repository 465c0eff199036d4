"""The source as one Gaussian, against which any later target can be measured without its rows."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import stats

from .._core.numeric.blocks import dense, spaced_rows
from .._core.saving import Saved
from .._core.typing import Array, Matrix
from .scaling import MIN_ROWS_TO_ALIGN, Standardize

MAX_ROWS = 2000
MAX_COLUMNS = 500
_MAX_AXES = 30
#: A row is unfamiliar if it lies farther out than this part of the source does.
ORDINARY = 0.99
#: This is added to the variance in each direction, lest a nearly constant one decide the distance.
_RIDGE = 0.05
#: A gap between the means counts as far as it exceeds chance by so many standard errors.
_STANDARD_ERRORS = 3.0


@dataclass(frozen=True)
class GaussianSummary(Saved):
    """The source as one Gaussian (probabilistic PCA), to measure how far any target is from it."""

    columns: Array
    scaler: Standardize
    mean: Array
    axes: Array
    #: The deviations along the axes, and in all other directions.
    deviations: Array
    rest: float
    #: These are the squared error of the source's mean, and the length that its ordinary rows keep
    #: within.
    error: float = 0.0
    limit: float = np.inf

    @classmethod
    def fit(cls, X: Matrix, relevance: Array) -> Self:
        """Describe the most relevant columns of finite rows.

        Every fourth row is held out, since the axes would flatter the rows that set them.
        """
        columns = np.sort(np.argsort(-relevance, kind="stable")[:MAX_COLUMNS])
        X = dense(X[spaced_rows(X.shape[0], MAX_ROWS)][:, columns])
        scaler = Standardize.pooling([X])
        Z = np.arcsinh(scaler.transform(X))
        mean = Z.mean(axis=0)
        held = np.arange(len(Z)) % 4 == 3
        fitted = Z[~held] - mean
        k = min(_MAX_AXES, Z.shape[1], len(Z) // 10)
        variances, axes = (values[..., ::-1] for values in np.linalg.eigh(fitted.T @ fitted))
        variances = variances / len(fitted) + _RIDGE
        rest = np.sqrt(variances[k:].mean()) if k < len(variances) else 1.0
        summary = cls(columns, scaler, mean, axes[:, :k].copy(), np.sqrt(variances[:k]), rest)
        if len(Z) < MIN_ROWS_TO_ALIGN:
            return replace(summary, error=len(columns) / len(Z))
        squares = np.sum(summary._whiten(Z[held] - mean) ** 2, axis=1)
        limit = np.sqrt(np.quantile(squares, ORDINARY))
        return replace(summary, error=squares.mean() / len(Z), limit=limit)

    def _whiten(self, Z: Array) -> Array:
        return Z / self.rest + (Z @ self.axes * (1 / self.deviations - 1 / self.rest)) @ self.axes.T

    def locate(self, X: Matrix) -> tuple["Location", Array]:
        """Return where imputed rows lie, and each row's familiarity.

        Under 1, a row is unlike the source.

        If most are, the domain has drifted, and those count that are unlike the rest as well.
        """
        Z = np.arcsinh(self.scaler.transform(dense(X[:, self.columns])))
        Z = self._whiten(Z - self.mean)
        mean = Z.mean(axis=0)
        lengths = np.linalg.norm(Z, axis=1)
        location = Location(mean, (np.sum(Z.var(axis=0)) if len(Z) > 1 else len(mean)) / len(Z))
        # The domains' pooled deviation along the gap, as a linear classifier meets it.
        spread = np.sqrt((1 + np.var(Z @ mean) / (mean @ mean + 1e-12)) / 2)
        gap = location.distance(Location(0 * mean, self.error))
        if np.mean(lengths > self.limit) > 0.5:
            lengths = np.minimum(lengths, np.linalg.norm(Z - np.median(Z, axis=0), axis=1))
        variances = Z.var(axis=0) + 1e-12
        chance = (
            (location.error + self.error) * np.sqrt(2 * variances @ variances) / variances.sum()
        )
        sure = np.sqrt(max(0.0, gap**2 - _STANDARD_ERRORS * chance))
        a_distance = 4 * stats.norm.cdf(sure / spread / 2) - 2
        located = replace(location, gap=gap, a_distance=float(a_distance))
        return located, np.minimum((self.limit + 1e-6) / lengths.clip(1e-12), 1e6)


@dataclass(frozen=True)
class Location(Saved):
    """A batch's mean, in deviations of the source from the source's."""

    mean: Array
    #: Its squared error.
    error: float = 0.0
    #: These are the Mahalanobis distance from the source, and the A-distance of two such Gaussians.
    gap: float = 0.0
    a_distance: float = 0.0

    def distance(self, other: "Location") -> float:
        """Return the distance between the two means, less what sampling would give."""
        square = np.sum((self.mean - other.mean) ** 2) - self.error - other.error
        return float(np.sqrt(max(0.0, square)))

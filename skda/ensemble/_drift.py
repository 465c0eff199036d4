"""How far the rows of a target lie from the source."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import stats
from sklearn.neighbors import NearestNeighbors

from .._core.column_types import Ignored
from .._core.numeric.blocks import dense, spaced_rows
from .._core.saving import Saved
from .._core.scaling import MIN_ROWS_TO_ALIGN, Standardize, alignment
from .._core.tabular import TableEncoder
from .._core.typing import Array, Matrix

_MAX_ROWS = 2000
_MAX_COLUMNS = 500
#: A row is unfamiliar if it is farther from its source neighbours than this part of the source is.
_ORDINARY = 0.99
_NEIGHBORS = 5
_MAX_AXES = 30
#: Added to the variance in each direction, lest a nearly constant one decide every distance.
_RIDGE = 0.05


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
    #: Of the source's own mean, squared; and the length that its ordinary rows keep within.
    error: float = 0.0
    limit: float = np.inf

    @classmethod
    def fit(cls, X: Matrix, relevance: Array) -> Self:
        """For imputed rows. Every fourth is held out, as axes flatter the rows that set them."""
        columns = np.sort(np.argsort(-relevance, kind="stable")[:_MAX_COLUMNS])
        X = dense(X[spaced_rows(X.shape[0], _MAX_ROWS)][:, columns])
        scaler = Standardize.pooling([X])
        Z = np.arcsinh(scaler.transform(X))
        mean, held = Z.mean(axis=0), np.arange(len(Z)) % 4 == 3
        fitted, k = Z[~held] - mean, min(_MAX_AXES, Z.shape[1], len(Z) // 10)
        variances, axes = (part[..., ::-1] for part in np.linalg.eigh(fitted.T @ fitted))
        variances = variances / len(fitted) + _RIDGE
        rest = np.sqrt(variances[k:].mean()) if k < len(variances) else 1.0
        summary = cls(columns, scaler, mean, axes[:, :k].copy(), np.sqrt(variances[:k]), rest)
        if len(Z) < MIN_ROWS_TO_ALIGN:
            return replace(summary, error=len(columns) / len(Z))
        squares = np.sum(summary._whiten(Z[held] - mean) ** 2, axis=1)
        limit = np.sqrt(np.quantile(squares, _ORDINARY))
        return replace(summary, error=squares.mean() / len(Z), limit=limit)

    def _whiten(self, Z: Array) -> Array:
        return Z / self.rest + (Z @ self.axes * (1 / self.deviations - 1 / self.rest)) @ self.axes.T

    def locate(self, X: Matrix) -> tuple["Location", Array]:
        """Where imputed rows lie, and each one's familiarity: under 1, it is unlike the source.

        If most are, the domain has drifted, and those count that are unlike the rest as well.
        """
        Z = np.arcsinh(self.scaler.transform(dense(X[:, self.columns])))
        Z = self._whiten(Z - self.mean)
        mean, lengths = Z.mean(axis=0), np.linalg.norm(Z, axis=1)
        location = Location(mean, (np.sum(Z.var(axis=0)) if len(Z) > 1 else len(mean)) / len(Z))
        # The domains' pooled deviation along the gap, as a linear classifier meets it.
        spread = np.sqrt((1 + np.var(Z @ mean) / (mean @ mean + 1e-12)) / 2)
        gap = location.distance(Location(0 * mean, self.error))
        if np.mean(lengths > self.limit) > 0.5:
            lengths = np.minimum(lengths, np.linalg.norm(Z - np.median(Z, axis=0), axis=1))
        a_distance = 4 * stats.norm.cdf(gap / spread / 2) - 2
        located = replace(location, gap=gap, a_distance=float(a_distance))
        return located, np.minimum((self.limit + 1e-6) / lengths.clip(1e-12), 1e6)


@dataclass(frozen=True)
class Location(Saved):
    """A batch's mean, in deviations of the source from the source's."""

    mean: Array
    #: Its squared error.
    error: float = 0.0
    #: From the source: the Mahalanobis distance, and the A-distance of two such Gaussians.
    gap: float = 0.0
    a_distance: float = 0.0

    def distance(self, other: "Location") -> float:
        """Beyond chance."""
        square = np.sum((self.mean - other.mean) ** 2) - self.error - other.error
        return float(np.sqrt(max(0.0, square)))


def ignored_columns(encoder: TableEncoder) -> list[str]:
    pairs = zip(encoder.names, encoder.columns, strict=False)
    return [
        f"Column {name!r} is not used: {c.reason}." for name, c in pairs if isinstance(c, Ignored)
    ]


def familiarity_by_distance(source: Matrix, target: Matrix, relevance: Array) -> Array:
    """How near each target row is to the source. Under 1, it is out of distribution.

    Columns count by how much they say about the label, and a little if they do not. If most
    rows are unfamiliar the domain has drifted, and those count that alignment does not bring near.
    """
    if source.shape[0] < MIN_ROWS_TO_ALIGN:
        return np.ones(target.shape[0])
    columns = np.argsort(-relevance, kind="stable")[:_MAX_COLUMNS]
    source = dense(source[spaced_rows(source.shape[0], _MAX_ROWS)][:, columns])
    scaler = Standardize.pooling([source])
    source, target = (np.arcsinh(scaler.transform(A)) for A in (source, dense(target[:, columns])))
    importance = np.sqrt(relevance[columns] + (relevance[columns].mean() / 10 or 1.0))
    # Copies would make every source row look close to another.
    search = NearestNeighbors(n_neighbors=_NEIGHBORS, algorithm="brute")
    distinct = np.unique(source, axis=0) * importance
    if len(distinct) <= _NEIGHBORS:
        return np.ones(len(target))
    limit = np.quantile(search.fit(distinct).kneighbors()[0].mean(axis=1), _ORDINARY)

    def nearness(Z: Array) -> Array:
        return (limit + 1e-6) / search.kneighbors(Z * importance)[0].mean(axis=1).clip(1e-12)

    values = nearness(target)
    if np.mean(values < 1) > 0.5:
        return np.maximum(values, nearness(alignment(target, source).transform(target)))
    return values

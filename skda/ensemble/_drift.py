"""What moved between the domains: columns, categories, missing values and whole rows."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse, stats
from sklearn.neighbors import NearestNeighbors

from .._core.column_types import MIN_COUNT, Categories, Dates, Ignored, Numbers, is_missing
from .._core.numeric.blocks import dense, spaced_rows, stored_width
from .._core.saving import Saved
from .._core.scaling import MIN_ROWS_TO_ALIGN, Standardize, alignment
from .._core.tabular import TableEncoder, check_table, column_values
from .._core.typing import Array, Data, Matrix

_MAX_ROWS = 2000
_MAX_COLUMNS = 500
_MAX_NEW_CATEGORIES = 20
#: A row is unfamiliar if it is farther from its source neighbours than this part of the source is.
_ORDINARY = 0.99
_NEIGHBORS = 5
_MAX_CUTS, _MAX_AXES = 10_000, 30
#: Added to the variance in each direction, lest a nearly constant one decide every distance.
_RIDGE = 0.05


def _sampled(X: Matrix) -> Matrix:
    return X[spaced_rows(X.shape[0], min(_MAX_ROWS, 200 + 10**6 // stored_width(X)))]


def _non_zero(X: Matrix) -> Array:
    return np.ravel((X != 0).mean(axis=0))


def _distribution(X: Array, cuts: Array) -> Array:
    """The part of each column's values that is under each cut, and then up to each."""
    X, count = X.astype(np.float32), np.sum(~np.isnan(X), axis=0)
    counts = [compare(X, cut).sum(axis=0) for compare in (np.less, np.less_equal) for cut in cuts]
    return np.float32(counts / np.where(count > 0, count, np.nan))  # type: ignore[return-value]


def _missing(encoder: TableEncoder, table: Any, encoded: Matrix) -> Array:
    rates = np.zeros(len(encoder.names))
    if not sparse.issparse(encoded):
        np.maximum.at(rates, encoder.owner, np.isnan(encoded).mean(axis=0))
    for j, column in enumerate(() if sparse.issparse(table) else encoder.columns):
        if not isinstance(column, Numbers | Dates):
            rates[j] = is_missing(column_values(table, j)).mean()
    return rates


def _unknown_categories(column: Categories, values: Array) -> tuple[list[str], float]:
    """The commonest values that have no indicator, and the part of the rows that has any."""
    seen = {"", *column.names}
    new = Counter(key for key in column.matched(values) if key not in seen)
    common = [key for key, count in new.most_common(_MAX_NEW_CATEGORIES) if count >= MIN_COUNT]
    return common, new.total() / len(values)


@dataclass(frozen=True)
class ColumnSummary(Saved):
    """The source's columns, to set any target's against."""

    #: Of each encoded column: some quantiles, and the distribution at those. Sparse rows have none.
    cuts: Array
    distribution: Array
    non_zero: Array
    #: Of each column of the table.
    missing: Array
    reliance: Array

    @classmethod
    def fit(cls, encoder: TableEncoder, table: Data, encoded: Matrix, reliance: Array) -> Self:
        """``encoded`` is a sample of the table, and ``reliance`` is that on each of its columns."""
        X, cuts, distribution = _sampled(encoded), np.empty(0), np.empty(0)
        if not sparse.issparse(X):
            n = int(np.clip(_MAX_CUTS // X.shape[1], 5, 50))
            places = np.outer((np.arange(n) + 0.5) / n, np.sum(~np.isnan(X), axis=0)).astype(int)
            cuts = np.take_along_axis(np.sort(X.astype(np.float32), axis=0), places, axis=0)
            distribution = _distribution(X, cuts)
        missing = _missing(encoder, check_table(table, "X"), X)
        owned = np.bincount(encoder.owner[: len(reliance)], reliance, len(missing))
        return cls(cuts, distribution, _non_zero(X), missing, owned)

    def describe(self, encoder: TableEncoder, table: Data, encoded: Matrix) -> dict[str, Any]:
        """The report's table of columns. A number's shift is the Kolmogorov-Smirnov distance."""
        table, X, owner = check_table(table, "X"), _sampled(encoded), encoder.owner
        if sparse.issparse(X) or not len(self.cuts):
            each = np.abs(_non_zero(X) - self.non_zero)
        else:
            gaps = np.abs(_distribution(X, self.cuts) - self.distribution)
            each = np.nan_to_num(gaps).max(axis=0)
        shift, missing = np.zeros(len(self.missing)), _missing(encoder, table, X)
        np.maximum.at(shift, owner, each)
        new: list[list[str]] = [[] for _ in shift]
        for j, column in enumerate(() if sparse.issparse(table) else encoder.columns):
            if isinstance(column, Categories):
                new[j], share = _unknown_categories(column, column_values(table, j))
                # The total variation distance, which is the same figure for two categories.
                share *= bool(new[j])
                shift[j] = min(1.0, max(shift[j], (each[owner == j].sum() + share) / 2, share))
        return {
            "column": encoder.names,
            "shift": np.maximum(shift, np.abs(self.missing - missing)),
            "reliance": self.reliance,
            "missing in source": self.missing,
            "missing in target": missing,
            "new categories": new,
        }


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

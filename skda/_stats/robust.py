"""Robust statistics of columns, and the bounds that hold the bulk of each.

Every statistic here is the mean of five neighbouring order statistics. So a few wild rows cannot
move it, and a model that stores it stores no row's value.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import ndtri

from .._core.domains import GROUP_SIZE
from .._core.numeric.blocks import column_ranges, dense, result_dtype, row_blocks, sample_rows
from .._core.typing import Array, Matrix

#: Fewer rows cannot show which of them are wild.
MIN_ROWS = 20
#: A column's spread is the distance from its median within which this part of the rows lie.
_BULK = 0.95
#: The bounds lie this many spreads from the median: six deviations of a normal distribution.
REACH = 3.0
#: Five distinct values beyond that are a real tail, as of large payments, and not a code or a
#: slip. On that side the bound is wider.
_REACH_OF_A_TAIL = 10.0
#: Counts and other long-tailed columns stay within this many spreads. Sentinels seldom do.
_WILD = 30.0
_MIN_SAMPLE_ROWS = 400
_SAMPLE_ENTRIES = 100_000
_SIDES = np.array([[-1.0], [1.0]])


def sample(X: Matrix) -> Matrix:
    """Return enough random rows to measure each column, which are all the rows of a small table."""
    limit = max(_MIN_SAMPLE_ROWS, _SAMPLE_ENTRIES // int(np.prod(X.shape[1:])))
    return X[sample_rows(X.shape[0], limit, np.random.default_rng(0))]


def window_means(ordered: Array, counts: Array, ranks: Array) -> Array:
    """Return the mean of the five values around each rank, of the same shape as ``ranks``.

    ``ordered`` has shape (n_columns, n_rows), with each column's ``counts`` values sorted and any
    NaN after them. ``ranks`` has shape (n_columns, n_ranks). Under five values give NaN.
    """
    starts = np.minimum(ranks - GROUP_SIZE // 2, counts[:, None] - GROUP_SIZE).clip(0).astype(int)
    places = (starts[..., None] + np.arange(GROUP_SIZE)).clip(max=ordered.shape[1] - 1)
    values = ordered[np.arange(len(ordered))[:, None, None], places].astype(np.float64)
    # Measured from the first of them, the mean of five equal values is exactly that value.
    means = values[..., 0] + np.mean(values - values[..., :1], axis=2)
    return np.where(counts[:, None] >= GROUP_SIZE, means, np.nan)


def _sorted_columns(X: Array) -> tuple[Array, Array]:
    """Return each column's sorted values as a row, with any NaN last, and how many are not NaN."""
    ordered = np.array(X.T, result_dtype(X), order="C")
    ordered.sort()
    counts = np.full(len(ordered), len(X))
    has_gaps = np.isnan(ordered[:, -1:]).any(axis=1)
    counts[has_gaps] -= np.isnan(ordered[has_gaps]).sum(axis=1)
    return ordered, counts


def quantiles(X: Array, levels: Sequence[float] | Array) -> Array:
    """Return smoothed quantiles of shape (n_levels, n_columns), leaving out missing values."""
    ordered, counts = _sorted_columns(X)
    return window_means(ordered, counts, np.outer(counts - 1, levels).round()).T


def _describe(X: Matrix) -> Array:
    """Return each column's median and spread, and whether it has a real tail on each side."""
    if sparse.issparse(X):
        statistics = np.zeros((4, X.shape[1]))
        used = np.unique(X.indices)
        X = X.tocsc()
        for block in row_blocks(len(used), X.shape[0]) if len(used) else ():
            statistics[:, used[block]] = _describe(dense(X[:, used[block]]))
        return statistics
    ordered, counts = _sorted_columns(X)
    median = window_means(ordered, counts, counts[:, None] // 2)
    offsets = ordered - median.astype(ordered.dtype)
    gaps = np.abs(offsets)
    gaps.sort()
    # The five gaps lie just inside the bulk. In a small sample that is well inside, which the
    # normal distribution's quantiles correct for.
    ranks = np.floor(_BULK * counts).clip(GROUP_SIZE) - 1 - GROUP_SIZE // 2
    factor = ndtri((1 + _BULK) / 2) / ndtri((1 + (ranks + 1) / (counts.clip(GROUP_SIZE) + 1)) / 2)
    # A column that seldom moves, such as a rare count, is measured by its typical move.
    moves = np.sum(gaps > 0, axis=1)
    spread = window_means(gaps, counts, np.maximum(ranks, counts - moves // 2 - 1)[:, None])
    spread *= (factor * (moves >= GROUP_SIZE))[:, None]
    limit = (REACH * spread).astype(ordered.dtype)
    is_new = np.ones(ordered.shape, bool)
    is_new[:, 1:] = ordered[:, 1:] != ordered[:, :-1]
    tails = [np.count_nonzero(is_new & far, axis=1) for far in (offsets < -limit, offsets > limit)]
    return np.vstack([median.T, spread.T, np.array(tails) >= GROUP_SIZE])


def _extremes(X: Matrix) -> list[Matrix]:
    """Return the rows to measure. Signals and images give each channel's least and greatest."""
    if X.ndim == 2:
        return [X]
    return [end(X, axis=tuple(range(2, X.ndim))) for end in (np.min, np.max)]


class Bulk(NamedTuple):
    """Where most of each column's values lie, in one domain or in several."""

    #: The least and the greatest of the domains' medians, of shape (2, n_columns).
    medians: Array
    #: That of the widest domain. It is 0 if all but four of the values are equal.
    spread: Array
    #: Whether a real tail lies below and above, of shape (2, n_columns).
    has_tail: Array

    @classmethod
    @np.errstate(over="ignore", invalid="ignore")
    def of(cls, parts: Sequence[Matrix]) -> "Bulk":
        samples = [rows for X in parts if X.shape[0] >= GROUP_SIZE for rows in _extremes(sample(X))]
        each = np.stack([_describe(rows) for rows in samples])
        medians = np.array([np.fmin.reduce(each[:, 0]), np.fmax.reduce(each[:, 0])])
        spread = np.fmax.reduce(each[:, 1])
        if parts[0].ndim > 2:
            spread = np.maximum(spread, (medians[1] - medians[0]) / 2)
        return cls(medians, spread, np.asarray(each[:, 2:].any(axis=0)))

    @np.errstate(over="ignore", invalid="ignore")
    def bounds(self, spreads: float | None = None) -> Array:
        """Return the values three spreads beyond the medians, or ten on the side of a real tail."""
        reach = spreads or np.where(self.has_tail, _REACH_OF_A_TAIL, REACH)
        return self.medians + _SIDES * reach * self.spread


def bulk_of(parts: Sequence[Matrix]) -> Bulk:
    """Return the bulk of these domains. It has no spread if the first has fewer than 20 rows."""
    if parts[0].shape[0] >= MIN_ROWS:
        return Bulk.of(parts)
    zeros = np.zeros((2, parts[0].shape[1]))
    return Bulk(zeros, zeros[0], zeros > 0)


def or_infinite(bounds: Array, is_bounded: Array) -> Array:
    """Return these bounds for some columns, and infinite ones for the others."""
    return np.where(is_bounded, bounds, _SIDES * np.inf)


def robust_bounds(parts: Sequence[Matrix], spreads: float | None = None) -> Array:
    """Return each column's lower and upper bound, as an array of shape (2, n_columns).

    They hold the bulk of every domain, however far it has moved. A column with no spread has
    infinite bounds.
    """
    bulk = bulk_of(parts)
    return or_infinite(bulk.bounds(spreads), bulk.spread > 0)


def wild_columns(X: Matrix) -> Array:
    """Return which columns hold a value that no long tail would reach."""
    far = robust_bounds([X], _WILD)
    low, high = column_ranges(_extremes(X))
    return (low < far[0]) | (high > far[1])

"""Robust statistics of columns, and the bounds to which a column is clipped (winsorised).

Every statistic here is the mean of five neighbouring order statistics. So a few wild rows cannot
move it, and a model that stores it stores no row's value.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np
from scipy import sparse
from scipy.special import ndtri

from .._core.domains import GROUP_SIZE
from .._core.numeric.blocks import (
    MappedRows,
    column_moments,
    column_ranges,
    dense,
    result_dtype,
    row_blocks,
    sample_rows,
)
from .._core.typing import Array, Matrix

#: Fewer rows cannot show which of them are wild.
MIN_ROWS = 20
#: A column's spread is the distance from its median within which this part of the rows lie.
_BULK = 0.95
#: Values are clipped this many spreads from the median: six deviations of a normal distribution.
CLIP = 3.0
#: Five distinct values beyond that are a real tail, as of large payments, and not a code or a
#: slip. On that side the bound is wider.
_CLIP_OF_A_TAIL = 10.0
#: Counts and other long-tailed columns stay within this many spreads. Sentinels seldom do.
_WILD = 30.0
_MIN_SAMPLE_ROWS, _SAMPLE_ENTRIES = 400, 100_000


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
    """Return each column's median and spread, and how many spreads away its two bounds lie."""
    if sparse.issparse(X):
        found, X, used = np.zeros((4, X.shape[1])), X.tocsc(), np.unique(X.indices)
        for block in row_blocks(len(used), X.shape[0]) if len(used) else ():
            found[:, used[block]] = _describe(dense(X[:, used[block]]))
        return found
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
    limit = (CLIP * spread).astype(ordered.dtype)
    is_new = np.ones(ordered.shape, bool)
    is_new[:, 1:] = ordered[:, 1:] != ordered[:, :-1]
    tails = [np.count_nonzero(is_new & far, axis=1) for far in (offsets < -limit, offsets > limit)]
    reach = np.where(np.array(tails) >= GROUP_SIZE, _CLIP_OF_A_TAIL, CLIP)
    return np.vstack([median.T, spread.T, reach])


def _extremes(X: Matrix) -> list[Matrix]:
    """Return the rows to measure. Signals and images give each channel's least and greatest."""
    if X.ndim == 2:
        return [X]
    return [end(X, axis=tuple(range(2, X.ndim))) for end in (np.min, np.max)]


@np.errstate(over="ignore", invalid="ignore")
def robust_bounds(parts: Sequence[Matrix], spreads: float | None = None) -> Array:
    """Return each column's lower and upper bound, as an array of shape (2, n_columns).

    The bounds lie three times the widest part's spread beyond the parts' medians, or ten times on
    the side of a real tail, unless ``spreads`` is given. So they hold the bulk of every domain,
    however far it has moved. A column has infinite bounds if all but four of its values are equal,
    or if the first part has fewer than 20 rows.
    """
    unbounded = np.outer([-np.inf, np.inf], np.ones(parts[0].shape[1]))
    if parts[0].shape[0] < MIN_ROWS:
        return unbounded
    samples = [rows for X in parts if X.shape[0] >= GROUP_SIZE for rows in _extremes(sample(X))]
    each = np.stack([_describe(rows) for rows in samples])
    low, (high, spread, below, above) = np.fmin.reduce(each[:, 0]), np.fmax.reduce(each)
    if parts[0].ndim > 2:
        spread = np.maximum(spread, (high - low) / 2)
    bounds = [low - (spreads or below) * spread, high + (spreads or above) * spread]
    return np.where(spread > 0, bounds, unbounded)


def bounds_of_wild_columns(X: Matrix) -> Array:
    """Return ``robust_bounds`` for the columns that hold a wild value, and infinity for the rest.

    Clipping to these leaves ordinary data exactly as they are, long tails included.
    """
    far = robust_bounds([X], _WILD)
    low, high = column_ranges(_extremes(X))
    is_wild = (low < far[0]) | (high > far[1])
    return np.where(is_wild, robust_bounds([X]) if is_wild.any() else far, [[-np.inf], [np.inf]])


def clip(X: Matrix, bounds: Array | None) -> Matrix:
    """Clip each column or channel to its bounds. Sparse rows stay sparse, and NaN stays NaN."""
    if bounds is None or np.isinf(bounds).all():
        return X
    if not sparse.issparse(X):
        # A bound that is too large for float32 becomes infinite, and clips as little.
        with np.errstate(over="ignore"):
            low, high = bounds.reshape(2, -1, *[1] * (X.ndim - 2)).astype(result_dtype(X))
        clipped = np.maximum(X, low, dtype=low.dtype)
        return np.minimum(clipped, high, out=clipped)
    X, zero = X.astype(result_dtype(X)), np.clip(0, *bounds)
    X.sum_duplicates()
    X.data[:] = X.data.clip(*bounds[:, X.indices]) - zero[X.indices]
    # A column whose bounds exclude zero is nearly full already, so filling it costs little.
    return X + sparse.csr_matrix(np.ones((X.shape[0], 1), X.dtype)) @ sparse.csr_matrix(
        zero.astype(X.dtype)
    )


def clipped_moments(
    parts: Sequence[Matrix], bounds: Array | None, weights: Array | None = None
) -> tuple[Array, Array]:
    """Return the mean and the variance of each clipped column, over all ``parts``."""
    clipped = partial(clip, bounds=bounds)
    views = [clipped(X) if sparse.issparse(X) else MappedRows(clipped, X) for X in parts]
    return column_moments(views, weights)


def clip_wild_columns(X: Matrix) -> Matrix:
    """Clip one domain to its own ``bounds_of_wild_columns``."""
    return clip(X, bounds_of_wild_columns(X))


@np.errstate(over="ignore", invalid="ignore")
def widened(bounds: Array, X: Matrix) -> Array:
    """Return the source's ``bounds``, widened to hold the bulk of a target too."""
    median, spread, below, above = _describe(sample(X))
    low, high = median - below * spread, median + above * spread
    return np.array([np.fmin(bounds[0], low), np.fmax(bounds[1], high)])

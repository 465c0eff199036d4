"""Work on rows a block at a time, so that memory does not follow the number of rows."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
import psutil
from numpy.typing import DTypeLike
from scipy import sparse
from sklearn.utils.sparsefuncs import mean_variance_axis

from ..typing import Array, Matrix

_BLOCK_ENTRIES = 2**22
#: A larger array is mapped as it is read, and never copied whole.
_MAX_COPIED_ENTRIES = 2**24


def slices(n_rows: int, size: int) -> Iterator[slice]:
    """Yield slices of ``size`` rows. The last may be shorter."""
    return (slice(start, min(start + size, n_rows)) for start in range(0, n_rows, size))


def row_blocks(n_rows: int, width: int) -> Iterator[slice]:
    """Yield slices of rows that take about 32 MB as float64 of this width."""
    return slices(n_rows, max(1, _BLOCK_ENTRIES // max(1, int(width))))


def cached_blocks(n_rows: int, width: int) -> Iterator[slice]:
    """Yield slices of rows that stay in a core's cache, for several elementwise passes."""
    return row_blocks(n_rows, 64 * width)


def stored_width(X: Matrix) -> int:
    """Return the number of entries that a row of ``X`` takes on average."""
    return 1 + (X.nnz // X.shape[0] if sparse.issparse(X) else X.shape[1])


def dense(X: Matrix) -> Array:
    """Return ``X`` as a float64 array, which may be ``X`` itself."""
    return np.asarray(X.toarray() if sparse.issparse(X) else X, dtype=np.float64)


def result_dtype(X: Matrix) -> DTypeLike:
    return np.float32 if X.dtype == np.float32 else np.float64


def map_rows(
    function: Callable[[Matrix], Matrix], X: Matrix, width: int, dtype: DTypeLike | None = None
) -> Array:
    """Apply a row-wise function whose temporaries are ``width`` wide."""
    out = np.empty(0)
    for rows in row_blocks(X.shape[0], width):
        block = function(X[rows])
        if rows.start == 0:
            out = np.empty((X.shape[0], *block.shape[1:]), dtype or block.dtype)
        out[rows] = block
    return out


class MappedRows:
    """Rows that pass through a function as they are read. The function keeps their shape.

    Whatever is taken from it, by an index or as a sample, is an ordinary array.
    """

    def __init__(self, function: Callable[[Matrix], Matrix], X: Matrix) -> None:
        self.function = function
        self.X = X
        self.shape = X.shape
        self.ndim = X.ndim
        self.dtype = np.dtype(result_dtype(X))

    def __getitem__(self, rows: Array | slice) -> Array:
        if isinstance(rows, tuple | int):
            raise TypeError("MappedRows takes a slice or an array of rows, and no columns.")
        return self.function(self.X[rows])

    subset = __getitem__

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.asarray(self[:], dtype)


def lazily(function: Callable[[Matrix], Matrix], X: Matrix) -> Matrix:
    """Return ``function(X)``, or for a large array, such as a memory map, no copy but a view."""
    is_small = sparse.issparse(X) or np.prod(X.shape) <= _MAX_COPIED_ENTRIES
    return function(X[:]) if is_small else MappedRows(function, X)


def stack_rows(parts: Sequence[Matrix]) -> Matrix:
    if any(sparse.issparse(X) for X in parts):
        return sparse.vstack([sparse.csr_matrix(X) for X in parts], format="csr")
    return np.concatenate(parts)


def take_rows(parts: Sequence[Matrix], index: Array) -> Matrix:
    """Return the rows at a sorted ``index`` of the stacked ``parts``, without stacking them."""
    starts = np.cumsum([0, *(X.shape[0] for X in parts)])
    pieces = np.split(index, np.searchsorted(index, starts[1:-1]))
    return stack_rows([p[i - s] for p, i, s in zip(parts, pieces, starts, strict=False)])


def spaced_rows(n_rows: int, limit: int) -> slice:
    """Return at most ``limit`` evenly spaced rows."""
    return slice(None, None, -(-n_rows // limit))


def sample_rows(n_rows: int, limit: int, rng: np.random.Generator) -> Array:
    """Return the sorted positions of at most ``limit`` random rows."""
    return np.sort(rng.choice(n_rows, min(n_rows, limit), replace=False))


def _block_moments(X: Matrix, weights: Array | None) -> tuple[Array, Array]:
    if sparse.issparse(X):
        return mean_variance_axis(X.astype(np.float64), axis=0, weights=weights)
    # Measured from the first row, a constant column has a variance of exactly zero.
    first = dense(X[0])
    offsets = X - first
    if weights is None:
        mean = offsets.mean(axis=0)
        return first + mean, np.einsum("ij,ij->j", offsets, offsets) / len(X) - mean**2
    shares = weights / weights.sum()
    mean = shares @ offsets
    return first + mean, shares @ offsets**2 - mean**2


def pooled_moments(groups: Iterable[tuple[float, Array, Array]]) -> tuple[Array, Array]:
    """Return the mean and variance of all rows, from each group's weight, mean and variance."""
    total = 0.0
    mean = variance = np.zeros(())
    for size, group_mean, group_variance in groups:
        total += size
        share = size / total
        gap = group_mean - mean
        mean = mean + share * gap
        variance = (1 - share) * (variance + share * gap**2) + share * group_variance
    return mean, np.where(variance > (1e-14 * mean) ** 2, variance, 0.0)


def column_moments(parts: Sequence[Matrix], weights: Array | None = None) -> tuple[Array, Array]:
    """Return the mean and variance of each column over all ``parts``; zero variance if constant.

    ``weights`` has one positive entry for each row of the stacked ``parts``.
    """

    def blocks() -> Iterator[tuple[float, Array, Array]]:
        start = 0
        for X in parts:
            for rows in row_blocks(X.shape[0], stored_width(X)):
                block_weights = None if weights is None else weights[start:][rows]
                size = rows.stop - rows.start if block_weights is None else block_weights.sum()
                yield size, *_block_moments(X[rows], block_weights)
            start += X.shape[0]

    return pooled_moments(blocks())


def column_ranges(parts: Sequence[Matrix]) -> tuple[Array, Array]:
    """Return the least and the greatest value of each column over all ``parts``."""
    blocks = (X[rows] for X in parts for rows in row_blocks(X.shape[0], stored_width(X)))
    ends = np.array(
        [[dense(end).ravel() for end in (X.min(axis=0), X.max(axis=0))] for X in blocks]
    )
    return ends.min(axis=(0, 1)), ends.max(axis=(0, 1))


def unit_rows(X: Array) -> Array:
    """Return the rows scaled to length one. Rows of zeros stay as they are."""
    length = np.sqrt(np.einsum("ij,ij->i", X, X))[:, None]
    return X / np.where(length > 0, length, 1)


def require_memory(size: int, copies: int, advice: str = 'Use solver="scalable".') -> None:
    """Refuse a dense solve that needs ``copies`` square matrices which cannot fit."""
    needed = 8.0 * copies * size * size
    available = psutil.virtual_memory().available
    if needed > available:
        raise MemoryError(
            f"The dense solver needs about {needed / 1e9:,.1f} GB for its {size:,} x {size:,} "
            f"matrices, and {available / 1e9:,.1f} GB are available. {advice}"
        )


def draw_by_weight(n_draws: int, weights: Array, rng: np.random.Generator) -> Array:
    """Draw ``n_draws`` sorted positions. Each comes as often as its weight says, to within one."""
    points = (np.arange(n_draws) + rng.random()) * weights.sum() / n_draws
    return np.searchsorted(np.cumsum(weights), points).clip(max=len(weights) - 1)

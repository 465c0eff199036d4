"""Drawing in the far tails of columns, so that a few wild values decide no distance.

The map is strictly increasing, so values that differ still differ. A rare value may be the very
thing that the user wants to predict from.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
from scipy import sparse

from .._core.domains import GROUP_SIZE
from .._core.numeric.blocks import MappedRows, column_moments, result_dtype
from .._core.saving import Saved
from .._core.typing import Array, Matrix
from .robust import Bulk, bulk_of, or_infinite, wild_columns

#: Beyond a bound, values grow by so many spreads for each factor of e. A lone value out there is
#: likely a code or a slip, and is drawn in hard. In a real tail the differences matter.
_WIDTH = 0.003
_WIDTH_OF_A_TAIL = 1.5
#: No excess counts as more than this many widths, so that none overflows.
_MAX_EXCESS = 1e300


@dataclass(frozen=True)
class Tails(Saved):
    """The identity between each column's bounds, and a logarithm beyond them.

    A value that is ``e`` beyond a bound ends ``width * log(1 + e / width)`` beyond it.
    """

    #: Both have shape (2, n_columns), for the lower and the upper side. Bounds may be infinite.
    bounds: Array
    widths: Array

    @classmethod
    def _beyond(cls, bulk: Bulk, is_bounded: Array | bool) -> Self:
        widths = np.where(bulk.has_tail, _WIDTH_OF_A_TAIL, _WIDTH) * np.nan_to_num(bulk.spread)
        return cls(or_infinite(bulk.bounds(), is_bounded & (bulk.spread > 0)), widths)

    @classmethod
    def of(cls, parts: Sequence[Matrix], columns: Array | bool = True) -> Self:
        """Return the tails beyond the bulk of all these domains, in some or all of the columns."""
        return cls._beyond(bulk_of(parts), columns)

    @classmethod
    def of_wild_columns(cls, X: Matrix) -> Self:
        """Return tails that leave ordinary columns exactly as they are, long tails included."""
        is_wild = wild_columns(X)
        return cls._beyond(bulk_of([X if is_wild.any() else X[:1]]), is_wild)

    def holding(self, bounds: Array) -> Self:
        """Return these tails, moved outwards as far as it takes to hold other bounds."""
        low = np.fmin(self.bounds[0], bounds[0])
        high = np.fmax(self.bounds[1], bounds[1])
        return replace(self, bounds=np.array([low, high]))

    def widened(self, X_target: Matrix | None) -> Self:
        """Return these tails, moved outwards to hold the bulk of any measurable target."""
        if X_target is None or X_target.shape[0] < GROUP_SIZE:
            return self
        return self.holding(Bulk.of([X_target]).bounds())

    def shaped(self, shape: tuple[int, ...]) -> list[Array]:
        """Return the lower and upper bounds, and then their widths, each in this shape."""
        return [values.reshape(shape) for values in (*self.bounds, *self.widths)]

    @np.errstate(over="ignore", divide="ignore")
    def _of_entries(self, values: Array, columns: Array | slice) -> Array:
        """Squash single values, each of which comes with the position of its column."""
        inside = np.clip(values, *self.bounds[:, columns])
        excess = values - inside
        below, above = self.widths[:, columns]
        widths = np.where(excess < 0, below, above)
        ratio = np.abs(excess) / widths.clip(1 / _MAX_EXCESS)
        return inside + np.sign(excess) * widths * np.log1p(ratio.clip(max=_MAX_EXCESS))

    def _of_array(self, X: Array) -> Array:
        # A bound that is too large for float32 becomes infinite, and holds as much.
        with np.errstate(over="ignore"):
            low, high = self.bounds.reshape(2, -1, *[1] * (X.ndim - 2)).astype(result_dtype(X))
        is_beyond = np.less(X, low)
        is_beyond |= np.greater(X, high)
        result = X.astype(result_dtype(X), copy=bool(is_beyond.any()))
        places = np.unravel_index(np.flatnonzero(is_beyond), X.shape)
        if len(places[0]):
            result[places] = self._of_entries(X[places], places[1])
        return result

    def _of_sparse(self, X: Matrix) -> Matrix:
        X = X.astype(result_dtype(X))
        X.sum_duplicates()
        of_zero = self._of_entries(np.zeros(X.shape[1]), slice(None))
        X.data[:] = self._of_entries(X.data, X.indices) - of_zero[X.indices]
        # A column whose bounds exclude zero is nearly full already, so filling it costs little.
        ones = sparse.csr_matrix(np.ones((X.shape[0], 1), X.dtype))
        return X + ones @ sparse.csr_matrix(of_zero.astype(X.dtype))


def squash(X: Matrix, tails: Tails | None) -> Matrix:
    """Draw in the tails of each column or channel. Sparse rows stay sparse, and NaN stays NaN.

    The result may be ``X`` itself.
    """
    if tails is None or np.isinf(tails.bounds).all():
        return X
    return tails._of_sparse(X) if sparse.issparse(X) else tails._of_array(X)


def squash_wild_columns(X: Matrix) -> Matrix:
    return squash(X, Tails.of_wild_columns(X))


def winsorized_moments(
    parts: Sequence[Matrix], tails: Tails | None, weights: Array | None = None
) -> tuple[Array, Array]:
    """Return each column's mean and variance, with any value beyond a bound counted as that bound.

    So a few wild values do not flatten the others, however far out they lie.
    """
    cut = partial(squash, tails=tails and Tails(tails.bounds, 0 * tails.widths))
    views = [cut(X) if sparse.issparse(X) else MappedRows(cut, X) for X in parts]
    return column_moments(views, weights)

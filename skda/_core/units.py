"""Telling a change of units, such as per cent against a fraction, from a shift of the data."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import row_norms

from .numeric.blocks import dense, sample_rows, spaced_rows
from .saving import Saved
from .typing import Array, Matrix

_LEVELS = np.linspace(0.02, 0.98, 13)
_MIN_VALUES, _MAX_ROWS = 15, 500
#: Wider rows are pixels, words or embeddings, which have one unit throughout.
_MAX_COLUMNS = 200
#: A smaller factor is as well explained by another population.
_LEAST_GAIN = 1.5
#: One this large needs no shape to confirm it, and is no subgroup of a population.
PLAIN_GAIN = 8.0
#: The larger a factor, the less a population could explain it. So the shapes may differ by this
#: part of the spread, beyond chance, for each unit of its logarithm.
_MISMATCH = 0.08


def _sizes(X: Matrix) -> Array:
    """The values of each column, or each row's root mean square in each channel."""
    if X.ndim == 2:
        return dense(X[:, spaced_rows(X.shape[1], _MAX_COLUMNS)])
    return np.sqrt(np.mean(np.square(np.nan_to_num(X), dtype=float), axis=tuple(range(2, X.ndim))))


def _quantiles(values: Array, counts: Array) -> Array:
    """Of each column's values that are not NaN. numpy's nanquantile loops over the columns."""
    places, ordered = np.outer(_LEVELS, np.maximum(counts - 1, 0)), np.sort(values, axis=0)
    low, high = (
        np.take_along_axis(ordered, f(places).astype(int), axis=0) for f in (np.floor, np.ceil)
    )
    return low + (high - low) * (places % 1)


@dataclass(frozen=True)
class Quantiles(Saved):
    """Of the non-zero values of each column or channel, and lastly of the rows' lengths."""

    values: Array
    counts: Array
    #: The part of the values that is zero, which no gain changes.
    zeros: Array
    width: int

    @classmethod
    @np.errstate(over="ignore", invalid="ignore")
    def of(cls, X: Matrix) -> Self:
        X = X[sample_rows(X.shape[0], _MAX_ROWS, np.random.default_rng(0))]
        sizes = _sizes(X)
        rows = X.astype(np.float64) if sparse.issparse(X) else dense(X) if X.ndim == 2 else sizes
        sizes = np.c_[sizes, row_norms(rows)]
        is_zero = sizes == 0
        counts = np.sum(~(is_zero | np.isnan(sizes)), axis=0)
        zeros = is_zero.sum(axis=0) / np.maximum(counts + is_zero.sum(axis=0), 1)
        values = _quantiles(np.where(is_zero, np.nan, sizes), counts)
        return cls(values.astype(np.float32), counts, zeros, X.shape[1])

    @np.errstate(all="ignore")
    def gains(self, other: "Quantiles") -> Array:
        """For each column or channel, the factor from these units to the other's; mostly 1.

        A factor counts if it gives the two distributions the same shape, and label shift cannot
        explain it: a quarter of one side's values exceed all the other's. Populations often
        differ by a small factor, so for one of those it takes three quarters.
        """
        ours, theirs = (np.sort(np.abs(q.values, dtype=float), axis=0) for q in (self, other))
        n = len(_LEVELS)
        gain = theirs[n // 2 : -1].mean(axis=0) / ours[n // 2 : -1].mean(axis=0)
        size = np.abs(np.log(gain))
        low, high = ((theirs[i] > ours[-1]) | (ours[i] > theirs[-1]) for i in (n // 4, 3 * n // 4))
        beyond = np.where(size > np.log(PLAIN_GAIN / 2), high, low)
        gap = np.abs(other.values / gain - self.values)[1:-1].mean(axis=0)
        spread = np.abs(self.values - self.values[n // 2])[1:-1].mean(axis=0)
        mismatch = gap / (spread + 1e-5 * ours[-1]) + np.abs(self.zeros - other.zeros)
        chance = 2 * np.sqrt(1 / self.counts + 1 / other.counts)
        enough = np.minimum(self.counts, other.counts) >= _MIN_VALUES
        found = enough & beyond & (size > np.log(_LEAST_GAIN) + 2 * chance)
        found &= (spread > 0) | (size > np.log(PLAIN_GAIN))
        found &= mismatch < chance + _MISMATCH * size

        # Near a power of ten, what is left is a real shift, unless it is larger than the spread.
        power = 10 ** np.round(np.log10(gain))
        near = np.abs(gain / power - 1) < np.minimum(0.15, spread / ours[n // 2] + 1e-6)
        each, whole = np.split(np.where(found, np.where(near, power, gain), 1.0), [-1])
        typical = np.abs(np.log(gain[:-1] / gain[-1]))[enough[:-1]] < np.log(_LEAST_GAIN)
        if found[-1] and len(typical) and typical.mean() > 0.9:
            return np.full(self.width, whole[0])
        return each if len(each) == self.width else np.ones(self.width)

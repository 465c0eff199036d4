"""The columns that the plain learners see, as they are and aligned with the source."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from .._core.numeric.blocks import dense, spaced_rows
from .._core.table import TableEncoder
from .._core.typing import Array, Matrix

_MAX_COLUMNS = 500
_MAX_MEASURED_ROWS = 10_000
#: A column is not learned from if the target lacks this part of it.
_MOSTLY_MISSING = 0.9
#: That a value is missing is learned from only if it is about as common in both domains.
#: Otherwise it tells how a site keeps its records.
_LIKE_GAPS = 0.2
#: Aligning stretches a column by at most this factor.
_MAX_STRETCH = 3.0
#: Fewer values give no usable mean and deviation.
MIN_ROWS_TO_ALIGN = 20


def _moments(Z: Array) -> tuple[Array, Array, Array]:
    """Each column's count, mean and deviation, without its missing values."""
    present = ~np.isnan(Z)
    count = present.sum(axis=0)
    mean = np.nansum(Z, axis=0) / np.maximum(count, 1)
    return count, mean, np.sqrt(np.nansum((Z - mean) ** 2, axis=0) / np.maximum(count, 1))


@dataclass(frozen=True)
class Alignment:
    """Gives chosen columns of one set of rows the means and deviations of another."""

    stretch: Array
    shift: Array

    @classmethod
    def between(cls, rows: Array, goal: Array, chosen: Array | bool = True) -> Self:
        (count, mean, deviation), (_, goal_mean, goal_deviation) = _moments(rows), _moments(goal)
        chosen = chosen & (count >= MIN_ROWS_TO_ALIGN)
        ratio = np.divide(goal_deviation, deviation, out=np.ones_like(mean), where=deviation > 0)
        stretch = np.where(chosen, ratio.clip(1 / _MAX_STRETCH, _MAX_STRETCH), 1)
        return cls(stretch, np.where(chosen, goal_mean - stretch * mean, 0))

    def __call__(self, Z: Array) -> Array:
        return Z * self.stretch + self.shift


def align_sites(Z: Array, site: Array, chosen: Array | bool = True) -> Array:
    """Each site's rows, aligned with all the rows together."""
    aligned, goal = Z.copy(), Z[spaced_rows(len(Z), _MAX_MEASURED_ROWS)]
    for s in np.flatnonzero(np.bincount(site) >= MIN_ROWS_TO_ALIGN):
        aligned[site == s] = Alignment.between(Z[site == s], goal, chosen)(Z[site == s])
    return aligned


class Tamer:
    """Quantities become ``arcsinh((x - median) / spread)``, which draws in long tails.

    ``tame`` keeps missing values as NaN, so that they take no part in aligning. ``finish`` then
    fills them.
    """

    def __init__(self, encoder: TableEncoder, X: Matrix, X_target: Matrix, strength: Array) -> None:
        self.columns = np.sort(np.argsort(-strength, kind="stable")[:_MAX_COLUMNS])
        source, target = self._sample(X), self._sample(X_target)
        varies = np.fmax.reduce(source) > np.fmin.reduce(source)
        usable = varies & (np.isnan(target).mean(axis=0) < _MOSTLY_MISSING)
        # With nothing usable, the learners still say what the source's shares do.
        usable = usable if usable.any() else ~np.isnan(source).all(axis=0)
        self.columns, source, target = self.columns[usable], source[:, usable], target[:, usable]

        least, low, self.middle, high, most = np.nanquantile(source, [0, 0.1, 0.5, 0.9, 1], axis=0)
        #: Which columns are quantities with more than two values.
        self.graded = encoder.measured[self.columns] & np.any(
            (source > least) & (source < most), axis=0
        )
        spread = np.where(high > low, (high - low) / 2, _moments(source)[2])
        two_valued = np.where(most > least, most - least, 1)
        self.spread = np.where(self.graded & (spread > 0), spread, two_valued)
        self.middle = np.where(self.graded, self.middle, least)
        # A linear model may go on a little beyond the source, but not follow a clock for ever.
        self.bounds = self._tame(least) - 1, self._tame(most) + 1
        self.fill = self._tame(encoder.fill[self.columns])

        gaps, target_gaps = np.isnan(source).mean(axis=0), np.isnan(target).mean(axis=0)
        first_of_its_column = np.diff(encoder.owner[self.columns], prepend=-1) > 0
        self.flagged = (
            first_of_its_column & (gaps > 0.02) & (np.abs(gaps - target_gaps) < _LIKE_GAPS)
        )
        self.alignment = Alignment.between(self._tame(target), self._tame(source), self.graded)

    def _select(self, X: Matrix) -> Array:
        return dense(X[:, self.columns])

    def _sample(self, X: Matrix) -> Array:
        return self._select(X[spaced_rows(X.shape[0], _MAX_MEASURED_ROWS)])

    def _tame(self, values: Array) -> Array:
        Z = (values - self.middle) / self.spread
        return np.where(self.graded, np.arcsinh(Z), Z)

    def tame(self, X: Matrix) -> Array:
        return self._tame(self._select(X))

    def finish(self, Z: Array) -> Array:
        missing = np.isnan(Z)
        filled = np.where(missing, self.fill, Z.clip(*self.bounds))
        return np.ascontiguousarray(np.hstack([filled, missing[:, self.flagged]]), np.float32)

    @property
    def origins(self) -> Array:
        """For each column that ``finish`` returns, the encoder's output that it comes from."""
        return np.r_[self.columns, self.columns[self.flagged]]

"""Scaling columns and rows."""

import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import Normalizer, normalize

from .._core.numeric.blocks import cached_blocks, column_moments, column_ranges, dense, spaced_rows
from .._core.saving import Saved
from .._core.typing import Array, Data, Matrix
from .tails import Tails, squash, winsorized_moments

#: Fewer values give no usable mean and deviation.
MIN_ROWS_TO_ALIGN = 20
MAX_MEASURED_ROWS = 10_000
_MAX_MEASURED_ENTRIES = 10**7
#: Wider non-negative rows are taken for counts, whose length says nothing about the class.
_MIN_WIDTH_OF_COUNTS = 200
#: Words are counts with at most this part of their entries non-zero.
_DENSITY_OF_WORDS = 0.05
_MAX_ROWS_OF_WORDS = 2000
_IMAGINARY_OCCURRENCES = 20
#: A word that so many rows have counts half.
_ROWS_OF_A_RARE_WORD = 10
_MIN_COLUMNS_OF_ONE_RANGE = 16
#: Alignment stretches a column by at most this factor.
_MAX_STRETCH = 3.0
#: From this many columns on, ``normalize="auto"`` scales rows to unit length. Below it the
#: length is too large a part of what a row says.
_MIN_WIDTH_FOR_UNIT_ROWS = 16


def deviations(variance: Array, other: Array) -> Array:
    """Return one domain's divisors.

    A column that is constant there takes the ``other`` domain's.
    """
    return np.sqrt(np.select([variance > 0, other > 0], [variance, other], 1.0))


def holds_counts(X: Matrix) -> bool:
    return bool(X.shape[1] > _MIN_WIDTH_OF_COUNTS and X.min() >= 0)


def holds_words(X: Matrix) -> bool:
    """Return whether the rows are like word counts or TF-IDF: wide, and nearly all zero."""
    if X.shape[1] <= _MIN_WIDTH_OF_COUNTS:
        return False
    X = X[spaced_rows(X.shape[0], _MAX_ROWS_OF_WORDS)]
    if not holds_counts(X) or (X != 0).sum() > _DENSITY_OF_WORDS * np.prod(X.shape):
        return False
    # A table of many categories is as sparse, but its few quantities dwarf the indicators.
    mean, variance = column_moments([X])
    mean_squares = mean**2 + variance
    return bool(mean_squares.max() < mean_squares.sum() / 2)


def scales_of_words(parts: Sequence[Matrix]) -> Array:
    """Return a divisor for each column of word counts, after which common words have about size 1.

    A column's root mean square alone would make a word that occurs once count as much as a common
    one, and a model would learn its rows by heart. So each word is taken to have occurred twenty
    more times, and one that few rows have is made smaller still.
    """
    mean, variance = column_moments(parts)
    mean_squares = mean**2 + variance
    n_rows: Any = sum(np.ravel((X != 0).sum(axis=0)) for X in parts)
    of_one_occurrence = mean_squares.sum() / max(1, n_rows.sum())
    roots = np.sqrt(mean_squares + _IMAGINARY_OCCURRENCES * of_one_occurrence + 1e-300)
    return roots * (1 + _ROWS_OF_A_RARE_WORD / n_rows.clip(0.5))


def root_rows(X: Matrix) -> Matrix:
    """Return ``sign(x) sqrt(|x| / |x|_1)``, which keeps large counts from drowning the rest."""
    if sparse.issparse(X):
        X = normalize(X.astype(np.float64), "l1", copy=False)
        np.copysign(np.sqrt(np.abs(X.data)), X.data, out=X.data)
        return X
    sizes = np.abs(X, dtype=np.float64)
    totals = sizes.sum(axis=1, keepdims=True)
    sizes *= 1 / np.where(totals > 0, totals, 1)
    roots = np.sqrt(sizes, out=sizes)
    return roots if X.min() >= 0 else np.copysign(roots, X, out=roots)


def measured_rows(X: Matrix) -> Array:
    """Return enough evenly spaced rows to measure each column, as a dense array."""
    limit = min(MAX_MEASURED_ROWS, max(500, _MAX_MEASURED_ENTRIES // X.shape[1]))
    return dense(X[spaced_rows(X.shape[0], limit)])


def has_few_values(X: Array) -> Array:
    """Return which columns have three values at most, as an indicator with a filled gap has."""
    is_inside = (np.fmin.reduce(X) < X) & (np.fmax.reduce(X) > X)
    one_inside = X[is_inside.argmax(axis=0), np.arange(X.shape[1])]
    return ~np.any(is_inside & (one_inside != X), axis=0)


def stretch(variance: Array, wanted: Array) -> Array:
    """Return the factor that gives each column the wanted variance, within threefold."""
    ratio = np.divide(wanted, variance, out=np.ones_like(wanted), where=variance > 0)
    return np.sqrt(ratio).clip(1 / _MAX_STRETCH, _MAX_STRETCH)


def channel_rows(X: Array) -> Array:
    """Reshape signals or images of shape (rows, channels, ...) to one column for each channel."""
    return np.moveaxis(X, 1, -1).reshape(-1, X.shape[1])


def with_shared_scales(variance: Array, parts: Sequence[Matrix]) -> Array:
    """Return variances by which columns that share a range, as pixels do, share a scale.

    A later target may move in a column that barely varies here, and must not be blown up.
    """
    low, high = column_ranges(parts)
    ends, counts = np.unique(np.c_[low, high][variance > 0], axis=0, return_counts=True)
    if counts.max(initial=0) < max(_MIN_COLUMNS_OF_ONE_RANGE, len(variance) / 4):
        return variance
    least, most = ends[counts.argmax()]
    typical = np.median(variance[(low == least) & (high == most)])
    # A faint one shrinks further, as nothing in training would tame its first weights.
    within = (low == least) & (high <= most) & (variance > 0)
    shared = variance.copy()
    shared[within] = np.maximum(typical, typical**1.5 / variance[within] ** 0.5)
    return shared


class Standardize(Saved, TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Draws in each column's tails and standardises it: ``(squash(X) - mean_) * factor_``.

    Rows may be sparse in one call and dense in another.

    Attributes
    ----------
    bounds_ : ndarray of shape (2, n_features), or None
        Between these bounds of a column the map is linear, and beyond them logarithmic.
    mean_ : ndarray of shape (n_features,), or None
        With None, the columns are not centred, and sparse rows stay sparse.
    factor_ : ndarray of shape (n_features,)
        It is 0 for a column that never varied.
    """

    tails_: Tails | None
    mean_: Array | None
    factor_: Array

    @property
    def bounds_(self) -> Array | None:
        return None if self.tails_ is None else self.tails_.bounds

    @classmethod
    def by(cls, mean: Array | None, scale: Array, tails: Tails | None = None) -> Self:
        scaler = cls()
        scaler.mean_ = mean
        scaler.factor_ = 1 / scale
        scaler.tails_ = tails
        return scaler

    @classmethod
    def with_moments(cls, mean: Array, variance: Array, tails: Tails | None) -> Self:
        return cls.by(mean, np.sqrt(np.where(variance > 0, variance, np.inf)), tails)

    @classmethod
    def pooling(
        cls, parts: Sequence[Matrix], weights: Array | None = None, tails: Tails | None = None
    ) -> Self:
        """Fit to the moments of all ``parts``, within the bounds of any ``tails``."""
        return cls.with_moments(*winsorized_moments(parts, tails, weights), tails)

    @classmethod
    def for_unseen_rows(cls, parts: Sequence[Matrix], weights: Array | None = None) -> Self:
        """Fit as ``pooling`` does, with squashed tails and ``with_shared_scales``."""
        tails = Tails.of(parts)
        mean, variance = winsorized_moments(parts, tails, weights)
        return cls.with_moments(mean, with_shared_scales(variance, parts), tails)

    def by_channel(self, ndim: int) -> Self:
        """Return the same scaler, for arrays of ``ndim`` axes whose second holds its columns."""
        shape = (-1,) + (1,) * (ndim - 2)
        scaler = type(self)()
        scaler.mean_ = None if self.mean_ is None else self.mean_.reshape(shape)
        scaler.factor_ = self.factor_.reshape(shape)
        scaler.tails_ = self.tails_
        return scaler

    def fit(self, X: Matrix, y: Data = None, sample_weight: Array | None = None) -> Self:
        pooled = self.for_unseen_rows([X], sample_weight)
        self.mean_ = None if sparse.issparse(X) else pooled.mean_
        self.factor_ = pooled.factor_
        self.tails_ = pooled.tails_
        return self

    def transform(self, X: Matrix) -> Matrix:
        """Return the standardised rows."""
        return self.apply(X if sparse.issparse(X) else np.asarray(X), np.float64)

    def apply(self, X: Matrix, dtype: DTypeLike) -> Matrix:
        """Scale the rows, and cast them to ``dtype``.

        Centring comes before the cast: float32 would lose features that are far from zero.
        """
        if not sparse.issparse(X):
            result = np.empty(X.shape, dtype)
            for rows in cached_blocks(X.shape[0], math.prod(X.shape[1:])):
                block = squash(X[rows], self.tails_)
                block = block if self.mean_ is None else block - self.mean_
                np.multiply(block, self.factor_, out=result[rows], dtype=np.float64)
            return result
        X = squash(X, self.tails_)
        if self.mean_ is None:
            return (X @ sparse.diags(self.factor_)).astype(dtype)
        entries = X.tocoo(copy=True)
        entries.sum_duplicates()
        i = entries.row
        j = entries.col
        result = np.tile((-self.mean_ * self.factor_).astype(dtype), (X.shape[0], 1))
        result[i, j] = (entries.data - self.mean_[j]) * self.factor_[j]
        return result


def nan_moments(Z: Array) -> tuple[Array, Array, Array]:
    """Return each column's count, mean and deviation, without its missing values."""
    count = np.sum(~np.isnan(Z), axis=0)
    mean = np.nansum(Z, axis=0) / np.maximum(count, 1)
    return count, mean, np.sqrt(np.nansum((Z - mean) ** 2, axis=0) / np.maximum(count, 1))


def alignment(rows: Array, goal: Array, chosen: Array | bool = True) -> Standardize:
    """Return the scaler that gives the chosen columns of ``rows`` the means and deviations of
    ``goal``.
    """
    rows = squash(rows, Tails.of([rows]))
    count, mean, deviation = nan_moments(rows)
    _, goal_mean, goal_deviation = nan_moments(goal)
    chosen = chosen & (count >= MIN_ROWS_TO_ALIGN)
    factor = np.where(chosen, stretch(deviation**2, goal_deviation**2), 1)
    return Standardize.by(np.where(chosen, mean - goal_mean / factor, 0), 1 / factor)


def align_domains(Z: Array, domain: Array, chosen: Array | bool = True) -> Array:
    """Return each source domain's rows, aligned with all the rows together."""
    aligned = Z.copy()
    goal = Z[spaced_rows(len(Z), MAX_MEASURED_ROWS)]
    for d in np.flatnonzero(np.bincount(domain) >= MIN_ROWS_TO_ALIGN):
        aligned[domain == d] = alignment(Z[domain == d], goal, chosen).transform(Z[domain == d])
    return aligned


def wants_unit_rows(normalize: bool | str, width: int) -> bool:
    return width >= _MIN_WIDTH_FOR_UNIT_ROWS if normalize == "auto" else bool(normalize)


def normalize_used(normalize: bool | str, *widths: int) -> bool | str:
    """Return the one value that ``normalize`` has at all these widths, or else "auto"."""
    each = {wants_unit_rows(normalize, width) for width in widths}
    return each.pop() if len(each) == 1 else normalize


def logistic(C: float = 1.0, *, standardize: bool = True, unit: bool = False) -> Pipeline:
    """Return logistic regression on standardised columns.

    With ``unit``, the rows are also scaled to length one.
    """
    steps = [Standardize()] * standardize + [Normalizer()] * unit
    return make_pipeline(*steps, LogisticRegression(C=C, max_iter=1000))

"""Standardising columns."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin

from .numeric.blocks import column_moments, map_rows
from .typing import Array, Data, Matrix


def deviations(variance: Array, other: Array) -> Array:
    """One domain's divisors. A column that is constant there takes the ``other`` domain's."""
    return np.sqrt(np.select([variance > 0, other > 0], [variance, other], 1.0))


def channel_rows(X: Array) -> Array:
    """Signals or images of shape (rows, channels, ...), with one column for each channel."""
    return np.moveaxis(X, 1, -1).reshape(-1, X.shape[1])


class Standardize(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """``(X - mean_) * factor_``, for rows that may be sparse in one call and dense in another.

    With ``mean_`` None, as after ``fit`` on sparse rows, it only scales and they stay sparse.
    """

    mean_: Array | None
    factor_: Array

    @classmethod
    def by(cls, mean: Array | None, scale: Array) -> Self:
        scaler = cls()
        scaler.mean_, scaler.factor_ = mean, 1 / scale
        return scaler

    @classmethod
    def pooling(cls, parts: Sequence[Matrix], weights: Array | None = None) -> Self:
        """By the moments of all ``parts``. A column that never varied says nothing, and is 0."""
        mean, variance = column_moments(parts, weights)
        return cls.by(mean, np.sqrt(np.where(variance > 0, variance, np.inf)))

    def by_channel(self, ndim: int) -> Self:
        """The same scaler, for arrays of ``ndim`` axes whose second holds its columns."""
        shape, scaler = (-1,) + (1,) * (ndim - 2), type(self)()
        scaler.mean_ = None if self.mean_ is None else self.mean_.reshape(shape)
        scaler.factor_ = self.factor_.reshape(shape)
        return scaler

    def fit(self, X: Matrix, y: Data = None, sample_weight: Array | None = None) -> Self:
        pooled = self.pooling([X], sample_weight)
        self.mean_, self.factor_ = None if sparse.issparse(X) else pooled.mean_, pooled.factor_
        return self

    def transform(self, X: Matrix) -> Matrix:
        return self.apply(X, np.float64)

    def apply(self, X: Matrix, dtype: DTypeLike) -> Matrix:
        """Centring comes before the cast: float32 would lose features that are far from zero."""
        if not sparse.issparse(X):
            return map_rows(self._dense_block, X, int(np.prod(X.shape[1:])), dtype)
        if self.mean_ is None:
            return (X @ sparse.diags(self.factor_)).astype(dtype)
        entries = X.tocoo(copy=True)
        entries.sum_duplicates()
        i, j = entries.row, entries.col
        result = np.tile((-self.mean_ * self.factor_).astype(dtype), (X.shape[0], 1))
        result[i, j] = (entries.data - self.mean_[j]) * self.factor_[j]
        return result

    def _dense_block(self, X: Array) -> Array:
        centered = np.subtract(X, 0.0 if self.mean_ is None else self.mean_, dtype=np.float64)
        return np.multiply(centered, self.factor_, out=centered)

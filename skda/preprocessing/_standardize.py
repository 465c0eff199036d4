"""The scaler in front of skda's own logistic regressions."""

from typing import Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin

from .._numeric.blocks import column_moments, dense
from .._typing import Data, Matrix


class Standardize(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """``StandardScaler`` in float64, for rows that may be sparse in one call and dense in another.

    It centres unless it was fitted on sparse rows.
    """

    def fit(self, X: Matrix, y: Data = None) -> Self:
        mean, variance = column_moments([X])
        self.mean_ = None if sparse.issparse(X) else mean
        self.factor_ = 1 / np.sqrt(np.where(variance > 0, variance, np.inf))
        return self

    def transform(self, X: Matrix) -> Matrix:
        if self.mean_ is None:
            return X @ sparse.diags(self.factor_)
        return (dense(X) - self.mean_) * self.factor_

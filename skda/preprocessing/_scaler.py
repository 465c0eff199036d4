"""Standardising each domain by itself."""

from typing import Self

import numpy as np
from scipy import sparse
from sklearn.base import OneToOneFeatureMixin

from .._numeric.blocks import dense, map_rows, result_dtype
from .._params import AUTO, FLAG
from .._typing import Array, Data
from ..base import _atomic_fit, _TwoSidedTransformer


class DomainScaler(OneToOneFeatureMixin, _TwoSidedTransformer):
    """Standardise the source and the target, each by its own mean and deviation.

    This removes any shift and rescaling of single features, such as a sensor's offset and gain.
    It assumes that the classes have about the same shares in both domains.

    Parameters
    ----------
    with_mean : bool or "auto", default="auto"
        Whether to centre. "auto" centres unless a domain is sparse; centring makes rows dense.
    with_std : bool, default=True
        Whether to scale to unit variance.

    Attributes
    ----------
    source_mean_, target_mean_ : ndarray of shape (n_features,)
        Column means.
    source_scale_, target_scale_ : ndarray of shape (n_features,)
        The divisors. A column that is constant in one domain takes the other domain's.

    Examples
    --------
    >>> from skda import DomainScaler
    >>> scaler = DomainScaler()
    >>> scaler.fit_transform([[0.0], [2.0]], X_target=[[10.0], [30.0]]).ravel()
    array([-1.,  1.])
    >>> scaler.transform([[10.0], [30.0]]).ravel()
    array([-1.,  1.])
    """

    _rules = {"with_mean": FLAG | AUTO, "with_std": FLAG}

    def __init__(self, *, with_mean: bool | str = "auto", with_std: bool = True) -> None:
        self.with_mean = with_mean
        self.with_std = with_std

    @_atomic_fit
    def fit(self, X: Data, y: Data = None, X_target: Data = None) -> Self:
        """Measure the source ``X`` and the target ``X_target``. ``y`` is ignored."""
        data = self._check_domains(X, y, X_target)
        self._fit_moments(data)
        all_dense = not any(map(sparse.issparse, data.parts))
        self._centers_ = all_dense if self.with_mean == "auto" else self.with_mean
        self.source_scale_ = self._scale(self._source_variance_, self._target_variance_)
        self.target_scale_ = self._scale(self._target_variance_, self._source_variance_)
        return self

    def _scale(self, variance: Array, fallback: Array) -> Array:
        if not self.with_std:
            return np.ones_like(variance)
        return np.sqrt(np.select([variance > 0, fallback > 0], [variance, fallback], 1.0))

    def transform(self, X: Data) -> Data:
        """Standardise target rows. For source rows use ``skda.as_source``."""
        X = self._check_new_rows(X)
        mean, scale = (
            (self.source_mean_, self.source_scale_)
            if self._maps_source
            else (self.target_mean_, self.target_scale_)
        )
        if sparse.issparse(X) and not self._centers_:
            return (X @ sparse.diags(1 / scale)).astype(result_dtype(X))
        offset = mean if self._centers_ else 0.0
        return map_rows(lambda rows: (dense(rows) - offset) / scale, X, X.shape[1], result_dtype(X))

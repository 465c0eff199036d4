"""Standardising each domain by itself."""

from typing import Self

from scipy import sparse
from sklearn.base import OneToOneFeatureMixin

from .._core.mixins import TwoSidedMixin, atomic_fit
from .._core.numeric.blocks import result_dtype
from .._core.params import AUTO, FLAG
from .._core.scaling import Standardize, deviations
from .._core.typing import Data
from ..base import BaseAdapter


class DomainScaler(OneToOneFeatureMixin, TwoSidedMixin, BaseAdapter):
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

    @atomic_fit
    def fit(
        self, X: Data, y: Data = None, X_target: Data = None, *, sample_weight: Data = None
    ) -> Self:
        """Measure the source ``X`` and the target ``X_target``. ``y`` is ignored."""
        data = self.validate_domains(X, y, X_target, sample_weight=sample_weight)
        self._fit_moments(data)
        all_dense = not any(map(sparse.issparse, data.parts))
        self._centers_ = all_dense if self.with_mean == "auto" else self.with_mean
        source, target = (
            self.with_std * v for v in (self._source_variance_, self._target_variance_)
        )
        self.source_scale_, self.target_scale_ = (
            deviations(source, target),
            deviations(target, source),
        )
        return self

    def _side(self, is_source: bool) -> Standardize:
        mean, scale = (
            (self.source_mean_, self.source_scale_)
            if is_source
            else (self.target_mean_, self.target_scale_)
        )
        return Standardize.by(mean if self._centers_ else None, scale)

    def transform(self, X: Data) -> Data:
        """Standardise target rows. For source rows use ``skda.as_source``."""
        X = self.validate_rows(X)
        return self._side(self._maps_source).apply(X, result_dtype(X))

"""Standardising each domain by itself."""

import math
from typing import Self

from scipy import sparse
from sklearn.base import OneToOneFeatureMixin
from sklearn.utils.validation import check_is_fitted

from .._core.domains import GROUP_SIZE
from .._core.estimators import changed
from .._core.mixins import atomic_fit
from .._core.numeric.blocks import column_moments, result_dtype, spaced_rows
from .._core.params import AUTO, FLAG
from .._core.typing import Data, Matrix
from .._core.validation import check_rows, naming
from .._stats.scaling import Standardize, channel_rows, deviations
from .._stats.tails import Tails, squash
from .._stats.two_maps import TwoSidedMixin
from ..base import BaseAdapter, Domain

#: Signals and images are measured on a sample of this size.
_MAX_ENTRIES = 10**7


def _readings(domain: Domain) -> Domain:
    """Return signals or images as rows of one reading of each channel. Vectors stay as they are."""
    if domain.X.ndim == 2:
        return domain
    shape = domain.X.shape[1:]
    kept = spaced_rows(len(domain), max(1, _MAX_ENTRIES // math.prod(shape)))
    weight = None if domain.weight is None else domain.weight[kept].repeat(math.prod(shape[1:]))
    return Domain(channel_rows(domain.X[kept]), weight=weight)


class DomainScaler(OneToOneFeatureMixin, TwoSidedMixin, BaseAdapter):
    """Standardise the source and the target, each by its own mean and deviation.

    This removes any shift and rescaling of single features, such as a sensor's offset and gain.
    It assumes that the classes have about the same shares in both domains, or that a
    regressor's ``y`` has the same mean. Signals and images, with their channels on the second
    axis, are standardised by channel.

    Parameters
    ----------
    with_mean : bool or "auto", default="auto"
        Whether to centre. "auto" centres unless a domain is sparse; centring makes rows dense.
    with_std : bool, default=True
        Whether to scale to unit variance.
    clip : bool, default=True
        Draw in the tails of each column that holds a wild value, such as a sentinel of -9999. The
        values keep their order, and other columns are not changed. A value is wild if it lies 30
        times as far from its domain's median as 95% of the values do.

    Attributes
    ----------
    source_bounds_, target_bounds_ : ndarray of shape (2, n_features), or None
        The lower and upper bounds beyond which each domain's columns are drawn in.
    source_mean_, target_mean_ : ndarray of shape (n_features,)
        Column means.
    source_scale_, target_scale_ : ndarray of shape (n_features,)
        The divisors. A column that is constant in one domain takes the other domain's.

    See Also
    --------
    skda.CORAL : Matches the domains' covariances.
    skda.as_source : A view of a model that takes source rows.

    Examples
    --------
    >>> from skda import DomainScaler
    >>> scaler = DomainScaler()
    >>> scaler.fit_transform([[0.0], [2.0]], X_target=[[10.0], [30.0]]).ravel()
    array([-1.,  1.])
    >>> scaler.transform([[10.0], [30.0]]).ravel()
    array([-1.,  1.])
    """

    _rules = {"with_mean": FLAG | AUTO, "with_std": FLAG, "clip": FLAG}

    def __init__(
        self, *, with_mean: bool | str = "auto", with_std: bool = True, clip: bool = True
    ) -> None:
        self.with_mean = with_mean
        self.with_std = with_std
        self.clip = clip

    def _check_rows(self, X: Data, name: str) -> Matrix:
        return check_rows(X, name, allow_nd=True)

    @atomic_fit
    def fit(
        self,
        X: Data,
        y: Data = None,
        X_target: Data = None,
        *,
        sample_weight: Data = None,
        source_domain: Data = None,
    ) -> Self:
        """Measure the source ``X`` and the target ``X_target``. ``y`` is ignored.

        Any ``source_domain`` is checked, and the sources are pooled.
        """
        data = self.validate_domains(
            X, y, X_target, sample_weight=sample_weight, source_domain=source_domain
        )
        data = self._fit_tails(data, Tails.of_wild_columns if self.clip else None)
        self._fit_moments(data)
        all_dense = not any(map(sparse.issparse, data.parts))
        self._centers_ = all_dense if self.with_mean == "auto" else self.with_mean
        self._use(with_mean=bool(self._centers_))
        self._set_scales()
        return self

    def _measured(self, rows: Domain) -> Domain:
        return _readings(rows)

    def _set_scales(self) -> None:
        source, target = (
            self.with_std * v for v in (self._source_variance_, self._target_variance_)
        )
        self.source_scale_ = vars(self).get("source_scale_", deviations(source, target))
        self.target_scale_ = deviations(target, source)

    def adapt(self, X_target: Data) -> Self:
        """Return a copy that standardises a new target. It needs no source rows."""
        check_is_fitted(self)
        with naming("X_target"):
            rows = self.validate_rows(X_target)
            if rows.shape[0] < GROUP_SIZE:
                raise ValueError(
                    f"it has {rows.shape[0]} row(s), too few to measure. Pass five or more."
                )
        tails = Tails.of_wild_columns(rows) if self.clip else None
        mean, variance = column_moments([_readings(Domain(squash(rows, tails))).X])
        adapted = changed(
            self,
            _target_tails_=tails,
            target_mean_=mean,
            _target_variance_=variance,
            _domain_classifier_=None,
        )
        adapted._set_scales()
        return adapted

    def _mistakes_source_rows(self, X: Data) -> bool:
        return super()._mistakes_source_rows(_readings(Domain(self._check_rows(X, "X"))).X)

    def _side(self, is_source: bool) -> Standardize:
        mean, scale = (
            (self.source_mean_, self.source_scale_)
            if is_source
            else (self.target_mean_, self.target_scale_)
        )
        tails = self._source_tails_ if is_source else self._target_tails_
        return Standardize.by(mean if self._centers_ else None, scale, tails)

    def transform(self, X: Data) -> Data:
        """Standardise target rows. For source rows use ``skda.as_source``."""
        X = self.validate_rows(X)
        return self._side(self._maps_source).by_channel(X.ndim).apply(X, result_dtype(X))

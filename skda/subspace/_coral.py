"""Correlation alignment."""

from typing import Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin

from .._core.mixins import atomic_fit
from .._core.numeric.blocks import dense, map_rows, result_dtype
from .._core.numeric.features import MAX_EXACT_WIDTH, SOLVER, is_exact, linear_solver
from .._core.numeric.linalg import spectral_update
from .._core.numeric.maps import Scaling
from .._core.numeric.subspaces import principal_axes
from .._core.params import POSITIVE
from .._core.typing import Array, Data, Matrix
from .._stats.standardizing import StandardizeMixin
from .._stats.tails import Tails
from .._stats.two_maps import TwoSidedMixin
from ..base import BaseAdapter, Domain

_SCALABLE_RANK = 128


def covariance_root(domain: Domain, mean: Array, ridge: float, solver: str) -> tuple[Array, Array]:
    """Return axes and factors of ``(Cov / ridge + I)^(1/2)``, for ``spectral_update``."""
    X = domain.X
    exact = is_exact(solver, X.shape[1], MAX_EXACT_WIDTH)
    rank = X.shape[1] if exact else _SCALABLE_RANK
    variances, axes = principal_axes([X], Scaling(mean), rank, solver, domain.weight)
    return axes, np.sqrt(1 + variances / ridge)


class CORAL(OneToOneFeatureMixin, TwoSidedMixin, StandardizeMixin, BaseAdapter):
    """Correlation alignment: give the source the target's mean and covariance.

    Source rows are whitened and recoloured. Target rows pass unchanged, so ``transform`` only
    makes them dense; ``fit_transform`` and ``skda.as_source`` give the aligned source.

    Parameters
    ----------
    lam : float, default=1.0
        Added to the diagonal of both covariances, in units of the mean variance of a feature.
    standardize : bool, "auto" or "clip", default="auto"
        "clip", which is "auto", squashes each column that holds wild values, as ``DomainScaler``
        does. True also gives the columns unit variance over both domains, and the output is on
        that scale. False leaves the rows as they are.
    solver : {"auto", "exact", "scalable"}, default="auto"
        "scalable" aligns each domain's 128 leading principal axes only, and builds no
        covariance matrix. "auto" is exact up to 2,048 features.

    Attributes
    ----------
    scaler_ : transformer or None
        With ``standardize=True``, what divides each column by its deviation.
    source_bounds_, target_bounds_ : ndarray of shape (2, n_features), or None
        The lower and upper bounds beyond which each domain's columns are drawn in.
    source_mean_, target_mean_ : ndarray of shape (n_features,)
        Column means.

    See Also
    --------
    skda.DomainScaler : Standardises each domain by itself.
    skda.OptimalTransport : Moves target rows onto the source.
    skda.DeepCORALClassifier : Matches the covariances of a network's features.

    References
    ----------
    Sun, Feng, Saenko. Return of frustratingly easy domain adaptation. 2016.

    Examples
    --------
    >>> from skda import CORAL
    >>> CORAL(lam=1e-9).fit_transform([[0.0], [2.0]], X_target=[[10.0], [30.0]]).round(3).ravel()
    array([10., 30.])
    """

    _rules = {"lam": POSITIVE, "solver": SOLVER}

    def __init__(
        self, *, lam: float = 1.0, standardize: bool | str = "auto", solver: str = "auto"
    ) -> None:
        self.lam = lam
        self.standardize = standardize
        self.solver = solver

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
        data = self._fit_scaler(data)
        data = self._fit_tails(data, Tails.of_wild_columns if self.standardize else None)
        self._fit_moments(data)
        ridge = self.lam * (np.mean(self._source_variance_ + self._target_variance_) / 2 or 1.0)
        axes, factors = covariance_root(data.source, self.source_mean_, ridge, self.solver)
        self._whitening_ = axes, 1 / factors
        target = self._measurable_target(data)
        self._coloring_ = covariance_root(target, self.target_mean_, ridge, self.solver)
        self._use(**linear_solver(self.solver, data.X.shape[1]))
        return self

    def transform(self, X: Data) -> Data:
        """Return target rows as a dense array. For source rows use ``skda.as_source``."""
        X = self._scaled_rows(X)
        move = self._align if self._maps_source else dense
        return map_rows(lambda rows: move(self._squash(rows)), X, X.shape[1], result_dtype(X))

    def _mistakes_source_rows(self, X: Data) -> bool:
        return super()._mistakes_source_rows(self._scaled_rows(X)[:])

    def _align(self, X: Matrix) -> Array:
        white = spectral_update(dense(X) - self.source_mean_, *self._whitening_)
        return spectral_update(white, *self._coloring_) + self.target_mean_

"""Subspace alignment."""

from typing import Self

from sklearn.base import ClassNamePrefixFeaturesOutMixin

from .._core.mixins import atomic_fit
from .._core.numeric.features import SOLVER, linear_solver
from .._core.numeric.maps import FeatureMap, Scaling
from .._core.numeric.subspaces import principal_axes
from .._core.params import AUTO, integer
from .._core.typing import Array, Data
from .._stats.standardizing import StandardizeMixin
from .._stats.tails import Tails
from .._stats.two_maps import TwoSidedMixin
from ..base import BaseAdapter, Domain
from ._base import resolve_components


def subspace_alignment(source: Array, target: Array) -> Array:
    """Return the source's basis as aligned with the target's: ``Ps M``, where ``M = Ps' Pt``.

    Both bases are orthonormal, of shape (n_features, n_components). ``M`` minimises
    ``|Ps M - Pt|^2`` (Fernando et al. 2013, equation 3).
    """
    return source @ (source.T @ target)


class SubspaceAlignment(
    ClassNamePrefixFeaturesOutMixin, TwoSidedMixin, StandardizeMixin, BaseAdapter
):
    """Subspace alignment: turn the source's principal axes towards the target's.

    Each domain is centred by itself. Target rows are projected on their own leading axes, and
    source rows on theirs and then on the target's. ``transform`` takes target rows;
    ``fit_transform`` and ``skda.as_source`` give the source's. It assumes that both domains hold
    the same mix of cases.

    Parameters
    ----------
    n_components : int or "auto", default="auto"
        The dimension of the subspaces. "auto" is 30, or as many as the data allow.
    standardize : bool, "auto" or "clip", default="auto"
        As in ``CORAL``. False is the published method, on the rows as they are.
    solver : {"auto", "exact", "scalable"}, default="auto"
        "scalable" builds no covariance matrix. "auto" is exact up to 2,048 features.

    Attributes
    ----------
    source_components_, target_components_ : ndarray of shape (n_components, n_features)
        The axes on which each domain's centred rows are projected.
    source_mean_, target_mean_, source_bounds_, target_bounds_, scaler_
        As in ``CORAL``.

    See Also
    --------
    skda.GFK : Averages over all the subspaces between the two.
    skda.CORAL : Matches the domains' covariances.

    References
    ----------
    Fernando, Habrard, Sebban, Tuytelaars. Unsupervised visual domain adaptation using subspace
    alignment. 2013.

    Examples
    --------
    >>> from skda.datasets import make_shift
    >>> Xs, ys, Xt, yt = make_shift(random_state=0)
    >>> SubspaceAlignment(2).fit(Xs, X_target=Xt).transform(Xt).shape
    (300, 2)
    """

    _rules = {"n_components": integer(1) | AUTO, "solver": SOLVER}

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        standardize: bool | str = "auto",
        solver: str = "auto",
    ) -> None:
        self.n_components = n_components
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
        """Find the axes of the source ``X`` and of the target ``X_target``. ``y`` is ignored.

        Any ``source_domain`` is checked, and the sources are pooled.
        """
        data = self._fit_scaler(
            self.validate_domains(
                X, y, X_target, sample_weight=sample_weight, source_domain=source_domain
            )
        )
        data = self._fit_tails(data, Tails.of_wild_columns if self.standardize else None)
        self._fit_moments(data)
        target = self._measurable_target(data)
        width = data.X.shape[1]
        limit = min(len(data.source) - 1, len(target) - 1, width)
        k = resolve_components(self.n_components, 30, limit)
        self._use(n_components=k, **linear_solver(self.solver, width))

        def axes(rows: Domain, mean: Array) -> Array:
            return principal_axes([rows.X], Scaling(mean), k, self.solver, rows.weight)[1]

        target_axes = axes(target, self.target_mean_)
        self.source_components_ = subspace_alignment(
            axes(data.source, self.source_mean_), target_axes
        ).T
        self.target_components_ = target_axes.T
        return self

    @property
    def _n_features_out(self) -> int:
        return len(self.target_components_)

    def transform(self, X: Data) -> Data:
        """Project target rows. For source rows use ``skda.as_source``."""
        X = self._squash(self._scaled_rows(X)[:])
        if self._maps_source:
            return FeatureMap(Scaling(self.source_mean_), weights=self.source_components_.T).apply(
                X
            )
        return FeatureMap(Scaling(self.target_mean_), weights=self.target_components_.T).apply(X)

    def _mistakes_source_rows(self, X: Data) -> bool:
        return super()._mistakes_source_rows(self._scaled_rows(X)[:])

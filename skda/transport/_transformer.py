"""Optimal transport as a step of a pipeline."""

from typing import Any, Self

from sklearn.base import OneToOneFeatureMixin

from .._core.mixins import atomic_fit
from .._core.numeric.blocks import dense, map_rows, result_dtype
from .._core.params import FLAG, POSITIVE, SEED, integer, one_of
from .._core.typing import Array, Data, Matrix
from .._stats.tails import Tails
from .._stats.two_maps import TwoSidedMixin
from ..base import BaseAdapter
from ._maps import EntropicMap, LinearMap


class OptimalTransport(OneToOneFeatureMixin, TwoSidedMixin, BaseAdapter):
    """Move target rows onto the source, each as little as possible.

    Source rows pass unchanged, so the next step learns from real rows. It suits classes and
    numbers alike, and assumes that both domains hold the same mix of cases. Distances are
    Euclidean, so scale the columns first. The output is dense.

    Parameters
    ----------
    method : {"linear", "entropic"}, default="linear"
        "linear" gives the target the source's mean and covariance, through matrices of features by
        features. "entropic" can bend: a row goes to a weighted mean of source rows. It needs the
        ``transport`` extra.
    reg : float, default=0.05
        For "linear", what is added to each variance, in units of their mean. For "entropic", the
        blur, in units of the mean squared distance between the centred domains' rows.
    max_rows : int, default=2000
        "entropic" is fitted on at most this many rows of each domain, and keeps the source's.
    clip : bool, default=True
        Draw in the tails of each column that holds a wild value, such as a sentinel of -9999. The
        values keep their order, and other columns are not changed. A value is wild if it lies 30
        times as far from its domain's median as 95% of the values do.
    random_state : int, RandomState or None, default=0

    Attributes
    ----------
    source_bounds_, target_bounds_ : ndarray of shape (2, n_features), or None
        The lower and upper bounds beyond which each domain's columns are drawn in.
    source_mean_, target_mean_ : ndarray of shape (n_features,)
        Column means.

    See Also
    --------
    skda.CORAL : Matches the domains' covariances.

    References
    ----------
    Courty, Flamary, Tuia, Rakotomamonjy. Optimal transport for domain adaptation. 2017.

    Examples
    --------
    >>> from skda import OptimalTransport
    >>> step = OptimalTransport(reg=1e-9).fit([[0.0], [2.0]], X_target=[[10.0], [30.0]])
    >>> step.transform([[30.0], [40.0]]).round(3).ravel()
    array([2., 3.])
    """

    _rules = {
        "method": one_of("linear", "entropic"),
        "reg": POSITIVE,
        "max_rows": integer(2),
        "clip": FLAG,
        "random_state": SEED,
    }

    def __init__(
        self,
        method: str = "linear",
        *,
        reg: float = 0.05,
        max_rows: int = 2000,
        clip: bool = True,
        random_state: Any = 0,
    ) -> None:
        self.method = method
        self.reg = reg
        self.max_rows = max_rows
        self.clip = clip
        self.random_state = random_state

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
        """Find the map from ``X_target`` to the source ``X``. ``y`` is ignored.

        Any ``source_domain`` is checked, and the sources are pooled.
        """
        data = self.validate_domains(
            X, y, X_target, sample_weight=sample_weight, source_domain=source_domain
        )
        data = self._fit_tails(data, Tails.of_wild_columns if self.clip else None)
        self._fit_moments(data)
        target = self._measurable_target(data)
        means = (self.source_mean_, self.target_mean_)
        self._map_: LinearMap | EntropicMap | None
        if target is data.source:
            self._map_ = None
        elif self.method == "linear":
            self._map_ = LinearMap.fit(data.source, target, means, self.reg)
        else:
            rng = self._rng()
            self._map_ = EntropicMap.fit(data.source, target, means, self.reg, self.max_rows, rng)
        return self

    def transform(self, X: Data) -> Data:
        """Move target rows, seen in ``fit`` or not. For source rows use ``skda.as_source``."""
        X = self.validate_rows(X)
        move = None if self._maps_source else self._map_

        def one_block(rows: Matrix) -> Array:
            rows = dense(self._squash(rows))
            return rows if move is None else move(rows - self.target_mean_) + self.source_mean_

        return map_rows(one_block, X, X.shape[1] if move is None else move.width, result_dtype(X))

"""Domain-invariant partial least squares."""

from dataclasses import replace
from typing import Self

import numpy as np
from sklearn.base import RegressorMixin

from .._core.mixins import atomic_fit
from .._core.numeric.blocks import dense, map_rows
from .._core.numeric.pls import pls_path
from .._core.params import AUTO, NON_NEGATIVE, NONE, NUMBER, integer
from .._core.typing import Array, Data
from .._core.validation import warn
from .._stats.robust_regression import linear_tails, weighted, weights_of_rows
from .._stats.standardizing import StandardizeMixin
from .._stats.two_maps import MISTAKEN_ROWS, TwoMapsMixin
from ..base import BaseAdapter
from ._base import resolve_components


class DIPLSRegressor(RegressorMixin, TwoMapsMixin, StandardizeMixin, BaseAdapter):
    """Domain-invariant PLS: carry a calibration from one instrument to another.

    Each domain is centred by itself, and each component avoids the directions in which their
    covariances differ. So it assumes that both instruments saw the same kind of samples. Time and
    memory grow with the square of the rows or the features, whichever are fewer.

    Parameters
    ----------
    n_components : int or "auto", default="auto"
        "auto" is 10, or as many as the data allow.
    lam : float or "auto", default="auto"
        The weight of the gap between the covariances; 0 is PLS on centred domains. "auto" sets
        it for each component, such that the gap counts as much as the misfit. These are ``l`` and
        ``heuristic=True`` in the authors' diPLSlib.
    target_mean : float, default=None
        The mean of ``y`` in the target. By default it is taken to be the source's.
    standardize : bool, "auto" or "clip", default="auto"
        "clip", which is "auto", draws in the far tails of each domain's columns, and gives little
        weight to source rows with a wild feature. True also gives the columns unit
        variance over both domains. False is the published method, on the rows as they are.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
    scaler_ : transformer or None
        With ``standardize=True``, what divides each column by its deviation.
    source_bounds_, target_bounds_ : ndarray of shape (2, n_features), or None
        The lower and upper bounds beyond which each domain's columns are drawn in.
    source_mean_, target_mean_ : ndarray of shape (n_features,)
        Column means.

    See Also
    --------
    skda.AutoAdaptRegressor : An ensemble for numbers that needs no tuning.

    References
    ----------
    Nikzad-Langerodi, Zellinger, Lughofer, Saminger-Platz. Domain-invariant partial-least-squares
    regression. 2018.

    Examples
    --------
    >>> from skda import DIPLSRegressor
    >>> from skda.datasets import make_shift
    >>> Xs, ys, Xt, yt = make_shift(task="regression", random_state=0)
    >>> DIPLSRegressor().fit(Xs, ys, X_target=Xt).score(Xt, yt) > 0.7
    True
    """

    _has_one_output = True
    _rules = {
        "n_components": integer(1) | AUTO,
        "lam": NON_NEGATIVE | AUTO,
        "target_mean": NUMBER | NONE,
    }

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        lam: float | str = "auto",
        target_mean: float | None = None,
        standardize: bool | str = "auto",
    ) -> None:
        self.n_components = n_components
        self.lam = lam
        self.target_mean = target_mean
        self.standardize = standardize

    @atomic_fit
    def fit(
        self,
        X: Data,
        y: Data,
        X_target: Data = None,
        *,
        sample_weight: Data = None,
        source_domain: Data = None,
    ) -> Self:
        """Fit on the labelled source and the unlabelled target.

        Any ``source_domain`` is checked, and the sources are pooled.
        """
        data = self.validate_domains(
            X, y, X_target, sample_weight=sample_weight, source_domain=source_domain
        )
        if self.standardize:
            data = replace(data, source=weighted(data.source, weights_of_rows(data.X)))
        data = self._fit_scaler(data)
        data = self._fit_tails(data, linear_tails if self.standardize else None)
        self._fit_moments(data)
        target = self._measurable_target(data)
        weight = data.source.weight
        count = resolve_components(
            self.n_components, 10, min(len(data.source) - 1, data.X.shape[1])
        )
        self._use(n_components=count)
        lam = None if isinstance(self.lam, str) else self.lam
        X_target = None if target is data.source else target.X
        self.coef_ = pls_path(data.X, data.y, count, weight, X_target, lam)[-1]
        self._source_level_ = float(np.average(data.y, weights=weight))
        self._target_level_ = self._source_level_ if self.target_mean is None else self.target_mean
        return self

    def predict(self, X: Data) -> Array:
        """Return the value of each target row. For source rows use ``skda.as_source``."""
        X = self._scaled_rows(X)
        mean, level = (
            (self.source_mean_, self._source_level_)
            if self._maps_source
            else (self.target_mean_, self._target_level_)
        )
        return level + map_rows(
            lambda rows: (dense(self._squash(rows)) - mean) @ self.coef_, X, X.shape[1]
        )

    def score(self, X: Data, y: Data, sample_weight: Data = None) -> float:
        """Return the R² of target rows. Warns if they look like source rows."""
        if self._mistakes_source_rows(self._scaled_rows(X)[:]):
            warn(MISTAKEN_ROWS)
        return super().score(X, y, sample_weight)

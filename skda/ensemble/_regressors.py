"""Two linear regressors that set their own complexity. They are members of the regressor's vote."""

from typing import Self

import numpy as np
from scipy.special import softmax
from sklearn.base import RegressorMixin
from sklearn.linear_model import Ridge

from .._core.mixins import atomic_fit
from .._core.numeric.blocks import column_moments, map_rows, sample_rows, stored_width
from .._core.numeric.pls import pls_path
from .._core.params import FLAG, integer
from .._core.typing import Array, Data
from .._stats.cross_validation import folds
from .._stats.ridge import best_penalty
from .._stats.robust_regression import weights_of_rows, weights_of_values
from .._stats.sampling import fixed_sample
from .._stats.scaling import Standardize
from ..base import BaseAdapter, Domain

#: Each further PLS component fits the source's own instrument more closely, and must earn this
#: much in log RMSE. The second number is the tolerance by which the counts are weighed.
_COMPONENT_COST = 0.03
_COMPONENT_TOLERANCE = 0.1
_MAX_PLS_ROWS = 1000
#: On larger data, the penalty is chosen on a sample. The best one hardly depends on the rows'
#: number.
_MAX_TUNING_ENTRIES = 4 * 10**6
_PENALTIES = np.logspace(-1, 3, 9)


class BaseLinearRegressor(RegressorMixin, BaseAdapter):
    """A linear function that is fitted on the source alone."""

    _adapts = False
    _has_one_output = True
    __metadata_request__fit: dict[str, bool] = {}

    coef_: Array
    intercept_: float

    def predict(self, X: Data) -> Array:
        """Return the value of each row."""
        X = self.validate_rows(X)
        return self.intercept_ + map_rows(lambda rows: rows @ self.coef_, X, stored_width(X))


class RobustRidgeRegressor(BaseLinearRegressor):
    """Ridge regression on standardised columns, in which rows with wild values count little.

    The penalty is chosen by leave-one-out cross-validation. A row with a value ``r`` times as far
    out as the tail of its column has the weight ``r ** -4`` (a Mallows weight).

    Parameters
    ----------
    trust_y : bool, default=False
        By default a row also counts little if its ``y`` is wild and its features do not explain
        that. The model then ignores sentinels in ``y``, and real but rare large values with them.
        With True it estimates the mean of ``y`` as given.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
    intercept_ : float
    alpha_ : float
        The penalty that was chosen.

    See Also
    --------
    skda.PLSRegressorCV : A linear model for spectra.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(200, 1))
    >>> y, X[0] = 3 * X[:, 0], -9999
    >>> RobustRidgeRegressor().fit(X, y).coef_.round(1).tolist()
    [3.0]
    """

    _rules = {"trust_y": FLAG}

    def __init__(self, *, trust_y: bool = False) -> None:
        self.trust_y = trust_y

    @atomic_fit
    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Fit on the rows ``X`` and their values ``y``."""
        source = self.validate_domains(X, y, sample_weight=sample_weight).source
        weight = weights_of_rows(source.X) * (1 if source.weight is None else source.weight)
        if not self.trust_y:
            weight *= weights_of_values(source.X, source.y)
        weight = (weight / weight.mean()).clip(1e-100)
        scaler = Standardize.pooling([source.X], weight)
        Z = scaler.transform(source.X)
        rows = fixed_sample(len(Z), max(_MAX_PLS_ROWS, _MAX_TUNING_ENTRIES // Z.shape[1]))
        self.alpha_ = best_penalty(Z[rows], source.y[rows], weight[rows], _PENALTIES)
        ridge = Ridge(self.alpha_, copy_X=False).fit(Z, source.y, weight)
        self.coef_ = ridge.coef_ * scaler.factor_
        self.intercept_ = float(ridge.intercept_ - scaler.mean_ @ self.coef_)
        return self


class PLSRegressorCV(BaseLinearRegressor):
    """Partial least squares, averaged over the numbers of components that cross-validate well.

    The columns are not scaled, which suits spectra. Fewer components are preferred, since they
    carry over better to another instrument. It learns from at most 1,000 rows.

    Parameters
    ----------
    max_components : int, default=15

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
    intercept_ : float
    component_weights_ : ndarray of shape (max_components,)
        The weight of the model with each number of components, from one.

    See Also
    --------
    skda.DIPLSRegressor : Domain-invariant PLS.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(100, 5))
    >>> PLSRegressorCV().fit(X, X[:, 0]).score(X, X[:, 0]) > 0.99
    True
    """

    _rules = {"max_components": integer(1)}

    def __init__(self, max_components: int = 15) -> None:
        self.max_components = max_components

    def _path(self, rows: Domain) -> tuple[Array, Array]:
        """Return the coefficients and the intercept for each number of components."""
        path = pls_path(rows.X, rows.y, self.max_components, rows.weight)
        mean = column_moments([rows.X], rows.weight)[0]
        return path, np.average(rows.y, weights=rows.weight) - path @ mean

    @atomic_fit
    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Fit on the rows ``X`` and their values ``y``."""
        source = self.validate_domains(X, y, sample_weight=sample_weight).source
        rng = np.random.default_rng(0)
        source = source.take(sample_rows(len(source), _MAX_PLS_ROWS, rng))
        squares = np.full(self.max_components, 1e-300)
        for train, test in folds(np.zeros(len(source), int), 10 if len(source) < 200 else 3, rng):
            path, levels = self._path(source.take(train))
            held = source.take(test)
            errors = (held.X @ path.T + levels - held.y[:, None]) ** 2
            squares += errors.sum(axis=0) if held.weight is None else held.weight @ errors
        losses = np.log(squares) / 2 + _COMPONENT_COST * np.arange(self.max_components)
        self.component_weights_ = weights = softmax(-losses / _COMPONENT_TOLERANCE)
        path, levels = self._path(source)
        self.coef_ = weights @ path
        self.intercept_ = float(weights @ levels)
        return self

"""Two linear regressors that set their own complexity. They are members of the regressor's vote."""

from typing import Self

import numpy as np
from scipy import sparse
from scipy.special import softmax
from sklearn.base import RegressorMixin

from .._core.mixins import atomic_fit
from .._core.numeric.blocks import column_moments, map_rows, sample_rows, stored_width
from .._core.numeric.pls import pls_path
from .._core.params import integer
from .._core.typing import Array, Data
from .._stats.cross_validation import folds
from .._stats.robust_regression import weights_of_rows
from .._stats.shift_model import fixed_sample
from ..base import BaseAdapter, Domain

#: Each further PLS component fits the source's own instrument more closely, and must earn this
#: much in log RMSE. The second number is the tolerance by which the counts are weighed.
_COMPONENT_COST, _COMPONENT_TOLERANCE = 0.03, 0.1
_MAX_PLS_ROWS = 1000
#: On larger data, the penalty is chosen by leaving out each row of a sample.
_MAX_LEFT_OUT_ENTRIES = 4 * 10**6
_PENALTIES = np.logspace(-1, 3, 9)


def _best_ridge(Z: Array, y: Array, mean_leverage: Array) -> tuple[float, Array]:
    """Return the penalty with the least leave-one-out error, and its coefficients.

    ``Z`` and ``y`` are centred, and ``mean_leverage`` is each row's part in their means. The result
    is that of scikit-learn's ``RidgeCV``, which repeats its largest product for each penalty.
    """
    is_wide = Z.shape[1] >= len(Z)
    values, vectors = np.linalg.eigh(Z @ Z.T if is_wide else Z.T @ Z)
    values = values.clip(0)
    inverses = 1 / (values[:, None] + _PENALTIES)
    left_out = fixed_sample(len(Z), _MAX_LEFT_OUT_ENTRIES // Z.shape[1] + 1)
    if is_wide:
        paths = Z.T @ (vectors @ ((y @ vectors)[:, None] * inverses))
        squared_scores = vectors[left_out] ** 2 * values
    else:
        paths = vectors @ ((y @ Z @ vectors)[:, None] * inverses)
        squared_scores = (Z[left_out] @ vectors) ** 2
    residuals = y[left_out, None] - Z[left_out] @ paths
    leverages = mean_leverage[left_out, None] + squared_scores @ inverses
    # A row that alone decides the fit has a leverage of one, and no residual.
    best = np.square(residuals / (1 - leverages).clip(1e-12)).sum(axis=0).argmin()
    return float(_PENALTIES[best]), paths[:, best]


class BaseLinearRegressor(RegressorMixin, BaseAdapter):
    """A linear function that is fitted on the source alone."""

    _adapts, _has_one_output = False, True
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
    out as its column's robust bound has the weight ``r ** -4`` (a Mallows weight).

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

    @atomic_fit
    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Fit on the rows ``X`` and their values ``y``."""
        source = self.validate_domains(X, y, sample_weight=sample_weight).source
        weight = weights_of_rows(source.X) * (1 if source.weight is None else source.weight)
        weight = (weight / weight.mean()).clip(1e-100)
        mean, variance = column_moments([source.X], weight)
        scale = np.sqrt(np.where(variance > 0, variance, np.inf))
        level = np.average(source.y, weights=weight)
        root = np.sqrt(weight)
        Z = (source.X.toarray() if sparse.issparse(source.X) else source.X) - mean
        Z /= scale
        Z *= root[:, None]
        self.alpha_, coef = _best_ridge(Z, root * (source.y - level), weight / weight.sum())
        self.coef_ = coef / scale
        self.intercept_ = float(level - mean @ self.coef_)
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
        source, rng = (
            self.validate_domains(X, y, sample_weight=sample_weight).source,
            np.random.default_rng(0),
        )
        source = source.take(sample_rows(len(source), _MAX_PLS_ROWS, rng))
        squares = np.full(self.max_components, 1e-300)
        for train, test in folds(np.zeros(len(source), int), 10 if len(source) < 200 else 3, rng):
            (path, levels), held = self._path(source.take(train)), source.take(test)
            errors = (held.X @ path.T + levels - held.y[:, None]) ** 2
            squares += errors.sum(axis=0) if held.weight is None else held.weight @ errors
        losses = np.log(squares) / 2 + _COMPONENT_COST * np.arange(self.max_components)
        self.component_weights_ = weights = softmax(-losses / _COMPONENT_TOLERANCE)
        path, levels = self._path(source)
        self.coef_, self.intercept_ = weights @ path, float(weights @ levels)
        return self

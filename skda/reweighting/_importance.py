"""Training on the source rows that resemble the target."""

from typing import Any, Self

import numpy as np
import sklearn.pipeline
from sklearn.base import clone
from sklearn.impute import SimpleImputer
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import has_fit_parameter

from .._encoding import as_numbers
from .._params import NONE, Rule, make_rng
from .._routing import target_arguments
from .._typing import Array, Data, Matrix
from ..base import _atomic_fit
from ._base import CLASSIFIER, BaseWrapper, default_classifier
from ._density_ratio import density_ratio

_UNIT = Rule("a number in [0, 1]", lambda v: isinstance(v, int | float) and 0 <= v <= 1)


def _fit_weighted(model: Any, X: Data, y: Array, weights: Array) -> Any:
    """Weigh the rows in the last step, which works with metadata routing on or off."""
    last = model
    while isinstance(last, sklearn.pipeline.Pipeline):
        X = last[:-1].fit_transform(X, y) if len(last) > 1 else X
        last = last[-1]
    if not has_fit_parameter(last, "sample_weight"):
        raise ValueError(f"estimator must take sample_weight; {type(last).__name__}.fit does not.")
    last.fit(X, y, sample_weight=weights)
    return model


def _as_numbers(model: Any, X: Data, y: Array, X_target: Data) -> tuple[Matrix, Matrix]:
    """Both domains as the finite numbers that a domain classifier needs."""
    source, target = as_numbers(X), as_numbers(X_target)
    if source is not None and target is not None:
        return source, target
    if isinstance(model, sklearn.pipeline.Pipeline) and len(model) > 1:
        encoder = clone(model[:-1])
        return _as_numbers(model[-1], encoder.fit_transform(X, y), y, encoder.transform(X_target))
    import pandas as pd

    # Gradient boosting takes categories and missing values as they are.
    rows = pd.get_dummies(pd.concat(map(pd.DataFrame, (X, X_target))), dtype=float)
    rows = SimpleImputer(add_indicator=True).fit_transform(rows.to_numpy(float, na_value=np.nan))
    return rows[: len(y)], rows[len(y) :]


def _estimator_has(method: str) -> Any:
    return lambda self: self.estimator is None or hasattr(self.estimator, method)


class ImportanceWeightedClassifier(BaseWrapper):
    """Weigh each source row by how much likelier it is in the target.

    This corrects a covariate shift: the domains overlap and a row means the same in both, but
    the target favours other regions. It helps most where the model is too simple to fit every
    region. It cannot help where the target lies outside the source.

    Parameters
    ----------
    estimator : classifier, default=None
        Any classifier whose ``fit`` takes ``sample_weight``, or a pipeline that ends in one. By
        default, logistic regression on standardised features.
    domain_classifier : classifier with predict_proba, default=None
        Its cross-fitted odds of "target" are the density ratio, flattened as far as they prove
        overconfident. By default, logistic regression, with squared terms up to 100 features.
    power : float, default=1.0
        The weights are the ratio to this power, from 0 to 1. Less gives steadier weights.
    random_state : int, RandomState or None, default=0

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The source's labels.
    estimator_ : classifier
        The fitted copy.
    sample_weight_ : ndarray of shape (n_source,)
        The weights, of mean one. The ratio is cut at ``sqrt(n_source)`` times its mean.
    effective_rows_ : float
        How many unweighted rows the weighted source is worth. If few, lower ``power``.

    References
    ----------
    Shimodaira. Improving predictive inference under covariate shift by weighting the
    log-likelihood function. 2000.

    Examples
    --------
    >>> from sklearn.ensemble import HistGradientBoostingClassifier
    >>> from skda import ImportanceWeightedClassifier
    >>> from skda.datasets import make_shift
    >>> Xs, ys, Xt, yt = make_shift("shares", random_state=0)
    >>> model = ImportanceWeightedClassifier(HistGradientBoostingClassifier(max_iter=20))
    >>> model.fit(Xs, ys, X_target=Xt).score(Xt, yt) > 0.9
    True
    """

    _rules = {"domain_classifier": CLASSIFIER | NONE, "power": _UNIT}

    def __init__(
        self,
        estimator: Any = None,
        *,
        domain_classifier: Any = None,
        power: float = 1.0,
        random_state: Any = 0,
    ) -> None:
        self.estimator = estimator
        self.domain_classifier = domain_classifier
        self.power = power
        self.random_state = random_state

    @_atomic_fit
    def fit(self, X: Data, y: Data, X_target: Data = None) -> Self:
        """Weigh the source ``X, y`` by the unlabelled ``X_target``, and fit the estimator."""
        data = self._check_domains(X, y, X_target)
        model = default_classifier() if self.estimator is None else clone(self.estimator)
        if target_arguments(model):
            raise ValueError(
                "estimator must not take X_target. Put adapting steps ahead of "
                "ImportanceWeightedClassifier in an skda.Pipeline."
            )
        labels, weights = self.classes_[data.y], np.ones(len(data.y))
        if data.X_target is not None:
            rows = _as_numbers(model, data.X, labels, data.X_target)
            ratio = density_ratio(*rows, make_rng(self.random_state), self.domain_classifier)
            weights = ratio**self.power
        self.sample_weight_ = weights / weights.mean()
        self.effective_rows_ = float(weights.sum() ** 2 / (weights @ weights))
        self.estimator_ = _fit_weighted(model, data.X, labels, self.sample_weight_)
        return self

    def predict(self, X: Data) -> Array:
        """The class of each target row."""
        return self._by_blocks("predict", X)

    @available_if(_estimator_has("predict_proba"))
    def predict_proba(self, X: Data) -> Array:
        """The estimator's class probabilities."""
        return self._by_blocks("predict_proba", X)

    @available_if(_estimator_has("decision_function"))
    def decision_function(self, X: Data) -> Array:
        """The estimator's decision values."""
        return self._by_blocks("decision_function", X)

    def _by_blocks(self, method: str, X: Data) -> Array:
        X = self._check_new_rows(X)
        return self._map_rows(getattr(self.estimator_, method), X)

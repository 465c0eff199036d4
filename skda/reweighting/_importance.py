"""Training on the source rows that resemble the target."""

from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import ClassifierMixin, RegressorMixin, clone
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if

from .._core.estimators import fitted_encoders
from .._core.mixins import atomic_fit
from .._core.params import NONE, PREDICTOR, Rule, one_of
from .._core.routing import fit_any, target_arguments
from .._core.task import task_of
from .._core.typing import Array, Data, Matrix
from .._core.validation import from_tensor
from .._stats.density_ratio import density_ratio
from .._stats.robust_regression import linear_tails, weighted, weights_of_rows
from .._stats.scaling import Standardize, logistic
from .._tables.reader import numeric_rows
from ..base import Domain
from ._base import BaseWrapper
from ._kernel_ratios import kernel_density_ratio

_UNIT = Rule("a number in [0, 1]", lambda v: isinstance(v, int | float) and 0 <= v <= 1)


def _estimator_has(method: str) -> Any:
    return lambda self: self.estimator is None or hasattr(self.estimator, method)


class BaseImportanceWeighted(BaseWrapper):
    _rules = {
        "domain_classifier": PREDICTOR | NONE,
        "power": _UNIT,
        "method": one_of("classifier", "kmm", "kliep", "ulsif"),
    }

    domain_classifier: Any
    method: str
    power: float
    random_state: Any

    def _fit_default(self, source: Domain, X_target: Matrix | None) -> Any:
        """Return the model that is used if ``estimator`` is None, fitted to the weighted source."""
        raise NotImplementedError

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
        """Weigh the source ``X, y`` by the unlabelled ``X_target``, and fit the estimator.

        Any ``source_domain`` is checked, and the sources are pooled.
        """
        data = self.validate_domains(
            X, y, X_target, sample_weight=sample_weight, source_domain=source_domain
        )
        model = None if self.estimator is None else clone(self.estimator)
        if target_arguments(model):
            raise ValueError(
                "estimator must not take X_target. Put adapting steps ahead of "
                f"{type(self).__name__} in an skda.Pipeline."
            )
        if self.method != "classifier" and self.domain_classifier is not None:
            raise ValueError(f'domain_classifier is for method="classifier"; got {self.method!r}.')
        labels = task_of(self).decode(data.y)
        given = data.source.weight
        ratio = np.ones(len(labels))
        if data.X_target is not None:
            source, target = numeric_rows(
                fitted_encoders(model, data.X, labels, data.X_target), data.X, data.X_target
            )
            if self.method == "classifier":
                ratio = density_ratio(source, target, self._rng(), self.domain_classifier, given)
            else:
                ratio = kernel_density_ratio(self.method, source, target, self._rng(), given)
            ratio **= self.power
        weights = ratio / np.average(ratio, weights=given)
        if (source_weights := data.weights(with_costs=True)) is not None:
            weights *= source_weights[: len(labels)]
        if model is None:
            self.estimator_ = self._fit_default(Domain(data.X, labels, weights), data.X_target)
        else:
            self.estimator_ = fit_any(model, data.X, labels, weight=weights)
        self.effective_rows_ = float(weights.sum() ** 2 / (weights @ weights))
        self.sample_weight_ = np.zeros(len(np.asarray(from_tensor(y))))
        self.sample_weight_[slice(None) if data.source.rows is None else data.source.rows] = weights
        return self

    def predict(self, X: Data) -> Array:
        """Return the class or value of each target row."""
        return self._by_blocks("predict", X)

    def _by_blocks(self, method: str, X: Data) -> Array:
        X = self.validate_rows(X)
        return self._map_rows(getattr(self.estimator_, method), X)


class ImportanceWeightedClassifier(ClassifierMixin, BaseImportanceWeighted):
    """Weigh each source row by how much likelier it is in the target.

    This corrects a covariate shift: the domains overlap and a row means the same in both, but
    the target favours other regions. It helps most where the model is too simple to fit every
    region. It cannot help where the target lies outside the source.

    Parameters
    ----------
    estimator : classifier, default=None
        Any classifier whose ``fit`` takes ``sample_weight``, or a pipeline that ends in one. By
        default, logistic regression on standardised features.
    method : {"classifier", "kmm", "kliep", "ulsif"}, default="classifier"
        How the density ratio is estimated. "classifier" takes the odds of ``domain_classifier``.
        "kmm" matches the domains' kernel means, on 300 Nyström landmarks. "kliep" and "ulsif" fit
        a sum of 100 Gaussians by likelihood or by least squares, and cross-validate their width.
        "ulsif" gives the relative ratio, to an even mixture of the domains, which is at most 2.
        All are linear in the rows. The last three work on standardised columns.
    domain_classifier : classifier with predict_proba, default=None
        Its cross-fitted odds of "target" are the density ratio, flattened as far as they prove
        overconfident. By default, logistic regression, with squared terms up to 100 features.
    power : float, default=1.0
        The weights are the ratio to this power, from 0 to 1. Less gives steadier weights.
    class_weight : dict or "balanced", default=None
        What an error on a row of each class costs. "balanced" makes each class count the same.
    random_state : int, RandomState or None, default=0

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The source's labels.
    estimator_ : classifier
        The fitted copy.
    sample_weight_ : ndarray of shape (n_source,)
        The ratio, scaled to mean one, times any ``sample_weight`` and ``class_weight``. With
        "classifier" it is first cut at ``sqrt(n_source)`` times its mean.
    effective_rows_ : float
        How many unweighted rows the weighted source is worth. If few, lower ``power``.

    See Also
    --------
    skda.LabelShiftClassifier : Corrects any classifier for label shift.

    References
    ----------
    Shimodaira. Improving predictive inference under covariate shift by weighting the
    log-likelihood function. 2000.

    Huang, Smola, Gretton, Borgwardt, Schölkopf. Correcting sample selection bias by unlabeled
    data. 2007.

    Sugiyama, Nakajima, Kashima, von Bünau, Kawanabe. Direct importance estimation with model
    selection and its application to covariate shift adaptation. 2008.

    Kanamori, Hido, Sugiyama. A least-squares approach to direct importance estimation. 2009.

    Yamada, Suzuki, Kanamori, Hachiya, Sugiyama. Relative density-ratio estimation for robust
    distribution comparison. 2011.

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

    def __init__(
        self,
        estimator: Any = None,
        *,
        method: str = "classifier",
        domain_classifier: Any = None,
        power: float = 1.0,
        class_weight: Any = None,
        random_state: Any = 0,
    ) -> None:
        self.estimator = estimator
        self.method = method
        self.domain_classifier = domain_classifier
        self.power = power
        self.class_weight = class_weight
        self.random_state = random_state

    def _fit_default(self, source: Domain, X_target: Matrix | None) -> Any:
        return fit_any(logistic(), source.X, source.y, weight=source.weight)

    @available_if(_estimator_has("predict_proba"))
    def predict_proba(self, X: Data) -> Array:
        """Return the estimator's class probabilities."""
        return self._by_blocks("predict_proba", X)

    @available_if(_estimator_has("decision_function"))
    def decision_function(self, X: Data) -> Array:
        """Return the estimator's decision values."""
        return self._by_blocks("decision_function", X)


class ImportanceWeightedRegressor(RegressorMixin, BaseImportanceWeighted):
    """``ImportanceWeightedClassifier``'s weights, around any regressor.

    Parameters
    ----------
    estimator : regressor, default=None
        Any regressor whose ``fit`` takes ``sample_weight``, or a pipeline that ends in one. By
        default, ridge regression on standardised features, in which a row with a wild feature
        counts little.
    method, domain_classifier, power, random_state
        As in ``ImportanceWeightedClassifier``.

    Attributes
    ----------
    estimator_, sample_weight_, effective_rows_
        As in ``ImportanceWeightedClassifier``.

    See Also
    --------
    skda.AutoAdaptRegressor : An ensemble for numbers that needs no tuning.

    Examples
    --------
    >>> from skda import ImportanceWeightedRegressor
    >>> from skda.datasets import make_shift
    >>> Xs, ys, Xt, yt = make_shift("population", task="regression", random_state=0)
    >>> ImportanceWeightedRegressor().fit(Xs, ys, X_target=Xt).score(Xt, yt) > 0.7
    True
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        method: str = "classifier",
        domain_classifier: Any = None,
        power: float = 1.0,
        random_state: Any = 0,
    ) -> None:
        self.estimator = estimator
        self.method = method
        self.domain_classifier = domain_classifier
        self.power = power
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        has_tags = hasattr(self.estimator, "__sklearn_tags__")
        tags.target_tags.multi_output = (
            not has_tags or get_tags(self.estimator).target_tags.multi_output
        )
        return tags

    def _fit_default(self, source: Domain, X_target: Matrix | None) -> Any:
        source = weighted(source, weights_of_rows(source.X))
        scaler = Standardize.pooling([source.X], source.weight)
        scaler.mean_ = None if sparse.issparse(source.X) else scaler.mean_
        ridge = Ridge(tol=1e-10).fit(scaler.transform(source.X), source.y, source.weight)
        scaler.tails_ = linear_tails(source.X, X_target)
        return make_pipeline(scaler, ridge)

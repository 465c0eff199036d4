"""TrAdaBoost: boosting that learns which source rows suit a few labelled target rows."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin, clone
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

from .._core.estimators import class_probabilities, fill_in
from .._core.mixins import atomic_fit
from .._core.params import draw_seed, integer
from .._core.routing import fit_any
from .._core.task import task_of
from .._core.typing import Array, Data
from .._core.validation import stack, take, warn
from .._stats.cross_validation import folds
from .._stats.scaling import Standardize, logistic
from ..base import Domains, NoTargetWarning
from ._base import BaseWrapper

_N_FOLDS = 3


class Boosted(NamedTuple):
    estimators: list[Any]
    #: Each round's error on the target's rows, and the weight of its vote.
    errors: Array
    votes: Array
    #: The rows' weights after the last round, which sum to one.
    weights: Array


def tradaboost(
    fit: Callable[[Array], tuple[Any, Array]],
    weights: Array,
    n_source: int,
    n_rounds: int,
    n_classes: int = 2,
) -> Boosted:
    """Run the rounds of Dai et al. (2007), on rows of which the first ``n_source`` are the source.

    ``fit(weights)`` returns a fitted model, and each row's error ``e`` from 0 to 1. With ``eps``
    the weighted mean of ``e`` on the target, and ``b_t = eps / (1 - eps)``, a target row's weight
    is multiplied by ``b_t ** -e``. A source row's is multiplied by ``b ** e``, where
    ``b = 1 / (1 + sqrt(2 log(n_source) / n_rounds))``. A round's vote is ``-log(b_t)``.

    With more than two classes, an error above one half can still be better than chance. So the vote
    gains ``log(n_classes - 1)``, as in SAMME (Zhu et al. 2009), and a wrong target row's weight at
    least doubles. SAMME's own weights would let a single such row outweigh the whole source. It
    also doubles where the model is no better than chance, and the paper would stop.
    """
    b = 1 / (1 + np.sqrt(2 * np.log(n_source) / n_rounds))
    rounds = []
    for _ in range(n_rounds):
        weights = weights / weights.sum()
        model, e = fit(weights)
        eps = np.average(e[n_source:], weights=weights[n_source:])
        odds = eps / max(1 - eps, 1e-12)
        # Both are clipped, as the paper assumes a model that beats chance and is not perfect.
        vote = -np.log(np.clip(odds / (n_classes - 1), 1e-6, 1 - 1e-6))
        b_t = np.clip(odds, 1e-6, 1.0 if n_classes == 2 and eps < 0.5 else 0.5)
        weights = (weights * np.r_[b ** e[:n_source], b_t ** -e[n_source:]]).clip(1e-100)
        rounds.append((model, eps, vote))
    models, errors, votes = zip(*rounds, strict=True)
    return Boosted(list(models), np.array(errors), np.array(votes), weights / weights.sum())


class BaseTrAdaBoost(BaseWrapper):
    __metadata_request__fit = {"X_target_labeled": True, "y_target_labeled": True}

    _adapts = False
    _rules = {"n_estimators": integer(1)}
    #: The domains start with equal weight, but a target row with at most that of so many others.
    _max_start = 1

    def __init__(
        self, estimator: Any = None, *, n_estimators: int = 10, random_state: Any = None
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.random_state = random_state

    def _default(self) -> Any:
        raise NotImplementedError

    def _errors(self, predicted: Array, y: Array) -> Array:
        raise NotImplementedError

    def _labels(self, data: Domains, fit_source: Callable[[], Any]) -> Array:
        """Return what the rounds learn, for the source and then the labelled target rows."""
        return task_of(self).decode(data.labels)

    def _fit_one(self, X: Data, y: Array, weights: Array, rng: np.random.Generator) -> Any:
        model = self._default() if self.estimator is None else clone(self.estimator)
        fill_in(model, "random_state", draw_seed(rng))
        return fit_any(model, X, y, weight=weights)

    @atomic_fit
    def fit(
        self,
        X: Data,
        y: Data,
        X_target: Data = None,
        *,
        sample_weight: Data = None,
        X_target_labeled: Data = None,
        y_target_labeled: Data = None,
        source_domain: Data = None,
    ) -> Self:
        """Fit on the source and the labelled target rows. ``X_target`` is checked, and not used.

        Any ``source_domain`` is checked, and the sources are pooled.
        """
        data = self.validate_domains(
            X,
            y,
            X_target,
            sample_weight=sample_weight,
            X_target_labeled=X_target_labeled,
            y_target_labeled=y_target_labeled,
            source_domain=source_domain,
        )
        rng = self._rng()
        n_source = len(data.source)
        source_weights = data.source.weight_or_ones / data.source.weight_or_ones.mean()

        def fit_source() -> Any:
            return self._fit_one(
                data.X, task_of(self).decode(data.y), data.source.weight_or_ones, rng
            )

        labels = self._labels(data, fit_source)
        if data.labeled is None:
            warn(
                f"{type(self).__name__} got no X_target_labeled, so it does not adapt. It learns "
                "from labelled target rows, and not from X_target.",
                NoTargetWarning,
            )
            boosted = Boosted(
                [fit_source()], np.full(1, np.nan), np.ones(1), source_weights / n_source
            )
        else:
            rows = stack([data.X, data.labeled.X])
            splits = list(folds(task_of(self).groups(data.labels), _N_FOLDS, rng))

            def fit(weights: Array) -> tuple[Any, Array]:
                weights = weights / weights.mean()
                model = self._fit_one(rows, labels, weights, rng)
                predicted = np.ravel(model.predict(rows)).astype(labels.dtype)
                for train, test in splits:
                    without = self._fit_one(take(rows, train), labels[train], weights[train], rng)
                    predicted[test] = np.ravel(without.predict(take(rows, test)))
                return model, self._errors(predicted, labels)

            # From even weights, ten rounds would hardly let a few target rows outweigh the source.
            start = np.clip(n_source / len(data.labeled), 1, self._max_start)
            weights = np.r_[source_weights, np.full(len(data.labeled), start)]
            n_classes = len(getattr(self, "classes_", range(2)))
            boosted = tradaboost(fit, weights, n_source, self.n_estimators, n_classes)
        self.estimators_ = boosted.estimators
        self.estimator_errors_ = boosted.errors
        self.estimator_weights_ = boosted.votes
        self.source_weights_, self.target_weights_ = np.split(boosted.weights, [n_source])
        return self

    def _late_rounds(self) -> tuple[list[Any], Array]:
        """Return the estimators of rounds ``ceil(n / 2)`` to ``n``, and their votes."""
        first = (len(self.estimators_) - 1) // 2
        return self.estimators_[first:], self.estimator_weights_[first:]


class TrAdaBoostClassifier(ClassifierMixin, BaseTrAdaBoost):
    """Boosting for transfer: it needs a few labelled target rows, and no unlabelled ones.

    Each round raises the weights of the target rows that were wrong, and lowers those of the
    source rows that were. The later half of the rounds vote. It suits a target in which the
    labels follow another rule for some of the source's rows. A row's error comes from a fit on two
    thirds of the rows that lacks it, since a flexible model makes none on its own rows.

    Parameters
    ----------
    estimator : classifier, default=None
        Any classifier whose ``fit`` takes ``sample_weight``, or a pipeline that ends in one. By
        default, logistic regression on standardised features. The forests of scikit-learn 1.7
        hardly heed the weights, and those of 1.9 do.
    n_estimators : int, default=10
        The number of rounds.
    random_state : int, RandomState or None, default=None
        It seeds each round's estimator, unless that has a seed of its own.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    estimators_ : list
        The fitted estimator of each round.
    estimator_errors_, estimator_weights_ : ndarray of shape (n_estimators,)
        Each round's weighted error on the labelled target rows, and the weight of its vote.
    source_weights_, target_weights_ : ndarray
        The rows' weights after the last round. Together they sum to one.

    See Also
    --------
    skda.TrAdaBoostRegressor : The same for numbers.
    skda.adapt : Corrects a fitted model by a few labels, without its source.

    References
    ----------
    Dai, Yang, Xue, Yu. Boosting for transfer learning. 2007.

    Examples
    --------
    >>> from skda.datasets import make_shift
    >>> Xs, ys, Xt, yt = make_shift(random_state=0)
    >>> labels = {"X_target_labeled": Xt[:30], "y_target_labeled": yt[:30]}
    >>> TrAdaBoostClassifier().fit(Xs, ys, **labels).score(Xt[30:], yt[30:]) > 0.8
    True
    """

    _max_start = 10

    def _default(self) -> Any:
        return logistic()

    def _errors(self, predicted: Array, y: Array) -> Array:
        return 1.0 * (predicted != y)

    def predict_proba(self, X: Data) -> Array:
        """Return the late rounds' probabilities for target rows, averaged by their votes."""

        def mean(rows: Data) -> Array:
            models, votes = self._late_rounds()
            each = [class_probabilities(model, rows, self.classes_) for model in models]
            return np.average(each, axis=0, weights=votes)

        X = self.validate_rows(X)
        return self._map_rows(mean, X)

    def predict(self, X: Data) -> Array:
        """Return the class of each target row."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]


class TrAdaBoostRegressor(RegressorMixin, BaseTrAdaBoost):
    """TrAdaBoost.R2: ``TrAdaBoostClassifier``'s rounds, for numbers.

    A row's error is its absolute residual over the largest one. The prediction is the weighted
    median of the later half of the rounds. No weighting of the source could give an offset of the
    whole target, so that is measured first, and added to the prediction.

    Parameters
    ----------
    estimator : regressor, default=None
        Any regressor whose ``fit`` takes ``sample_weight``, or a pipeline that ends in one. By
        default, ridge regression on standardised features.
    n_estimators, random_state
        As in ``TrAdaBoostClassifier``.

    Attributes
    ----------
    estimators_, estimator_errors_, estimator_weights_, source_weights_, target_weights_
        As in ``TrAdaBoostClassifier``.
    offset_ : float
        How far the target's values lie above the source's, for the same features.

    See Also
    --------
    skda.TrAdaBoostClassifier : The same for classes.

    References
    ----------
    Pardoe, Stone. Boosting for regression transfer. 2010.

    Examples
    --------
    >>> from skda.datasets import make_shift
    >>> Xs, ys, Xt, yt = make_shift(task="regression", random_state=0)
    >>> labels = {"X_target_labeled": Xt[:40], "y_target_labeled": yt[:40]}
    >>> TrAdaBoostRegressor().fit(Xs, ys, **labels).score(Xt[40:], yt[40:]) > 0.7
    True
    """

    _has_one_output = True

    def _default(self) -> Any:
        return make_pipeline(Standardize(), Ridge(tol=1e-10))

    def _labels(self, data: Domains, fit_source: Callable[[], Any]) -> Array:
        """Take the target's offset off its values, as far as it exceeds its standard error."""
        self.offset_ = 0.0
        if data.labeled is None or len(data.labeled) < 2:
            return data.labels
        residuals = data.labeled.y - np.ravel(fit_source().predict(data.labeled.X))
        mean = residuals.mean()
        squared_error = residuals.var(ddof=1) / len(residuals)
        if mean**2 > squared_error:
            self.offset_ = float(mean - squared_error / mean)
        return np.r_[data.y, data.labeled.y - self.offset_]

    def _errors(self, predicted: Array, y: Array) -> Array:
        residuals = np.abs(np.ravel(predicted) - y)
        return residuals / (residuals.max() or 1.0)

    def predict(self, X: Data) -> Array:
        """Return the value of each target row."""

        def medians(rows: Data) -> Array:
            models, votes = self._late_rounds()
            values = np.column_stack([np.ravel(model.predict(rows)) for model in models])
            weights = np.broadcast_to(votes, values.shape)
            return np.quantile(values, 0.5, axis=1, weights=weights, method="inverted_cdf")

        X = self.validate_rows(X)
        return self._map_rows(medians, X) + self.offset_

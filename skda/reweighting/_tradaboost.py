"""TrAdaBoost: boosting that learns which source rows suit a few labelled target rows."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin, clone
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

from .._core.mixins import atomic_fit
from .._core.params import draw_seed, integer
from .._core.routing import fit_any
from .._core.task import task_of
from .._core.typing import Array, Data
from .._core.validation import stack, warn
from .._stats.scaling import Standardize, logistic
from ..base import NoTargetWarning
from ._base import BaseWrapper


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
    least doubles. SAMME's own weights would let a single such row outweigh the whole source.
    """
    b, rounds = 1 / (1 + np.sqrt(2 * np.log(n_source) / n_rounds)), []
    for _ in range(n_rounds):
        weights = weights / weights.sum()
        model, e = fit(weights)
        eps = np.average(e[n_source:], weights=weights[n_source:])
        odds = eps / max(1 - eps, 1e-12)
        # Both are clipped, as the paper assumes a model that beats chance and is not perfect.
        vote = -np.log(np.clip(odds / (n_classes - 1), 1e-6, 1 - 1e-6))
        b_t = np.clip(odds, 1e-6, 1.0 if n_classes == 2 else 0.5)
        weights = (weights * np.r_[b ** e[:n_source], b_t ** -e[n_source:]]).clip(1e-100)
        rounds.append((model, eps, vote))
    models, errors, votes = zip(*rounds, strict=True)
    return Boosted(list(models), np.array(errors), np.array(votes), weights / weights.sum())


class BaseTrAdaBoost(BaseWrapper):
    __metadata_request__fit = {"X_target_labeled": True, "y_target_labeled": True}

    _adapts = False
    _rules = {"n_estimators": integer(1)}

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
        rng, n_source, labels = self._rng(), len(data.source), task_of(self).decode(data.labels)
        rows = data.X if data.labeled is None else stack([data.X, data.labeled.X])
        weights = np.ones(len(labels))
        if (given := data.source.weight) is not None:
            weights[:n_source] = given / given.mean()

        def fit(weights: Array) -> tuple[Any, Array]:
            model = self._default() if self.estimator is None else clone(self.estimator)
            unset = [
                k for k, v in model.get_params().items() if k.endswith("random_state") and v is None
            ]
            model.set_params(**dict.fromkeys(unset, draw_seed(rng)))
            fit_any(model, rows, labels, weight=weights / weights.mean())
            return model, self._errors(model.predict(rows), labels)

        if data.labeled is None:
            warn(
                f"{type(self).__name__} got no X_target_labeled, so it does not adapt. It learns "
                "from labelled target rows, and not from X_target.",
                NoTargetWarning,
            )
            found = Boosted(
                [fit(weights)[0]], np.full(1, np.nan), np.ones(1), weights / weights.sum()
            )
        else:
            n_classes = len(getattr(self, "classes_", range(2)))
            found = tradaboost(fit, weights, n_source, self.n_estimators, n_classes)
        self.estimators_, self.estimator_errors_, self.estimator_weights_, weights = found
        self.source_weights_, self.target_weights_ = weights[:n_source], weights[n_source:]
        return self

    def _late_rounds(self, X: Data) -> tuple[Array, Array]:
        """Return the predictions of rounds ``ceil(n / 2)`` to ``n`` as columns, and their votes."""
        first = (len(self.estimators_) - 1) // 2
        each = [np.ravel(model.predict(X)) for model in self.estimators_[first:]]
        return np.column_stack(each), self.estimator_weights_[first:]


class TrAdaBoostClassifier(ClassifierMixin, BaseTrAdaBoost):
    """Boosting for transfer: it needs a few labelled target rows, and no unlabelled ones.

    Each round raises the weights of the target rows that were wrong, and lowers those of the
    source rows that were. The later half of the rounds vote. It suits a target in which the
    labels follow another rule for some of the source's rows.

    Parameters
    ----------
    estimator : classifier, default=None
        Any classifier whose ``fit`` takes ``sample_weight``, or a pipeline that ends in one. By
        default, logistic regression on clipped and standardised features.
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

    def _default(self) -> Any:
        return logistic()

    def _errors(self, predicted: Array, y: Array) -> Array:
        return 1.0 * (predicted != y)

    def predict_proba(self, X: Data) -> Array:
        """Return each class's part of the vote, for target rows."""

        def parts(rows: Data) -> Array:
            predicted, votes = self._late_rounds(rows)
            return (predicted[:, None] == self.classes_[:, None]) @ votes / votes.sum()

        X = self.validate_rows(X)
        return self._map_rows(parts, X)

    def predict(self, X: Data) -> Array:
        """Return the class of each target row."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]


class TrAdaBoostRegressor(RegressorMixin, BaseTrAdaBoost):
    """TrAdaBoost.R2: ``TrAdaBoostClassifier``'s rounds, for numbers.

    A row's error is its absolute residual over the largest one. The prediction is the weighted
    median of the later half of the rounds.

    Parameters
    ----------
    estimator : regressor, default=None
        Any regressor whose ``fit`` takes ``sample_weight``, or a pipeline that ends in one. By
        default, ridge regression on clipped and standardised features.
    n_estimators, random_state
        As in ``TrAdaBoostClassifier``.

    Attributes
    ----------
    estimators_, estimator_errors_, estimator_weights_, source_weights_, target_weights_
        As in ``TrAdaBoostClassifier``.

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

    def _errors(self, predicted: Array, y: Array) -> Array:
        residuals = np.abs(np.ravel(predicted) - y)
        return residuals / (residuals.max() or 1.0)

    def predict(self, X: Data) -> Array:
        """Return the value of each target row."""

        def medians(rows: Data) -> Array:
            values, votes = self._late_rounds(rows)
            weights = np.broadcast_to(votes, values.shape)
            return np.quantile(values, 0.5, axis=1, weights=weights, method="inverted_cdf")

        X = self.validate_rows(X)
        return self._map_rows(medians, X)

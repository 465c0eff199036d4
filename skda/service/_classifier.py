"""The methods of a classifier in service."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from .._core.domains import check_weights
from .._core.metric import scorer_for
from .._core.typing import Array, Data
from .._core.validation import n_rows
from .._stats.label_shift import SHARES
from ._base import COVERAGE, BaseService
from ._estimate import conformal_bound
from ._findings import sampling_weights
from ._model import Reading


def _least_probability(service: Any, coverage: float) -> float:
    """Return the threshold for a class to enter a set that holds the truth at this rate."""
    seen = service.labels
    if seen.all is not None:
        y = seen.all.scored_y
        errors = -service.held_out[np.arange(len(y)), y] * (y >= 0)
        weights = seen.weights_to_judge(sampling_weights(service, seen.current))
        if (bound := conformal_bound(errors, weights, coverage)) is not None:
            return -bound
    # The labels are too few for that rank, so the model's own probabilities stand in for them.
    P = service.sample_probabilities()
    others = np.sort(np.sort(P, axis=1)[:, :-1], axis=None)
    n_left_out = np.searchsorted(np.cumsum(others), (1 - coverage) * len(P))
    return float(others[n_left_out]) if n_left_out < len(others) else 1.0


class ClassifierService(ClassifierMixin, BaseService):
    metric: Any

    def adapt(self, X_target: Data, *, target_shares: Any = None) -> Self:
        """Return a copy for a new batch, whose ``report_`` is about that batch.

        It needs no source rows, and refits no member. Labels of earlier batches count as far as
        this one resembles theirs. The copy keeps at most 200 of those, or all of one batch.

        Parameters
        ----------
        X_target : array-like
            Unlabelled rows.
        target_shares : dict, Series, array-like or "source", default=None
            Their class proportions, if known. Those of an earlier target are not kept.
        """
        SHARES.check("target_shares", target_shares)
        return self._adapted(X_target, target_shares)

    def predict_proba(self, X: Data) -> Array:
        """Return the class probabilities of target rows."""
        X = self._validate_as_given(X)
        service: Any = self._service_
        P = service.map(X, lambda rows: service.decider.reported(service.probabilities(rows)))
        return P[:, service.decider.order]

    def predict(self, X: Data) -> Array:
        """Return the class of each target row that is best for ``metric``, or any ``class_weight``.

        An unfamiliar row gets any ``unknown_label``.
        """
        X = self._validate_as_given(X)
        service: Any = self._service_
        labels = service.decider.task.classes
        unknown = None if service.is_source else getattr(self, "unknown_label", None)

        def codes(rows: Reading) -> Array:
            best = service.decider(service.probabilities(rows))
            if unknown is None:
                return best
            return np.where(service.novelty.familiarity(rows) < 1, -1, best)

        return (labels if unknown is None else np.append(labels, unknown))[service.map(X, codes)]

    def score_samples(self, X: Data) -> Array:
        """Return how familiar each target row is. Under 1, it is taken to be of no known class.

        It judges by the row's neighbourhood in ``X_target``, so a row that is far from all of
        those rows is unfamiliar too.
        """
        X = self._validate_as_given(X)
        service = self._with_batch(X)
        return service.map(X, service.novelty.familiarity)

    def score(self, X: Data, y: Data, sample_weight: Data = None) -> float:
        """Return the ``metric`` on these rows."""
        weight = check_weights(sample_weight, n_rows(self._validate_as_given(X)))
        if self.metric in (None, "accuracy"):
            return float(super().score(X, y, weight))
        decider: Any = self._service_.decider
        scorer = scorer_for(self.metric, decider.classes, decider.classes[decider.positive])
        return float(scorer(self, X, y, sample_weight=weight))

    def predict_set(self, X: Data, coverage: float = 0.9) -> Array:
        """Return the classes that each target row may have.

        With at least ``coverage / (1 - coverage)`` random labels, the sets are cross-conformal:
        on average over rows and over draws of the labels, they hold the true class at about
        this rate or more. With fewer they trust the model's probabilities, and promise nothing.

        Returns
        -------
        sets : boolean ndarray of shape (n_rows, n_classes)
            In the order of ``classes_``. The predicted class is always in.
        """
        check_is_fitted(self)
        COVERAGE.check("coverage", coverage)
        X = self._validate_as_given(X)
        service = self._with_batch(X)
        least = _least_probability(service, coverage)

        def sets(rows: Reading) -> Array:
            P = service.probabilities(rows)
            is_in = least <= P
            each = np.arange(len(P))
            is_in[each, P.argmax(axis=1)] = True
            is_in[each, service.decider(P)] = True
            return is_in[:, service.decider.order]

        return service.map(X, sets)

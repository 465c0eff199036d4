"""A model in service: it predicts, asks for labels, learns from them, and follows new batches.

The ensembles and a user's own model share all this. Each gives rows as numbers, an ``Ensemble``
that reads those, and the state of its target.
"""

import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from .._core.domains import check_weights
from .._core.estimators import changed
from .._core.label_shift import SHARES
from .._core.metric import check_metric, scorer_for
from .._core.numeric.blocks import row_blocks, sample_rows
from .._core.params import FRACTION, NONE, NUMBER, Rule, integer, make_rng
from .._core.robust import GROUP_SIZE
from .._core.task import task_of
from .._core.typing import Array, Data, Matrix
from .._core.validation import n_rows, naming, take, warn
from ._classification_state import ClassificationState
from ._drift import Location
from ._labels import hashes_as_given, row_hashes, stratified_sample
from ._members import Ensemble
from ._regression_state import RegressionState

#: Labels are suggested, and a batch is described, from a random sample of this many rows.
MAX_SAMPLE_ROWS = 5000

#: An update reads the labels so far and then replaces them, so threads must take turns.
_UPDATING = threading.Lock()

COVERAGE = Rule("a number between 0 and 1", lambda v: FRACTION.accepts(v) and v > 0)


@dataclass
class Sample:
    """Some encoded rows of a new batch."""

    X: Matrix
    n_target: int
    location: Location
    familiarity: Array
    rng: np.random.Generator


class BaseServing:
    _ensemble_: Ensemble
    _target_: Any
    _validate_as_given: Callable[[Data], Any]
    report_: Any

    def _encode(self, X: Data, name: str = "X") -> Matrix:
        """Checked rows as numbers."""
        raise NotImplementedError

    def _working_width(self, X: Data) -> int:
        """The entries that a row takes on its way."""
        raise NotImplementedError

    @property
    def _computes_features(self) -> bool:
        """Whether a model makes the encoded rows, whose last digits then vary with the batch."""
        raise NotImplementedError

    def _hashes(self, X: Data, encoded: Matrix) -> Array:
        """By which a labelled row is known again."""
        if self._computes_features:
            return hashes_as_given(X)
        return row_hashes(self._ensemble_.inputs(encoded))

    def _follow(self, X: Data, known: Any) -> None:
        """Make this shallow copy the model of a new batch. ``known`` is its shares or its mean."""
        raise NotImplementedError

    def _adapted(self, X_target: Data, known: Any) -> Self:
        check_is_fitted(self)
        with naming("X_target"):
            X = self._validate_as_given(X_target)
        model = changed(self)
        if n_rows(X) >= GROUP_SIZE or not hasattr(self, "report_"):
            model._follow(X, known)
        elif known is None or isinstance(known, str):
            # A model keeps statistics of its target, which would give away so few rows.
            model.report_ = replace(self.report_, n_target=n_rows(X))
        else:
            raise ValueError(
                f"X_target has {n_rows(X)} row(s), and a known mean or class proportions can only "
                f"be met on {GROUP_SIZE} or more."
            )
        if model.report_.warnings:
            warn(" ".join([*model.report_.warnings, "See report_."]))
        return model

    def _outputs(self, encoded: Matrix) -> Array:
        """Probabilities, or standardised values as one column, corrected by any labels."""
        ensemble, state = self._ensemble_, self._target_
        if state.correction is None or ensemble.is_source:
            return ensemble.combine(ensemble.member_outputs(encoded))
        return state.correction(state.meta_features(ensemble, encoded))

    def _predict(self, X: Data, finish: Callable[[Array], Array]) -> Array:
        return self._map(X, lambda encoded: finish(self._outputs(encoded)))

    def _map(self, X: Data, function: Callable[[Matrix], Array]) -> Array:
        """Apply ``function`` to each block of encoded rows."""
        X = self._validate_as_given(X)
        n, results = n_rows(X), []
        width = 4 * max(self._working_width(X), 16, len(getattr(self, "classes_", ())))
        for block in row_blocks(n, width):
            rows = X if block == slice(0, n) else take(X, np.arange(block.start, block.stop))
            results.append(function(self._encode(rows)))
        return np.concatenate(results)

    def _set_state(self, state: Any, **findings: Any) -> None:
        self._target_, self.report_ = state, replace(self.report_, **state.findings(), **findings)

    def _learn(self, X: Data, y: Array, name: str) -> None:
        encoded = self._encode(X, name)
        hashes = self._hashes(X, encoded)
        with _UPDATING:
            self._set_state(self._target_.updated(self._ensemble_, encoded, y, hashes))

    def update(self, X: Data, y: Data) -> Self:
        """Learn from labelled target rows, in place, and bring ``report_`` up to date.

        It needs no source data and refits nothing. Labels add up over calls, and a row that
        comes again has the later label. If it fails, the model is as it was. Several threads may
        call it at once.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
            Target rows, drawn at random or by ``suggest_labels``. Rows picked in another way
            also teach the model, but make the report's interval unfair. For rows of a new batch,
            call ``adapt`` first.
        y : array-like of shape (n_rows,)
            Their values or labels. A label that the source did not have adds a class.
        """
        X = self._validate_as_given(X)
        self._learn(X, task_of(self).check(y, "y", n_rows(X), "X"), "X")
        return self

    def suggest_labels(self, X: Data, n: int = 20, *, random_state: Any = None) -> Array:
        """Choose which target rows to label.

        The draw is random, and stratified by the predicted values, or classes and confidences.
        Every row without a label is equally likely, unless ``metric`` gives weight to rare classes.
        Then their likely rows are drawn more often, which the report allows for.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
            Target rows.
        n : int, default=20
        random_state : int, RandomState or None, default=None
            By default the draw follows from the model's seed and its number of labels.

        Returns
        -------
        positions : ndarray of shape (n,)
            Distinct positions in ``X``, as ``iloc`` takes them.
        """
        X, state = self._validate_as_given(X), self._target_
        integer(1).check("n", n)
        rng = make_rng(state.seed + state.n_labels if random_state is None else random_state)
        pool = sample_rows(n_rows(X), max(MAX_SAMPLE_ROWS, n) + state.n_labels, rng)
        encoded = self._encode(rows := take(X, pool))
        fresh = state.unlabeled(self._hashes(rows, encoded))
        if n > len(fresh):
            raise ValueError(f"n is {n}, but X has only {len(fresh)} rows without a label.")
        chances = state.chances(self._ensemble_, encoded[fresh])
        return pool[fresh[stratified_sample(self._outputs(encoded[fresh]), n, rng, chances)]]


class ServingClassifier(ClassifierMixin, BaseServing):
    classes_: Array
    target_shares_: Array
    metric: str
    _target_: ClassificationState
    _costs_: Array

    def adapt(self, X_target: Data, *, target_shares: Any = None) -> Self:
        """Return a copy for a new batch, whose ``report_`` is about that batch.

        It needs no source rows, and refits nothing. Labels of earlier batches count as far as this
        one resembles theirs. The copy keeps at most 200 of those, or all of one batch.

        Parameters
        ----------
        X_target : array-like
            Unlabelled rows.
        target_shares : dict, Series, array-like or "source", default=None
            Their class proportions, if known. Those of an earlier target are not kept.
        """
        SHARES.check("target_shares", target_shares)
        return self._adapted(X_target, target_shares)

    def _follow_sample(
        self, sample: Sample, outputs: Array, unadapted: Array, known: Array | None, **fields: Any
    ) -> ClassificationState:
        ensemble, state = self._ensemble_, self._target_
        landmarks = state.landmarks.for_target(
            ensemble.filled(sample.X), sample.familiarity, ensemble.combine(outputs)
        )
        seen = state.observe(
            ensemble, state.groups, sample.X, outputs, unadapted, landmarks, sample.rng
        )
        about = {"location": sample.location, "n_target": sample.n_target, "known_shares": known}
        return state.for_target(**seen | about | fields)

    def _set_state(self, state: Any, **findings: Any) -> None:
        check_metric(state.metric, len(state.costs))
        super()._set_state(state, **findings)
        if state.new_classes is not None or len(state.costs) != len(self.classes_):
            self.classes_, self.target_shares_ = self.report_.classes, self.report_.target_shares
            self._costs_ = state.costs[np.argsort(state.task.classes)]

    def _positions(self, encoded: Matrix) -> Array:
        return self._target_.landmarks.locate(self._ensemble_.filled(encoded))

    def _outputs(self, encoded: Matrix) -> Array:
        P, state = super()._outputs(encoded), self._target_
        if state.new_classes is None:
            return P
        if self._ensemble_.is_source:
            P = np.pad(P, ((0, 0), (0, len(self.classes_) - P.shape[1])))
        else:
            P = state.new_classes.extend(P, self._positions(encoded))
        return P[:, np.argsort(state.task.classes)]

    def _decide(self, P: Array) -> Array:
        """Positions in ``classes_``, for probabilities in that order."""
        state = self._target_
        if state.new_classes is None:
            return state.decide(P)
        places = np.argsort(np.argsort(state.task.classes))
        return places[state.decide(P[:, places])]

    def predict_proba(self, X: Data) -> Array:
        """Class probabilities of target rows."""
        return self._predict(
            X, lambda P: P * self._costs_ / (P * self._costs_).sum(axis=1, keepdims=True)
        )

    def predict(self, X: Data) -> Array:
        """The class of each target row that is best for ``metric``, or for any ``class_weight``."""
        best = self._predict(X, self._decide)
        return self.classes_[best]

    def score(self, X: Data, y: Data, sample_weight: Data = None) -> float:
        """The ``metric`` on these rows."""
        check_is_fitted(self)
        weight = check_weights(sample_weight, n_rows(X))
        if self.metric == "accuracy":
            return float(super().score(X, y, weight))
        return float(scorer_for(self.metric, self.classes_)(self, X, y, sample_weight=weight))

    def predict_set(self, X: Data, coverage: float = 0.9) -> Array:
        """The classes that each target row may have.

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
        least = self._target_.least_probability(coverage)

        def sets(risks: Array) -> Array:
            chosen, rows = risks >= least, np.arange(len(risks))
            chosen[rows, risks.argmax(axis=1)] = chosen[rows, self._decide(risks)] = True
            return chosen

        return self._predict(X, sets)


class ServingRegressor(RegressorMixin, BaseServing):
    _has_one_output = True
    _target_: RegressionState

    def adapt(self, X_target: Data, *, target_mean: float | None = None) -> Self:
        """Return a copy for a new batch, whose ``report_`` is about that batch.

        It needs no source rows, and refits nothing. Labels of earlier batches count as far as this
        one resembles theirs. The copy keeps at most 200 of those, or all of one batch.

        Parameters
        ----------
        X_target : array-like
            Unlabelled rows.
        target_mean : float, default=None
            The mean of their values, if known. That of an earlier target is not kept.
        """
        (NUMBER | NONE).check("target_mean", target_mean)
        return self._adapted(X_target, target_mean)

    def predict(self, X: Data) -> Array:
        """The value of each target row."""
        return self._predict(
            X, lambda values: self._target_.level + self._target_.unit * values[:, 0]
        )

    def predict_interval(self, X: Data, coverage: float = 0.9) -> Array:
        """A range for the value of each target row. All are equally wide.

        With at least ``coverage / (1 - coverage)`` random labels, they are cross-conformal: on
        average over rows and over draws of the labels, they hold the truth at about this rate.
        With fewer they assume normal errors, and with none they rest on ``report_.estimated_rmse``.

        Returns
        -------
        bounds : ndarray of shape (n_rows, 2)
        """
        COVERAGE.check("coverage", coverage)
        return self.predict(X)[:, None] + self._target_.half_width(coverage) * np.array([-1, 1])

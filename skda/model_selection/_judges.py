"""The ways of judging a fitted candidate on the target."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.stats import entropy

from .._core.domains import Domain
from .._core.estimators import class_probabilities, soft_predictions
from .._core.metric import (
    OF_PROBABILITIES,
    codes_among,
    expected_score,
    measure,
    weighs_rare_classes,
)
from .._core.params import make_rng
from .._core.task import Classification, Regression
from .._core.typing import Array, Data
from .._core.validation import own_copy
from .._stats.density_ratio import density_ratio
from ..base import as_source
from ._candidates import as_vectors, fit_copy
from ._committee import Committee

#: So many labels count as much as the judge's own view of a candidate.
_LABELS_OF_A_JUDGE = 50


@dataclass(frozen=True)
class Case:
    """A fitted candidate, with all that there is to judge it by."""

    estimator: Any
    is_regressor: bool
    held: Domain
    X_target: Data
    predicted: Array
    labeled: Domain | None
    seed: int
    committee: Committee
    metric: str
    pos_label: Any = None

    def outputs(self, model: Any, X: Data) -> tuple[Array, Array | None]:
        """Return a model's predictions, and its probabilities of the source's classes if the metric
        needs them.
        """
        if self.metric not in OF_PROBABILITIES:
            return np.asarray(model.predict(own_copy(X))), None
        return np.asarray(model.predict(own_copy(X))), class_probabilities(
            model, own_copy(X), np.unique(self.held.y)
        )

    def merit_on(self, model: Any, rows: Domain) -> float:
        predicted, P = self.outputs(model, rows.X)
        if self.is_regressor:
            return self.merit(rows.y, predicted, rows.weight)
        return measure(
            self.metric, np.unique(self.held.y), rows.y, predicted, P, rows.weight, self.pos_label
        )

    def merit(self, y: Array, predicted: Array, weight: Array | None = None) -> float:
        """Return a regressor's score, which is 1 less the RMSE in deviations of the
        source's ``y``.
        """
        return 1 - Regression.measure(y, predicted, weight) / self.unit

    @property
    def unit(self) -> float:
        return float(np.sqrt(self.held.y.var(axis=0).mean())) or 1.0

    @property
    def weight_of_labels(self) -> float:
        n_labels = 0 if self.labeled is None else len(self.labeled.y)
        return n_labels / (n_labels + _LABELS_OF_A_JUDGE)


def _source(case: Case) -> float:
    return case.merit_on(as_source(case.estimator), case.held)


def _importance(case: Case) -> float:
    held = case.held
    source, target = as_vectors(case.estimator, held, case.X_target)
    ratio = density_ratio(source, target, make_rng(case.seed), weight=held.weight)
    weight = ratio if held.weight is None else ratio * held.weight
    return _source(replace(case, held=replace(held, weight=weight)))


def _information(case: Case) -> float:
    P = soft_predictions(case.estimator, own_copy(case.X_target))
    return float((entropy(P.mean(axis=0)) - entropy(P, axis=1).mean()) / np.log(P.shape[1]))


def _reverse(case: Case) -> float:
    backward = fit_copy(case.estimator, case.X_target, case.predicted, case.held.X)
    return case.merit_on(backward, case.held)


def _opinion(case: Case, y: Array, y_labeled: Array | None) -> list[Array]:
    """Return the reference ensemble's probabilities for ``X_target`` and ``X_target_labeled``."""
    extra = [] if case.labeled is None else [case.labeled.X]
    source, target, *known = as_vectors(case.estimator, case.held, case.X_target, *extra)
    labeled = Domain(known[0], y_labeled) if known else None
    opinion = case.committee.predict(
        case.is_regressor, Domain(source, y, case.held.weight), target, labeled, case.seed
    )
    return np.split(opinion, [target.shape[0]])


def _committee_of_classifiers(case: Case) -> float:
    """Return the metric that the reference ensemble expects, corrected by its errors on any
    labelled rows.
    """
    classes, codes = np.unique(case.held.y, return_inverse=True)
    if len(classes) < 2:
        raise ValueError("The held-out rows have one class. Use stratified or shuffled folds.")
    labeled = case.labeled
    if labeled is not None:
        # A fold may lack a rare class, and the committee cannot learn from its rows.
        known = np.flatnonzero(np.isin(labeled.y, classes))
        labeled = labeled.take(known) if len(known) else None
    y_labeled = (
        None if labeled is None else Classification(classes).encode(labeled.y, "y_target_labeled")
    )
    P, P_labeled = _opinion(replace(case, labeled=labeled), codes, y_labeled)

    def expected(Q: Array, predicted: Array, reported: Array | None) -> float:
        order = slice(None, None, -1 if case.pos_label == classes[0] else 1)
        codes = codes_among(classes[order], predicted)
        reported = None if reported is None else reported[:, order]
        return float(expected_score(case.metric, Q[:, order] / len(Q), codes, reported))

    of_risks = case.metric in OF_PROBABILITIES
    on_target = case.outputs(case.estimator, case.X_target) if of_risks else (case.predicted, None)
    score = expected(P, *on_target)
    # A few labels that lack a class say nothing of a metric that rests on it.
    if labeled is not None and (
        not weighs_rare_classes(case.metric) or len(np.unique(labeled.y)) > 1
    ):
        outputs = case.outputs(case.estimator, labeled.X)
        seen = measure(case.metric, classes, labeled.y, *outputs, pos_label=case.pos_label)
        score += case.weight_of_labels * (seen - expected(P_labeled, *outputs))
    return min(score, 0.0) if case.metric == "neg_log_loss" else float(np.clip(score, 0, 1))


def _committee_of_regressors(case: Case) -> float:
    def columns(values: Array) -> Array:
        return np.reshape(values, (len(values), -1))

    labeled = case.labeled
    values, _ = _opinion(
        case, columns(case.held.y), None if labeled is None else columns(labeled.y)
    )
    return _with_labels(case, case.merit(values, case.predicted))


def _with_labels(case: Case, score: float) -> float:
    if case.labeled is None:
        return score
    on_labels = case.merit_on(case.estimator, case.labeled)
    return score + case.weight_of_labels * (on_labels - score)


def _committee(case: Case) -> float:
    return (_committee_of_regressors if case.is_regressor else _committee_of_classifiers)(case)


JUDGES: dict[str, Callable[[Case], float]] = {
    "committee": _committee,
    "reverse": _reverse,
    "importance": _importance,
    "information": _information,
    "source": _source,
}

"""A classifier's knowledge of its target: its decisions, its likely score, and any new classes."""

from dataclasses import astuple, dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.special import softmax

from .._core.calibration import centered_logits
from .._core.label_shift import shares_of
from .._core.metric import Decision, best_decision, weighs_rare_classes
from .._core.microaggregation import group_means, similar_groups
from .._core.numeric.blocks import sample_rows
from .._core.performance import Estimate, MiscalibrationPrior, Predictions, estimate_performance
from .._core.task import Classification
from .._core.typing import Array, Matrix
from . import _defaults as defaults
from ._correction import MAX_FOLDS, LogitCorrection, MetaFeatures
from ._labels import Labels, Strata, rows_repeat
from ._members import Ensemble
from ._open_set import Landmarks, NewClasses
from ._target import TargetState, conformal_bound

#: Of the target's probabilities, which the model keeps to bring its report up to date.
_MAX_KEPT_ENTRIES = 50_000


@dataclass(frozen=True, kw_only=True)
class ClassificationState(TargetState):
    #: For the sample: the probabilities before any label, and the codes that each member and
    #: the model without adaptation predict.
    P: Array
    votes: Array
    weights: Array
    unadapted: Array
    n_target: int
    adapting: float
    #: How often the adapting members agree with the ensemble.
    agreement: float
    known_shares: Array | None
    source_shares: Array
    unadapted_shares: Array
    #: The source's classes and then any that labels added, with what an error on each costs.
    task: Classification
    costs: Array
    landmarks: Landmarks
    #: The nearest of them to each row of the sample.
    cells: Array
    #: Whether an unfamiliar row is predicted to be of no class.
    rejects: bool
    new_classes: NewClasses | None = None
    metric: str = "accuracy"
    #: The best for the metric, unless there are costs.
    decision: Decision = Decision()
    #: Whether the probabilities are a user's model's, of whose source nothing is known.
    is_own_model: bool = False

    @staticmethod
    def describe(ensemble: Ensemble, groups: Array, X: Matrix, outputs: Array) -> MetaFeatures:
        """The directions are the logits themselves, and from those to each group's."""
        logits = centered_logits(ensemble.combine(outputs), shares := ensemble.doubted_shares)
        steps = [centered_logits(outputs @ group, shares) - logits for group in groups.T]
        return MetaFeatures(
            logits, np.stack([logits, *steps], axis=2, dtype=np.float32), ensemble.embed(X)
        )

    @classmethod
    def observe(
        cls,
        ensemble: Ensemble,
        groups: Array,
        X: Matrix,
        outputs: Array,
        unadapted: Array,
        landmarks: Landmarks,
        rng: np.random.Generator,
    ) -> dict[str, Any]:
        """The fields that a target's sample gives. ``unadapted`` are codes for its rows."""
        n, n_classes, _ = outputs.shape
        kept = sample_rows(n, max(200, _MAX_KEPT_ENTRIES // n_classes), rng)
        X, P, votes = X[kept], ensemble.combine(outputs[kept]), outputs[kept].argmax(axis=1).T
        agrees = (votes == P.argmax(axis=1))[[m.role == "adapting" for m in ensemble.members]]
        alike = similar_groups(P.max(axis=1), P.argmax(axis=1))
        return {
            "sample": cls.describe(ensemble, groups, X, outputs[kept]).aggregated(alike, rng),
            "rows_repeat": rows_repeat(ensemble.inputs(X)),
            "P": group_means(P, alike),
            "votes": votes.astype(np.min_scalar_type(n_classes)),
            "agreement": float(agrees.mean()) if agrees.size else 1.0,
            "unadapted": unadapted[kept],
            "unadapted_shares": shares_of(unadapted, n_classes),
            "landmarks": landmarks,
            "cells": landmarks.cells(landmarks.locate(ensemble.filled(X))),
        }

    def for_target(self, **fields: Any) -> Self:
        return self._for_target(self.P.shape[1], **fields)

    def _between(self, values: Any) -> Any:
        """``values`` are for base learners, for adapting members, and for a user's model."""
        base, adapting, own = map(np.asarray, values)
        return own if self.is_own_model else (1 - self.adapting) * base + self.adapting * adapting

    def updated(self, ensemble: Ensemble, X: Matrix, y: Array, hashes: Array) -> Self:
        task, n_known = self.task.extended(y, "y"), self.P.shape[1]
        codes, positions = task.encode(y, "y"), self.landmarks.locate(ensemble.filled(X))
        positions = self.landmarks.blur(positions, codes >= n_known)
        return replace(
            self._with_labels(ensemble, X, codes, hashes, positions), task=task
        )._fitted()

    def _without_lost_classes(self) -> Self:
        """A class whose labels were all corrected is gone."""
        n_known, labels = self.P.shape[1], self.all_labels
        present = np.union1d(np.arange(n_known), labels.y if labels else [0])

        def recoded(labels: Labels) -> Labels:
            return replace(labels, y=np.searchsorted(present, labels.y))

        return replace(
            self,
            task=Classification(self.task.classes[present]),
            labels=self.labels and recoded(self.labels),
            earlier=self.earlier and replace(self.earlier, labels=recoded(self.earlier.labels)),
            costs=np.r_[self.costs[:n_known], np.ones(len(present) - n_known)],
        )

    def _fitted(self) -> Self:
        state = replace(self._without_lost_classes(), correction=None, new_classes=None)
        if (labels := state.all_labels) is None:
            return state.decided()
        cases = np.unique(labels.hashes, return_inverse=True)[1]
        cases = np.arange(len(cases)) if self.rows_repeat else cases
        known, held_out = labels.y < self.P.shape[1], softmax(labels.features.decision, axis=1)
        if known.any():
            given = self.known_shares is not None
            correction, held_out[known] = LogitCorrection.fit(
                labels.features[known],
                labels.y[known],
                cases[known],
                defaults.OFFSET_PRIORS[1] if given else self._between(defaults.OFFSET_PRIORS),
                self._between(defaults.LOCAL_PRIORS),
                self.weights_to_learn[known],
            )
            state = replace(state, correction=correction)
        if len(own := np.flatnonzero(known[: self.n_labels])):
            state = replace(state, landmarks=self.landmarks.vouched(labels.positions[own]))
        if known.all():
            return replace(state, held_out=held_out).decided()
        return state._with_new_classes(labels, held_out, cases % MAX_FOLDS).decided()

    def _with_new_classes(self, labels: Labels, P: Array, folds: Array) -> Self:
        def fit(rows: Array) -> NewClasses:
            return self.landmarks.new_classes(
                labels.positions[rows], labels.y[rows], len(self.costs)
            )

        held_out = np.empty((len(P), len(self.costs)))
        for k in np.unique(folds):
            held_out[folds == k] = fit(folds != k).extend(
                P[folds == k], labels.positions[folds == k]
            )
        return replace(self, new_classes=fit(folds >= 0), held_out=held_out)

    def decided(self) -> Self:
        """With the decision that is best for the metric. Costs that the user states come first."""
        if np.ptp(self.costs):
            return replace(self, decision=Decision())
        P = self._current()
        return replace(self, decision=best_decision(self.metric, P, self._balancing_shares(P)))

    def _balancing_shares(self, P: Array) -> Array:
        """What ``P`` is divided by to make all classes count alike.

        That is its mean if only the rows have moved, and the source's proportions if only the
        classes' have. Nothing says which, and the larger magnifies no class that may be absent.
        """
        shares = P.mean(axis=0)
        if self.is_own_model or self.known_shares is not None or self.new_classes is not None:
            return shares
        return shares * np.maximum(1, self.source_shares / self.P.mean(axis=0).clip(1e-12))

    def decide(self, P: Array) -> Array:
        """Codes, for probabilities in the order of the task's classes."""
        return self.decision(P * self.costs)

    def familiarity(self, positions: Array) -> Array:
        """A row that is likelier than not of a class that labels added is familiar too."""
        values = self.landmarks.score(positions)
        if self.new_classes is None:
            return values
        return np.maximum(values, 2 * self.new_classes(positions).sum(axis=1))

    def _current(self) -> Array:
        P = self.P if self.correction is None else self.correction(self.sample)
        if self.new_classes is None:
            return P
        return self.new_classes.extend(P, self.landmarks.points[self.cells])

    def _strata(self) -> Strata | None:
        """By the probabilities before any label, so that they are the same in every draw."""
        rare = weighs_rare_classes(self.metric)
        return Strata.of(softmax(self.sample.decision, axis=1)) if rare else None

    def chances(self, ensemble: Ensemble, X: Matrix) -> Array | None:
        if (strata := self._strata()) is None:
            return None
        return strata.chances[strata(softmax(self.meta_features(ensemble, X).decision, axis=1))]

    def _fair_weights(self, power: float = 1.0) -> Array:
        """``weights_to_judge``, which also undo a draw that favoured rare classes."""
        weights, strata = self.weights_to_judge, self._strata()
        if strata is not None and self.labels is not None:
            own = strata.weights(softmax(self.labels.features.decision, axis=1)) ** power
            weights[: self.n_labels] = own / own.mean()
        return weights

    def _allow_for_unfamiliar(self, estimate: Estimate) -> Array:
        """Unfamiliar rows may be all of new classes, or none of them. Labels show which.

        Where there are no clusters, they are likelier just to be extreme.
        """
        is_new = self.landmarks.familiarity < 1
        if self.new_classes is not None:
            is_new &= self.new_classes(self.landmarks.points).sum(axis=1) < 0.5
        share = np.mean(is_new[self.cells])
        share /= 1 + self.n_labels * share
        if self.rejects:
            return (1 - share) * np.array(estimate) + share * np.array([0.5, 0, 1])
        return np.array(estimate) * (
            1 - share * np.array([self.adapting, 1 + self.adapting, 0]) / 2
        )

    def _miscalibration(self) -> MiscalibrationPrior:
        two = self.P.shape[1] == 2
        slope = defaults.AGREEMENT_SLOPE_FOR_TWO if two else defaults.AGREEMENT_SLOPE
        base, adapting, own = defaults.MISCALIBRATION
        adapting = replace(
            adapting, underconfidence=slope * (self.agreement - defaults.USUAL_AGREEMENT)
        )
        prior = MiscalibrationPrior(*self._between(map(astuple, (base, adapting, own))))
        offsets = prior.offsets if self.known_shares is None else adapting.offsets
        left = 1 / (1 + self.weights_to_judge.sum() / defaults.HALVING_LABELS)
        # The further the rows have moved, the less is known, and the likelier is harm. Adapting
        # members show their harm by disagreeing.
        drift = np.sqrt(np.log1p(self.location.gap))
        harm = defaults.HARM_OF_DRIFT * drift * (1 - self.adapting)
        doubt = defaults.DOUBT_OF_DRIFT * drift
        if self.is_own_model and self.known_shares is None:
            # Predictions that were moved to clusters are right or wrong a cluster at a time.
            moved = np.mean(self.P.argmax(axis=1) != self.unadapted)
            doubt += defaults.DOUBT_OF_CLUSTERS * np.sqrt(moved)
        return MiscalibrationPrior(
            offsets * left,
            prior.scale,
            prior.hit_rate + doubt * left,
            (prior.underconfidence - harm) * left,
            absence=float(self.known_shares is None),
        )

    def _estimate(self, P: Array, metric: str) -> list[float]:
        def predictions(P: Array, *labels: Array) -> Predictions:
            costly = P * self.costs
            reported = costly / costly.sum(axis=1, keepdims=True)
            return Predictions(P, self.decide(P), *labels)._replace(reported=reported)

        labeled = None
        if (labels := self.all_labels) is not None:
            # Uneven weights are fair but noisy, and while labels are few the noise is the worse.
            power = self.n_labels / (self.n_labels + defaults.HALVING_LABELS)
            labeled = predictions(self.held_out, labels.y, self._fair_weights(power))
        n_target, prior = self.n_target or len(P), self._miscalibration()
        estimate = estimate_performance(predictions(P), n_target, prior, labeled, metric)
        if estimate[0] < 0:
            return list(estimate)
        # Each prediction that rests on a doubtful column may be wrong, until labels show otherwise.
        kept = 1 - self.sensitivity / (1 + self.n_labels)
        return list((self._allow_for_unfamiliar(estimate) * [1, kept, 1]).tolist())

    def disagreement(self, outputs: Array, others: Array) -> float:
        return float(np.mean(outputs.argmax(axis=1) != others.argmax(axis=1)))

    @property
    def is_sensitive(self) -> bool:
        return self.sensitivity > defaults.MANY_CHANGED

    def findings(self) -> dict[str, Any]:
        P, order = self._current(), np.argsort(self.task.classes)
        accuracy, *interval = score, *score_interval = self._estimate(P, "accuracy")
        if self.metric != "accuracy":
            score, *score_interval = self._estimate(P, self.metric)
        likeliest, n_classes = P.argmax(axis=1), len(order)
        agreements = np.mean(self.votes == likeliest, axis=1)
        given = self.known_shares if self.new_classes is None else None

        def by_class(shares: Array) -> Array:
            return np.pad(shares, (0, n_classes - len(shares)))[order]

        return {
            "classes": self.task.classes[order],
            "source_shares": by_class(self.source_shares),
            "target_shares": by_class(shares_of(likeliest, n_classes) if given is None else given),
            "unadapted_shares": by_class(self.unadapted_shares),
            "shares_given": given is not None,
            "agreement": float(self.weights @ agreements),
            "changed": float(np.mean(likeliest != self.unadapted)),
            "estimated_accuracy": accuracy,
            "n_labels": self.n_labels,
            "earlier_labels": float(self.earlier_weights.sum()),
            "metric": self.metric,
            "_interval": tuple(interval),
            "_score": (score, *score_interval),
            "_agreements": agreements.tolist(),
            "_vanished": self._vanished(P, given),
        }

    def _vanished(self, P: Array, given: Array | None) -> list[tuple[Any, float, float]]:
        """Each class that is hardly predicted, with its part of the predictions and as expected."""
        expected, n = P.mean(axis=0), len(self.source_shares)
        if given is None and self.n_labels == 0:
            expected[:n] = np.fmax(expected[:n], self.source_shares)
        predicted = shares_of(self.decide(P), P.shape[1])
        gone = (predicted < defaults.VANISHED * expected) & (expected * len(P) >= defaults.MISSED)
        parts = self.task.classes[gone], predicted[gone], expected[gone]
        return list(zip(*(part.tolist() for part in parts), strict=True))

    def least_probability(self, coverage: float) -> float:
        """The threshold for a class to enter a set that holds the truth at this rate."""
        if (labels := self.all_labels) is not None:
            errors = -self.held_out[np.arange(len(labels.y)), labels.y]
            if (bound := conformal_bound(errors, self._fair_weights(), coverage)) is not None:
                return -bound
        # Too few labels for that rank, so the model's own probabilities stand in for them.
        P = self._current()
        others = np.sort(np.sort(P, axis=1)[:, :-1], axis=None)
        n_left_out = np.searchsorted(np.cumsum(others), (1 - coverage) * len(P))
        return float(others[n_left_out]) if n_left_out < len(others) else 1.0

"""The service of a classifier: its decisions, its labels, and any new classes."""

from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.special import softmax
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from .._core.domains import GROUP_SIZE, Domain, check_weights
from .._core.metric import Decision, best_decision, check_metric, scorer_for, weighs_rare_classes
from .._core.numeric.blocks import sample_rows, unit_rows
from .._core.numeric.classes import logarithm
from .._core.params import make_rng
from .._core.task import Classification
from .._core.typing import Array, Data
from .._core.validation import n_rows, take
from .._stats.calibration import centered_logits, uncentered_probabilities
from .._stats.label_shift import SHARES, check_shares, offsets_for_shares, shares_of
from .._stats.microaggregation import group_means, similar_groups
from .._stats.performance import Predictions
from ._base import COVERAGE, BaseService, Batch
from ._correction import MAX_FOLDS, DriftCorrection, LogitCorrection, MetaFeatures
from ._estimate import accuracy_features, conformal_bound, expected_accuracy
from ._labels import Labels, Strata, look_random
from ._novelty import Landmarks, NewClasses, familiarity_of_target
from ._reference import Reading
from ._report import MANY_CHANGED, AdaptationReport
from ._scores import estimate_score, vanished

#: The model keeps so many of the target's probabilities, to bring its report up to date.
_MAX_KEPT_ENTRIES = 50_000
#: A labelled row's logits are kept to this step, which is well under their error.
_RESOLUTION = 0.1
#: Logits times this decide nearly as their largest does, so offsets can match hard predictions.
_HARD = 50.0


class ClassifierService(ClassifierMixin, BaseService):
    _report_type = AdaptationReport

    classes_: Array
    target_shares_: Array
    pos_label_: Any = None
    #: The source's classes and then any that labels added, with what an error on each costs.
    _task_: Classification
    _costs_: Array
    _decision_ = Decision()
    _landmarks_: Any = None
    _new_classes_: NewClasses | None = None
    #: How the classes share the chance that a probability is wrong. See ``centered_logits``.
    _floor_shares_: Array | None = None
    #: Whether labels must leave the proportions of the predictions as the model has them.
    _keeps_operating_point_ = False

    @property
    def _metric(self) -> str:
        return getattr(self, "metric", None) or "accuracy"

    @property
    def _unknown_label(self) -> Any:
        return getattr(self, "unknown_label", None)

    @property
    def _positive(self) -> int:
        """The code of the class that a metric of two classes is about."""
        return 0 if self.pos_label_ is not None and self.pos_label_ == self.classes_[0] else 1

    def _unadapted(self, X: Data, rows: Reading) -> Array:
        """Return the codes that the model would predict without adaptation."""
        weights = self._members["weight"] * ~self._members["adapts"]
        return (rows.outputs @ weights if weights.any() else rows.P).argmax(axis=1)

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

    def _describe(self, rows: Reading) -> MetaFeatures:
        """Return the rows' meta-features.

        Their directions are the logits themselves, and the steps from those to each group's logits.
        """
        logits = centered_logits(rows.P, shares := self._floor_shares_)
        steps = [centered_logits(rows.outputs @ g, shares) - logits for g in self._groups_.T]
        directions, Z = np.stack([logits, *steps], axis=2, dtype=np.float32), self._embedding_(rows)
        linear = self._reference_ and self._reference_.linear
        return MetaFeatures(
            logits,
            directions,
            Z if sparse.issparse(Z) else unit_rows(Z).astype(np.float32),
            linear(rows.filled) if linear else logits[:, :0],
        )

    def _sensitivity(self, outputs: Array, others: Array) -> tuple[float, bool]:
        changed = float(np.mean(outputs.argmax(axis=1) != others.argmax(axis=1)))
        return changed, changed > MANY_CHANGED

    def _observe_task(
        self, X: Data, rows: Reading, batch: dict[str, Any], source: Domain | None
    ) -> tuple[Batch, Array, dict[str, Any]]:
        (n, n_classes), reference, members = rows.P.shape, self._reference_, self._members
        familiarity, lost, held = batch.pop("familiarity"), batch.pop("lost"), reference.held_out
        if self._batch_ is None:
            floor = rows.P.mean(axis=0) + 1 / n
            self._floor_shares_ = floor if weighs_rare_classes(self._metric) else None
        if source is not None and reference.linear is not None:
            familiarity = familiarity_of_target(
                source, rows, self.target_shares_, reference.linear, self._reader
            )
        # A position means what it did for earlier batches, so their labels keep theirs.
        locate = self._landmarks_.locate if self._landmarks_ else self._embedding_
        self._landmarks_ = landmarks = Landmarks.fit(locate, rows, familiarity)
        positions = locate(rows)
        familiarity = np.where(np.isnan(familiarity), landmarks.score(positions), familiarity)

        rng = make_rng(self._seed_)
        kept = sample_rows(n, max(200, _MAX_KEPT_ENTRIES // n_classes), rng)
        P, unadapted, features = rows.P[kept], self._unadapted(X, rows), self._describe(rows)
        alike = similar_groups(P.max(axis=1), P.argmax(axis=1))
        if batch["known"] is not None:
            batch["known"] = check_shares(batch["known"], self._task_.classes[:n_classes], True)
        if held is not None:
            batch["features"] = found = accuracy_features(held, rows.P, batch["distance"])
            kind = "vote" if len(members["name"]) > 1 else "single"
            batch["expected"] = expected_accuracy(held, found, batch["n_rows"], kind, lost)
        self._cells_ = landmarks.cells(positions[kept])
        agreements = np.mean(rows.outputs.argmax(axis=1) == rows.P.argmax(axis=1)[:, None], axis=0)
        findings = {
            "source_accuracy": np.nan if held is None else held.score,
            "adapting": float(members["weight"] @ members["adapts"]),
            "agreement": float(members["weight"] @ agreements),
            "_members": {"member": members["name"], "weight": members["weight"].tolist()},
            "_agreements": agreements.tolist(),
        }
        statistics = features.statistics
        observed = Batch(
            **batch,
            sample=features[kept].aggregated(alike, rng),
            P=group_means(P, alike),
            unadapted=unadapted[kept],
            moments=np.array([statistics.mean(axis=0), statistics.std(axis=0)]),
        )
        return observed, familiarity < 1, findings

    # Labels.

    def _learn(self, X: Data, y: Array, name: str, learn: bool = True) -> None:
        """Leave out the rows that are marked with ``unknown_label``, which is no class."""
        if self._unknown_label is not None and (is_unknown := y == self._unknown_label).any():
            if is_unknown.all():
                raise ValueError(
                    f"Every label is the unknown_label, {self._unknown_label!r}, which is no "
                    "class. Pass rows whose class is known, and give a new class its own name."
                )
            X, y = take(X, np.flatnonzero(~is_unknown)), y[~is_unknown]
        super()._learn(X, y, name, learn)

    def _new_labels(self, X: Data, rows: Reading, y: Array, learn: bool) -> Labels:
        task, n_before = self._task_.extended(y, "y"), len(self._task_.classes)
        codes, positions = task.encode(y, "y"), self._landmarks_.locate(rows)
        counts = np.bincount(codes)
        if (most := counts.argmax()) >= n_before and counts[most] > max(GROUP_SIZE, len(y) / 2):
            is_unfamiliar = self._landmarks_.score(positions[codes == most]) < 1
            if is_unfamiliar.mean() < 0.5:
                raise ValueError(
                    f"y has {task.classes.tolist()[most]!r} for {counts[most]} of its {len(y)} "
                    "rows, which is no class of the source. If it marks unlabelled rows, pass only "
                    "the labelled ones. If it is a new class, pass its rows together with at least "
                    "as many of the known classes."
                )
        if learn:
            self._task_ = task
        # A class that the model may not learn is one that it always gets wrong.
        codes = np.where(codes < len(self._task_.classes), codes, -1)
        features = self._describe(rows).coarsened(self._batch_.sample, _RESOLUTION)
        positions = self._landmarks_.blur(positions, codes >= rows.P.shape[1])
        return Labels.of(features, codes, self._hashes(X, rows), positions, learn)

    def _strata(self) -> Strata | None:
        """Return the strata in which labels are drawn.

        They follow from the probabilities before any label, and so are the same in each draw.
        """
        if not weighs_rare_classes(self._metric):
            return None
        return Strata.of(softmax(self._batch_.sample.decision, axis=1))

    def _chances(self, rows: Reading) -> Array | None:
        if (strata := self._strata()) is None:
            return None
        return strata.chances[strata(softmax(self._describe(rows).decision, axis=1))]

    def _sampling_weights(self, power: float = 1.0) -> Array:
        """Return weights for this batch's labels that undo a draw which favoured rare classes."""
        strata, labels = self._strata(), self._labels_.current
        if strata is None or labels is None:
            return np.ones(self._labels_.count)
        weights = strata.weights(softmax(labels.features.decision, axis=1)) ** power
        return weights / weights.mean()

    def _fit_labels(self) -> None:
        n_known, seen = self._batch_.P.shape[1], self._labels_
        if seen.current is not None:
            is_fair = look_random(seen.current, self._sampling_weights(), self._batch_.moments)
            seen = seen.marked(is_fair)
        # A class whose labels were all corrected is gone.
        self._labels_, present = seen.without_lost_classes(n_known)
        self._task_ = Classification(self._task_.classes[present])
        self._costs_ = np.r_[self._costs_[:n_known], np.ones(len(present) - n_known)]
        self.classes_ = np.sort(self._task_.classes)
        check_metric(self._metric, len(present))
        self._correction_ = self._new_classes_ = self._held_out_ = None
        if (labels := self._labels_.all) is not None:
            self._fit_correction(labels, (labels.y >= 0) & (labels.y < n_known) & labels.learns)
            if len(present) > n_known:
                self._fit_new_classes(labels)
        self._decision_ = self._best_decision(self._current())

    def _cases(self, labels: Labels) -> Array:
        cases = np.unique(labels.hashes, return_inverse=True)[1]
        return np.arange(len(cases)) if self._batch_.rows_repeat else cases

    def _fit_correction(self, labels: Labels, used: Array) -> None:
        self._held_out_ = uncentered_probabilities(labels.features.decision, self._floor_shares_)
        if len(own := np.flatnonzero(used[: self._labels_.count])):
            self._landmarks_ = self._landmarks_.with_known_rows(labels.positions[own])
        are_fair = bool(np.any(used & labels.is_fair))
        used = used & labels.is_fair if are_fair else used
        if not used.any():
            return
        features, y, weights = labels.features[used], labels.y[used], self._labels_.weights[used]
        if not are_fair and not np.ptp(y):
            linear = self._reference_ and self._reference_.linear
            self._correction_ = linear and DriftCorrection.fit(linear, features.scores, y, weights)
            return
        self._correction_, self._held_out_[used] = LogitCorrection.fit(
            features,
            y,
            self._cases(labels)[used],
            weights,
            learns_shares=are_fair and self._batch_.known is None,
            distance=self._batch_.distance
            if self._reference_ and self._reference_.is_source
            else None,
        )

    def _fit_new_classes(self, labels: Labels) -> None:
        def fit(rows: Array) -> NewClasses:
            rows = rows & labels.learns
            n_classes = len(self._costs_)
            return self._landmarks_.new_classes(labels.positions[rows], labels.y[rows], n_classes)

        folds, P = self._cases(labels) % MAX_FOLDS, self._held_out_
        self._new_classes_, self._held_out_ = fit(folds >= 0), np.empty((len(P), len(self._costs_)))
        for k in np.unique(folds):
            rows = folds == k
            self._held_out_[rows] = fit(~rows).extend(P[rows], labels.positions[rows])

    # Decisions.

    def _current(self) -> Array:
        """Return the probabilities of the batch's sample, as the labels so far correct them."""
        batch = self._batch_
        P = batch.P if self._correction_ is None else self._correction_(batch.sample)
        if self._new_classes_ is None:
            return P
        return self._new_classes_.extend(P, self._landmarks_.points[self._cells_])

    def _best_decision(self, P: Array) -> Decision:
        """Return the rule that turns probabilities into classes.

        Costs that the user states come first, then the model's own rule, and then the metric.
        """
        batch, shares = self._batch_, P.mean(axis=0)
        if np.ptp(self._costs_):
            return Decision()
        if self._keeps_operating_point_ and batch.known is None and self._new_classes_ is None:
            own = shares_of(batch.unadapted, P.shape[1]) + 0.1 / len(P)
            offsets = offsets_for_shares(
                _HARD * logarithm(P + 1e-6), own / own.sum(), shares + 1e-9
            )
            return Decision(np.exp(offsets / _HARD))
        source = self._reference_.summary_of_y if self._reference_ else np.nan
        if batch.known is None and self._new_classes_ is None:
            # To make all classes count alike, P is divided by its mean if only the rows have moved,
            # and by the source's proportions if only the classes' have. Nothing says which, and the
            # larger magnifies no class that may be absent.
            shares = shares * np.fmax(1, source / batch.P.mean(axis=0).clip(1e-12))
        return best_decision(self._metric, P, shares, self._positive)

    def _decide(self, P: Array) -> Array:
        """Return codes, for probabilities in the order of the task's classes."""
        return self._decision_(P * self._costs_)

    def _predictions(self, P: Array, *labels: Array) -> Predictions:
        costly = P * self._costs_
        reported = costly / costly.sum(axis=1, keepdims=True)
        return Predictions(P, self._decide(P), *labels)._replace(reported=reported)

    def _unfamiliar_share(self) -> float:
        """Return the part of the batch that may be of classes which the model does not know."""
        is_new = self._landmarks_.familiarity < 1
        if self._new_classes_ is not None:
            is_new &= self._new_classes_(self._landmarks_.points).sum(axis=1) < 0.5
        return float(np.mean(is_new[self._cells_]))

    def _findings(self) -> dict[str, Any]:
        batch, seen, P = self._batch_, self._labels_, self._current()
        target, order = self._predictions(P), np.argsort(self._task_.classes)
        # Uneven weights are fair but noisy, and while labels are few the noise is the worse.
        weights = seen.weights_to_judge(self._sampling_weights(seen.count / (seen.count + 25)))
        labeled = None
        if seen.all is not None and weights.any():
            labeled = self._predictions(self._held_out_, seen.all.y, weights)
        held = self._reference_ and self._reference_.held_out
        unknown = self._unfamiliar_share(), self._unknown_label is not None
        accuracy, score = (
            estimate_score(metric, target, labeled, batch, held, unknown, self._positive)
            for metric in ("accuracy", self._metric)
        )
        given = batch.known if self._new_classes_ is None else None
        source = self._reference_.summary_of_y if self._reference_ else self.report_.source_shares

        def by_class(shares: Any) -> Array:
            shares = np.broadcast_to(shares, len(order)) if np.isscalar(shares) else shares
            return np.pad(shares, (0, len(order) - len(shares)))[order]

        shares = by_class(shares_of(P.argmax(axis=1), len(order)) if given is None else given)
        if len(self.target_shares_) != len(order) or self._new_classes_ is not None:
            self.target_shares_ = shares
        is_untouched = self._keeps_operating_point_ and self._correction_ is None and given is None
        return seen.findings() | {
            "classes": self.classes_,
            "source_shares": by_class(source),
            "target_shares": shares,
            "unadapted_shares": by_class(shares_of(batch.unadapted, batch.P.shape[1])),
            "shares_given": given is not None,
            "changed": 0.0 if is_untouched else float(np.mean(target.predicted != batch.unadapted)),
            "estimated_accuracy": accuracy.estimate,
            "metric": self._metric,
            "pos_label": self.pos_label_,
            "_interval": (accuracy.low, accuracy.high),
            "_score": tuple(score),
            "_vanished": vanished(self._task_.classes, target),
        }

    def _probabilities(self, rows: Reading) -> Array:
        """Return them in the order of the task's classes, with any that labels added."""
        P, new = self._corrected(rows), self._new_classes_
        if new is None:
            return P
        if self._is_source_:
            return np.pad(P, ((0, 0), (0, len(self._costs_) - P.shape[1])))
        return new.extend(P, self._landmarks_.locate(rows))

    def _familiarity(self, rows: Reading) -> Array:
        """Return each row's familiarity.

        A row that probably has a class which labels added is familiar too.
        """
        positions = self._landmarks_.locate(rows)
        values = self._landmarks_.score(positions)
        if self._new_classes_ is None:
            return values
        return np.maximum(values, 2 * self._new_classes_(positions).sum(axis=1))

    def predict_proba(self, X: Data) -> Array:
        """Return the class probabilities of target rows."""
        P = self._map(X, self._probabilities)
        P *= self._costs_
        return (P / P.sum(axis=1, keepdims=True))[:, np.argsort(self._task_.classes)]

    def predict(self, X: Data) -> Array:
        """Return the class of each target row that is best for ``metric``, or any ``class_weight``.

        An unfamiliar row gets any ``unknown_label``.
        """
        rejects = self._unknown_label is not None and not self._is_source_

        def codes(rows: Reading) -> Array:
            best = self._decide(self._probabilities(rows))
            return np.where(self._familiarity(rows) < 1, -1, best) if rejects else best

        best = self._map(X, codes)
        return (
            np.append(self._task_.classes, self._unknown_label)[best]
            if rejects
            else self._task_.classes[best]
        )

    def score_samples(self, X: Data) -> Array:
        """Return how familiar each target row is. Under 1, it is taken to be of no known class.

        It judges by the row's neighbourhood in ``X_target``, so a row that is far from all of
        those rows is unfamiliar too.
        """
        model = self._with_batch(self._validate_as_given(X))
        return model._map(X, model._familiarity)

    def score(self, X: Data, y: Data, sample_weight: Data = None) -> float:
        """Return the ``metric`` on these rows."""
        X_checked = self._validate_as_given(X)
        weight = check_weights(sample_weight, n_rows(X_checked))
        if self._metric == "accuracy":
            return float(super().score(X, y, weight))
        scorer = scorer_for(self._metric, self.classes_, self.classes_[self._positive])
        return float(scorer(self, X, y, sample_weight=weight))

    def _least_probability(self, coverage: float) -> float:
        """Return the threshold for a class to enter a set that holds the truth at this rate."""
        if (labels := self._labels_.all) is not None:
            errors = -self._held_out_[np.arange(len(labels.y)), labels.y] * (labels.y >= 0)
            weights = self._labels_.weights_to_judge(self._sampling_weights())
            if (bound := conformal_bound(errors, weights, coverage)) is not None:
                return -bound
        # The labels are too few for that rank, so the model's own probabilities stand in for them.
        P = self._current()
        others = np.sort(np.sort(P, axis=1)[:, :-1], axis=None)
        n_left_out = np.searchsorted(np.cumsum(others), (1 - coverage) * len(P))
        return float(others[n_left_out]) if n_left_out < len(others) else 1.0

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
        least = self._with_batch(self._validate_as_given(X))._least_probability(coverage)

        def sets(rows: Reading) -> Array:
            P = self._probabilities(rows)
            chosen, each = least <= P, np.arange(len(P))
            chosen[each, P.argmax(axis=1)] = chosen[each, self._decide(P)] = True
            return chosen[:, np.argsort(self._task_.classes)]

        return self._map(X, sets)

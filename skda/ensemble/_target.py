"""What a fitted ensemble knows of its target: a sample of predictions, and the labels so far."""

import hashlib
import math
from collections import Counter
from dataclasses import astuple, dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import stats
from scipy.special import softmax

from .._core.calibration import centered_logits
from .._core.label_shift import shares_of
from .._core.microaggregation import GROUP_SIZE
from .._core.numeric.blocks import dense, draw_by_weight, spaced_rows
from .._core.outliers import check_scale_of_labels
from .._core.performance import Estimate, MiscalibrationPrior, Predictions, estimate_performance
from .._core.saving import Saved
from .._core.task import Classification
from .._core.typing import Array, Matrix
from . import _defaults as defaults
from ._correction import MAX_FOLDS, LogitCorrection, MetaFeatures, ValueCorrection
from ._members import Ensemble
from ._open_set import Landmarks, NewClasses

#: A label is taken for a sentinel if it is this many deviations from what the others say.
_SENTINEL = 100


def row_hashes(X: Matrix) -> Array:
    """A number for each encoded row, by which it is known again."""
    rows = (np.nan_to_num(dense(X[i : i + 1]) + 0.0, nan=np.inf) for i in range(X.shape[0]))
    digests = b"".join(hashlib.blake2b(row.tobytes(), digest_size=8).digest() for row in rows)
    return np.frombuffer(digests, dtype="<i8")


def rows_repeat(X: Matrix) -> bool:
    """Whether different cases often have equal rows."""
    hashes = row_hashes(X[spaced_rows(X.shape[0], 500)])
    return len(np.unique(hashes)) < 0.8 * len(hashes)


def stratified_sample(P: Array, size: int, rng: np.random.Generator) -> Array:
    """Systematic sampling along the sorted predictions ``P``. Each row is equally likely."""
    order = np.lexsort((rng.random(len(P)), P.max(axis=1).round(2), P.argmax(axis=1)))
    return rng.permutation(order[draw_by_weight(size, np.ones(len(P)), rng)])


@dataclass(frozen=True)
class Labels(Saved):
    features: MetaFeatures
    y: Array
    hashes: Array
    #: Among the landmarks of a classifier.
    positions: Array
    #: Which call of ``update`` brought each.
    calls: Array


def _superseded(old: Labels, hashes: Array, rows_repeat: bool) -> Array:
    """Which of the old labels are of the same cases as the new rows with these hashes.

    Where different cases have equal rows, one row says nothing. But a batch that holds all of an
    earlier one, or lies within one, is that batch again.
    """
    if not rows_repeat:
        return np.isin(old.hashes, hashes)
    left, found = Counter(hashes.tolist()), np.zeros(len(old.y), dtype=bool)
    for call in np.unique(old.calls)[::-1]:
        rows = np.flatnonzero(old.calls == call)
        earlier = Counter(old.hashes[rows].tolist())
        if earlier <= left or left <= earlier:
            for row, key in zip(rows, old.hashes[rows].tolist(), strict=True):
                found[row], left[key] = left[key] > 0, max(0, left[key] - 1)
    return found


def _last_copies(hashes: Array, rows_repeat: bool) -> Array:
    """One position for each case. Equal rows may be cases, unless the whole list repeats."""
    n = len(hashes)
    if not rows_repeat:
        return n - 1 - np.unique(hashes[::-1], return_index=True)[1]
    lengths = (k for k in range(GROUP_SIZE, n) if n % k == 0 and np.ptp(hashes[:k]))
    return np.arange(n)[-next((k for k in lengths if (hashes[k:] == hashes[:-k]).all()), n) :]


@dataclass(frozen=True, kw_only=True)
class TargetState(Saved):
    #: Of shape (members, groups): the combinations of members that labels can move towards.
    groups: Array
    #: Stands for some rows of the target. See ``MetaFeatures.aggregated``.
    sample: MetaFeatures
    #: Whether different cases often have equal rows. If not, a row that comes twice is one case.
    rows_repeat: bool
    seed: int
    #: The step to which labelled rows' meta-features are rounded, lest they give the rows away.
    resolution: float
    labels: Labels | None = None
    correction: Any = None
    #: For each labelled row, its probabilities or residual by a correction that did not see it.
    held_out: Any = None

    @staticmethod
    def describe(ensemble: Ensemble, groups: Array, X: Matrix, outputs: Array) -> MetaFeatures:
        """The meta-features of encoded rows, for which the members gave ``outputs``."""
        raise NotImplementedError

    def findings(self) -> dict[str, Any]:
        """The fields of the report that labels change."""
        raise NotImplementedError

    @property
    def n_labels(self) -> int:
        return 0 if self.labels is None else len(self.labels.y)

    def meta_features(self, ensemble: Ensemble, X: Matrix) -> MetaFeatures:
        return self.describe(ensemble, self.groups, X, ensemble.member_outputs(X))

    def updated(self, ensemble: Ensemble, X: Matrix, y: Array) -> Self:
        """The state with these labels too, which are as the user gave them."""
        raise NotImplementedError

    def _joined(self, ensemble: Ensemble, X: Matrix, y: Array, positions: Array) -> Labels:
        features = self.meta_features(ensemble, X).coarsened(self.sample, self.resolution)
        hashes, old = row_hashes(X), self.labels
        calls = np.full(len(y), 0 if old is None else old.calls.max() + 1)
        kept = _last_copies(hashes, self.rows_repeat)
        if old is not None:
            stay = np.flatnonzero(~_superseded(old, hashes[kept], self.rows_repeat))
            kept, features = np.r_[stay, len(old.y) + kept], old.features + features
            y, hashes = np.r_[old.y, y], np.r_[old.hashes, hashes]
            positions, calls = np.r_[old.positions, positions], np.r_[old.calls, calls]
        # Sorted, so that the result does not depend on the calls that the labels came in.
        order = kept[np.lexsort((y[kept], hashes[kept]))]
        return Labels(features[order], y[order], hashes[order], positions[order], calls[order])

    def unlabeled(self, hashes: Array) -> Array:
        """The positions of those rows that have no label yet."""
        known = Counter([] if self.labels is None else self.labels.hashes.tolist())
        fresh = []
        for position, key in enumerate(hashes.tolist()):
            if known[key] <= 0:
                fresh.append(position)
            elif self.rows_repeat:
                known[key] -= 1
        return np.array(fresh, dtype=int)

    def _conformal_rank(self, coverage: float) -> int | None:
        """Which of the held-out errors, from the smallest, bounds the next; None if too few."""
        rank = math.ceil((self.n_labels + 1) * coverage - 1e-9)
        return rank if self.labels is not None and rank <= self.n_labels else None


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

    @staticmethod
    def describe(ensemble: Ensemble, groups: Array, X: Matrix, outputs: Array) -> MetaFeatures:
        """The directions are the logits themselves, and from those to each group's."""
        logits = centered_logits(ensemble.combine(outputs))
        steps = [centered_logits(outputs @ group) - logits for group in groups.T]
        return MetaFeatures(
            logits, np.stack([logits, *steps], axis=2, dtype=np.float32), ensemble.embed(X)
        )

    def _between(self, pair: Any) -> Any:
        return (1 - self.adapting) * np.asarray(pair[0]) + self.adapting * np.asarray(pair[1])

    def updated(self, ensemble: Ensemble, X: Matrix, y: Array) -> Self:
        task, n_known = self.task.extended(y, "y"), self.P.shape[1]
        codes, positions = task.encode(y, "y"), self.landmarks.locate(ensemble.encoder.filled(X))
        labels = self._joined(ensemble, X, codes, self.landmarks.blur(positions, codes >= n_known))
        # A class whose labels were all corrected is gone.
        present = np.union1d(np.arange(n_known), labels.y)
        task = Classification(task.classes[present])
        labels = replace(labels, y=np.searchsorted(present, labels.y))
        cases = np.unique(labels.hashes, return_inverse=True)[1]
        cases, known = np.arange(len(cases)) if self.rows_repeat else cases, labels.y < n_known

        state = replace(
            self,
            labels=labels,
            task=task,
            costs=np.r_[self.costs[:n_known], np.ones(len(present) - n_known)],
            correction=None,
            new_classes=None,
        )
        held_out = softmax(labels.features.decision, axis=1)
        if known.any():
            offsets = (
                self._between(defaults.OFFSET_PRIORS)
                if self.known_shares is None
                else defaults.OFFSET_PRIORS[1]
            )
            correction, held_out[known] = LogitCorrection.fit(
                labels.features[known],
                labels.y[known],
                cases[known],
                offsets,
                self._between(defaults.LOCAL_PRIORS),
            )
            state = replace(
                state,
                correction=correction,
                landmarks=self.landmarks.vouched(labels.positions[known]),
            )
        return (
            replace(state, held_out=held_out)
            if known.all()
            else state._with_new_classes(labels, held_out, cases % MAX_FOLDS)
        )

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

    def familiarity(self, positions: Array) -> Array:
        """A row that is likelier than not of a class that labels added is familiar too."""
        values = self.landmarks.score(positions)
        if self.new_classes is None:
            return values
        return np.maximum(values, 2 * self.new_classes(positions).sum(axis=1))

    def _predictions(self, P: Array, y: Array | None = None) -> Predictions:
        return Predictions(P, (P * self.costs).argmax(axis=1), y)

    def _current(self) -> Array:
        P = self.P if self.correction is None else self.correction(self.sample)
        if self.new_classes is None:
            return P
        return self.new_classes.extend(P, self.landmarks.points[self.cells])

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
        return np.array(estimate) * (1 - share * np.array([self.adapting / 2, 1, 0]))

    def _miscalibration(self) -> MiscalibrationPrior:
        slope = (
            defaults.AGREEMENT_SLOPE if self.P.shape[1] > 2 else defaults.AGREEMENT_SLOPE_FOR_TWO
        )
        base, adapting = defaults.MISCALIBRATION
        adapting = replace(
            adapting, underconfidence=slope * (self.agreement - defaults.USUAL_AGREEMENT)
        )
        prior = MiscalibrationPrior(*self._between([astuple(base), astuple(adapting)]))
        offsets = prior.offsets if self.known_shares is None else adapting.offsets
        left = 1 / (1 + self.n_labels / defaults.HALVING_LABELS)
        return replace(prior, offsets=offsets * left, underconfidence=prior.underconfidence * left)

    def findings(self) -> dict[str, Any]:
        now = self._predictions(self._current())
        labeled = None if self.labels is None else self._predictions(self.held_out, self.labels.y)
        n_target = self.n_target or len(now.P)
        estimate = estimate_performance(now, n_target, self._miscalibration(), labeled)
        accuracy, *interval = self._allow_for_unfamiliar(estimate).tolist()
        likeliest, order = now.P.argmax(axis=1), np.argsort(self.task.classes)
        agreements, n_classes = np.mean(self.votes == likeliest, axis=1), len(order)
        given = self.known_shares if self.new_classes is None else None
        return {
            "classes": self.task.classes[order],
            "source_shares": np.pad(self.source_shares, (0, n_classes - self.P.shape[1]))[order],
            "target_shares": shares_of(likeliest, n_classes)[order] if given is None else given,
            "unadapted_shares": np.pad(self.unadapted_shares, (0, n_classes - self.P.shape[1]))[
                order
            ],
            "shares_given": given is not None,
            "agreement": float(self.weights @ agreements),
            "changed": float(np.mean(likeliest != self.unadapted)),
            "estimated_accuracy": accuracy,
            "n_labels": self.n_labels,
            "_interval": tuple(interval),
            "_agreements": agreements.tolist(),
        }

    def least_probability(self, coverage: float) -> float:
        """The threshold for a class to enter a set that holds the truth at this rate."""
        if self.labels is not None and (rank := self._conformal_rank(coverage)):
            return float(np.sort(self.held_out[np.arange(self.n_labels), self.labels.y])[-rank])
        # Too few labels for that rank, so the model's own probabilities stand in for them.
        P = self._current()
        others = np.sort(np.sort(P, axis=1)[:, :-1], axis=None)
        n_left_out = np.searchsorted(np.cumsum(others), (1 - coverage) * len(P))
        return float(others[n_left_out]) if n_left_out < len(others) else 1.0


@dataclass(frozen=True, kw_only=True)
class RegressionState(TargetState):
    #: What takes standardised values back to the user's units.
    level: float
    unit: float
    #: The errors on the source and, as expected without labels, on the target.
    source_rmse: float
    expected_rmse: float
    #: The deviation of the latter's logarithm.
    uncertainty: float
    knows_mean: bool

    @staticmethod
    def describe(ensemble: Ensemble, groups: Array, X: Matrix, outputs: Array) -> MetaFeatures:
        """The directions are the value itself, and each group's contrast of the members."""
        values = ensemble.combine(outputs)
        return MetaFeatures(values, np.dstack([values, outputs @ groups]), ensemble.embed(X))

    def updated(self, ensemble: Ensemble, X: Matrix, y: Array) -> Self:
        z = (y - self.level) / self.unit
        errors = z - ensemble.combine(ensemble.member_outputs(X))[:, 0]
        check_scale_of_labels(np.where(np.abs(errors) < np.abs(z), errors, z), "target labels")
        labels = self._joined(ensemble, X, z, np.empty((len(y), 0)))
        gaps = labels.y - labels.features.decision[:, 0]
        gaps = np.abs(gaps - np.median(gaps))
        if gaps.max() > _SENTINEL * max(1, np.median(gaps)):
            raise ValueError(
                f"The label {self.level + self.unit * labels.y[gaps.argmax()]:g} is over "
                f"{_SENTINEL} deviations of y from what the others say, as a sentinel or a wrong "
                "unit is. Correct it, or leave its row out."
            )
        error = np.sqrt(self.source_rmse * self.expected_rmse)
        correction, held_out = ValueCorrection.fit(
            labels.features, labels.y, self.sample, error, self.knows_mean
        )
        return replace(self, labels=labels, correction=correction, held_out=held_out)

    def _log_rmse(self) -> tuple[float, float]:
        """The mean and the deviation of the logarithm of the error on the target."""
        if self.held_out is None:
            return np.log(self.expected_rmse), self.uncertainty
        squares, n = self.held_out**2 + 1e-18, self.n_labels
        # A few residuals understate their own tails, so ten of a usual kind join them.
        tails = (np.sum((squares / squares.mean() - 1) ** 2) + 10 * 4) / (n + 10)
        seen, prior = 4 * n / tails, defaults.LOOSE_RMSE_DEVIATION**-2
        middle = seen * np.log(squares.mean()) / 2 + prior * np.log(self.expected_rmse)
        return middle / (seen + prior), (seen + prior) ** -0.5

    def findings(self) -> dict[str, Any]:
        values = self.sample.decision if self.correction is None else self.correction(self.sample)
        middle, spread = self._log_rmse()
        low, estimate, high = self.unit * np.exp(
            middle + spread * stats.t.ppf([0.05, 0.5, 0.95], 8)
        )
        return {
            "target_mean": float(self.level + self.unit * values.mean()),
            "estimated_rmse": float(estimate),
            "rmse_interval": (float(low), float(high)),
            "n_labels": self.n_labels,
        }

    def half_width(self, coverage: float) -> float:
        """Of an interval that holds the truth at this rate, in the user's units."""
        if rank := self._conformal_rank(coverage):
            return self.unit * float(np.sort(np.abs(self.held_out))[rank - 1])
        middle, spread = self._log_rmse()
        return self.unit * float(np.exp(middle + spread**2) * stats.norm.ppf((1 + coverage) / 2))

"""The evidence for adapting a classifier, and how the vote is divided by it."""

from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import softmax

from .._core.calibration import calibrate, logarithm
from .._core.clusters import evidence_from_errors, evidence_from_features, ramp
from .._core.cross_validation import folds, near_duplicates
from .._core.domains import Domain, sample_domain
from .._core.label_shift import offsets_for_shares, shares_of
from .._core.saving import Saved
from .._core.scaling import MIN_ROWS_TO_ALIGN
from .._core.shift_model import Shift
from .._core.typing import Array, Matrix
from . import _defaults as defaults
from ._adapting import BASELINE
from ._data import TrainingData
from ._learners import CLASSIFIERS, MAX_VALIDATION_ROWS
from ._members import Ensemble, Member, learner_outputs
from ._multi_source import DomainChoices, leave_one_domain_out
from ._views import ArcsinhScaler

#: Boosting grows a tree for each class, and each node of a forest holds a number for each. So many
#: classes can only be told apart if they form clusters, which the adapting members are for.
_MAX_CLASSES_OF_TREES = 100


@dataclass
class Evidence:
    #: The part of the built-in members' vote that goes to the adapting ones.
    adapting: float = 0.0
    #: Whether held-out errors, and not only the number of informative features, show clusters.
    classes_apart: bool = False
    domains: DomainChoices = DomainChoices()
    #: The base learners' weights and scaler. There are none if the others have all the vote.
    learners: dict[str, float] = field(default_factory=dict)
    scaler: ArcsinhScaler | None = None
    #: What calibrates the base learners on the source.
    inverse_temperature: float = 1.0
    #: Texts have members of their own, which are too alike for their agreement to say much.
    of_texts: bool = False

    def two_overlap(self, n_classes: int) -> bool:
        return n_classes == 2 and not self.classes_apart


def gather_evidence(
    data: TrainingData, X_target: Matrix, relevance: Array, knows_shares: bool, seed: int
) -> Evidence:
    """``X_target`` is a sample, and ``relevance`` says how informative each column is."""
    from_features = evidence_from_features(data.imputed_source, data.rng)
    is_complete = from_features > 1 - defaults.LEAST_VOTE
    n_classes = len(data.task.classes)
    if n_classes > _MAX_CLASSES_OF_TREES or (is_complete and data.source.site is None):
        return Evidence(1.0)
    scaler = ArcsinhScaler(data.encoder, data.source.X, X_target, relevance)
    Z_target = scaler.transform(X_target)
    penalty = 0.0 if knows_shares else defaults.CLASSIFIER_ALIGNMENT_PENALTY
    domains = leave_one_domain_out(data, scaler, Z_target, CLASSIFIERS, penalty)
    if is_complete:
        return Evidence(1.0, domains=domains)

    source = sample_domain(data.source, MAX_VALIDATION_ROWS, data.rng, data.source.y)
    source = replace(source, X=scaler.transform(source.X))
    weights = {name: 1 / 3 for name, prior in CLASSIFIERS.priors.items() if prior == 1}
    from_errors, factor = 0.0, 1.0
    if splits := list(folds(source.y, 2, data.rng, near_duplicates(source.X))):
        held = source.take(np.concatenate([test for _, test in splits]))
        runs = {
            name: CLASSIFIERS.cross_validate(name, source, splits, seed)
            for name in CLASSIFIERS.priors
        }
        weights = CLASSIFIERS.weigh({name: P for name, (P, _) in runs.items()}, held)
        P = np.sum([w * runs[name][0] for name, w in weights.items()], axis=0)
        P_target = np.sum(
            [w * learner_outputs(runs[name][1], Z_target) for name, w in weights.items()], axis=0
        )
        error = np.average(P.argmax(axis=1) != held.y, weights=held.weight)
        error /= 1 - shares_of(source.y, P.shape[1], source.weight).max()
        is_quantity = np.isin(np.arange(len(relevance)), scaler.columns[scaler.is_quantity])
        if (measured := relevance[is_quantity]).any():
            from_errors = (
                defaults.MOST_FOR_CLUSTERS
                * evidence_from_errors(error, defaults.OVERLAP, relevance, is_quantity)
                * ramp(measured.sum() ** 2 / (measured @ measured), defaults.INFORMATIVE_COLUMNS)
                * ramp(
                    _cluster_drift(source, Z_target, P_target.argmax(axis=1)),
                    defaults.CLUSTER_DRIFT,
                )
            )
        factor = calibrate(logarithm(P), held.y, held.weight)[0]
    adapting = max(from_features, from_errors)
    if adapting < defaults.LEAST_VOTE or len(data.target or ()) < MIN_ROWS_TO_ALIGN:
        adapting = 0.0
    return Evidence(adapting, from_errors > 0, domains, weights, scaler, factor)


def _cluster_drift(source: Domain, Z_target: Array, pseudo_labels: Array) -> float:
    """The gap between each class's rows and the target rows predicted as it, beyond chance."""
    squares, spread = np.zeros((2, Z_target.shape[1]))
    for c in np.unique(pseudo_labels):
        ours, theirs = source.X[source.y == c], Z_target[pseudo_labels == c]
        chance = ours.var(axis=0) * (1 / len(ours) + 1 / len(theirs))
        squares += len(theirs) * ((theirs.mean(axis=0) - ours.mean(axis=0)) ** 2 - chance)
        spread += len(theirs) * ours.var(axis=0)
    if not (varies := spread > 0).any():
        return np.inf
    return float(np.sqrt(max(0.0, np.median(squares[varies] / spread[varies]))))


def divide_vote(members: list[Member], adapting: float, unadapted: float) -> None:
    """Scale the weights, which are relative to others of the same role, so that they sum to one.

    The adapting members get a part ``adapting`` of the built-in ones' vote. Of that, the baseline
    gets ``unadapted``, and each other method the same.
    """
    base, others, own = ([m for m in members if m.role == r] for r in ("base", "adapting", "own"))
    totals: Counter[str] = Counter()
    for member in others:
        totals[member.method] += member.weight  # type: ignore[assignment]
    n_methods = len(totals.keys() - {BASELINE})
    for member in others:
        part = unadapted if member.method == BASELINE else (1 - unadapted) / n_methods
        member.weight *= part / totals[member.method]
    # Each of the user's members counts as one method, of which the built-in ones are three.
    theirs = len(own) / (len(own) + 3 * bool(base or others))
    for group, part in (
        (base, (1 - theirs) * (1 - adapting)),
        (others, (1 - theirs) * adapting),
        (own, theirs),
    ):
        total = sum(member.weight for member in group)
        for member in group:
            member.weight *= part / total


@dataclass(frozen=True)
class Calibration(Saved):
    """From the members' mean to the probabilities for any one target."""

    adapting: float = 0.0
    two_overlap: bool = False
    #: What calibrates the base learners on the source, and a further factor on all logits.
    inverse_temperature: float = 1.0
    factor: float = 1.0

    def apply(
        self,
        ensemble: Ensemble,
        outputs: Array | None,
        distance: float,
        shift: Shift | None,
        known: Array | None,
    ) -> None:
        """Set the ensemble's scale and offsets. ``outputs`` are for a sample of the target."""
        # A far domain deserves less confidence than the source, and is sharpened only in part.
        base = min(self.inverse_temperature ** np.array([1, 1 - distance / 2]))
        ensemble.scale = self.factor * (self.adapting + (1 - self.adapting) * base)
        ensemble.offset = 0.0
        if shift is None or (known is None and (not shift.changed or self.two_overlap)):
            return
        ensemble.scale *= 1 + (defaults.SHARPENING - 1) * self.adapting
        logits = None if outputs is None else ensemble.decision(outputs)
        if known is not None:
            ensemble.offset = offsets_for_shares(logits, known, shift.source.shares)
        elif self.adapting:
            # The estimate needs clusters. Where classes overlap, another population misleads it.
            goal = softmax(np.log(shift.shares + 1e-6))
            ensemble.offset = self.adapting * offsets_for_shares(logits, goal, shift.source.shares)

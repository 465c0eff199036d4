"""Turning a classifier's probabilities into the classes that are best for the user's metric."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from .._core.metric import Decision, best_decision, check_metric
from .._core.numeric.classes import logarithm
from .._core.saving import Saved
from .._core.task import Classification
from .._core.typing import Array
from .._stats.label_shift import offsets_for_shares, shares_of
from .._stats.performance import Predictions

#: Logits times this decide nearly as their largest does, so offsets can match hard predictions.
_HARD = 50.0


@dataclass(frozen=True, kw_only=True)
class Decider(Saved):
    #: The source's classes and then any that labels added, with what an error on each costs.
    task: Classification
    costs: Array
    metric: str
    pos_label: Any = None
    #: Whether unfamiliar rows get a label of their own.
    rejects: bool = False
    #: Whether labels must leave the proportions of the predictions as the model has them.
    keeps_operating_point: bool = False
    #: False if the metric only judges the model's decisions.
    aims: bool = True
    #: For an F-measure, the rule that was best on the source, or else on the first batch.
    on_source: Decision | None = None
    decision: Decision = Decision()

    @property
    def classes(self) -> Array:
        return np.sort(self.task.classes)

    @property
    def order(self) -> Array:
        """The code of each of ``classes``."""
        return np.argsort(self.task.classes)

    @property
    def positive(self) -> int:
        """The code of the class that a metric of two classes is about."""
        return 0 if self.pos_label is not None and self.pos_label == self.classes[0] else 1

    def __call__(self, P: Array) -> Array:
        """Return codes, for probabilities in the order of the task's classes."""
        return self.decision(P * self.costs)

    def reported(self, P: Array) -> Array:
        """Return the probabilities as the costs weigh them."""
        weighted = P * self.costs
        return weighted / weighted.sum(axis=1, keepdims=True)

    def predictions(
        self, P: Array, y: Array | None = None, weight: Array | None = None
    ) -> Predictions:
        return Predictions(P, self(P), y, weight, self.reported(P))

    def with_classes(self, codes: Array, n_known: int) -> Self:
        """Return a copy with these of the classes. An error on an added class costs one."""
        check_metric(self.metric, len(codes))
        costs = np.r_[self.costs[:n_known], np.ones(len(codes) - n_known)]
        return replace(self, task=Classification(self.task.classes[codes]), costs=costs)

    def tuned(
        self, P: Array, shares: Array, unadapted: Array, is_told: bool, has_labels: bool
    ) -> Self:
        """Return a copy with the best rule for a target whose sample has probabilities ``P``.

        Costs that the user states come first, then the model's own rule, and then the metric.
        ``is_told`` says that the user gave the proportions, or added a class.
        """
        if np.ptp(self.costs):
            decision = Decision()
        elif self.keeps_operating_point and not is_told:
            decision = _as_many_as(unadapted, P)
        elif not self.aims:
            decision = Decision()
        elif self.on_source is not None and not (is_told or has_labels):
            # Where a class seems to be absent, the best threshold for it falls to zero.
            decision = self.on_source
        else:
            decision = best_decision(self.metric, P, shares, self.positive)
        return replace(self, decision=decision)


def _as_many_as(codes: Array, P: Array) -> Decision:
    """Return the rule that gives each class to as many rows as these predictions do."""
    wanted = shares_of(codes, P.shape[1]) + 0.1 / len(P)
    logits = _HARD * logarithm(P + 1e-6)
    offsets = offsets_for_shares(logits, wanted / wanted.sum(), P.mean(axis=0) + 1e-9)
    return Decision(np.exp(offsets / _HARD))

"""What a network makes of the model of the shift: the shares to train for, and how far to go."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import softmax

from ..._core.numeric.linalg import one_blas_thread
from ..._core.typing import Array
from ..._stats.label_shift import check_shares, weights_for_shares
from ..._stats.shift_model import Shift
from ...reweighting import ClassPriorEstimator
from ._survey import Survey

#: How far adapting may seem to raise the root of the error rate, as from 1% to 4% or from 25% to
#: 36%. The model of the shift judges that, and it errs the more, the harder the task.
_TOLERANCE = 0.1
#: The way back to the unadapted network has this many stops.
STOPS = 4


@dataclass(frozen=True)
class Plan:
    """A plan says how to adapt to one target."""

    shares: Array
    source_shares: Array
    #: The most that is kept of the adaptation.
    adaptation: float = 1.0
    #: Whether the user gave the shares.
    known: bool = False
    #: The class probabilities of the sampled target rows, by the model of the shift.
    expected: Array | None = None
    prior_estimator: ClassPriorEstimator | None = None

    @classmethod
    def as_given(
        cls, target_shares: Any, source_shares: Array, classes: Array, adaptation: float = 1.0
    ) -> "Plan":
        """Return the plan for any shares that the user gave, and otherwise for the source's."""
        known = not (target_shares is None or isinstance(target_shares, str))
        shares = check_shares(target_shares, classes) if known else source_shares
        return cls(shares, source_shares, adaptation, known)

    @property
    def class_weights(self) -> Array:
        """How many times as often each class of the source is drawn."""
        return weights_for_shares(self.shares, self.source_shares)

    @property
    def offsets(self) -> Array:
        """What Bayes' rule adds to the logits of a network that was trained on the source."""
        return np.log(self.class_weights)

    def loses(self, logits: Array, rival_logits: Array) -> bool:
        """Return whether the model of the shift takes these logits for clearly less accurate than
        a rival's.

        Self-training that settles on the wrong clusters is sure of them, so it cannot tell itself.
        """
        if (P := self.expected) is None:
            return False

        def root_error(scores: Array) -> float:
            return np.sqrt(abs(1 - P[np.arange(len(P)), scores.argmax(axis=1)].mean()))

        return root_error(rival_logits) < root_error(logits) - _TOLERANCE


def _to_stop(adaptation: float) -> float:
    return round(STOPS * adaptation) / STOPS


def make_plan(
    survey: Survey, source_shares: Array, target_shares: Any, classes: Array, falls_back: bool
) -> Plan:
    """Decide which class proportions to train for, and how much adaptation to keep."""
    trust = survey.estimate.trust
    source = survey.estimate.source
    assumes_source_shares = isinstance(target_shares, str)
    known = not (assumes_source_shares or target_shares is None)
    if source is None or not (trust or known) or (assumes_source_shares and not falls_back):
        adaptation = _to_stop(trust) if falls_back else 1.0
        return Plan.as_given(target_shares, source_shares, classes, adaptation)
    P = softmax(survey.logits, axis=1)
    plain = (lambda _: P) if survey.counts else None
    with one_blas_thread():
        shift = Shift.fit(
            source, survey.vectors, target_shares, classes, plain, survey.source_vectors
        )
        expected = shift.predict_proba(survey.vectors) if falls_back else None
    shares = shift.shares if shift.changed else source_shares
    priors = ClassPriorEstimator._holding(shift, target_shares, classes)
    if not falls_back:
        return Plan(shares, source_shares, 1.0, known, None, priors)
    adaptation = _to_stop(trust * (1 - shift.uncertainty))
    return Plan(shares, source_shares, adaptation, known, expected, priors)

"""What a network makes of the model of the shift: the shares to train for, and how far to go."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy.special import softmax
from torch import nn

from .._core.saving import Saved
from .._core.typing import Array, Matrix
from .._core.validation import warn
from .._stats.label_shift import check_shares, weights_for_shares
from .._stats.shift_model import Shift, SourceClasses
from ..base import FallbackWarning
from ..reweighting import ClassPriorEstimator

#: How far adapting may seem to raise the root of the error rate, as from 1% to 4% or from 25% to
#: 36%. The model of the shift judges that, and it errs the more, the harder the task.
_TOLERANCE = 0.1
#: The way back to the unadapted network has this many stops.
_STOPS = 4
#: From this probability that the class proportions are unchanged, the network is not consulted.
_SURELY_UNCHANGED = 0.995


@dataclass(frozen=True)
class ShiftEstimate(Saved):
    """What a fitted network keeps, so that it can adapt with no source."""

    #: The evidence that the classes form clusters, from 0 to 1.
    trust: float = 1.0
    #: The mean probability of the predicted class that the target's rows deserve.
    confidence: float = 1.0
    #: Of the rows if they are vectors, and otherwise of the network's features.
    source: SourceClasses | None = None
    #: What the logits hold for other class shares than the source's.
    offsets: Array | float = 0.0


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

    @property
    def offsets(self) -> Array:
        """What Bayes' rule adds to the logits of a network that was trained on the source."""
        return np.log(weights_for_shares(self.shares, self.source_shares))

    def loses(self, logits: Callable[[], Array], unadapted: Callable[[], Array]) -> bool:
        """Return whether the model of the shift takes the adapted logits for clearly the less
        accurate.

        Self-training that settles on the wrong clusters is sure of them, so it cannot tell itself.
        """
        if (P := self.expected) is None:
            return False

        def root_error(scores: Array) -> float:
            return np.sqrt(abs(1 - P[np.arange(len(P)), scores.argmax(axis=1)].mean()))

        bar = root_error(logits()) - _TOLERANCE
        # Nothing agrees better than P itself, which often spares the training of a rival.
        return root_error(P) < bar and root_error(unadapted()) < bar


def _to_stop(adaptation: float) -> float:
    return round(_STOPS * adaptation) / _STOPS


def make_plan(
    estimate: ShiftEstimate,
    source_shares: Array,
    target: Callable[[], Matrix],
    logits: Callable[[], Array],
    target_shares: Any,
    classes: Array,
    falls_back: bool,
) -> Plan:
    """Decide which class proportions to train for, and how much adaptation to keep.

    ``target`` returns the sampled target rows as vectors, and ``logits`` returns their unadapted
    logits.
    """
    trust, as_source = estimate.trust, isinstance(target_shares, str)
    known = not (as_source or target_shares is None)
    if estimate.source is None or not (trust or known) or (as_source and not falls_back):
        shares = check_shares(target_shares, classes) if known else source_shares
        return Plan(shares, source_shares, _to_stop(trust) if falls_back else 1.0, known)
    rows = target()
    shift = Shift.fit(estimate.source, rows, target_shares, classes)
    if not known and shift.unchanged < _SURELY_UNCHANGED:
        # Estimate again, guided by the unadapted network's probabilities. Asking for them may train
        # that network, which is why the first estimate does without.
        P = softmax(logits(), axis=1)
        shift = Shift.fit(estimate.source, rows, None, classes, lambda _: P)
    shares = shift.shares
    priors = ClassPriorEstimator._holding(shift, target_shares, classes)
    if not falls_back:
        return Plan(shares, source_shares, 1.0, known, None, priors)
    adaptation = _to_stop(trust * (1 - shift.uncertainty))
    return Plan(shares, source_shares, adaptation, known, shift.predict_proba(rows), priors)


def warn_of_fallback(model: Any) -> None:
    if model.adaptation_ < 1:
        idle = "" if model.adaptation_ else ", so the method's own parameters had no effect"
        warn(
            f"{type(model).__name__} fell back towards the unadapted network, as adapting seemed "
            f"unsafe on these data. It kept {model.adaptation_:.0%} of the adaptation{idle}. "
            "fallback=False gives the method itself.",
            FallbackWarning,
        )


def fall_back(
    network: nn.Module, unadapted: nn.Module, most: float, loses: Callable[[], bool]
) -> float:
    """Move the weights towards ``unadapted`` until they are safe. Return the part that is kept.

    Both must come from the same initial weights, or what lies between them is useless.
    """
    start, end = unadapted.state_dict(), copy.deepcopy(network.state_dict())
    real = [k for k, v in end.items() if isinstance(v, torch.Tensor) and v.is_floating_point()]
    for part in np.arange(most, 0, -1 / _STOPS).tolist():
        network.load_state_dict(end | {k: start[k].lerp(end[k], part) for k in real})
        if not loses():
            return part
    network.load_state_dict(start)
    return 0.0

"""Making a network's probabilities as sure as they deserve, and true to any known shares."""

import numpy as np
import torch

from ..._core.typing import Array
from ..._stats.calibration import match_confidence
from ..._stats.label_shift import offsets_for_shares
from .._networks._network import Network
from ._plan import Plan

#: The logit of a class that is said to be absent. It is finite, so that training can go on.
_ABSENT = -100.0


def calibrate(
    network: Network, logits: Array, plan: Plan, confidence: float, costs: Array | None
) -> Array:
    """Flatten the probabilities to this mean confidence, and match any known shares.

    ``logits`` are the network's for a sample of the target. Return what its logits then hold for
    other class shares than the source's.
    """
    factor = match_confidence(logits, confidence)
    with torch.no_grad():
        for parameter in network.head.parameters():
            parameter.mul_(factor)
    if not plan.known:
        return factor * plan.offsets
    offsets = offsets_for_shares(factor * logits, plan.shares, plan.shares + 1e-30)
    offsets += 0.0 if costs is None else (1 - factor) * np.log(costs)
    offsets = offsets.clip(_ABSENT)
    network.add_to_logits(offsets)
    return factor * plan.offsets + offsets

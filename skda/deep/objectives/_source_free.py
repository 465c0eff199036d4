"""Adapting a trained classifier with no source rows (Liang, Hu and Feng 2020)."""

import torch
from torch import Tensor
from torch.nn import functional as F

from ..._core.numeric.classes import logarithm
from ..._core.typing import Array
from ._arguments import Batch, Outputs
from ._base import split_evenly
from ._pseudo_labels import PseudoLabeling

_ROUNDS = 10
#: The weight of the terms on all rows, beside that of the admitted pseudo-labels, which err less.
_INFORMATION = 0.5


class SourceFreeObjective(PseudoLabeling):
    """Make each row's prediction sure, and keep the mean prediction at ``shares``."""

    log_shares: Tensor

    def __init__(self, shares: Array) -> None:
        super().__init__()
        self.register_buffer("log_shares", torch.tensor(logarithm(shares + 1e-4)))

    def plan(self, n_steps: int) -> list[int]:
        """Return the number of steps of each round.

        The first has one, after which there are pseudo-labels.
        """
        return [1, *split_evenly(n_steps - 1, _ROUNDS)]

    def admitted_share(self, round_index: int) -> float:
        return (round_index + 1) / _ROUNDS

    def forward(self, out: Outputs, batch: Batch) -> dict[str, Tensor]:
        log_p = out.scores.log_softmax(1)
        p = log_p.exp()
        entropy = -(p * log_p).sum(1).mean()
        mean = p.mean(0)
        share_gap = (mean * (mean.clamp_min(1e-12).log() - self.log_shares)).sum()
        guessed = F.nll_loss(log_p, self.labels[batch.rows], ignore_index=-1, reduction="sum")
        loss = _INFORMATION * (entropy + share_gap) + guessed / len(p)
        return {"loss": loss, "entropy": entropy, "share_gap": share_gap}

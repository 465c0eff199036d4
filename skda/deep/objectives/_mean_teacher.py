"""The objective of self-ensembling with a mean teacher."""

import copy

import torch
from torch import Tensor, nn
from torch.optim.swa_utils import get_ema_multi_avg_fn

from ..._core.params import FRACTION, NON_NEGATIVE
from ._arguments import Batch, Outputs, Problem
from ._base import Objective
from ._penalized import phased_in


def _averaged_tensors(network: nn.Module) -> list[Tensor]:
    tensors = [*network.parameters(), *network.buffers()]
    return [tensor for tensor in tensors if tensor.is_floating_point()]


class MeanTeacherObjective(Objective):
    """The network must agree on the target with a running average of its own weights.

    The parameters are those of ``skda.MeanTeacherClassifier``.
    """

    needs_classes = True
    mixed_precision = True

    def __init__(
        self, lam: float = 3.0, decay: float = 0.95, threshold: float = 0.9, balance: float = 1.0
    ) -> None:
        super().__init__()
        NON_NEGATIVE.check("lam", lam)
        FRACTION.check("decay", decay)
        FRACTION.check("threshold", threshold)
        NON_NEGATIVE.check("balance", balance)
        self.lam = lam
        self.decay = decay
        self.threshold = threshold
        self.balance = balance

    def setup(self, problem: Problem) -> None:
        self.teacher = copy.deepcopy(problem.network).requires_grad_(False).eval()

    def forward(self, out: Outputs, batch: Batch) -> dict[str, Tensor]:
        with torch.no_grad():
            average = get_ema_multi_avg_fn(self.decay)
            average(_averaged_tensors(self.teacher), _averaged_tensors(out.network), None)
            goal = out.run(batch.view()[batch.n_labeled :], self.teacher, noise=False).scores
            goal = goal.softmax(1)
            is_sure = (goal.amax(1) > self.threshold).float()
        p = out.scores[batch.n_labeled :].softmax(1)
        consistency = (is_sure * (p - goal).square().sum(1)).mean()
        # This keeps one class from taking the target. The source is drawn in the expected shares.
        share_gap = (p.mean(0) - batch.split(out.scores)[0].detach().softmax(1).mean(0)).square()
        cross_entropy = self.supervised_loss(out, batch)
        penalty = consistency + self.balance * share_gap.sum()
        return {
            "loss": cross_entropy + phased_in(self.lam, batch) * penalty,
            "cross_entropy": cross_entropy,
            "consistency": consistency,
            "confident": is_sure.mean(),
        }

"""The objective of margin disparity discrepancy."""

import torch
from torch import Tensor, nn

from ..._core.params import NON_NEGATIVE, POSITIVE
from .._networks._modules import initialize
from ._arguments import Batch, Outputs, Problem
from ._base import Objective
from ._penalized import phased_in

_RIVAL_UNITS = 128


class MDDObjective(Objective):
    """A rival classifier agrees on the source and differs on the target, if the features let it.

    The parameters are those of ``skda.MDDClassifier``.
    """

    needs_classes = True
    mixed_precision = True

    def __init__(self, lam: float = 0.1, margin: float = 4.0) -> None:
        super().__init__()
        NON_NEGATIVE.check("lam", lam)
        POSITIVE.check("margin", margin)
        self.lam = lam
        self.margin = margin

    def setup(self, problem: Problem) -> None:
        self.rival = nn.Sequential(
            nn.Linear(problem.n_features, _RIVAL_UNITS),
            nn.ReLU(),
            nn.Linear(_RIVAL_UNITS, problem.n_outputs),
        )
        initialize(self.rival.float(), problem.generator)

    def forward(self, out: Outputs, batch: Batch) -> dict[str, Tensor]:
        # The rival learns at the full rate; the gradient for the features is reversed and weighed.
        features = out.features.float()
        features = features.detach() + phased_in(self.lam, batch) * (features.detach() - features)
        log_p = self.rival(features).float().log_softmax(1)
        guess = out.scores.argmax(1, keepdim=True)
        agrees = batch.split(log_p.gather(1, guess))[0]
        differs = batch.split(log_p.scatter(1, guess, -torch.inf).logsumexp(1))[1]
        cross_entropy = self.supervised_loss(out, batch)
        disparity = -self.margin * agrees.mean() - differs.mean()
        return {
            "loss": cross_entropy + disparity,
            "cross_entropy": cross_entropy,
            "disparity": disparity,
        }

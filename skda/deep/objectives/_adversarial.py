"""The objectives that fool a domain classifier: DANN's and CDAN's."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .._networks._modules import initialize
from ..losses import reverse_gradient
from ._arguments import Batch, Outputs, Problem
from ._penalized import PenalizedObjective

_DISCRIMINATOR_UNITS = 128
#: Beyond this, CDAN's outer product is replaced by a random sketch of it, as in its paper.
_MAX_OUTER_WIDTH = 4096
_SKETCH_WIDTH = 1024


class DANNObjective(PenalizedObjective):
    """A discriminator learns to tell the domains apart; the features learn to stop it.

    The parameters are those of ``skda.DANNClassifier``, with ``layers`` for ``adapt_layers``.
    """

    term = "domain_loss"

    def setup(self, problem: Problem) -> None:
        self._build_discriminator(sum(problem.layer_widths), problem)

    def _build_discriminator(self, width: int, problem: Problem) -> None:
        self.discriminator = nn.Sequential(
            nn.Linear(width, _DISCRIMINATOR_UNITS), nn.ReLU(), nn.Linear(_DISCRIMINATOR_UNITS, 1)
        )
        initialize(self.discriminator.float(), problem.generator)

    def evidence(self, features: Tensor, logits: Tensor) -> Tensor:
        return features

    def distance(self, out: Outputs, batch: Batch) -> tuple[Tensor, Tensor]:
        features = torch.cat([layer.flatten(1) for layer in out.layers], dim=1)
        guesses = self.discriminator(self.evidence(reverse_gradient(features), out.scores))[:, 0]
        is_target = torch.arange(len(guesses), device=guesses.device) >= batch.n_source
        loss = F.binary_cross_entropy_with_logits(guesses.float(), is_target.float())
        return loss, loss


class CDANObjective(DANNObjective):
    """DANN on the outer product of the features and the class probabilities.

    The parameters are those of ``skda.CDANClassifier``, with ``layers`` for ``adapt_layers``.
    """

    needs_classes = True
    feature_sketch: Tensor
    class_sketch: Tensor

    def setup(self, problem: Problem) -> None:
        width = sum(problem.layer_widths)
        outer_width = width * problem.n_outputs
        sketched = outer_width > _MAX_OUTER_WIDTH
        self.sketched = sketched
        for name, size in ("feature_sketch", width), ("class_sketch", problem.n_outputs):
            sketch = torch.randn(size, _SKETCH_WIDTH * sketched, generator=problem.generator)
            self.register_buffer(name, sketch)
        self._build_discriminator(_SKETCH_WIDTH if sketched else outer_width, problem)

    def evidence(self, features: Tensor, logits: Tensor) -> Tensor:
        p = logits.detach().softmax(1)
        if self.sketched:
            return (features @ self.feature_sketch) * (p @ self.class_sketch) / _SKETCH_WIDTH**0.5
        return (p.to(features.dtype)[:, :, None] * features[:, None]).flatten(1)

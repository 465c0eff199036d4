"""The objectives that match features and predictions jointly: JAN's and DeepJDOT's."""

from collections.abc import Sequence

from torch import Tensor

from ..losses import jdot_loss, jmmd_loss
from ._base import Batch, Outputs
from ._penalized import PenalizedObjective


class JANObjective(PenalizedObjective):
    term = "jmmd"

    def distance(self, out: Outputs, batch: Batch) -> tuple[Tensor, Tensor]:
        layers = [*out.layers, out.scores.softmax(1)]
        jmmd = jmmd_loss(*zip(*map(batch.split, layers), strict=True))
        return jmmd, jmmd


class DeepJDOTObjective(PenalizedObjective):
    term = "transport"
    # The plan is solved on the host.
    replayable = False

    def __init__(self, lam: float, alpha: float, layers: Sequence[str] = ()) -> None:
        super().__init__(lam, layers)
        self.alpha = alpha

    def distance(self, out: Outputs, batch: Batch) -> tuple[Tensor, Tensor]:
        labels, logits = batch.y[: batch.n_source], batch.split(out.scores)[1]
        cost = sum(
            jdot_loss(*batch.split(layer), labels, logits, self.alpha) for layer in out.layers
        )
        return cost, cost  # type: ignore[return-value]

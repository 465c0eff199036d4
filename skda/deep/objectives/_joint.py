"""The objectives that match features and predictions jointly: JAN's and DeepJDOT's."""

from collections.abc import Sequence

from torch import Tensor

from ..._core.params import NON_NEGATIVE
from ..losses import jdot_loss, jmmd_loss
from ._arguments import Batch, Outputs
from ._penalized import PenalizedObjective


class JANObjective(PenalizedObjective):
    """The supervised loss plus the joint MMD of the features and the predictions.

    The parameters are those of ``skda.JANClassifier``, with ``layers`` for ``adapt_layers``.
    """

    needs_classes = True
    term = "jmmd"

    def distance(self, out: Outputs, batch: Batch) -> tuple[Tensor, Tensor]:
        layers = [*out.layers, out.scores.softmax(1)]
        jmmd = jmmd_loss(*zip(*map(batch.split, layers), strict=True))
        return jmmd, jmmd


class DeepJDOTObjective(PenalizedObjective):
    """The supervised loss plus the cost of transport between a batch's domains.

    The parameters are those of ``skda.DeepJDOTClassifier``, with ``layers`` for ``adapt_layers``.
    """

    needs_classes = True
    term = "transport"
    # The plan is solved on the host.
    replayable = False

    def __init__(self, lam: float = 0.3, alpha: float = 3.0, layers: Sequence[str] = ()) -> None:
        super().__init__(lam, layers)
        NON_NEGATIVE.check("alpha", alpha)
        self.alpha = alpha

    def distance(self, out: Outputs, batch: Batch) -> tuple[Tensor, Tensor]:
        labels = batch.y[: batch.n_source]
        logits = batch.split(out.scores)[1]
        cost = sum(
            jdot_loss(*batch.split(layer), labels, logits, self.alpha) for layer in out.layers
        )
        return cost, cost  # type: ignore[return-value]

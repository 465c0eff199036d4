"""The objective of minimum class confusion."""

from torch import Tensor

from ..._core.params import NON_NEGATIVE, POSITIVE
from ._arguments import Batch, Outputs
from ._base import Objective, progress_of


class MCCObjective(Objective):
    """Cross-entropy plus the confusion between the classes on the target.

    The parameters are those of ``skda.MCCClassifier``.
    """

    needs_classes = True
    mixed_precision = True

    def __init__(self, lam: float = 1.0, temperature: float = 2.5) -> None:
        super().__init__()
        NON_NEGATIVE.check("lam", lam)
        POSITIVE.check("temperature", temperature)
        self.lam = lam
        self.temperature = temperature

    def forward(self, out: Outputs, batch: Batch) -> dict[str, Tensor]:
        log_p = (batch.split(out.scores)[1] / self.temperature).log_softmax(1)
        p = log_p.exp()
        certainty = 1 + (p * log_p).sum(1, keepdim=True).detach().exp()
        # The diagonal and the row sums of the confusion matrix p' diag(certainty) p.
        kept = (certainty * p * p).sum(0) / (certainty * p).sum(0).clamp_min(1e-12)
        cross_entropy = self.supervised_loss(out, batch)
        confusion = 1 - kept.mean()
        weight = self.lam * (5 * progress_of(batch)).clamp(max=1)
        loss = cross_entropy + weight.float() * confusion
        return {"loss": loss, "cross_entropy": cross_entropy, "confusion": confusion}

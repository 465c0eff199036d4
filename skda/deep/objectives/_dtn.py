"""The objective of the Deep Transfer Network."""

from torch import Tensor

from ..._core.params import NON_NEGATIVE, integer
from ..losses import _dtn_terms
from ._arguments import Batch, Outputs
from ._base import WARMUP_SHARE, split_evenly
from ._pseudo_labels import PseudoLabeling

_PUBLISHED_WEIGHT = 10


class DTNObjective(PseudoLabeling):
    """A source-only round, then rounds on the DTN loss with refreshed pseudo-labels.

    The parameters are those of ``skda.DTNClassifier``: ``gradual`` chooses ``pseudo_labels``, and
    ``as_published`` gives the loss of ``preset="paper"``.
    """

    needs_classes = True

    def __init__(
        self,
        lam: float = 10.0,
        mu: float = 10.0,
        max_rounds: int = 20,
        gradual: bool = True,
        as_published: bool = False,
    ) -> None:
        super().__init__()
        NON_NEGATIVE.check("lam", lam)
        NON_NEGATIVE.check("mu", mu)
        integer(1).check("max_rounds", max_rounds)
        self.lam = lam
        self.mu = mu
        self.max_rounds = max_rounds
        self.gradual = gradual
        self.as_published = as_published

    def plan(self, n_steps: int) -> list[int]:
        warmup = max(1, round(WARMUP_SHARE * n_steps))
        rounds = split_evenly(n_steps - warmup, self.max_rounds)
        self.n_rounds = len(rounds)
        return [warmup, *rounds]

    def needs_target(self, round_index: int) -> bool:
        return round_index > 0

    def admitted_share(self, round_index: int) -> float:
        return (round_index + 1) / max(1, self.n_rounds) if self.gradual else 1.0

    def forward(self, out: Outputs, batch: Batch) -> dict[str, Tensor]:
        likelihood = self.supervised_loss(out, batch) * batch.n_labeled
        marginal = conditional = likelihood.new_zeros(())
        if batch.n_labeled < len(batch.rows):
            # Do not apply ``class_weight`` to pseudo-labels: the bias would compound in each round.
            labels = self.labels[batch.rows].masked_fill(batch.rows < self.n_labeled, -1)
            guessed, marginal, conditional = _dtn_terms(
                out.features, out.scores, labels, batch.n_source
            )
            likelihood = likelihood + guessed
        if self.as_published:
            likelihood = likelihood / len(batch.rows)
            marginal = marginal / out.features.shape[1]
        loss = likelihood.add(marginal, alpha=self.lam).add(conditional, alpha=self.mu)
        # Dividing all of it keeps the balance of the terms, and lr keeps its usual meaning.
        divisor: float = batch.n_source
        if self.as_published:
            # Heavier terms curve the loss more sharply, and SGD's fixed step would overshoot.
            adapts = batch.n_labeled < len(batch.rows)
            divisor = max(1, adapts * max(self.lam, self.mu) / _PUBLISHED_WEIGHT)
        return {
            "loss": loss / divisor,
            "likelihood": likelihood,
            "marginal": marginal,
            "conditional": conditional,
        }

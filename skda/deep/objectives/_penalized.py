"""Objectives that add one weighted distance to the supervised loss."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ..._core.params import NON_NEGATIVE
from ._arguments import Batch, Outputs
from ._base import Objective, progress_of, supervised_term


def phased_in(weight: float, batch: Batch) -> Tensor:
    """Return ``weight (2 / (1 + exp(-10 p)) - 1)`` at the batch's progress ``p``.

    Early features are not yet worth matching. It suits a replayed step.

    See Also
    --------
    skda.deep.Objective : The loss of a deep method.
    """
    return (weight * torch.tanh(5 * progress_of(batch))).float()


class PenalizedObjective(Objective):
    """The supervised loss plus ``lam`` times a distance between the domains, phased in."""

    mixed_precision = True

    #: The distance's key in the history.
    term: str

    def __init__(self, lam: float = 1.0, layers: Sequence[str] = ()) -> None:
        super().__init__()
        NON_NEGATIVE.check("lam", lam)
        self.lam = lam
        self.layers = layers

    def distance(self, out: Outputs, batch: Batch) -> tuple[Tensor, Tensor]:
        """Return the term to minimise, and the figure to record for it."""
        raise NotImplementedError

    def forward(self, out: Outputs, batch: Batch) -> dict[str, Tensor]:
        supervised = self.supervised_loss(out, batch)
        term, figure = self.distance(out, batch)
        loss = supervised + phased_in(self.lam, batch) * term
        return {"loss": loss, supervised_term(batch): supervised, self.term: figure}

"""What a deep method gives the shared loop: a loss, and how to divide the steps into rounds."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ._batches import Batch, TrainingRows

_ROUNDS = 20


class Problem(NamedTuple):
    """What an objective may need to know to set itself up."""

    rows: TrainingRows
    #: The total number of outputs of the named layers; of the features, if none is named.
    width_of: Callable[[Sequence[str]], int]
    n_classes: int
    input_dropout: float
    generator: torch.Generator


class Outputs(NamedTuple):
    """One forward pass over both domains."""

    features: Tensor
    #: The outputs of ``adapt_layers``, or just the features.
    layers: list[Tensor]
    logits: Tensor


def split_evenly(n_steps: int, n_rounds: int) -> list[int]:
    """Steps for each round. There are fewer rounds if there are fewer steps."""
    edges = np.linspace(0, n_steps, min(n_rounds, n_steps) + 1).round().astype(int)
    return np.diff(edges).tolist()


class Objective(nn.Module):
    """Cross-entropy on the labelled rows. Adapting methods extend it."""

    #: Names of the entries that ``forward`` returns after the loss; they become history keys.
    terms: tuple[str, ...] = ("cross_entropy",)
    layers: Sequence[str] = ()

    def plan(self, n_steps: int) -> list[int]:
        return split_evenly(n_steps, _ROUNDS)

    def needs_target(self, round_index: int) -> bool:
        return False

    def forward(self, out: Outputs, batch: Batch, progress: float) -> Sequence[Tensor]:
        loss = self.cross_entropy(out, batch)
        return loss, loss

    def cross_entropy(self, out: Outputs, batch: Batch) -> Tensor:
        return F.cross_entropy(out.logits, batch.y, ignore_index=-1)

    def end_round(
        self, round_index: int, predict_target: Callable[[], tuple[Tensor, Tensor]]
    ) -> dict[str, int | bool]:
        """Further history entries. ``"converged": True`` ends the fit.

        ``predict_target`` gives each unlabelled row's most probable class and its log-odds.
        """
        return {}


class PenalizedObjective(Objective):
    """Cross-entropy plus ``lam`` times a distance between the domains, phased in."""

    def __init__(self, lam: float, layers: Sequence[str] = ()) -> None:
        super().__init__()
        self.lam, self.layers = lam, layers

    def needs_target(self, round_index: int) -> bool:
        return True

    def weight(self, progress: float) -> float:
        """``lam * (2 / (1 + exp(-10 p)) - 1)``: early features are not yet worth matching."""
        return self.lam * float(np.tanh(5 * progress))

    def distance(self, out: Outputs, batch: Batch) -> tuple[Tensor, Tensor]:
        """The term to minimise, and the figure to record for it."""
        raise NotImplementedError

    def forward(self, out: Outputs, batch: Batch, progress: float) -> Sequence[Tensor]:
        cross_entropy, (term, figure) = self.cross_entropy(out, batch), self.distance(out, batch)
        return cross_entropy.add(term, alpha=self.weight(progress)), cross_entropy, figure

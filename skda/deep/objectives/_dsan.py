"""The objective of the Deep Subdomain Adaptation Network."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from ..losses import _class_weights, _gaussian_form
from ._arguments import Batch, Outputs, Problem
from ._penalized import PenalizedObjective


class DSANObjective(PenalizedObjective):
    """Cross-entropy plus the LMMD of each adapted layer.

    The parameters are those of ``skda.DSANClassifier``, with ``layers`` for ``adapt_layers``.
    ``as_published`` gives the loss of ``preset="paper"``.
    """

    needs_classes = True
    term = "lmmd"

    votes: Tensor

    def __init__(
        self, lam: float = 1.0, layers: Sequence[str] = (), as_published: bool = False
    ) -> None:
        super().__init__(lam, layers)
        self.as_published = as_published

    def setup(self, problem: Problem) -> None:
        self.n_labeled = problem.n_labeled
        self.dropout = max(problem.input_dropout, problem.hidden_dropout)
        n_rows = problem.n_unlabeled if self.dropout else 0
        self.register_buffer("votes", torch.zeros(n_rows, problem.n_outputs))

    def _target_probabilities(self, logits: Tensor, batch: Batch) -> Tensor:
        probabilities = logits[batch.n_labeled :].softmax(1)
        if self.dropout:
            # One pass under dropout is a noisy, flat guess at a row's class. Average it
            # with the row's earlier ones and sharpen it, the more so the more was dropped.
            rows = batch.rows[batch.n_labeled :] - self.n_labeled
            self.votes.index_copy_(0, rows, self.votes.index_select(0, rows).mul_(self.dropout))
            votes = self.votes.index_add_(0, rows, probabilities).index_select(0, rows)
            probabilities = F.normalize(votes ** (1 + 2.5 * self.dropout), p=1)
        if batch.n_labeled == batch.n_source:
            return probabilities
        known = batch.y[batch.n_source : batch.n_labeled, None]
        classes = torch.arange(logits.shape[1], device=logits.device)
        return torch.cat([(known == classes).float(), probabilities])

    def distance(self, out: Outputs, batch: Batch) -> tuple[Tensor, Tensor]:
        probabilities = self._target_probabilities(out.scores.detach(), batch)
        V = _class_weights(batch.y[: batch.n_source], probabilities)
        each = [_gaussian_form(Z, V, not self.as_published) for Z in out.layers]
        lmmd = sum(each[1:], each[0])
        if self.as_published:
            return lmmd, lmmd
        # While the guesses are flat, LMMD draws every class to the whole target, and a network
        # that has learned nothing yet never recovers. So it counts as far as they beat chance.
        n_classes = probabilities.shape[1]
        confidence = (n_classes * probabilities.amax(1).mean() - 1) / (n_classes - 1)
        return confidence * lmmd, lmmd

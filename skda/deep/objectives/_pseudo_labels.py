"""Objectives that train on pseudo-labels for the target."""

from collections.abc import Callable

import torch
from torch import Tensor

from ..._core.numeric.classes import admit_confident
from ._arguments import Problem
from ._base import Objective


class PseudoLabeling(Objective):
    """After each round, the most confident rows of each predicted class get it as their label."""

    mixed_precision = True

    predicted: Tensor
    labels: Tensor

    def setup(self, problem: Problem) -> None:
        self.n_labeled = problem.n_labeled
        # Buffers, so that checkpoints hold them. ``labels`` is indexed by ``Batch.rows``.
        self.register_buffer("labels", torch.full((self.n_labeled + problem.n_unlabeled,), -1))
        self.register_buffer("predicted", torch.full((problem.n_unlabeled,), -1))

    def admitted_share(self, round_index: int) -> float:
        """Return the part of the rows that is trained on after this round."""
        raise NotImplementedError

    def end_round(self, round_index: int, target_scores: Callable[[], Tensor]) -> dict[str, float]:
        scores = target_scores()
        best, predicted = scores.max(1)
        # Log-odds still rank rows whose probabilities all round to one.
        confidence = best - scores.scatter(1, predicted[:, None], -torch.inf).logsumexp(1)
        pseudo_labels = self.labels[self.n_labeled :]
        n_admitted = int((pseudo_labels >= 0).sum())
        n_changed = int((predicted != self.predicted).sum())
        share = self.admitted_share(round_index)
        admitted = admit_confident(predicted.cpu().numpy(), confidence.cpu().numpy(), share)
        pseudo_labels.copy_(torch.from_numpy(admitted))
        self.predicted.copy_(predicted)
        converged = n_admitted == len(predicted) and n_changed == 0
        return {"n_admitted": n_admitted, "n_changed": n_changed, "converged": converged}

"""The objective of moment matching for several sources."""

import torch
from torch import Tensor

from ._arguments import Batch, Outputs, Problem
from ._penalized import PenalizedObjective


def moment_distance(features: Tensor, domain: Tensor, n_sources: int) -> Tensor:
    """Return the moment distance of Peng and others (2019) for rows whose target's domain is -1.

    For the first and the second moment of each feature, it adds the mean Euclidean distance between
    a source and the target to that between two sources. A source with no rows is left out.
    """
    members = (domain == torch.arange(-1, n_sources, device=domain.device)[:, None]).float()
    counts = members.sum(1, keepdim=True)
    moments = members / counts.clamp_min(1) @ torch.stack([features, features.square()])
    # The small constant keeps the gradient finite between a domain and itself.
    distances = ((moments[:, :, None] - moments[:, None]).square().sum(3) + 1e-12).sqrt().sum(0)
    is_present = counts.sign()
    pairs = (is_present * is_present.T).triu(1)
    to_target = (pairs * distances)[0].sum() / pairs[0].sum().clamp_min(1)
    between_sources = (pairs * distances)[1:].sum() / pairs[1:].sum().clamp_min(1)
    return to_target + between_sources


class M3SDAObjective(PenalizedObjective):
    """Match the moments of each source with the target's, and with each other source's.

    The parameters are those of ``skda.M3SDAClassifier``, with ``layers`` for ``adapt_layers``.
    """

    term = "moments"
    mixed_precision = False

    def setup(self, problem: Problem) -> None:
        self.n_sources = problem.n_domains

    def distance(self, out: Outputs, batch: Batch) -> tuple[Tensor, Tensor]:
        each = []
        for layer in out.layers:
            features = layer.flatten(1)
            # On a fixed scale, shrinking the features does not lower the distance.
            features = features - features.mean(0)
            features = features * (features.square().mean() + 1e-12).rsqrt()
            distance = moment_distance(features, batch.domain, self.n_sources)
            each.append(distance / features.shape[1] ** 0.5)
        total = torch.stack(each).sum()
        return total, total

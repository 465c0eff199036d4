"""The objectives that match statistics of the features: DAN's and Deep CORAL's."""

import torch
from torch import Tensor

from ..losses import _covariance_terms, mmd_loss
from ._arguments import Batch, Outputs
from ._penalized import PenalizedObjective


class DANObjective(PenalizedObjective):
    """The supervised loss plus the multi-kernel MMD of the features.

    The parameters are those of ``skda.DANClassifier``, with ``layers`` for ``adapt_layers``.
    """

    term = "mmd"

    def distance(self, out: Outputs, batch: Batch) -> tuple[Tensor, Tensor]:
        mmd = torch.stack([mmd_loss(*batch.split(layer)) for layer in out.layers]).sum()
        return mmd, mmd


class CORALObjective(PenalizedObjective):
    """The supervised loss plus the relative gap between the features' covariances.

    The parameters are those of ``skda.DeepCORALClassifier``, with ``layers`` for ``adapt_layers``.
    """

    term = "coral"

    def distance(self, out: Outputs, batch: Batch) -> tuple[Tensor, Tensor]:
        terms = [torch.stack(_covariance_terms(*batch.split(layer))) for layer in out.layers]
        gaps, sizes = torch.stack(terms).unbind(1)
        return (gaps / sizes.clamp_min(1e-20)).sum(), gaps.sum()

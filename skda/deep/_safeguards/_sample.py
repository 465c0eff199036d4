"""The one sample of each domain by which a fit is planned and judged."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from ..._core.domains import Domain
from ..._core.hardware import uses_bfloat16
from ..._core.typing import Array
from ..._stats.sampling import fixed_sample, sample_of_each_class
from ..._stats.source_classes import MAX_TARGET_ROWS
from .._data._rows import TrainingRows
from .._networks._inference import features_of, infer
from .._networks._network import Network

_MAX_SOURCE_ROWS = 1000
#: So many source rows show whether a network has learned them.
_MAX_CHECKED_ROWS = 500


@dataclass(frozen=True)
class Sample:
    rows: TrainingRows
    #: The numbers of the sampled source rows as ``X``, with their labels. Any classes all have
    #: rows, and weights that keep the source's proportions.
    source: Domain
    #: The numbers of the sampled unlabelled rows.
    target: Array
    #: The estimator's parameter. A network is judged in the precision that it is trained in.
    precision: str

    @classmethod
    def of(cls, rows: TrainingRows, precision: str) -> Self:
        labels = rows.labels[: rows.n_source]
        source = Domain(np.arange(rows.n_source), labels, rows.weight)
        if rows.n_source and labels.dtype.kind != "f":
            source = sample_of_each_class(source, _MAX_SOURCE_ROWS)
        target = rows.unlabeled[fixed_sample(rows.n_unlabeled, MAX_TARGET_ROWS)]
        return cls(rows, source, target, precision)

    def _run(self, network: Network, numbers: Array, as_scores: bool) -> Array:
        device = self.rows.device
        bfloat16 = uses_bfloat16(self.precision, network, device)

        def output(network: Network, batch: Tensor) -> Tensor:
            with torch.autocast(device.type, torch.bfloat16, bfloat16):
                features = features_of(network, batch)
            return network.head(features).double() if as_scores else features

        return infer(network, self.rows.store.batches(numbers), len(numbers), output)

    def source_features(self, network: Network) -> Domain:
        return replace(self.source, X=self._run(network, self.source.X, as_scores=False))

    def target_features(self, network: Network) -> Array:
        return self._run(network, self.target, as_scores=False)

    def source_scores(self, network: Network) -> Domain:
        """Return a few of the source's rows, with the network's scores as ``X``."""
        checked = self.source.take(fixed_sample(len(self.source), _MAX_CHECKED_ROWS))
        return replace(checked, X=self._run(network, checked.X, as_scores=True))

    def target_logits(self, network: Network) -> Array:
        """Return the logits, without what ``class_weight`` has added to them."""
        logits = self._run(network, self.target, as_scores=True)
        costs = self.rows.class_costs
        return logits if costs is None else logits - np.log(costs)

"""A fitted service: its model, and a few parts that each have one job."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._core.numeric.blocks import row_blocks
from .._core.saving import Saved
from .._core.typing import Array, Data
from .._core.validation import n_rows, take
from ._batch import Batch
from ._decider import Decider
from ._describing import LogitDescriber, ValueDescriber
from ._labels import SeenLabels
from ._model import Model, Reading
from ._novelty import Novelty
from ._reference import Reference


@dataclass(frozen=True, kw_only=True)
class Service(Saved):
    """No part changes in place or knows another, so a thread that holds a service is safe."""

    model: Model
    #: This turns the model's outputs into the features that labels can correct.
    describer: LogitDescriber | ValueDescriber
    #: The summary of the source, or else of the first batch.
    reference: Reference | None = None
    #: What is kept of the current target.
    batch: Batch | None = None
    labels: SeenLabels = field(default_factory=SeenLabels)
    #: What the labels teach. It maps the describer's features to probabilities or values.
    correction: Any = None
    #: Each label's probabilities or residual, under a correction that did not see it.
    held_out: Any = None
    #: Only a classifier has these. One turns probabilities into classes, and the other finds rows
    #: of new classes.
    decider: Decider | None = None
    novelty: Novelty | None = None
    report: Any = None
    seed: int = 0
    #: A view that takes source rows does not correct them.
    is_source: bool = False

    def corrected(self, rows: Reading) -> Array:
        """Return probabilities of the source's classes, or values as one column."""
        if self.correction is None or self.is_source:
            return rows.P
        return self.describer.outputs_of(self.correction(self.describer(rows)))

    def probabilities(self, rows: Reading) -> Array:
        """Return probabilities of all classes, with those that labels added at the end."""
        P = self.corrected(rows)
        novelty = self.novelty
        if novelty is None or novelty.new_classes is None:
            return P
        if self.is_source:
            return np.pad(P, ((0, 0), (0, novelty.n_classes - P.shape[1])))
        return novelty.new_classes.extend(P, novelty.locate(rows))

    def sample_probabilities(self) -> Array:
        """Return those for the batch's sample."""
        assert self.batch is not None and self.novelty is not None
        P = self.batch.P if self.correction is None else self.correction(self.batch.sample)
        return self.novelty.extend_sample(P)

    def map(self, X: Data, function: Callable[[Reading], Array]) -> Array:
        """Apply ``function`` to the reading of each block of checked rows."""
        n_outputs = 1 if self.decider is None else len(self.decider.costs)
        width = max(self.model.width(X), 16, n_outputs * len(self.model.members.names))
        results = []
        for block in row_blocks(n_rows(X), 4 * width):
            is_whole = block == slice(0, n_rows(X))
            rows = X if is_whole else take(X, np.arange(block.start, block.stop))
            results.append(function(self.model.read(rows)))
        return np.concatenate(results)

"""The features of a row that labels can correct: the model's outputs, and the row's place."""

from dataclasses import dataclass, fields
from typing import Any, ClassVar

import numpy as np
from scipy import sparse
from sklearn.metrics.pairwise import pairwise_distances_argmin

from .._core.numeric.blocks import sample_rows, stack_rows, unit_rows
from .._core.numeric.maps import CenteredSparse
from .._core.saving import Saved
from .._core.typing import Array, Matrix
from .._stats.calibration import centered_logits
from .._stats.microaggregation import group_means, neighbour_weights
from ._model import Reading
from ._reference import LinearScores


@dataclass(frozen=True)
class MetaFeatures(Saved):
    """What the model makes of some rows, as in stacking."""

    #: Logits or values, of shape (rows, outputs).
    decision: Array
    #: The decision may be moved along these. Their shape is (rows, outputs, directions).
    directions: Array
    embedding: Matrix
    #: The rows' ``LinearScores``. They have no columns if the source's classes are not known.
    scores: Array

    def _values(self) -> list[Matrix]:
        return [getattr(self, field.name) for field in fields(self)]

    def __getitem__(self, rows: Array | slice) -> "MetaFeatures":
        return MetaFeatures(*(values[rows] for values in self._values()))

    def __add__(self, other: "MetaFeatures") -> "MetaFeatures":
        return MetaFeatures(*map(stack_rows, zip(self._values(), other._values(), strict=True)))

    @property
    def statistics(self) -> Array:
        """What a biased choice of rows would show in: the logits, the confidence and the scores."""
        return np.c_[self.decision, np.ptp(self.decision, axis=1), 10 * self.scores]

    def aggregated(self, groups: Array, rng: np.random.Generator) -> "MetaFeatures":
        """Return what a model may keep of many rows, which is the means of those that are alike.

        Rows of one group have like predictions.
        """
        embedding = rows = self.embedding
        if sparse.issparse(rows):
            rows = CenteredSparse(rows, np.zeros(len(groups)), np.zeros(rows.shape[1]))
        seeds = sample_rows(len(groups), max(1, len(groups) // 2), rng)
        means = neighbour_weights(rows, seeds) @ embedding
        embedding = _nearest(embedding, means.astype(embedding.dtype))
        decision, directions, scores = (
            group_means(values, groups) for values in (self.decision, self.directions, self.scores)
        )
        return MetaFeatures(decision, directions, embedding, scores)

    def coarsened(self, sample: "MetaFeatures", resolution: float) -> "MetaFeatures":
        """Return what a model may keep of single rows: rounded values, and the nearest place in the
        ``sample``.
        """
        decision, directions, scores = (
            step * np.round(values / step)
            for values, step in [
                (self.decision, resolution),
                (self.directions, resolution),
                (self.scores, resolution / 5),
            ]
        )
        Z = self.embedding
        Z = Z if sparse.issparse(Z) else _nearest(Z, sample.embedding)
        return MetaFeatures(decision, directions, Z, scores)


def _nearest(Z: Matrix, places: Matrix) -> Matrix:
    return places[pairwise_distances_argmin(Z, places)] if Z.shape[1] else Z


@dataclass(frozen=True)
class LogitDescriber(Saved):
    """A classifier's logits may move along themselves, and towards those of each group."""

    #: A labelled row's logits are kept to this step, which is well under their error.
    resolution: ClassVar[float] = 0.1

    #: Of shape (n_members, n_groups): the combinations of members that labels can move towards.
    groups: Array
    #: This gives each row's place. The first batch sets it.
    embedding: Any = None
    linear: LinearScores | None = None
    #: How the classes share the chance that a probability is wrong. See ``centered_logits``.
    floor_shares: Array | None = None

    def __call__(self, rows: Reading) -> MetaFeatures:
        logits = centered_logits(rows.P, self.floor_shares)
        steps = [
            centered_logits(rows.outputs @ group, self.floor_shares) - logits
            for group in self.groups.T
        ]
        places = self.embedding(rows)
        return MetaFeatures(
            decision=logits,
            directions=np.stack([logits, *steps], axis=2, dtype=np.float32),
            embedding=places if sparse.issparse(places) else unit_rows(places).astype(np.float32),
            scores=logits[:, :0] if self.linear is None else self.linear(rows.filled),
        )

    def outputs_of(self, corrected: Array) -> Array:
        return corrected


@dataclass(frozen=True)
class ValueDescriber(Saved):
    """A regressor's value may move along itself, and along each group's contrast of the members.

    The correction works on ``(y - level) / unit``.
    """

    resolution: ClassVar[float] = 0.02

    groups: Array
    level: float
    unit: float
    embedding: Any = None

    def standardized(self, values: Array) -> Array:
        return (values - self.level) / self.unit

    def __call__(self, rows: Reading) -> MetaFeatures:
        values = self.standardized(rows.P)
        directions = np.dstack([values, self.standardized(rows.outputs) @ self.groups])
        return MetaFeatures(values, directions, self.embedding(rows), values[:, :0])

    def outputs_of(self, corrected: Array) -> Array:
        return self.level + self.unit * corrected

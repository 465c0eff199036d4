"""All the members together: from encoded rows to standardised values."""

from dataclasses import dataclass

import numpy as np

from ..._core.table import TableEncoder
from ..._core.typing import Array, Data, Matrix
from .._correction import Clues
from .._members import Member
from .._plain import ALIGNED, PlainVote
from .spectra import Spectral

Opinions = list[tuple[Member, Array]]


@dataclass
class Blend:
    """The members' weighted mean, moved to any known mean of the target."""

    encoder: TableEncoder
    plain: PlainVote
    #: PLS as it is and aligned, or nothing.
    spectral: list[Member]
    #: The mean and the axes that take a tamed row to its place among the target's rows.
    center: Array
    axes: Array
    offset: float = 0.0
    is_source: bool = False

    def encode(self, X: Data, name: str = "X") -> Matrix:
        return self.encoder.encode(X, name)

    def each(self, X: Matrix) -> Opinions:
        opinions = list(self.plain.each(X, self.is_source))
        for member in self.spectral:
            pls: Spectral = member.estimator
            aligned = member.method == ALIGNED and not self.is_source
            opinions.append((member, pls(self.encoder.filled(X), aligned)))
        return opinions

    def combine(self, opinions: Opinions) -> Array:
        mean = np.sum([member.weight * values for member, values in opinions], axis=0)
        return mean if self.is_source else mean + self.offset

    def __call__(self, X: Matrix) -> Array:
        return self.combine(self.each(X))

    def clues(self, X: Matrix) -> Clues:
        """The steps are the value itself, what aligning does to it, and each learner's dissent."""
        opinions = self.each(X)
        values, (as_is, aligned) = self.combine(opinions), by_form(opinions)
        dissent = [
            np.sqrt(weight) * (own - values + self.offset) for weight, own in by_learner(opinions)
        ]
        steps = np.stack([values, aligned - as_is, *dissent], axis=2)
        Z = self.plain.tamer.finish(self.plain.tamer.tame(X))
        return Clues(values, steps, (Z - self.center) @ self.axes)

    def working_width(self, X: Data) -> int:
        """The entries that predicting takes for each row."""
        own = [len(member.estimator.columns) for member in self.spectral]
        return max(self.encoder.stored_width(X), 2 * len(self.plain.tamer.columns), 16, *own)


def by_learner(opinions: Opinions) -> list[tuple[float, Array]]:
    """Each learner's weight and values. Its two forms are neighbours in ``opinions``."""
    return [
        (a.weight + b.weight, (a.weight * A + b.weight * B) / (a.weight + b.weight))
        for (a, A), (b, B) in zip(opinions[::2], opinions[1::2], strict=True)
    ]


def by_form(opinions: Opinions) -> tuple[Array, Array]:
    """The values if no row were aligned, and if every row were."""
    weights = [
        a.weight + b.weight for (a, _), (b, _) in zip(opinions[::2], opinions[1::2], strict=True)
    ]
    as_is, aligned = (np.tensordot(weights, [V for _, V in opinions[i::2]], 1) for i in (0, 1))
    return as_is, aligned

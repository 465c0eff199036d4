"""All the members together: from encoded rows to class probabilities."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from scipy.special import softmax

from .._core.calibration import logarithm
from .._core.inputs import check_rows
from .._core.numeric.blocks import stored_width
from .._core.table import TableEncoder
from .._core.typing import Array, Data, Matrix
from ._members import Member
from ._plain import PlainVote
from ._vote import Vote


@dataclass
class Mixture:
    """The members' weighted mean, sharpened and then moved towards the target's class shares."""

    #: None in a model of format 1, which takes finite numbers only.
    encoder: TableEncoder | None
    plain: PlainVote | None = None
    votes: list[Vote] = field(default_factory=list)
    sharpness: float = 1.0
    offsets: Array | float = 0.0
    is_source: bool = False

    def encode(self, X: Data, name: str = "X") -> Matrix:
        return check_rows(X, name) if self.encoder is None else self.encoder.encode(X, name)

    def each(self, X: Matrix) -> Iterator[tuple[Member, Array]]:
        if self.plain is not None:
            yield from self.plain.each(X, self.is_source)
        for vote in self.votes:
            yield from vote.each(
                X if self.encoder is None else self.encoder.filled(X), self.is_source
            )

    def logits(self, opinions: list[tuple[Member, Array]]) -> Array:
        mean = sum(member.weight * P for member, P in opinions)
        return self.sharpness * logarithm(np.asarray(mean)) + (
            0.0 if self.is_source else self.offsets
        )

    def __call__(self, X: Matrix) -> Array:
        return softmax(self.logits(list(self.each(X))), axis=1)

    def places(self, X: Matrix) -> Matrix:
        """Rows of unit length, or of no entries, whose inner products say which rows are alike."""
        if self.plain is not None:
            return self.plain.places(X)
        return self.votes[0].places(X if self.encoder is None else self.encoder.filled(X))

    def working_width(self, X: Data) -> int:
        """The entries that predicting takes for each row."""
        widths = [X.shape[1] for vote in self.votes if vote.centers]
        if self.plain is not None:
            widths.append(2 * len(self.plain.tamer.columns))
        return max(
            [stored_width(X) if self.encoder is None else self.encoder.stored_width(X), *widths]
        )

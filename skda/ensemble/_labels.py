"""The labelled target rows that a fitted ensemble has been given, and which to ask for next."""

import math
from collections import Counter
from dataclasses import dataclass

import numpy as np

from .._core.numeric.blocks import draw_by_weight
from .._core.typing import Array
from ._correction import Clues


@dataclass(frozen=True)
class Labels:
    clues: Clues
    y: Array
    fingerprints: Array


class LabelBook:
    """The bookkeeping of both tasks' ledgers."""

    labels: Labels | None
    #: Whether different cases often have equal rows. If not, a row that comes twice is one case.
    rows_repeat: bool

    @property
    def n_labels(self) -> int:
        return 0 if self.labels is None else len(self.labels.y)

    def _joined(self, new: Labels) -> Labels:
        if (old := self.labels) is not None:
            new = Labels(
                old.clues + new.clues,
                np.r_[old.y, new.y],
                np.r_[old.fingerprints, new.fingerprints],
            )
        # Sorted, so that the result does not depend on the calls that the labels came in.
        order = np.lexsort((new.y, new.fingerprints))
        if not self.rows_repeat:
            order = order[
                np.r_[True, (np.diff(new.fingerprints[order]) != 0) | (np.diff(new.y[order]) != 0)]
            ]
        return Labels(new.clues[order], new.y[order], new.fingerprints[order])

    def _rank(self, coverage: float) -> int:
        """Which of the labels' held-out errors, from the smallest, a conformal bound takes."""
        return math.ceil((self.n_labels + 1) * coverage - 1e-9)

    def unlabeled(self, fingerprints: Array) -> Array:
        """The positions of those rows that have no label yet."""
        known = Counter([] if self.labels is None else self.labels.fingerprints.tolist())
        fresh = []
        for position, mark in enumerate(fingerprints.tolist()):
            if known[mark] <= 0:
                fresh.append(position)
            elif self.rows_repeat:
                known[mark] -= 1
        return np.array(fresh, dtype=int)


def spread_sample(P: Array, size: int, rng: np.random.Generator) -> Array:
    """Positions spread over the predictions, one row of ``P`` each; each row is equally likely.

    This is systematic sampling, from a random start along the sorted rows.
    """
    order = np.lexsort((rng.random(len(P)), P.max(axis=1).round(2), P.argmax(axis=1)))
    return rng.permutation(order[draw_by_weight(size, np.ones(len(P)), rng)])

"""How far the data support methods that learn from their own guesses at the target's labels.

Such methods gain much where the classes form clusters that a shift moves whole. Where classes
overlap, as in most tables, they turn another population into wrong labels. Besides many
telling columns, a source that is classified almost without error shows clusters.
"""

from dataclasses import dataclass

import numpy as np

from .._core.domains import Domain
from .._core.typing import Array
from .._core.voices import ramp

# Each pair is where a ramp from "no evidence" to "full evidence" starts and ends.
#: The held-out error on the source, as a part of the error of always guessing the commonest class.
_OVERLAP = (0.2, 0.1)
#: With so few telling columns, moving the domains together is just moving a threshold.
_COLUMNS = (2, 4)
#: How far the target's clusters lie from the source's in the median column, in deviations within
#: a class. Other shares alone do not move them, and leave nothing to mend.
_DRIFT = (0.04, 0.12)
#: On few columns the plain learners are good enough to keep a part of the vote.
_MOST_FOR_CLUSTERS = 0.85


def drift_of(source: Domain, Z_target: Array, guesses: Array) -> float:
    """The gap between each class's rows and the target rows guessed to be of it, beyond chance."""
    squares, spread = np.zeros((2, Z_target.shape[1]))
    for c in np.unique(guesses):
        ours, theirs = source.X[source.y == c], Z_target[guesses == c]
        chance = ours.var(axis=0) * (1 / len(ours) + 1 / len(theirs))
        squares += len(theirs) * ((theirs.mean(axis=0) - ours.mean(axis=0)) ** 2 - chance)
        spread += len(theirs) * ours.var(axis=0)
    varies = spread > 0
    return (
        float(np.sqrt(max(0.0, np.median(squares[varies] / spread[varies]))))
        if varies.any()
        else np.inf
    )


@dataclass(frozen=True)
class Rehearsal:
    """What the plain learners showed on held-out source rows and on the target."""

    overlap: float
    drift: float


def weight_for_clusters(rehearsal: Rehearsal, strength: Array, is_quantity: Array) -> float:
    """Classes that are well apart in several measured columns, and that have moved.

    Categories do not drift as instruments do, so they count for nothing here.
    """
    measured = strength[is_quantity]
    if not measured.any():
        return 0.0
    return (
        _MOST_FOR_CLUSTERS
        * ramp(rehearsal.overlap, _OVERLAP)
        * ramp(measured.sum() ** 2 / (measured @ measured), _COLUMNS)
        * ramp(rehearsal.drift, _DRIFT)
        * float(measured.sum() > strength.sum() / 2)
    )

"""How far the data support methods that learn from their own guesses at the target's labels.

Such methods gain much where the classes form clusters that a shift moves whole. Where classes
overlap, as in most tables, they turn another population into wrong labels. Two things show
clusters, and neither needs a target label.
"""

from dataclasses import dataclass

import numpy as np

from .._core.domains import Domain
from .._core.numeric.blocks import column_moments, dense, draw_by_weight
from .._core.numeric.classes import one_hot
from .._core.typing import Array

# Each pair is where a ramp from "no evidence" to "full evidence" starts and ends.
#: Separate columns that each tell the classes apart. Tables have a few; pixels, words and
#: embeddings have dozens or hundreds.
_VOICES = (15, 30)
#: The held-out error on the source, as a part of the error of always guessing the commonest class.
_OVERLAP = (0.2, 0.1)
#: With so few telling columns, moving the domains together is just moving a threshold.
_COLUMNS = (2, 4)
#: How far the target's clusters lie from the source's in the median column, in deviations within
#: a class. Other shares alone do not move them, and leave nothing to mend.
_DRIFT = (0.04, 0.12)
#: On few columns the plain learners are good enough to keep a part of the vote.
_MOST_FOR_CLUSTERS = 0.85

_MAX_ROWS = 1000
_MAX_COLUMNS = 4000


def _ramp(value: float, ends: tuple[float, float]) -> float:
    return float(np.clip((value - ends[0]) / (ends[1] - ends[0]), 0, 1))


def _explained(source: Domain) -> Array:
    """The part of each column's variance that the classes explain, less what chance does."""
    n_classes, weight = source.y.max() + 1, source.weight
    mean, variance = column_moments([source.X], weight)
    totals = np.bincount(source.y, weight)
    means = dense(one_hot(source.y, n_classes, weight).T @ source.X) / totals[:, None]
    between = totals @ (means - mean) ** 2 / totals.sum() / np.where(variance > 0, variance, np.inf)
    return between - (variance > 0) * (n_classes - 1) / len(source)


def strengths(source: Domain) -> Array:
    """How well each column tells the classes apart, from 0 to 1."""
    return _explained(source).clip(0, 1)


def count_voices(source: Domain, strength: Array, rng: np.random.Generator) -> float:
    """How many separate, equally telling columns these are worth.

    It is ``(sum s)^2 / (s' R^2 s)`` for the strengths ``s`` and the correlations ``R`` within
    the classes. So a weak column counts little, and copies of a column count once.
    """
    # Among many useless columns some look strong by luck, and as many look worse than useless.
    real = max(0.0, _explained(source).sum()) / (strength.sum() or 1.0)
    weight = np.ones(len(source)) if source.weight is None else source.weight
    rows = np.unique(draw_by_weight(min(len(source), _MAX_ROWS), weight, rng))
    columns = np.argsort(-strength)[:_MAX_COLUMNS]
    X, y = dense(source.X[rows][:, columns]), np.unique(source.y[rows], return_inverse=True)[1]
    X = X - (one_hot(y, y.max() + 1).T @ X / np.bincount(y)[:, None])[y]
    variance = X.var(axis=0)
    strength = strength[columns] * (variance > 0)
    X *= np.sqrt(strength / np.where(variance > 0, variance, np.inf))
    # Products of distinct rows estimate the form without the bias of a sample's correlations.
    products = (X @ X.T)[np.triu_indices(len(X), 1)]
    form = max(np.mean(products**2) if len(products) else 0.0, strength @ strength)
    return float((real * strength.sum()) ** 2 / form) if form else 0.0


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


def weight_for_voices(voices: float) -> float:
    return _ramp(voices, _VOICES)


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
        * _ramp(rehearsal.overlap, _OVERLAP)
        * _ramp(measured.sum() ** 2 / (measured @ measured), _COLUMNS)
        * _ramp(rehearsal.drift, _DRIFT)
        * float(measured.sum() > strength.sum() / 2)
    )

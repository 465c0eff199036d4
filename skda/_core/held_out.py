"""Predictions for source rows by models that did not see them."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.base import clone

from .domains import Domain
from .inputs import take
from .predictions import class_probabilities
from .routing import fit_any
from .screening import already_screened
from .source_view import source_view
from .typing import Array, Data


def folds(y: Array, n_folds: int, rng: np.random.Generator) -> Iterator[tuple[Array, Array]]:
    """Stratified train and test positions. Every class is in every training part.

    sklearn's splitters refuse or warn about rare classes. Here a class's only row is never
    held out.
    """
    order = np.lexsort((rng.random(len(y)), y))
    fold = np.empty(len(y), dtype=int)
    fold[order] = np.arange(len(y)) % n_folds
    fold[np.bincount(y)[y] == 1] = -1
    for k in np.unique(fold[fold >= 0]):
        yield np.flatnonzero(fold != k), np.flatnonzero(fold == k)


def held_out_probabilities(
    estimator: Any,
    source: Domain,
    classes: Array,
    X_target: Data,
    n_folds: int,
    rng: np.random.Generator,
    resampled: Array | None = None,
) -> tuple[Array, Array]:
    """Probabilities of the rows that can be held out, and their positions.

    With ``resampled``, training rows occur as often as they do in those positions.
    """
    probabilities, positions = [np.empty((0, len(classes)))], [np.empty(0, dtype=int)]
    for train, test in folds(source.y, n_folds, rng):
        part = source.take(train if resampled is None else resampled[np.isin(resampled, train)])
        with already_screened():
            fitted = fit_any(clone(estimator), part.X, classes[part.y], X_target, part.weight)
        probabilities.append(
            class_probabilities(source_view(fitted), take(source.X, test), classes)
        )
        positions.append(test)
    return np.concatenate(probabilities), np.concatenate(positions)


def hold_out(groups: Array, fraction: float, rng: np.random.Generator) -> tuple[Array, Array]:
    """Train and test positions, stratified. Every group keeps a row to train on."""
    order = np.lexsort((rng.random(len(groups)), groups))
    spare = order[np.r_[False, np.diff(groups[order]) == 0]]
    size = min(len(spare), max(1, round(fraction * len(groups))))
    test = np.sort(spare[((np.arange(size) + 0.5) * len(spare) / max(1, size)).astype(int)])
    return np.setdiff1d(order, test), test

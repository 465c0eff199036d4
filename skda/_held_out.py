"""Predictions for source rows by models that did not see them."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.base import clone

from ._indexing import take
from ._predictions import class_probabilities
from ._routing import fit_with_target
from ._typing import Array, Data
from .base import as_source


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
    X: Data,
    y: Array,
    classes: Array,
    X_target: Data,
    n_folds: int,
    rng: np.random.Generator,
    resampled: Array | None = None,
) -> tuple[Array, Array]:
    """Probabilities of the rows that can be held out, and their entries of the codes ``y``.

    With ``resampled``, training rows occur as often as they do in those positions.
    """
    probabilities, truth = [np.empty((0, len(classes)))], [y[:0]]
    for train, test in folds(y, n_folds, rng):
        train = train if resampled is None else resampled[np.isin(resampled, train)]
        fitted = fit_with_target(clone(estimator), take(X, train), classes[y[train]], X_target)
        probabilities.append(class_probabilities(as_source(fitted), take(X, test), classes))
        truth.append(y[test])
    return np.concatenate(probabilities), np.concatenate(truth)

"""Splitting the source, predicting held-out rows, and comparing scores over folds."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from .domains import Domain
from .estimators import class_probabilities, clone_for_screened_rows, source_view
from .routing import fit_any
from .typing import Array, Data
from .validation import take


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
        model = clone_for_screened_rows(estimator)
        fitted = fit_any(model, part.X, classes[part.y], X_target, part.weight)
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


#: A smaller lead in a target scorer's score is too often luck.
MARGIN = 0.01


def fold_scores(results: Mapping[str, Any], metric: str) -> Array:
    """Of shape (candidates, folds)."""
    if f"mean_test_{metric}" not in results:
        raise ValueError(f"metric={metric!r} is not among the search's scorers.")
    keys = [key for key in results if key.startswith("split") and key.endswith(f"_test_{metric}")]
    return np.column_stack([results[key] for key in keys])


def clear_lead(first: Array, second: Array, margin: float) -> bool:
    """Whether ``first`` is ahead over the folds by the margin, and by two standard errors."""
    gaps = first - second
    if np.isnan(gaps).any():
        return not np.isnan(first).any()
    error = gaps.std(ddof=1) / np.sqrt(len(gaps)) if len(gaps) > 1 else 0.0
    return bool(gaps.mean() > max(margin, 2 * error))


def best_of(scores: Array, candidates: Array) -> int:
    """The position of the candidate with the highest mean. One that failed comes last."""
    return int(candidates[np.nan_to_num(scores[candidates].mean(axis=1), nan=-np.inf).argmax()])

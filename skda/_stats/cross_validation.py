"""Splitting the source, predicting held-out rows, and comparing scores over folds."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sklearn.neighbors import NearestNeighbors

from .._core.domains import Domain
from .._core.estimators import class_probabilities, clone_unchecked, source_view
from .._core.numeric.blocks import dense
from .._core.routing import fit_any
from .._core.typing import Array, Data, Matrix
from .._core.validation import take
from .scaling import Standardize

#: A row's near-duplicates are at most so many, and any other row is this many times farther.
_MAX_DUPLICATES = 30
_APART = 2.0
_N_PROJECTIONS = 32


def near_duplicates(X: Matrix) -> Array:
    """Return a group for each row.

    Rows share one if they are far nearer to each other than to any other.

    Repeated measurements of one person are. A model that has seen one of them knows the others.
    """
    n, width = X.shape
    if n < 4:
        return np.arange(n)
    Z = Standardize().fit(X).transform(X)
    if width > _N_PROJECTIONS:
        Z = Z @ np.random.default_rng(0).standard_normal((width, _N_PROJECTIONS))
    search = NearestNeighbors(n_neighbors=min(_MAX_DUPLICATES, n // 4) + 1).fit(dense(Z))
    distances, nearest = search.kneighbors()
    # A small cluster is no group merely for lying far out, so the usual distances cap the jump.
    beyond = np.minimum(distances[:, 1:], np.median(distances[:, -1]))
    # The last neighbour before the last jump. Rounding parts equal rows by a trifle.
    jumps = beyond > _APART * distances[:, :-1] + 1e-4
    rows, ranks = np.nonzero(np.logical_or.accumulate(jumps[:, ::-1], axis=1)[:, ::-1])
    links = sparse.csr_matrix((np.ones(len(rows)), (rows, nearest[rows, ranks])), (n, n))
    return connected_components(links.multiply(links.T), directed=False)[1]


def folds(
    y: Array, n_folds: int, rng: np.random.Generator, groups: Array | None = None
) -> Iterator[tuple[Array, Array]]:
    """Yield stratified train and test positions. Every class is in every training part.

    sklearn's splitters refuse or warn about rare classes. Here a class that lies in one fold is
    never held out. The rows of one of the ``groups`` share a fold.
    """
    _, first, group = np.unique(
        np.arange(len(y)) if groups is None else groups, return_index=True, return_inverse=True
    )
    fold = np.empty(len(first), dtype=int)
    fold[np.lexsort((rng.random(len(y))[first], y[first]))] = np.arange(len(first)) % n_folds
    fold = fold[group]
    fold[np.bincount(np.unique(y * n_folds + fold) // n_folds)[y] == 1] = -1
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
    groups: Array | None = None,
) -> tuple[Array, Array]:
    """Return probabilities of the rows that can be held out, and their positions.

    With ``resampled``, training rows occur as often as they do in those positions.
    """
    probabilities = [np.empty((0, len(classes)))]
    positions = [np.empty(0, dtype=int)]
    for train, test in folds(source.y, n_folds, rng, groups):
        training = source.take(train if resampled is None else resampled[np.isin(resampled, train)])
        model = clone_unchecked(estimator)
        fitted = fit_any(model, training.X, classes[training.y], X_target, training.weight)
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
    """Return a search's test scores, of shape (n_candidates, n_folds)."""
    if f"mean_test_{metric}" not in results:
        raise ValueError(f"metric={metric!r} is not among the search's scorers.")
    keys = [key for key in results if key.startswith("split") and key.endswith(f"_test_{metric}")]
    return np.column_stack([results[key] for key in keys])


def clear_lead(first: Array, second: Array, margin: float) -> bool:
    """Return whether ``first`` is ahead over the folds by the margin,
    and by two standard errors.
    """
    gaps = first - second
    if np.isnan(gaps).any():
        return not np.isnan(first).any()
    error = gaps.std(ddof=1) / np.sqrt(len(gaps)) if len(gaps) > 1 else 0.0
    return bool(gaps.mean() > max(margin, 2 * error))


def best_of(scores: Array, candidates: Array) -> int:
    """Return the position of the candidate with the highest mean. One that failed comes last."""
    return int(candidates[np.nan_to_num(scores[candidates].mean(axis=1), nan=-np.inf).argmax()])

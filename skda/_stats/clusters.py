"""Evidence for the cluster assumption, on which self-training rests.

Pseudo-labels gain much where the classes form clusters that a shift moves whole. Where classes
overlap, as in most tables, they turn another population into wrong labels. Many informative
features show clusters, and so does a source that is classified almost without error.
"""

import numpy as np

from .._core.domains import Domain
from .._core.numeric.blocks import column_moments, dense, draw_by_weight
from .._core.numeric.classes import one_hot
from .._core.typing import Array

#: These counts of informative features give no evidence of clusters, and full evidence. Tables have
#: a few; pixels, words and embeddings have dozens or hundreds.
_INFORMATIVE = (15, 30)
_MAX_ROWS = 500
_MAX_COLUMNS = 4000


def ramp(value: float, ends: tuple[float, float]) -> float:
    """Return 0 at the first end and 1 at the second.

    It is linear between them, and level beyond.
    """
    return float(np.clip((value - ends[0]) / (ends[1] - ends[0]), 0, 1))


def _explained(source: Domain) -> Array:
    """Return the part of each column's variance that the classes explain, less what chance does."""
    n_classes = source.y.max() + 1
    weight = source.weight
    mean, variance = column_moments([source.X], weight)
    totals = np.bincount(source.y, weight)
    means = dense(one_hot(source.y, n_classes, weight).T @ source.X) / totals[:, None]
    between = totals @ (means - mean) ** 2 / totals.sum() / np.where(variance > 0, variance, np.inf)
    return between - (variance > 0) * (n_classes - 1) / len(source)


def relevance_for_classes(source: Domain) -> Array:
    """Return how well each column tells the classes apart, from 0 to 1."""
    return _explained(source).clip(0, 1)


def _count_informative_features(source: Domain, rng: np.random.Generator) -> float:
    """Return how many separate, equally informative features the source's columns are worth.

    It is ``(sum s)^2 / (s' R^2 s)`` for the relevances ``s`` and the correlations ``R`` within
    the classes. So a weak column counts little, and copies of a column count once.
    """
    explained = _explained(source)
    strength = explained.clip(0, 1)
    # Among many useless columns some look strong by luck, and as many look worse than useless.
    real = max(0.0, explained.sum()) / (strength.sum() or 1.0)
    weight = np.ones(len(source)) if source.weight is None else source.weight
    order = rng.permutation(len(source))
    rows = np.unique(order[draw_by_weight(min(len(source), _MAX_ROWS), weight[order], rng)])
    X = source.X[rows]
    if X.shape[1] > _MAX_COLUMNS:
        columns = np.sort(np.argsort(-strength)[:_MAX_COLUMNS])
        X = X[:, columns]
        strength = strength[columns]
    X = dense(X)
    y = np.unique(source.y[rows], return_inverse=True)[1]
    X -= (one_hot(y, y.max() + 1).T @ X / np.bincount(y)[:, None])[y]
    variance = np.einsum("ij,ij->j", X, X) / len(X)
    strength = strength * (variance > 0)
    X *= np.sqrt(strength / np.where(variance > 0, variance, np.inf))
    # Products of distinct rows estimate the form without the bias of a sample's correlations.
    X = X.astype(np.float32)
    products = X @ X.T
    np.fill_diagonal(products, 0)
    mean_square = np.square(products).sum(dtype=float) / max(1, len(X) * (len(X) - 1))
    form = max(mean_square, strength @ strength)
    return float((real * strength.sum()) ** 2 / form) if form else 0.0


def evidence_from_features(source: Domain, rng: np.random.Generator) -> float:
    return ramp(_count_informative_features(source, rng), _INFORMATIVE)


def evidence_from_errors(
    relative_error: float, ends: tuple[float, float], relevance: Array, is_quantity: Array
) -> float:
    """Return the evidence for clusters from the held-out error, which is given as a part of the
    error of always predicting the commonest class.

    Categories do not drift as instruments do, so clusters that they make are no evidence.
    """
    return ramp(relative_error, ends) * bool(relevance @ is_quantity >= relevance.sum() / 2)


def relevance_of_columns(source: Domain, is_classes: bool) -> Array:
    """Return the part of the variance of ``y`` that each column explains by itself."""
    if is_classes:
        return relevance_for_classes(source)
    weight = np.ones(len(source)) if source.weight is None else source.weight
    y = source.y - np.average(source.y, weights=weight)
    variances = column_moments([source.X], weight)[1] * np.average(y**2, weights=weight)
    covariance = source.X.T @ (weight * y) / weight.sum()
    return np.clip(covariance**2 / np.where(variances > 0, variances, np.inf), 0, 1)

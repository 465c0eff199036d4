"""Whether the classes form clusters, by a small kernel model. Self-training rests on that."""

import numpy as np
from scipy.special import softmax

from ..._core.domains import Domain
from ..._core.numeric.blocks import column_moments, dense, draw_by_weight
from ..._core.numeric.linalg import inverse_root
from ..._core.typing import Array, Matrix
from ..._stats.calibration import calibrate
from ..._stats.clusters import evidence_from_errors, evidence_from_features, relevance_for_classes

_MAX_ROWS, _MAX_COLUMNS = 500, 1000
#: The held-out error, as a part of a blind guess's: from classes that overlap to clusters.
_OVERLAP = (0.3, 0.15)
_RIDGE = 0.3


def _kernel(A: Array, B: Array) -> Array:
    """Return the sum of a linear and a Gaussian kernel, for rows of about unit length."""
    products = A @ B.T
    K = 2 * products
    K -= np.einsum("ij,ij->i", A, A)[:, None]
    K -= np.einsum("ij,ij->i", B, B)
    np.exp(K, out=K)
    K += products
    K += 1
    return K


def _plain_probabilities(X: Array, y: Array, X_target: Array) -> tuple[Array, Array]:
    """Return the probabilities of calibrated kernel ridge regression, for each source row left out
    and for the target.
    """
    mean, variance = column_moments([X, X_target])
    factor = 1 / np.sqrt(np.where(variance > 0, variance, np.inf))

    def scaled(rows: Array) -> Array:
        Z = rows - mean
        Z *= factor
        return np.arcsinh(Z, dtype=np.float32) / np.float32(len(mean) ** 0.5)

    A = scaled(X)
    root = inverse_root(_kernel(A, A), _RIDGE)
    Y = np.eye(y.max() + 1, dtype=np.float32)[y]
    Y /= Y.std()
    dual = root.T @ (root @ Y)
    left_out = dense(Y - dual / np.einsum("ij,ij->j", root, root)[:, None])
    target_scores = dense(_kernel(scaled(X_target), A) @ dual)
    slope, offsets = calibrate(left_out, y)
    P = softmax(slope * left_out + offsets, axis=1)
    return P, softmax(slope * target_scores + offsets, axis=1)


def probe_clusters(
    source: Domain, X_target: Matrix | None, rng: np.random.Generator
) -> tuple[float, Array]:
    """Return the evidence for clusters, from 0 to 1, and the class probabilities of ``X_target``.

    With no target, some source rows stand in.
    """
    weight = np.ones(len(source)) if source.weight is None else source.weight
    order = rng.permutation(len(source))
    drawn = order[draw_by_weight(min(len(source), _MAX_ROWS), weight[order], rng)]
    sample = source.take(np.union1d(drawn, np.unique(source.y, return_index=True)[1]))
    strength = relevance_for_classes(sample)
    columns = np.sort(np.argsort(-strength, kind="stable")[:_MAX_COLUMNS])

    def strongest(X: Matrix) -> Array:
        return X.take(columns, axis=1) if isinstance(X, np.ndarray) else dense(X[:, columns])

    X = strongest(sample.X)
    target = X if X_target is None else strongest(X_target)
    P, P_target = _plain_probabilities(X, sample.y, target)

    guessing = 1 - np.bincount(sample.y).max() / len(sample)
    error = np.mean(P.argmax(axis=1) != sample.y) / guessing
    is_quantity = np.any((X.min(axis=0) < X) & (X.max(axis=0) > X), axis=0)
    apart = evidence_from_errors(error, _OVERLAP, strength[columns], is_quantity)
    trust = 1.0 if apart == 1 else max(apart, evidence_from_features(source, rng))
    return trust, P_target

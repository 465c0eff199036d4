"""Whether the classes form clusters, by a small kernel model. Self-training rests on that."""

import numpy as np
from scipy.special import softmax
from sklearn.metrics.pairwise import euclidean_distances

from .._core.domains import Domain
from .._core.numeric.blocks import dense, draw_by_weight, sample_rows
from .._core.typing import Array, Matrix
from .._stats.calibration import calibrate
from .._stats.clusters import evidence_from_errors, evidence_from_features, relevance_for_classes
from .._stats.scaling import Standardize

_MAX_ROWS, _MAX_COLUMNS = 500, 1000
#: The held-out error, as a part of a blind guess's: from classes that overlap to clusters.
_OVERLAP = (0.3, 0.15)
_RIDGE = 0.3


def _kernel(A: Array, B: Array) -> Array:
    """Return the sum of a linear and a Gaussian kernel, for standardised rows."""
    width = A.shape[1]
    return 1 + A @ B.T / width + np.exp(-euclidean_distances(A, B, squared=True) / width)


def _plain_probabilities(X: Array, y: Array, X_target: Array) -> tuple[Array, Array]:
    """Return the probabilities of calibrated kernel ridge regression, for each source row left out
    and for the target.
    """
    scaler = Standardize.pooling([X, X_target])
    A, B = (np.arcsinh(scaler.transform(rows)) for rows in (X, X_target))
    # SciPy's inverse has threads of its own, which would compete with those of the products.
    inverse = np.linalg.inv(_kernel(A, A) + _RIDGE * np.eye(len(A)))
    Y = np.eye(y.max() + 1)[y]
    Y /= Y.std()
    dual = inverse @ Y
    left_out = Y - dual / inverse.diagonal()[:, None]
    factor, offsets = calibrate(left_out, y)
    ours, theirs = (softmax(factor * S + offsets, axis=1) for S in (left_out, _kernel(B, A) @ dual))
    return ours, theirs


def probe_clusters(
    source: Domain, X_target: Matrix | None, rng: np.random.Generator
) -> tuple[float, float]:
    """Return the evidence for clusters, from 0 to 1, and the confidence that the target's rows
    deserve.
    """
    weight = np.ones(len(source)) if source.weight is None else source.weight
    order = rng.permutation(len(source))
    drawn = order[draw_by_weight(min(len(source), _MAX_ROWS), weight[order], rng)]
    sample = source.take(np.union1d(drawn, np.unique(source.y, return_index=True)[1]))
    target = (
        sample.X if X_target is None else X_target[sample_rows(X_target.shape[0], _MAX_ROWS, rng)]
    )
    strength = relevance_for_classes(sample)
    columns = np.argsort(-strength, kind="stable")[:_MAX_COLUMNS]
    X = dense(sample.X[:, columns])
    P, P_target = _plain_probabilities(X, sample.y, dense(target[:, columns]))

    guessing = 1 - np.bincount(sample.y).max() / len(sample)
    error = np.mean(P.argmax(axis=1) != sample.y) / guessing
    is_quantity = np.any((X.min(axis=0) < X) & (X.max(axis=0) > X), axis=0)
    apart = evidence_from_errors(error, _OVERLAP, strength[columns], is_quantity)
    trust = 1.0 if apart == 1 else max(apart, evidence_from_features(source, rng))
    return trust, float(P_target.max(axis=1).mean())

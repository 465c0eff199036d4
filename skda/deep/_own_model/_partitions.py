"""Choosing among several sets of predictions by how well their classes are the rows' clusters.

No drift and no class proportions change what the clusters are, so the choice needs neither.
On three people's muscle signals, the last layer that it fits earns 8.6 points of accuracy.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import softmax, xlogy
from sklearn.decomposition import PCA

from ..._core.typing import Array
from ..._stats.discriminant import class_moments, linear_discriminant

#: Added to a cluster's variance, as a part of the rows' own.
_SHRINKAGE = 0.1
_N_STEPS = 8
#: What a model's own logits count for, beside those of the clusters.
PRIOR_WEIGHT = 0.7
#: These are in nats a row. A changed prediction must earn the first, and the classes are taken for
#: clusters only if they explain the second. Where classes overlap, they explain about nothing.
_COST_OF_A_CHANGE = 1.0
_LEAST_EVIDENCE = 0.7


def _discriminant(Z: Array, P: Array) -> tuple[Array, Array, float]:
    """Fit Gaussian classes with one covariance.

    Return their slopes and intercepts, and the mean log-likelihood of a row.

    For hard classes, merging two clusters lowers the latter, and so does splitting one.
    """
    shares = P.mean(axis=0)
    means, within = class_moments(Z, P)
    within *= len(Z) / max(1, len(Z) - np.sum(P.sum(axis=0) > 0.5))
    within += _SHRINKAGE * Z.var(axis=0).mean() * np.eye(Z.shape[1])
    slopes, intercepts = linear_discriminant(means, within, shares)
    return slopes, intercepts, xlogy(shares, shares).sum() - np.linalg.slogdet(within)[1] / 2


class Partition(NamedTuple):
    """Its logits are ``features @ slopes + intercepts + PRIOR_WEIGHT * (the candidate's)``."""

    candidate: int
    slopes: Array
    intercepts: Array


def best_partition(features: Array, candidates: Sequence[Array]) -> Partition | None:
    """Refine each candidate's logits by EM, and return the best.

    Return None if the first should stand as it is.
    """
    n, n_classes = candidates[0].shape
    first = candidates[0].argmax(axis=1)
    if not features.var(axis=0).any():
        return None
    pca = PCA(min(n_classes + 2, n // 10 + 1, features.shape[1]), random_state=0)
    Z = pca.fit_transform(features)
    unsplit = _discriminant(Z, np.ones((n, 1)))[2]

    def evidence(codes: Array) -> float:
        gain = _discriminant(Z, np.eye(n_classes)[codes])[2] - unsplit
        return gain - _COST_OF_A_CHANGE * np.mean(codes != first)

    best = None
    bar = max(_LEAST_EVIDENCE, evidence(first) + _COST_OF_A_CHANGE / 10)
    for k, candidate_logits in enumerate(candidates):
        logits = candidate_logits
        for _ in range(_N_STEPS):
            slopes, intercepts, _likelihood = _discriminant(Z, softmax(logits, axis=1))
            logits = Z @ slopes + intercepts + PRIOR_WEIGHT * candidate_logits
        if (score := evidence(logits.argmax(axis=1))) > bar:
            slopes = pca.components_.T @ slopes
            best = Partition(k, slopes, intercepts - pca.mean_ @ slopes)
            bar = score
    return best

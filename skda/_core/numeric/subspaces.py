"""Principal axes, and the geodesic flow between two subspaces."""

from collections.abc import Sequence

import numpy as np
from scipy import linalg

from ..typing import Array, Matrix
from .features import linear_features
from .linalg import is_significant, top_eigenpairs
from .maps import Block, Scaling, weighted_sums


def principal_axes(
    parts: Sequence[Matrix], scaling: Scaling, k: int, solver: str, weights: Array | None = None
) -> tuple[Array, Array]:
    """Return the variances and the principal axes of the scaled rows: ``k`` of them, or as many as
    have any variance.
    """
    features = linear_features(parts, scaling, solver)
    values, axes = top_eigenpairs(
        features.scatter(weights), min(k, features.width, features.n_rows)
    )
    keep = is_significant(values)
    keep[0] = True
    return values[keep] / (features.n_rows if weights is None else weights.sum()), axes[:, keep]


def leading_axes(X: Block, k: int, seed: int = 0) -> Array:
    """Return about the ``k`` leading principal axes of centred rows, as columns.

    It takes two steps of randomised subspace iteration (Halko, Martinsson and Tropp 2011), which is
    close enough where the axes only compress the rows.
    """
    k = min(k, *X.shape)
    axes = np.random.default_rng(seed).standard_normal((X.shape[1], min(k + 10, *X.shape)))
    for _ in range(2):
        axes = linalg.qr(weighted_sums(X, X @ axes), mode="economic")[0]
    scores = X @ axes
    return axes @ linalg.eigh(scores.T @ scores)[1][:, ::-1][:, :k]


def geodesic_flow_root(source: Array, target: Array) -> Array:
    """Return ``R`` of shape (d, 2k) such that ``R R'`` is the mean projector along the geodesic.

    ``source`` and ``target`` are orthonormal bases of shape (d, k).
    """
    U, cosines, Vt = linalg.svd(source.T @ target)
    A = source @ U
    B = target @ Vt.T - A * cosines
    sines = np.linalg.norm(B, axis=0)
    B = B / np.where(sines < 1e-7, np.inf, sines)
    angles = np.arctan2(sines, cosines)

    # Each pair (A_i, B_i) has the 2 x 2 block [[l1, l2], [l2, l3]], whose trace is 1.
    ratio = np.sinc(2 * angles / np.pi)
    l1 = (1 + ratio) / 2
    l2 = angles * np.sinc(angles / np.pi) ** 2 / 2
    l3 = (1 - ratio) / 2
    # Its Cholesky factor; l1 is at least 1/2.
    first = (A * l1 + B * l2) / np.sqrt(l1)
    second = B * np.sqrt(np.maximum(l3 - l2**2 / l1, 0))
    # Turning back by U' removes the arbitrary choices that the SVD makes for equal angles.
    return np.hstack([first @ U.T, second @ U.T])


def subspace_disagreement(source: Array, target: Array, joint: Array) -> Array:
    """Return, for each dimension, the mean sine of the two largest angles to the joint subspace."""
    overlaps = [basis.T @ joint for basis in (source, target)]
    cosines = [
        [linalg.svdvals(overlap[:k, :k])[-1] for overlap in overlaps]
        for k in range(1, min(min(overlap.shape) for overlap in overlaps) + 1)
    ]
    return np.sqrt(np.maximum(1 - np.square(cosines), 0)).mean(axis=1)


def gfk(
    parts: Sequence[Matrix],
    k: int,
    by_disagreement: bool,
    solver: str,
    weights: Array | None = None,
) -> Array:
    """Return the root of the geodesic flow kernel between the first and the last of ``parts``, for
    subspaces of dimension at most k.

    ``weights`` are those of the first part's rows.
    """

    def basis(rows: Sequence[Matrix], weights: Array | None = None) -> Array:
        return principal_axes(rows, Scaling.fit(rows, weights=weights), k, solver, weights)[1]

    source = basis(parts[:1], weights)
    target = basis(parts[-1:]) if len(parts) > 1 else source
    k = min(source.shape[1], target.shape[1])
    if by_disagreement:
        # The paper takes the first dimension at which the measure is 1. It only gets near.
        apart = np.flatnonzero(subspace_disagreement(source, target, basis(parts)) > 0.99)
        k = apart[0] + 1 if len(apart) else k
    return geodesic_flow_root(source[:, :k], target[:, :k])

"""Principal axes, the geodesic flow between two subspaces, and partial least squares."""

from collections.abc import Sequence

import numpy as np
from scipy import linalg

from ..typing import Array, Matrix
from .blocks import column_moments, dense, require_memory, row_blocks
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
    l1, l2, l3 = (1 + ratio) / 2, angles * np.sinc(angles / np.pi) ** 2 / 2, (1 - ratio) / 2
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


_ADVICE = "Select or bin the columns first."


def _basis(parts: Sequence[Matrix], means: Sequence[Array]) -> Array | None:
    """Return orthonormal columns that span the centred rows,
    if those are fewer than the features.
    """
    n_rows, width = sum(X.shape[0] for X in parts), parts[0].shape[1]
    if n_rows >= width:
        require_memory(width, 8, _ADVICE)
        return None
    require_memory(int(np.sqrt(n_rows * width)), 8, _ADVICE)
    rows = np.vstack([dense(X) - mean for X, mean in zip(parts, means, strict=True)])
    return linalg.qr(rows.T, mode="economic")[0]


def _scatter(
    X: Matrix, mean: Array, basis: Array | None, y: Array, weight: Array
) -> tuple[Array, Array]:
    """Return ``X' W X`` and ``X' W y`` of centred rows, in the basis."""
    size = X.shape[1] if basis is None else basis.shape[1]
    S, cross = np.zeros((size, size)), np.zeros(size)
    for rows in row_blocks(X.shape[0], X.shape[1]):
        Z = dense(X[rows]) - mean
        Z = Z if basis is None else Z @ basis
        S += (Z.T * weight[rows]) @ Z
        cross += Z.T @ (weight[rows] * y[rows])
    return S, cross


def _without(S: Array, w: Array) -> Array:
    """Return the scatter of the rows after their regression on the scores along
    ``w`` is taken out.
    """
    image = S @ w
    return S - np.outer(image, image) / (w @ image) if w @ image > 1e-14 * np.trace(S) else S


def pls_path(
    X: Matrix,
    y: Array,
    n_components: int,
    weight: Array | None = None,
    X_target: Matrix | None = None,
    lam: float | None = 0.0,
) -> Array:
    """Return the PLS coefficients for centred rows.

    Row k of the result is that of k + 1 components.

    Each direction minimises ``|X - y w'|^2 + lam w' |Cs - Ct| w``, where the absolute value is
    that of the eigenvalues. With ``lam`` None, the two terms are equal at the ordinary direction.
    """
    weight = np.ones(len(y)) if weight is None else weight
    parts = [X] if X_target is None or lam == 0 else [X, X_target]
    means = [column_moments([part], w)[0] for part, w in zip(parts, (weight, None), strict=False)]
    basis, y = _basis(parts, means), y - np.average(y, weights=weight)
    S, cross = _scatter(X, means[0], basis, y, weight)
    if len(parts) == 2:
        ones = np.ones(parts[1].shape[0])
        target = _scatter(parts[1], means[1], basis, ones, ones)[0] / len(ones)

    left, least = weight @ y**2, 1e-13 * np.trace(S)
    # ``deflation`` takes a direction among the deflated rows to one among the original ones.
    deflation, steps = np.eye(len(S)), np.zeros((n_components, len(S)))
    for k in range(n_components):
        if not cross @ cross > 1e-10 * least * (weight @ y**2) or left <= 0:
            break
        w = cross / np.linalg.norm(cross)
        if len(parts) == 2:
            values, vectors = linalg.eigh(S / weight.sum() - target)
            along, gaps = vectors.T @ w, np.abs(values)
            misfit = np.trace(S) - 2 * w @ cross + left
            strength = misfit / max(gaps @ along**2, least / len(y)) if lam is None else lam
            w = vectors @ (along / (1 + max(strength, 0) * gaps / left))
            w /= np.linalg.norm(w)
            target = _without(target, w)
        image = S @ w
        if not w @ image > least:
            break
        slope = w @ cross / (w @ image)
        steps[k] = slope * deflation @ w
        deflation -= np.outer(deflation @ w, image / (w @ image))
        S, cross, left = _without(S, w), cross - slope * image, left - slope * w @ cross
    path = steps.cumsum(axis=0)
    return path if basis is None else path @ basis.T

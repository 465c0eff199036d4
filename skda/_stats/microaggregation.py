"""Means of several rows, which a fitted model keeps in place of any row."""

import numpy as np
from scipy import linalg, sparse

from .._core.domains import GROUP_SIZE
from .._core.numeric.blocks import row_blocks, stack_rows, stored_width, unit_rows
from .._core.numeric.classes import one_hot
from .._core.numeric.maps import (
    Block,
    CenteredSparse,
    FeatureMap,
    Scaling,
    inner_products,
    kernel_matrix,
    squared_norms,
    weighted_sums,
)
from .._core.typing import Array, Matrix

#: How closely a function on means follows the original at its rows, against staying smooth.
_RIDGE = 0.01
#: The step is measured in bandwidths of the kernel.
_STEP = 0.1
_MAX_SLOPES = 100


def neighbour_weights(rows: Block, seeds: Array) -> Matrix:
    """Return, for each seed, uneven weights on the rows nearest to it. They sum to one.

    They follow erratically from the rows' distances. So they are repeatable, but unknown to
    someone who would solve overlapping means for the rows.
    """
    n = rows.shape[0]
    norms = squared_norms(rows)
    k = min(GROUP_SIZE, n)
    near = []
    weights = []
    for block in row_blocks(len(seeds), n):
        squares = norms[seeds[block], None] + norms - 2 * inner_products(rows[seeds[block]], rows)
        near.append(np.argpartition(squares, k - 1, axis=1)[:, :k])
        relative = np.take_along_axis(squares, near[-1], axis=1) / (norms.mean() or 1.0)
        weights.append(3 + np.sin(100 * relative))
    W = np.concatenate(weights)
    entries = (W / W.sum(axis=1, keepdims=True)).ravel(), np.concatenate(near).ravel()
    return sparse.csr_matrix((*entries, k * np.arange(len(seeds) + 1)), (len(seeds), n))


def _means(rows: Block, unit: bool) -> Block:
    W = neighbour_weights(rows, np.arange(rows.shape[0]))
    if not isinstance(rows, CenteredSparse):
        return unit_rows(W @ rows) if unit else W @ rows
    means = CenteredSparse(W @ rows.X, W @ rows.factors, rows.center)
    factors = 1 / np.sqrt(squared_norms(means)).clip(1e-12) if unit else np.ones(rows.shape[0])
    return CenteredSparse(sparse.diags(factors) @ means.X, factors * means.factors, rows.center)


def _with_slopes(means: Block, rows: Block, weights: Array, gamma: float) -> Block:
    """Add two landmarks for each output, on either side of the origin along its gradient there.

    Wide rows are nearly orthogonal, so a function of them is mostly linear, which means of few
    rows would miss. A gradient is a sum over all rows.
    """
    gradients = weighted_sums(rows, np.exp(-gamma * squared_norms(rows))[:, None] * weights)
    steps = _STEP / gamma**0.5 * unit_rows(gradients.T[:_MAX_SLOPES])
    return _with_points(means, np.vstack([steps, -steps]))


def _with_points(means: Block, points: Array | None) -> Block:
    if points is None:
        return means
    if not isinstance(means, CenteredSparse):
        return np.vstack([means, points])
    factors = np.r_[means.factors, np.zeros(len(points))]
    return CenteredSparse(stack_rows([means.X, points]), factors, means.center)


def class_means(X: Matrix, y: Array, weight: Array | None, scaling: Scaling) -> Array:
    """Return the scaled mean of each class, of shape (n_classes, n_features).

    Means of five neighbours would miss a smaller class, so these join them as landmarks.
    """
    Y = one_hot(y, y.max() + 1, weight)
    sums = sum(weighted_sums(scaling(X[b]), Y[b]) for b in row_blocks(len(y), stored_width(X)))
    return (sums / np.bincount(y, weight)).T


def on_means(features: FeatureMap, solver: str, points: Array | None = None) -> FeatureMap:
    """Return kernel features whose landmarks are means and any ``points``, unless the solver is
    exact.
    """
    if features.landmarks is None or features.gamma is None or solver == "exact":
        return features
    means = _with_points(_means(features.landmarks, features.scaling.unit), points)
    return FeatureMap.nystroem(features.scaling, means, features.gamma)


def without_rows(function: FeatureMap, solver: str, points: Array | None = None) -> FeatureMap:
    """Return nearly the same function, with means as its landmarks, unless the solver is "exact".

    It is the projection in the kernel's own space, mended to agree at the rows. That suits a
    function that was fitted on both domains. One of the source alone does better ``on_means``.
    """
    rows = function.landmarks
    gamma = function.gamma
    if rows is None or gamma is None or function.weights is None or solver == "exact":
        return function
    means = _with_points(_means(rows, function.scaling.unit), points)
    means = _with_slopes(means, rows, function.weights, gamma)
    basis = FeatureMap.nystroem(function.scaling, means, gamma)
    A = kernel_matrix(rows, basis.landmarks, gamma) @ basis.weights  # type: ignore[arg-type]
    projected = A.T @ function.weights
    missed = kernel_matrix(rows, rows, gamma) @ function.weights - A @ projected
    gram = A.T @ A + _RIDGE * np.eye(A.shape[1])
    return basis.then(projected + linalg.cho_solve(linalg.cho_factor(gram), A.T @ missed))


def similar_groups(values: Array, kinds: Array) -> Array:
    """Return a group for each row.

    A group has five or more rows of one kind, with neighbouring values.

    Kinds with fewer rows are put together.
    """
    counts = np.bincount(kinds)
    kinds = np.where(counts[kinds] < GROUP_SIZE, len(counts), kinds)
    if np.sum(kinds == len(counts)) < GROUP_SIZE:
        kinds = np.where(kinds == len(counts), counts.argmax(), kinds)
    groups = np.full(len(values), -1)
    for kind in np.unique(kinds):
        rows = np.flatnonzero(kinds == kind)
        ranks = np.arange(len(rows)) * max(1, len(rows) // GROUP_SIZE) // len(rows)
        groups[rows[np.argsort(values[rows], kind="stable")]] = groups.max() + 1 + ranks
    return groups


def group_means(values: Array, groups: Array) -> Array:
    """Replace each row by the mean of its group."""
    totals = np.zeros((groups.max() + 1, *values.shape[1:]))
    np.add.at(totals, groups, values)
    return (totals.T / np.bincount(groups)).T[groups].astype(values.dtype)

"""The nearest-neighbour graph behind the manifold penalty."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import linalg, sparse

from .._core.domains import Domain
from .._core.numeric.blocks import map_rows, row_blocks, spaced_rows, take_rows
from .._core.numeric.classes import one_hot
from .._core.numeric.features import Features
from .._core.numeric.linalg import Symmetric, symmetric_operator
from .._core.numeric.maps import (
    Block,
    FeatureMap,
    Scaling,
    inner_products,
    kernel_matrix,
    squared_norms,
    to_array,
)
from .._core.numeric.subspaces import principal_axes
from .._core.typing import Array, Matrix

CELL_ROWS = 4000
_SKETCH_WIDTH = 16
_VALIDATION_ROWS = 400


def laplacian(rows: Block, n_neighbors: int) -> Matrix:
    """Return the normalised Laplacian of the graph that joins each row to its nearest rows.

    Copies of a row are one node: they would crowd out its true neighbours.
    """
    marks = (rows @ np.random.default_rng(0).standard_normal((rows.shape[1], 2))).astype(np.float32)
    distinct = np.sort(np.unique(marks, axis=0, return_index=True)[1])
    if len(distinct) < 2:
        return sparse.csr_matrix((len(marks), len(marks)))
    nodes = one_hot(distinct, len(marks))
    return (nodes.T @ _laplacian_of_distinct(rows[distinct], n_neighbors) @ nodes).tocsr()


def _laplacian_of_distinct(rows: Block, n_neighbors: int) -> Matrix:
    n = rows.shape[0]
    p = min(n_neighbors, n - 1)
    half_norms = squared_norms(rows) / 2
    nearest = np.empty((n, p), dtype=np.int64)
    for block in row_blocks(n, n):
        # Rounding keeps ties, which count data are full of, from hanging on the last bit.
        distances = (half_norms - inner_products(rows[block], rows)).astype(np.float32)
        np.fill_diagonal(distances[:, block], np.inf)
        nearest[block] = np.argpartition(distances, p - 1, axis=1)[:, :p]
    W = sparse.csr_matrix((np.ones(n * p), nearest.ravel(), p * np.arange(n + 1)), shape=(n, n))
    return sparse.csgraph.laplacian(W.maximum(W.T), normed=True).tocsr()


def _split(sketch: Array, index: Array, n_cells: int) -> Iterator[Array]:
    """Cut the rows into equal cells, each cut across their direction of greatest spread."""
    if n_cells == 1:
        yield np.sort(index)
        return
    sample = sketch[index[spaced_rows(len(index), 2000)]]
    direction = linalg.svd(sample - sample.mean(axis=0), full_matrices=False)[2][0]
    index = index[np.argsort(sketch[index] @ direction, kind="stable")]
    half = n_cells // 2
    cut = len(index) * half // n_cells
    yield from _split(sketch, index[:cut], half)
    yield from _split(sketch, index[cut:], n_cells - half)


def neighborhoods(parts: Sequence[Matrix], scaling: Scaling, exact: bool) -> list[Array]:
    """Return groups of nearby rows.

    Searching for neighbours within each takes time linear in the rows.
    """
    index = np.arange(sum(rows.shape[0] for rows in parts))
    if exact or len(index) <= CELL_ROWS:
        return [index]
    sample = [rows[spaced_rows(rows.shape[0], CELL_ROWS)] for rows in parts]
    pca = FeatureMap(scaling, weights=principal_axes(sample, scaling, _SKETCH_WIDTH, "auto")[1])
    sketch = np.concatenate([map_rows(pca, X, pca.working_width(X), np.float32) for X in parts])
    return list(_split(sketch, index, -(-len(index) // CELL_ROWS)))


def smoothness(features: Features, n_neighbors: int, exact: bool) -> Symmetric:
    """Return ``Phi' L Phi``, where ``L`` has one block for each neighbourhood."""
    parts = features.parts
    scaling = features.map.scaling
    cells = neighborhoods(parts, scaling, exact)
    blocks = (laplacian(scaling(take_rows(parts, cell)), n_neighbors) for cell in cells)
    if features.implicit:
        position = np.argsort(np.concatenate(cells))
        L = sparse.block_diag(list(blocks), format="csr")[position][:, position]
        return symmetric_operator(features.width, lambda W: features.sums(L @ features.dot(W)))
    total = np.zeros((features.width, features.width))
    for cell, L in zip(cells, blocks, strict=True):
        Phi = to_array(features.take(cell))
        total += Phi.T @ (L @ Phi)
    return total


def smoothing_harms(
    source: Domain, features: FeatureMap, gamma: float, sigma: float, n_neighbors: int
) -> bool:
    """Return whether the graph's penalty makes held-out source rows clearly less accurate.

    Among many noisy columns a row's neighbours are often of other classes, and the penalty would
    spread their labels. Each half of a sample is the other's unlabelled rows, in the dual problem.
    """
    order = np.random.default_rng(0).permutation(len(source))[:_VALIDATION_ROWS]
    rows = features.scaling(source.X[np.sort(order)])
    y = source.y[np.sort(order)]
    K = kernel_matrix(rows, rows, features.gamma)
    L = laplacian(rows, n_neighbors)
    Y = np.eye(y.max() + 1)[y]
    hits = np.zeros((2, len(y)))
    is_first_half = order.argsort() % 2 == 0
    smoothing = L @ K
    for known in is_first_half, ~is_first_half:
        prior = Y[known].mean(axis=0)
        for hit, weight in zip(hits, (0.0, gamma), strict=True):
            system = known[:, None] * K + weight * smoothing + sigma * np.eye(len(y))
            scores = K[~known] @ np.linalg.solve(system, known[:, None] * (Y - prior)) + prior
            hit[~known] = scores.argmax(axis=1) == y[~known]
    lost = hits[0] - hits[1]
    # McNemar's test, at two standard errors.
    return bool(lost.sum() > 2 * np.sqrt(np.abs(lost).sum()))

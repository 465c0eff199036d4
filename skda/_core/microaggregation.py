"""Means of several rows, which a fitted model keeps in place of any row."""

import numpy as np
from scipy import sparse

from .numeric.blocks import row_blocks
from .numeric.maps import Block, CenteredSparse, inner_products, squared_norms
from .typing import Array, Matrix

GROUP_SIZE = 5


def neighbour_weights(rows: Block, seeds: Array, rng: np.random.Generator) -> Matrix:
    """For each seed, random weights of sum 1 on the rows nearest to it.

    They are not kept, so the means cannot be solved for the rows even where they overlap.
    """
    n, norms = rows.shape[0], squared_norms(rows)
    k, near = min(GROUP_SIZE, n), []
    for block in row_blocks(len(seeds), n):
        distances = norms - 2 * inner_products(rows[seeds[block]], rows)
        near.append(np.sort(np.argpartition(distances, k - 1, axis=1)[:, :k]))
    weights = rng.uniform(1, 2, (len(seeds), k))
    weights /= weights.sum(axis=1, keepdims=True)
    starts = k * np.arange(len(seeds) + 1)
    return sparse.csr_matrix(
        (weights.ravel(), np.concatenate(near).ravel(), starts), (len(seeds), n)
    )


def mix(weights: Matrix, rows: Block) -> Block:
    if isinstance(rows, CenteredSparse):
        return CenteredSparse(weights @ rows.X, weights @ rows.factors, rows.center)
    return weights @ rows


def group_means(values: Array, order: Array) -> Array:
    """Each row replaced by the mean of five or more that follow each other in ``order``."""
    group = np.empty(len(order), dtype=int)
    group[order] = np.arange(len(order)) * max(1, len(order) // GROUP_SIZE) // len(order)
    totals = np.zeros((group.max() + 1, *values.shape[1:]))
    np.add.at(totals, group, values)
    return (totals.T / np.bincount(group)).T[group].astype(values.dtype)

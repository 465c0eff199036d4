"""The mapped training rows of a shallow method, and the solver that suits their size."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator

from ..params import one_of
from ..typing import Array, Matrix
from .blocks import require_memory, row_blocks, sample_rows, stack_rows, take_rows
from .linalg import Symmetric, symmetric_operator
from .maps import Block, FeatureMap, Scaling, to_array, weighted_sums

#: Mapped rows are kept up to this size (800 MB), and computed again on each pass beyond it.
_MAX_KEPT_ENTRIES = 10**8


class Features:
    """The matrix ``Phi`` of all ``parts``, stacked and sent through ``feature_map``.

    With ``implicit``, products of the form ``Phi.T @ A @ Phi`` are operators, not arrays.
    """

    def __init__(
        self, feature_map: FeatureMap, parts: Sequence[Matrix], implicit: bool = False
    ) -> None:
        self.map = feature_map
        self.parts = parts
        self.implicit = implicit
        self.n_rows = sum(X.shape[0] for X in parts)
        self.width = feature_map.width
        self._kept: list[tuple[slice, Block]] | None = None
        stays_sparse = feature_map.weights is None and all(map(sparse.issparse, parts))
        if stays_sparse or self.n_rows * self.width <= _MAX_KEPT_ENTRIES:
            self._kept = list(self._blocks(feature_map))

    def _blocks(self, feature_map: FeatureMap) -> Iterator[tuple[slice, Block]]:
        start = 0
        for X in self.parts:
            width = max(feature_map.working_width(X), 0 if self.implicit else feature_map.width)
            for rows in row_blocks(X.shape[0], width):
                yield slice(start + rows.start, start + rows.stop), feature_map(X[rows])
            start += X.shape[0]

    def __iter__(self) -> Iterator[tuple[slice, Block]]:
        return self._blocks(self.map) if self._kept is None else iter(self._kept)

    def take(self, index: Array) -> Block:
        """Return the rows at a sorted index."""
        if self._kept is None or self.map.weights is None:
            return self.map(take_rows(self.parts, index))
        return take_rows([block for _, block in self._kept], index)

    def dot(self, W: Array) -> Array:
        """Return ``Phi @ W``."""
        out = np.empty((self.n_rows, W.shape[1]))
        if self._kept is None:
            for rows, block in self._blocks(self.map.then(W)):
                out[rows] = block
        else:
            for rows, block in self._kept:
                out[rows] = block @ W
        return out

    def sums(self, E: Matrix) -> Array:
        """Return ``Phi.T @ E``, for a dense or CSR matrix ``E``."""
        weights = self.map.weights
        if self._kept is None and weights is not None:
            # Summing first spares the product of every row with the weights.
            bare = FeatureMap(self.map.scaling, self.map.landmarks, self.map.gamma)
            return weights.T @ sum(weighted_sums(b, E[rows]) for rows, b in self._blocks(bare))
        return np.asarray(sum(weighted_sums(block, E[rows]) for rows, block in self))

    def gram(self, weights: Array | None = None) -> Symmetric:
        """Return ``Phi.T @ diag(weights) @ Phi``, for weights >= 0."""
        if self.implicit:
            factor = 1.0 if weights is None else weights[:, None]
            return symmetric_operator(self.width, lambda W: self.sums(factor * self.dot(W)))
        total = np.zeros((self.width, self.width))
        # Each product has a cost of its own in the square of the width, so small parts share one.
        pending: list[Array] = []
        for rows, block in self:
            if weights is None:
                pending.append(to_array(block))
            elif weights[rows].any():
                pending.append(to_array(block) * np.sqrt(weights[rows, None]))
            if pending and (rows.stop == self.n_rows or sum(map(len, pending)) > 2 * self.width):
                array = np.concatenate(pending) if pending[1:] else pending[0]
                total += array.T @ array
                pending = []
        return total

    def scatter(self, weights: Array | None = None) -> Symmetric:
        """Return ``Phi.T @ H @ Phi``, where ``H`` subtracts the mean row and weighs the rows."""
        mass = np.ones(self.n_rows) if weights is None else weights
        total = self.sums(mass[:, None]) / np.sqrt(mass.sum())
        gram = self.gram(weights)
        if isinstance(gram, LinearOperator):
            return symmetric_operator(self.width, lambda W: gram @ W - total @ (total.T @ W))
        gram -= total * total.T
        return gram


SOLVER = one_of("auto", "exact", "scalable")
KERNEL = one_of("linear", "rbf")

#: The largest row and column counts for which ``solver="auto"`` builds a square matrix. At
#: these sizes that costs about as much as the scalable solver does with its defaults.
MAX_EXACT_ROWS = 1800
MAX_EXACT_WIDTH = 2048
#: Iterating gains nothing on so few columns, whatever solver was asked for.
_ALWAYS_DIRECT_WIDTH = 256

#: Square matrices alive at once in the hungriest method.
_COPIES = 7


def is_exact(solver: str, size: int, limit: int) -> bool:
    """Return whether to build ``size`` x ``size`` matrices,
    and raise an error if they cannot fit.
    """
    exact = solver == "exact" or (solver == "auto" and size <= limit)
    if exact:
        require_memory(size, _COPIES)
    return exact


def linear_features(parts: Sequence[Matrix], scaling: Scaling, solver: str) -> Features:
    """Return the scaled rows themselves. Both solvers are exact here, and linear in the rows."""
    width = parts[0].shape[1]
    direct = width <= _ALWAYS_DIRECT_WIDTH or is_exact(solver, width, MAX_EXACT_WIDTH)
    return Features(FeatureMap(scaling), parts, implicit=not direct)


def kernel_features(
    parts: Sequence[Matrix],
    scaling: Scaling,
    gamma: float | None,
    solver: str,
    n_landmarks: int,
    rng: np.random.Generator,
) -> Features:
    """Return the Nystroem features of the rows. The exact solver makes every row a landmark."""
    sizes = [X.shape[0] for X in parts]
    if is_exact(solver, sum(sizes), MAX_EXACT_ROWS):
        rows = stack_rows(parts)
    elif n_landmarks >= sum(sizes):
        require_memory(sum(sizes), _COPIES, "Lower n_landmarks.")
        rows = stack_rows(parts)
    else:
        require_memory(n_landmarks, _COPIES, "Lower n_landmarks.")
        # Equal shares, smallest part first, so that a small domain is not crowded out.
        chosen: list[Matrix] = []
        for i in np.argsort(sizes):
            left = n_landmarks - sum(rows.shape[0] for rows in chosen)
            chosen.append(parts[i][sample_rows(sizes[i], left // (len(parts) - len(chosen)), rng)])
        rows = stack_rows(chosen)
    return Features(FeatureMap.nystroem(scaling, scaling(rows), gamma), parts)


def linear_solver(solver: str, width: int) -> dict[str, Any]:
    """Return the parameters that choose as ``solver`` does for linear features of this width."""
    is_small = width <= MAX_EXACT_WIDTH
    return {"solver": ("exact" if is_small else "scalable") if solver == "auto" else solver}


def kernel_solver(solver: str, n_rows: int, n_landmarks: int) -> dict[str, Any]:
    """Return the parameters that choose as ``solver`` does for an RBF kernel.

    On few rows "auto" makes each row a landmark. Unlike "exact", it then keeps only means of them.
    """
    if solver != "auto":
        return {}
    is_small = n_rows <= MAX_EXACT_ROWS
    return {"solver": "scalable", "n_landmarks": max(n_landmarks, is_small * n_rows)}

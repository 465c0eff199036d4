"""Maps from raw rows to the coordinates in which a shallow method is linear."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import lapack
from sklearn.utils.extmath import row_norms, safe_sparse_dot

from ..saving import Saved
from ..typing import Array, Matrix
from .blocks import column_moments, dense, map_rows, result_dtype, stored_width, unit_rows


@dataclass
class CenteredSparse(Saved):
    """The matrix ``X - outer(factors, center)``, with ``X`` kept sparse."""

    X: Matrix
    factors: Array
    center: Array

    def __matmul__(self, W: Matrix) -> Array:
        product = safe_sparse_dot(self.X, W, dense_output=True)
        return product - np.outer(self.factors, self.center @ W)

    def __getitem__(self, rows: Any) -> "CenteredSparse":
        return CenteredSparse(self.X[rows], self.factors[rows], self.center)

    @property
    def shape(self) -> tuple[int, int]:
        return self.X.shape


Block = Array | CenteredSparse


def to_array(A: Block) -> Array:
    return dense(A.X) - np.outer(A.factors, A.center) if isinstance(A, CenteredSparse) else A


def weighted_sums(A: Block, E: Matrix) -> Array:
    """Return ``A.T @ E``."""
    if isinstance(A, CenteredSparse):
        return safe_sparse_dot(A.X.T, E, dense_output=True) - np.outer(A.center, A.factors @ E)
    return (E.T @ A).T


def inner_products(A: Block, B: Block) -> Array:
    """Return ``A @ B.T``."""
    if isinstance(B, CenteredSparse):
        return A @ B.X.T - np.outer(A @ B.center[:, None], B.factors)
    return A @ B.T


def squared_norms(A: Block) -> Array:
    if not isinstance(A, CenteredSparse):
        return row_norms(A, squared=True)
    cross = A.factors * (A.factors * (A.center @ A.center) - 2 * (A.X @ A.center))
    return np.maximum(row_norms(A.X, squared=True) + cross, 0)


@dataclass
class Scaling(Saved):
    """Subtract ``center``; then divide by ``scale``, or with ``unit`` by the row's length."""

    center: Array
    scale: float = 1.0
    unit: bool = False

    @classmethod
    def fit(
        cls, parts: Sequence[Matrix], unit: bool = False, weights: Array | None = None
    ) -> "Scaling":
        """Centre the pooled rows and give them a mean squared length of one."""
        mean, variance = column_moments(parts, weights)
        return cls(mean, float(np.sqrt(variance.sum())) or 1.0, unit)

    def __call__(self, X: Matrix) -> Block:
        if not sparse.issparse(X):
            centered = X - self.center
            return unit_rows(centered) if self.unit else np.divide(centered, self.scale, centered)
        X, ones = X.astype(np.float64), np.ones(X.shape[0])
        length = self.scale * ones
        if self.unit:
            length = np.sqrt(squared_norms(CenteredSparse(X, ones, self.center)))
        factors = 1 / np.where(length > 0, length, 1)
        return CenteredSparse(sparse.diags(factors) @ X, factors, self.center)


def kernel_matrix(A: Block, B: Block, gamma: float | None) -> Array:
    """Return the Gaussian kernel ``exp(-gamma |a - b|^2)``,
    or the linear one if ``gamma`` is None.
    """
    K = inner_products(A, B)
    if gamma is None:
        return K
    K *= 2 * gamma
    K -= gamma * squared_norms(A)[:, None]
    K -= gamma * squared_norms(B)
    return np.exp(K, out=K)


@dataclass
class FeatureMap(Saved):
    """Scale rows, compare them with ``landmarks`` if there are any, and apply ``weights``."""

    scaling: Scaling
    landmarks: Block | None = None
    gamma: float | None = None
    weights: Array | None = None

    @classmethod
    def nystroem(cls, scaling: Scaling, landmarks: Block, gamma: float | None) -> "FeatureMap":
        """Return features whose inner product is the kernel, exactly so if one side is a landmark.

        A pivoted Cholesky factor drops the rows that the others already span.
        """
        K = kernel_matrix(landmarks, landmarks, gamma)
        upper, order, rank, _ = lapack.dpstrf(K.T, tol=1e-10, overwrite_a=True)
        if rank == 0:
            return cls(scaling, landmarks[:1], gamma, np.zeros((1, 1)))
        inverse = np.triu(lapack.dtrtri(upper[:rank, :rank])[0])
        return cls(scaling, landmarks[order[:rank] - 1], gamma, inverse)

    @property
    def width(self) -> int:
        return len(self.scaling.center) if self.weights is None else self.weights.shape[1]

    def working_width(self, X: Matrix) -> int:
        """Return the widest temporary that mapping a row of ``X`` makes."""
        n_landmarks = 0 if self.landmarks is None else self.landmarks.shape[0]
        return max(stored_width(X), n_landmarks, 0 if self.weights is None else self.width)

    def then(self, W: Array) -> "FeatureMap":
        """Return this map followed by a product with ``W``."""
        W = W if self.weights is None else self.weights @ W
        if self.landmarks is not None and self.gamma is None:
            return FeatureMap(self.scaling, weights=weighted_sums(self.landmarks, W))
        return replace(self, weights=W)

    def __call__(self, X: Matrix) -> Block:
        block = self.scaling(X)
        if self.landmarks is not None:
            block = kernel_matrix(block, self.landmarks, self.gamma)
        return block if self.weights is None else block @ self.weights

    def apply(self, X: Matrix, unit: bool = False) -> Array:
        """Map any number of rows, in float64, to a result that is float32 if ``X`` is."""

        def one_block(rows: Matrix) -> Array:
            mapped = to_array(self(rows))
            return unit_rows(mapped) if unit else mapped

        return map_rows(one_block, X, self.working_width(X), result_dtype(X))

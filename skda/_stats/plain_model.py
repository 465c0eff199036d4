"""A small classifier that does not adapt, as a first look at a target."""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from .._core.domains import Domain
from .._core.numeric.blocks import column_moments, dense
from .._core.typing import Array, Matrix
from .calibration import calibrate
from .clusters import relevance_for_classes
from .ridge import leave_one_out_kernel_ridge

_MAX_COLUMNS = 1000
_PENALTY = 0.3


class PlainProbabilities(NamedTuple):
    #: Each source row's probabilities, from a fit without that row.
    left_out: Array
    target: Array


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


def strongest_columns(source: Domain, X_target: Matrix) -> tuple[Array, Array, Array]:
    """Return the columns that best tell the classes apart, of each domain, and their relevance."""
    relevance = relevance_for_classes(source)
    columns = np.sort(np.argsort(-relevance, kind="stable")[:_MAX_COLUMNS])

    def chosen(X: Matrix) -> Array:
        return X.take(columns, axis=1) if isinstance(X, np.ndarray) else dense(X[:, columns])

    return chosen(source.X), chosen(X_target), relevance[columns]


def plain_probabilities(
    X: Array, y: Array, X_target: Array, weight: Array | None = None
) -> PlainProbabilities:
    """Fit kernel ridge regression to the classes, and calibrate it on the left-out scores."""
    mean, variance = column_moments([X, X_target])
    factor = 1 / np.sqrt(np.where(variance > 0, variance, np.inf))

    def scaled(rows: Array) -> Array:
        Z = rows - mean
        Z *= factor
        return np.arcsinh(Z, dtype=np.float32) / np.float32(len(mean) ** 0.5)

    A = scaled(X)
    Y = np.eye(y.max() + 1, dtype=np.float32)[y]
    Y /= Y.std()
    dual, left_out = leave_one_out_kernel_ridge(_kernel(A, A), Y, _PENALTY, weight)
    left_out = dense(left_out)
    target_scores = dense(_kernel(scaled(X_target), A) @ dual)
    slope, offsets = calibrate(left_out, y, weight)
    return PlainProbabilities(
        softmax(slope * left_out + offsets, axis=1),
        softmax(slope * target_scores + offsets, axis=1),
    )

"""Ridge regression with the scores that each row gets from a fit without it."""

from collections.abc import Sequence

import numpy as np
from sklearn.linear_model import RidgeCV

from .._core.numeric.blocks import dense
from .._core.numeric.linalg import inverse_root
from .._core.numeric.maps import Block, inner_products, squared_norms, to_array, weighted_sums
from .._core.typing import Array


def best_penalty(X: Array, Y: Array, weight: Array, penalties: Sequence[float] | Array) -> float:
    """Return the penalty with the least leave-one-out squared error."""
    if len(X) < 2:
        return float(penalties[0])
    return float(RidgeCV(penalties).fit(X, Y, weight).alpha_)


def leave_one_out_kernel_ridge(
    K: Array, Y: Array, penalty: float, weight: Array | None = None
) -> tuple[Array, Array]:
    """Return the dual coefficients, and each row's scores from a fit without that row.

    ``K`` is the kernel matrix. It is overwritten, and the large products have its type.
    """
    root = np.sqrt(np.ones(len(K)) if weight is None else weight).astype(K.dtype)[:, None]
    K *= root
    K *= root.T
    R = inverse_root(K, penalty)
    dual = R.T @ (R @ (root * Y.astype(K.dtype)))
    return root * dual, Y - dual / (root * squared_norms(R.T)[:, None])


def leave_one_out_ridge(X: Block, Y: Array, penalty: float, weight: Array) -> tuple[Array, Array]:
    """Return the coefficients for centred ``Y``, and each row's scores from a fit without that row.

    ``RidgeCV`` gives the same by an eigendecomposition in float64. This takes a Cholesky factor in
    the type of a dense ``X``, since every fit of a network waits for it.
    """
    n_rows, width = X.shape
    dtype = X.dtype if isinstance(X, np.ndarray) else np.float64
    shares = (weight / weight.sum()).astype(dtype)
    if width > n_rows:
        K = inner_products(X, X)
        K -= shares @ K
        K -= (K @ shares)[:, None]
        dual, scores = leave_one_out_kernel_ridge(K, Y, penalty, weight)
        return dense(weighted_sums(X, dual)), scores
    root = np.sqrt(weight).astype(dtype)[:, None]
    A = to_array(X)
    A = A - shares @ A
    A *= root
    R = inverse_root(A.T @ A, penalty)
    whitened = A @ R.T
    projections = whitened.T @ (root * Y.astype(dtype))
    residuals = Y - whitened @ projections / root
    leverages = squared_norms(whitened)[:, None]
    return dense(R.T @ projections), Y - residuals / (1 - leverages)

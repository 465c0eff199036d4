"""Symmetric problems, solved directly for arrays and by iteration for operators."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from scipy import linalg
from scipy.sparse.linalg import ArpackNoConvergence, LinearOperator, eigsh
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import ThreadpoolController

from ..typing import Array
from ..validation import warn

#: A positive semi-definite array or ``LinearOperator``.
Symmetric: TypeAlias = Any

_MAX_CG_STEPS = 2000
_MAX_LANCZOS_VECTORS = 40
_MAX_RESTARTS = 30
_SUBSPACE_PASSES = 5

_POOLS = ThreadpoolController()
#: Overlapping limits would restore each other's thread counts.
_POOLS_LOCK = threading.Lock()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    with _POOLS_LOCK, _POOLS.limit(limits=1, user_api="blas"):
        yield


@contextmanager
def one_blas_pool() -> Iterator[None]:
    """Limit the BLAS in SciPy's wheel to one thread, which leaves the cores to NumPy's.

    A fit alternates between the two, and the threads of the idle one spin on the same cores.
    """
    paths = [pool["filepath"] for pool in _POOLS.info()]
    scipy_paths = [path for path in paths if {"scipy", "scipy.libs"} & set(Path(path).parts[-3:-1])]
    with _POOLS_LOCK:
        limit = _POOLS.select(filepath=scipy_paths).limit(limits=1)
    try:
        yield
    finally:
        with _POOLS_LOCK:
            limit.restore_original_limits()


def symmetric_operator(size: int, product: Callable[[Array], Array]) -> LinearOperator:
    return LinearOperator(
        (size, size), matvec=lambda v: product(v.reshape(-1, 1)), matmat=product, dtype=np.float64
    )


def top_eigenpairs(S: Symmetric, k: int) -> tuple[Array, Array]:
    """Return the ``k`` largest eigenvalues, descending, and their vectors with a fixed sign."""
    size = S.shape[0]
    start = np.random.default_rng(0).standard_normal(size)
    if not np.any(S @ start):
        return np.zeros(k), np.eye(size, k)
    if isinstance(S, LinearOperator) and _MAX_LANCZOS_VECTORS < k < size / 2:
        values, vectors = _subspace_iteration(S, k + k // 2)
    elif isinstance(S, LinearOperator) and 2 * k < size:
        try:
            values, vectors = eigsh(S, k, which="LA", v0=start, tol=1e-10, maxiter=_MAX_RESTARTS)
        except ArpackNoConvergence:
            # The last eigenvalues are nearly tied, so any vectors among theirs will do.
            values, vectors = _subspace_iteration(S, 2 * k)
    elif 16 * k < size:
        # Lanczos alternates between numpy's and scipy's BLAS, whose idle threads fight for cores.
        with one_blas_thread():
            # A symmetric product reads half of the matrix.
            product = partial(linalg.blas.dsymv, 1.0, np.asfortranarray(S.T))
            operator = LinearOperator(S.shape, product, dtype=np.float64)
            values, vectors = eigsh(operator, k, which="LA", v0=start, tol=1e-10)
    else:
        values, vectors = linalg.eigh(S @ np.eye(size) if isinstance(S, LinearOperator) else S)
    order = np.argsort(-values)[:k]
    values = np.maximum(values[order], 0)
    vectors = vectors[:, order]
    return values, vectors * np.sign(start @ vectors)


def _subspace_iteration(S: LinearOperator, width: int) -> tuple[Array, Array]:
    """Approximate the leading eigenpairs in a few passes over the data, where Lanczos would take
    several times k.
    """
    basis = np.random.default_rng(0).standard_normal((S.shape[0], width))
    for _ in range(_SUBSPACE_PASSES):
        basis = linalg.qr(S @ basis, mode="economic", check_finite=False)[0]
    values, vectors = linalg.eigh(basis.T @ (S @ basis))
    return values, basis @ vectors


def is_significant(eigenvalues: Array) -> Array:
    """Return which eigenvalues are more than rounding. The vectors of the others are arbitrary."""
    return eigenvalues > 1e-12 * eigenvalues.max()


def spectral_update(X: Array, vectors: Array, factors: Array) -> Array:
    """Scale the rows of ``X`` by ``factors`` along orthonormal ``vectors``, and by 1 elsewhere."""
    change = ((X @ vectors) * (factors - 1)) @ vectors.T
    return np.add(X, change, out=change)


def ridge_solver(S: Symmetric, ridge: float | Array) -> Callable[[Array], Array]:
    """Return a function that solves ``(S + diag(ridge)) W = B`` for any ``B``."""
    diagonal = np.broadcast_to(ridge, S.shape[:1])
    if isinstance(S, LinearOperator):
        return lambda B: _conjugate_gradients(S, diagonal[:, None], B)
    factor = linalg.cho_factor(S + np.diag(diagonal), overwrite_a=True, check_finite=False)
    return lambda B: linalg.cho_solve(factor, B, check_finite=False)


def inverse_root(S: Array, ridge: float) -> Array:
    """Return the triangular ``R`` for which ``R' R`` is the inverse of ``S + ridge I``.

    It has the type of ``S``, which is overwritten. It takes a quarter of an inversion's work.
    """
    S.flat[:: len(S) + 1] += ridge
    # LAPACK works in place on the transpose, which is in its order.
    upper = linalg.cholesky(S.T, overwrite_a=True, check_finite=False)
    invert = linalg.get_lapack_funcs("trtri", [upper])
    return invert(upper, overwrite_c=True)[0].T


def _conjugate_gradients(S: LinearOperator, ridge: Array, B: Array) -> Array:
    # scipy's cg takes one column at a time; here one pass over the data serves all columns.
    W = np.zeros_like(B)
    residual = B.copy()
    direction = B / ridge
    size = np.sum(residual * direction, axis=0)
    goal = 1e-14 * size
    for _ in range(_MAX_CG_STEPS):
        live = size > goal
        if not live.any():
            return W
        image = S @ direction + ridge * direction
        step = np.divide(size, np.sum(direction * image, axis=0), np.zeros_like(size), where=live)
        W += step * direction
        residual -= step * image
        previous = size
        size = np.sum(residual**2 / ridge, axis=0)
        momentum = np.divide(size, previous, np.zeros_like(size), where=live)
        direction = residual / ridge + momentum * direction
    warn(
        'The iterative solver did not converge. Regularise more, or use solver="exact".',
        ConvergenceWarning,
    )
    return W

"""Maximum mean discrepancy."""

from typing import Any, NamedTuple

import numpy as np

from .._core.numeric.blocks import row_blocks, stack_rows
from .._core.numeric.classes import one_hot
from .._core.numeric.features import KERNEL
from .._core.numeric.maps import Scaling, kernel_matrix, squared_norms
from .._core.params import NONE, POSITIVE, integer, make_rng
from .._core.typing import Array, Data, Matrix
from .._stats.scaling import Standardize
from .._stats.tails import squash_wild_columns
from ._samples import sample_labeled_pair, sample_pair


class MMDTestResult(NamedTuple):
    statistic: float
    pvalue: float


def _kernel_times(
    parts: tuple[Matrix, Matrix], V: Array, kernel: str, gamma: float | None
) -> tuple[Array, Array]:
    """Return ``K @ V`` and the diagonal of ``K``, from one block of ``K`` at a time."""
    KERNEL.check("kernel", kernel)
    (POSITIVE | NONE).check("gamma", gamma)
    fitted = Scaling.fit([squash_wild_columns(matrix) for matrix in parts])
    gamma = None if kernel == "linear" else gamma or 0.5 / fitted.scale**2
    rows = Scaling(fitted.center)(stack_rows(parts))
    n = len(V)
    product = np.concatenate([kernel_matrix(rows[b], rows, gamma) @ V for b in row_blocks(n, n)])
    return product, squared_norms(rows) if gamma is None else np.ones(n)


def _unbiased(
    parts: tuple[Matrix, Matrix], is_source: Array, kernel: str, gamma: float | None
) -> Array:
    """Return the unbiased statistic for each column of ``is_source``, which divides the rows in
    two.
    """
    m = parts[0].shape[0]
    n = parts[1].shape[0]
    A = np.column_stack([is_source, np.ones(m + n)])
    product, diagonal = _kernel_times(parts, A, kernel, gamma)
    product -= diagonal[:, None] * A
    within_source = np.einsum("ij,ij->j", A, product)[:-1]
    between = product[:, -1] @ is_source - within_source
    within_target = product[:, -1].sum() - within_source - 2 * between
    return within_source / (m * (m - 1)) + within_target / (n * (n - 1)) - 2 * between / (m * n)


def mmd(
    X: Data,
    X_target: Data,
    *,
    kernel: str = "rbf",
    gamma: float | None = None,
    max_rows: int | None = 4000,
    random_state: Any = 0,
) -> float:
    """Return the unbiased estimate of the squared maximum mean discrepancy.

    It is near zero, on either side, for samples of one distribution.

    Parameters
    ----------
    X : array-like of shape (n_source, n_features)
    X_target : array-like of shape (n_target, n_features)
    kernel : {"rbf", "linear"}, default="rbf"
    gamma : float, default=None
        The RBF kernel is ``exp(-gamma |a - b|^2)``. By default ``1 / gamma`` is the mean
        squared distance between the pooled rows.
    max_rows : int or None, default=4000
        Use a random sample of at most this many rows of each domain. None uses all: time is
        then quadratic in the rows, but no n x n matrix is held.
    random_state : int, RandomState or None, default=0

    See Also
    --------
    skda.metrics.mmd_test : Tests whether the domains differ.
    skda.metrics.local_mmd : The MMD within each class.

    Examples
    --------
    >>> round(mmd([[0.0], [0.0]], [[3.0], [3.0]], kernel="linear"), 6)
    9.0
    """
    parts = sample_pair(X, X_target, max_rows, make_rng(random_state))
    is_source = np.repeat([1.0, 0.0], [rows.shape[0] for rows in parts])
    return float(_unbiased(parts, is_source[:, None], kernel, gamma)[0])


def mmd_test(
    X: Data,
    X_target: Data,
    *,
    n_permutations: int = 199,
    kernel: str = "rbf",
    gamma: float | None = None,
    max_rows: int | None = 4000,
    random_state: Any = 0,
) -> MMDTestResult:
    """Test whether two samples come from one distribution, by permuting their rows.

    Unless ``gamma`` is given, the columns are standardised first, so their units do not matter.

    Parameters
    ----------
    n_permutations : int, default=199
        The smallest possible p-value is ``1 / (n_permutations + 1)``.
    X, X_target, kernel, gamma, max_rows, random_state
        As in ``mmd``.

    Returns
    -------
    statistic, pvalue : float
        A named tuple. A small p-value says that the domains differ, not that it matters.

    See Also
    --------
    skda.metrics.mmd : A kernel distance between the domains.
    skda.metrics.proxy_a_distance : How well a classifier tells the domains apart.

    Examples
    --------
    >>> from skda.datasets import make_shift
    >>> X, _, X_target, _ = make_shift(random_state=0)
    >>> mmd_test(X, X_target).pvalue
    0.005
    """
    integer(1).check("n_permutations", n_permutations)
    rng = make_rng(random_state)
    parts = sample_pair(X, X_target, max_rows, rng)
    if gamma is None:
        scaler = Standardize.pooling([squash_wild_columns(rows) for rows in parts])
        scaler.mean_ = None  # The kernel is centred anyway, and sparse rows stay sparse.
        parts = scaler.transform(parts[0]), scaler.transform(parts[1])
    is_source = np.repeat([True, False], [rows.shape[0] for rows in parts])
    splits = np.column_stack(
        [is_source, *(rng.permutation(is_source) for _ in range(n_permutations))]
    )
    values = _unbiased(parts, splits, kernel, gamma)
    at_least = values >= values[0] - 1e-9 * np.abs(values).max()
    return MMDTestResult(float(values[0]), float(at_least.mean()))


def local_mmd(
    X: Data,
    y: Data,
    X_target: Data,
    y_pred: Data,
    *,
    kernel: str = "rbf",
    gamma: float | None = None,
    max_rows: int | None = 4000,
    random_state: Any = 0,
) -> float:
    """Return the squared MMD within each class, averaged over the classes that both domains have.

    As in DSAN's loss this is the plain, biased estimate, which is never negative.

    Parameters
    ----------
    y : array-like of shape (n_source,)
        The source's labels.
    y_pred : array-like of shape (n_target,)
        Labels that a model predicts for the target.
    X, X_target, kernel, gamma, max_rows, random_state
        As in ``mmd``.

    See Also
    --------
    skda.metrics.mmd : A kernel distance between the domains.
    skda.metrics.local_a_distance : The A-distance within each class.

    Examples
    --------
    >>> X = [[0.0], [2.0]]
    >>> local_mmd(X, ["a", "b"], X, ["b", "a"], kernel="linear")
    4.0
    """
    X, y, X_target, y_pred = sample_labeled_pair(X, y, X_target, y_pred, max_rows, random_state)
    shared = np.intersect1d(y, y_pred)
    if not len(shared):
        raise ValueError("The sampled rows of y and y_pred share no class. Raise max_rows.")
    n_classes = max(y.max(), y_pred.max()) + 1
    source, target = (one_hot(labels, n_classes)[:, shared].toarray() for labels in (y, y_pred))
    V = np.vstack([source / source.sum(axis=0), -target / target.sum(axis=0)])
    product, _ = _kernel_times((X, X_target), V, kernel, gamma)
    return max(0.0, float(np.sum(V * product) / len(shared)))

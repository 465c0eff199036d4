"""Transfer component analysis, and the eigenproblem that JDA and TJM share with it."""

from typing import Any, Self

import numpy as np
from scipy import linalg
from scipy.sparse.linalg import LinearOperator

from .._core.mixins import atomic_fit
from .._core.numeric.classes import mmd_factor
from .._core.numeric.features import (
    KERNEL,
    MAX_EXACT_ROWS,
    Features,
    kernel_features,
    kernel_solver,
    linear_features,
    linear_solver,
)
from .._core.numeric.linalg import (
    Symmetric,
    is_significant,
    spectral_update,
    symmetric_operator,
    top_eigenpairs,
)
from .._core.numeric.maps import Scaling
from .._core.params import AUTO, POSITIVE, SEED, integer
from .._core.typing import Array, Data
from .._stats.scaling import normalize_used, wants_unit_rows
from ..base import Domains
from ._base import BaseProjection, resolve_components

_DEFAULT_COMPONENTS = 30


def transfer_components(
    scatter: Symmetric, gaps: Array, lam: float, k: int, root: Array | None = None
) -> Array:
    """Return the top ``k`` vectors of ``scatter w = phi (gaps gaps' + lam P) w``.

    ``gaps`` is ``Phi' E``, so that ``gaps gaps'`` is ``Phi' M Phi``. The penalty ``P`` is the
    identity, or the pseudo-inverse of ``root root'``. Vectors are scaled so that the right-hand
    form equals ``lam``; as ``lam`` grows they become the principal axes.
    """
    if root is not None:
        return root @ transfer_components(root.T @ scatter @ root, root.T @ gaps, lam, k)
    # The right-hand side is the identity plus low rank, and so is its inverse square root.
    axes, lengths, _ = np.linalg.svd(gaps, full_matrices=False)
    factors = np.sqrt(lam / (lam + lengths**2))

    def shrink(W: Array) -> Array:
        return spectral_update(W.T, axes, factors).T

    if isinstance(scatter, LinearOperator):
        whitened = symmetric_operator(len(gaps), lambda W: shrink(scatter @ shrink(W)))
    else:
        # With U the axes times (factors - 1), (I + U A') S (I + A U') is S + U B' + B U'.
        U = axes * (factors - 1)
        B = scatter @ axes
        B += U @ (axes.T @ B) / 2
        whitened = np.hstack([U, B]) @ np.hstack([B, U]).T
        whitened += scatter
    values, vectors = top_eigenpairs(whitened, min(k, len(gaps)))
    return np.pad(shrink(vectors) * is_significant(values), ((0, 0), (0, k - len(values))))


def gram_root(gram: Array) -> Array:
    """Return a matrix ``R`` with ``R R' = gram``."""
    jitter = 1e-12 * (np.trace(gram) or 1.0)
    return linalg.cholesky(gram + jitter * np.eye(len(gram)), lower=True)


def mean_gap(features: Features, n_source: int, weights: Array | None = None) -> Array:
    """Return ``Phi' e``, the difference of the domains' means, as one column."""
    if n_source == features.n_rows:
        return np.zeros((features.width, 1))
    unlabeled = np.full(features.n_rows, -1)
    return features.sums(
        mmd_factor(unlabeled[:n_source], unlabeled[n_source:], 1, weights=weights)[:, :1]
    )


def tca(features: Features, n_source: int, lam: float, k: int, kernelized: bool) -> Array:
    """Return the projection of ``Phi``.

    With ``K = Phi Phi'``, the kernel form penalises ``|a|^2``.
    """
    root = gram_root(features.gram()) if kernelized else None
    return transfer_components(features.scatter(), mean_gap(features, n_source), lam, k, root)


class BaseTransferComponents(BaseProjection):
    """The kernel, solver and scaling of TCA, JDA and TJM."""

    _rules = {
        "n_components": integer(1) | AUTO,
        "lam": POSITIVE,
        "kernel": KERNEL,
        "bandwidth": POSITIVE,
        "n_landmarks": integer(2),
        "random_state": SEED,
    }

    n_components: int | str
    kernel: str
    bandwidth: float
    solver: str
    n_landmarks: int
    random_state: Any

    def _features(self, data: Domains, kernelized: bool) -> Features:
        """Map the training rows, and set ``n_components_``."""
        n_rows = sum(X.shape[0] for X in data.parts)
        width = data.X.shape[1]
        limit = min(n_rows - 1, width) if self.kernel == "linear" else n_rows - 1
        self.n_components_ = resolve_components(self.n_components, _DEFAULT_COMPONENTS, limit)
        scaling = Scaling.fit(data.parts, wants_unit_rows(self.normalize, width))
        self._use(
            n_components=self.n_components_,
            normalize=normalize_used(self.normalize, width, self.n_components_),
        )
        if self.kernel != "linear":
            self._use(**kernel_solver(self.solver, n_rows, self.n_landmarks))
        elif kernelized and self.solver == "auto":
            self._use(solver="exact" if n_rows <= MAX_EXACT_ROWS else "scalable")
        else:
            self._use(**linear_solver(self.solver, width))
        if not kernelized:
            return linear_features(data.parts, scaling, self.solver)
        return kernel_features(
            data.parts,
            scaling,
            None if self.kernel == "linear" else 0.5 / self.bandwidth**2,
            self.solver,
            self.n_landmarks,
            self._rng(),
        )

    def _set_components(self, features: Features, weights: Array) -> None:
        """Store the projection.

        The rows fix each column's sign, since the order of the landmarks is arbitrary.
        """
        mixture = np.random.default_rng(0).standard_normal((features.n_rows, 1))
        signs = np.where(features.sums(mixture).T @ weights < 0, -1, 1)
        self._set_projection(features.map, weights * signs)


class TCA(BaseTransferComponents):
    """Transfer component analysis: keep the variance, shrink the gap between the means.

    Parameters
    ----------
    n_components : int or "auto", default="auto"
        The output width. "auto" is 30, or as many as the data allow.
    lam : float, default=1.0
        The penalty on the projection. Small values remove the gap between the domains' means
        more completely; large ones approach PCA.
    kernel : {"linear", "rbf"}, default="linear"
        The linear form penalises the projection's weights, the RBF form its dual coefficients.
    bandwidth : float, default=1.0
        The RBF kernel's deviation, in units of the rows' root mean square distance from
        their mean.
    standardize : bool, "auto" or "clip", default="auto"
        True draws in each column's far tails, so that wild values do no harm, and gives it unit
        variance over both domains. "clip" does only the first, and False leaves the rows as they
        are.
        "auto" is True if a column's deviation is over ten times the median column's, as in a table
        of mixed units, and otherwise "clip".
    normalize : bool or "auto", default="auto"
        Scale rows to unit length, after centring and again after projecting. "auto" does each
        where there are at least 16 columns.
    solver : {"auto", "exact", "scalable"}, default="auto"
        "scalable" iterates for the linear kernel and uses landmarks for RBF. "auto" is exact up
        to 2,048 features (linear) or 1,800 rows (RBF).
    n_landmarks : int, default=1500
        The number of Nystroem landmarks of the scalable solver.
    random_state : int, RandomState or None, default=0
        Picks the landmarks.

    Attributes
    ----------
    n_components_ : int
        The output width.
    scaler_ : transformer or None
        What ``standardize`` fitted, with each column's ``bounds_`` and ``factor_``.

    See Also
    --------
    skda.JDA : Matches the means within each class too.
    skda.TJM : Also reweighs the source rows.

    References
    ----------
    Pan, Tsang, Kwok, Yang. Domain adaptation via transfer component analysis. 2011.

    Examples
    --------
    >>> from skda import TCA
    >>> from skda.datasets import load_shifted_digits
    >>> Xs, ys, Xt, yt = load_shifted_digits(return_X_y=True)
    >>> TCA(n_components=10).fit(Xs, X_target=Xt).transform(Xt).shape
    (898, 10)
    """

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        lam: float = 1.0,
        kernel: str = "linear",
        bandwidth: float = 1.0,
        standardize: bool | str = "auto",
        normalize: bool | str = "auto",
        solver: str = "auto",
        n_landmarks: int = 1500,
        random_state: Any = 0,
    ) -> None:
        self.n_components = n_components
        self.lam = lam
        self.kernel = kernel
        self.bandwidth = bandwidth
        self.standardize = standardize
        self.normalize = normalize
        self.solver = solver
        self.n_landmarks = n_landmarks
        self.random_state = random_state

    @atomic_fit
    def fit(
        self, X: Data, y: Data = None, X_target: Data = None, *, source_domain: Data = None
    ) -> Self:
        """Learn the projection from the source ``X`` and ``X_target``. ``y`` is ignored.

        Any ``source_domain`` is checked, and the sources are pooled.
        """
        data = self.validate_domains(X, y, X_target, source_domain=source_domain)
        data = self._fit_scaler(data)
        kernelized = self.kernel != "linear"
        features = self._features(data, kernelized)
        weights = tca(features, data.X.shape[0], self.lam, self.n_components_, kernelized)
        self._set_components(features, weights)
        return self

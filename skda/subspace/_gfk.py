"""The geodesic flow kernel."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from scipy import linalg

from .._numeric.maps import FeatureMap, Scaling
from .._numeric.pca import principal_axes
from .._params import integer, one_of
from .._typing import Array, Data, Matrix
from ..base import _atomic_fit
from ._base import BaseProjection, resolve_components

_DEFAULT_DIMENSION = 20
_MAX_SDM_DIMENSION = 100


def geodesic_flow_root(source: Array, target: Array) -> Array:
    """``R`` of shape (d, 2k) such that ``R R'`` is the mean projector along the geodesic.

    ``source`` and ``target`` are orthonormal bases of shape (d, k).
    """
    U, cosines, Vt = linalg.svd(source.T @ target)
    A = source @ U
    B = target @ Vt.T - A * cosines
    sines = np.linalg.norm(B, axis=0)
    B = B / np.where(sines < 1e-7, np.inf, sines)
    angles = np.arctan2(sines, cosines)

    # Each pair (A_i, B_i) has the 2 x 2 block [[l1, l2], [l2, l3]], whose trace is 1.
    ratio = np.sinc(2 * angles / np.pi)
    l1, l2, l3 = (1 + ratio) / 2, angles * np.sinc(angles / np.pi) ** 2 / 2, (1 - ratio) / 2
    # Its Cholesky factor; l1 is at least 1/2.
    first = (A * l1 + B * l2) / np.sqrt(l1)
    second = B * np.sqrt(np.maximum(l3 - l2**2 / l1, 0))
    # Turning back by U' removes the arbitrary choices that the SVD makes for equal angles.
    return np.hstack([first @ U.T, second @ U.T])


def subspace_disagreement(source: Array, target: Array, joint: Array) -> Array:
    """For each dimension, the mean sine of the two largest angles to the joint subspace."""
    overlaps = [basis.T @ joint for basis in (source, target)]
    cosines = [
        [linalg.svdvals(overlap[:k, :k])[-1] for overlap in overlaps]
        for k in range(1, min(min(overlap.shape) for overlap in overlaps) + 1)
    ]
    return np.sqrt(np.maximum(1 - np.square(cosines), 0)).mean(axis=1)


def gfk(parts: Sequence[Matrix], k: int, by_disagreement: bool, solver: str) -> Array:
    """The root of the kernel between the first and the last of ``parts``, of dimension <= k."""

    def basis(rows: Sequence[Matrix]) -> Array:
        return principal_axes(rows, Scaling.fit(rows), k, solver)[1]

    source, target = basis(parts[:1]), basis(parts[-1:])
    k = min(source.shape[1], target.shape[1])
    if by_disagreement:
        # The paper takes the first dimension at which the measure is 1. It only gets near.
        apart = np.flatnonzero(subspace_disagreement(source, target, basis(parts)) > 0.99)
        k = apart[0] + 1 if len(apart) else k
    return geodesic_flow_root(source[:, :k], target[:, :k])


class GFK(BaseProjection):
    """Geodesic flow kernel: average over all subspaces between the source's and the target's.

    The output has ``2 * n_components_`` columns. With ``normalize=False`` their inner product
    is the kernel of the centred rows.

    Parameters
    ----------
    n_components : int, "auto" or "sdm", default="auto"
        The dimension of each domain's principal subspace. "auto" is 20, or as many as the data
        allow. "sdm" takes the first dimension, up to 100, at which the subspace disagreement
        measure passes 0.99.
    normalize : bool or "auto", default="auto"
        Scale output rows to unit length. "auto" does so from 16 output columns on.
    solver : {"auto", "exact", "scalable"}, default="auto"
        "scalable" finds the same subspaces by iteration, without a covariance matrix. "auto"
        does so beyond 2,048 features.

    Attributes
    ----------
    n_components_ : int
        The dimension used, which is never more than either domain's rank.

    References
    ----------
    Gong, Shi, Sha, Grauman. Geodesic flow kernel for unsupervised domain adaptation. 2012.

    Examples
    --------
    >>> from skda import GFK
    >>> from skda.datasets import load_shifted_digits
    >>> Xs, ys, Xt, yt = load_shifted_digits(return_X_y=True)
    >>> GFK(n_components=10).fit(Xs, X_target=Xt).transform(Xt).shape
    (898, 20)
    """

    _rules = {"n_components": integer(1) | one_of("auto", "sdm")}

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        normalize: bool | str = "auto",
        solver: str = "auto",
    ) -> None:
        self.n_components = n_components
        self.normalize = normalize
        self.solver = solver

    @_atomic_fit
    def fit(self, X: Data, y: Data = None, X_target: Data = None) -> Self:
        """Learn the kernel from the source ``X`` and ``X_target``. ``y`` is ignored."""
        parts = self._check_domains(X, y, X_target).parts
        sdm = self.n_components == "sdm"
        limit = min(parts[0].shape[1], *(part.shape[0] - 1 for part in parts))
        default = _MAX_SDM_DIMENSION if sdm else _DEFAULT_DIMENSION
        root = gfk(parts, resolve_components(self.n_components, default, limit), sdm, self.solver)
        self.n_components_ = root.shape[1] // 2
        self._set_projection(FeatureMap(Scaling(Scaling.fit(parts).center)), root)
        return self

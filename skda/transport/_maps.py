"""Maps from centred target rows to centred source rows. They hold only arrays."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import linalg
from scipy.special import softmax
from sklearn.metrics.pairwise import euclidean_distances

from .._core.domains import Domain, sample_domain
from .._core.extras import require
from .._core.numeric.blocks import dense, require_memory, row_blocks
from .._core.saving import Saved
from .._core.typing import Array

_MAX_STEPS = 2000
_LEAST_RIDGE = 1e-14
#: Rows farther apart than this many times the blur would underflow in Sinkhorn's kernel.
_MAX_EXPONENT = 200.0
_EASY_EXPONENT = 100.0
#: The part of the mass that a plan may put on the wrong rows.
_MAX_MISSED = 0.01


def _weights(rows: Domain) -> Array:
    weight = np.ones(len(rows)) if rows.weight is None else rows.weight
    return weight / weight.sum()


def _covariance(rows: Domain, mean: Array) -> Array:
    total = np.zeros((len(mean), len(mean)))
    weight = _weights(rows)
    for block in row_blocks(len(rows), len(mean)):
        Z = (dense(rows.X[block]) - mean) * np.sqrt(weight[block, None])
        total += Z.T @ Z
    return total


@dataclass(frozen=True)
class LinearMap(Saved):
    """The optimal map between Gaussians that have the domains' covariances."""

    matrix: Array

    @classmethod
    def fit(cls, source: Domain, target: Domain, means: tuple[Array, Array], reg: float) -> Self:
        """Find the symmetric ``A`` for which ``A Ct A = Cs``.

        With ``Ct = L L'``, it is ``inv(L)' sqrt(L' Cs L) inv(L)``. That takes one
        eigendecomposition, where the textbook's form with ``sqrt(Ct)`` takes two.
        """
        width = len(means[0])
        require_memory(width, 10, 'Reduce the features first, or use method="entropic".')
        Cs = _covariance(source, means[0])
        Ct = _covariance(target, means[1])
        unit = (np.trace(Cs) + np.trace(Ct)) / (2 * width) or 1.0
        # Without a least ridge, rounding could leave a singular covariance indefinite.
        ridge = max(reg, _LEAST_RIDGE * width)
        for covariance in Cs, Ct:
            covariance /= unit
            covariance.flat[:: width + 1] += ridge
        L = np.linalg.cholesky(Ct)
        values, vectors = np.linalg.eigh(L.T @ Cs @ L)
        vectors *= values.clip(0) ** 0.25
        root = linalg.solve_triangular(L.T, vectors, check_finite=False)
        return cls(root @ root.T)

    @property
    def width(self) -> int:
        return len(self.matrix)

    def __call__(self, Z: Array) -> Array:
        return Z @ self.matrix


@dataclass(frozen=True)
class EntropicMap(Saved):
    """Each row goes to the mean of the source rows that the entropic plan would pair it with.

    The plan's potential on a sample of the source defines that for any row (Pooladian and
    Niles-Weed 2021).
    """

    anchors: Array
    potential: Array
    blur: float

    @classmethod
    def fit(
        cls,
        source: Domain,
        target: Domain,
        means: tuple[Array, Array],
        reg: float,
        max_rows: int,
        rng: np.random.Generator,
    ) -> Self:
        source, target = (sample_domain(rows, max_rows, rng, None) for rows in (source, target))
        require_memory(max(len(source), len(target)), 4, "Lower max_rows.")
        anchors = dense(source.X) - means[0]
        costs = euclidean_distances(dense(target.X) - means[1], anchors, squared=True)
        blur = reg * (costs.mean() or 1.0)
        # Taking a constant off a row or a column of the costs changes only the potentials.
        costs = (costs - costs.min(axis=1, keepdims=True)) / blur
        least = costs.min(axis=0)
        costs -= least
        masses = (_weights(target), _weights(source))
        potentials = (0.0, 0.0)
        # A sharp plan converges slowly, and its kernel underflows. So it is approached in stages
        # of less and less blur, each on the costs that the last one's potentials leave.
        stages = max(0, math.ceil(math.log(max(costs.max(), 1.0) / _EASY_EXPONENT, 4)))
        for factor in 4.0 ** np.arange(stages, -1, -1):
            left = (costs - np.reshape(potentials[0], (-1, 1)) - potentials[1]) / factor
            plan, log = require("ot", "transport").sinkhorn(
                *masses,
                np.minimum(left, _MAX_EXPONENT),
                1.0,
                numItermax=_MAX_STEPS,
                stopThr=1e-6,
                log=True,
                warn=False,
            )
            u, v = (factor * np.log(log[key]) for key in "uv")
            potentials = potentials[0] + u, potentials[1] + v
        missed = np.abs(plan.sum(axis=0) - masses[1]).sum() / 2
        if not missed <= _MAX_MISSED:
            raise ValueError(
                f"reg={reg} is too small for these rows: the plan misses {missed:.0%} of the "
                'source\'s mass. Raise it, or use method="linear".'
            )
        return cls(anchors, potentials[1] + least, blur)

    @property
    def width(self) -> int:
        return 4 * max(self.anchors.shape)

    def __call__(self, Z: Array) -> Array:
        closeness = (2 * Z @ self.anchors.T - np.sum(self.anchors**2, axis=1)) / self.blur
        return softmax(closeness + self.potential, axis=1) @ self.anchors

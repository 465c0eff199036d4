"""What a few labels say about the blend's mistakes on the target.

The residuals are explained by an offset; by steps along the clues (the slope is off, aligning was
right, one learner was); and by a smooth function of the row. That is Bayesian linear regression,
averaged over a grid of scales, so that the labels also say how much of each there is.
"""

from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np
from scipy import linalg
from scipy.special import softmax
from sklearn.metrics.pairwise import euclidean_distances

from ..._core.numeric.blocks import spaced_rows
from ..._core.typing import Array
from .._correction import Clues

_MAX_LANDMARKS = 100
#: Prior deviations: of the slope, of the step towards aligning, and of that towards a learner.
_SLOPE, _ALIGNING, _DISSENT = 0.1, 0.25, 0.8
#: The scales that are tried. Offsets and noise are multiples of the expected error, and the smooth
#: function is one of the noise.
_OFFSETS, _NOISES, _LOCALS = (0.15, 0.7, 3.0), np.geomspace(0.3, 100, 18), (0.0, 0.6, 1.5)
#: The smooth function's inverse length, where the target's rows have unit variance.
_REACH = 0.8


def _likeness(A: Array, B: Array) -> Array:
    if not A.shape[1]:
        return np.zeros((len(A), len(B)))
    return np.exp(-euclidean_distances(A, B, squared=True))


@dataclass(frozen=True)
class ValueCorrection:
    offset: float
    steps: Array
    landmarks: Array
    local: Array
    reach: float

    def __call__(self, clues: Clues) -> Array:
        """The corrected values, as one column."""
        local = _likeness(self.reach * clues.places, self.reach * self.landmarks) @ self.local
        return clues.logits + clues.steps @ self.steps + (self.offset + local)[:, None]

    @classmethod
    def fit(
        cls, clues: Clues, y: Array, sample: Clues, error: float, knows_mean: bool
    ) -> tuple[Self, Array]:
        """The mean correction, and each row's residual under one that lacks its label.

        All but the offset are centred on the ``sample`` of the target, and so keep its mean.
        """
        landmarks, reach = clues.places[spaced_rows(len(y), _MAX_LANDMARKS)], _REACH
        ours, theirs = (
            _likeness(reach * rows.places, reach * landmarks) for rows in (clues, sample)
        )
        values, vectors = linalg.eigh(_likeness(reach * landmarks, reach * landmarks))
        whiten = vectors[:, values > 1e-3] / np.sqrt(values[values > 1e-3])
        raw = np.c_[clues.steps[:, 0], ours]
        middle = np.r_[sample.steps[:, 0].mean(axis=0), theirs.mean(axis=0)]
        n_steps, residuals = clues.steps.shape[2], y - clues.logits[:, 0]
        scaling = linalg.block_diag(
            np.diag([_SLOPE, _ALIGNING, *[_DISSENT] * (n_steps - 2)]), whiten
        )
        F = np.c_[np.ones(len(y)), (raw - middle) @ scaling]

        fits = []
        for offset, noise, local in product([0.0] if knows_mean else _OFFSETS, _NOISES, _LOCALS):
            scales = np.r_[
                offset * error, np.ones(n_steps), np.full(whiten.shape[1], local * noise * error)
            ]
            coef, evidence, left_out, surprise = _regress(F * scales, residuals, noise * error)
            prior = -2 * np.log1p(np.log(noise) ** 2)
            fits.append((coef * scales, evidence + prior, left_out, surprise))
        coefs, evidences, left_outs, surprises = map(np.array, zip(*fits, strict=True))
        coef = softmax(evidences) @ coefs
        held_out = np.sum(softmax(evidences[:, None] + surprises, axis=0) * left_outs, axis=0)
        weights = scaling @ coef[1:]
        offset = float(coef[0] - middle @ weights)
        return cls(offset, weights[:n_steps], landmarks, weights[n_steps:], reach), held_out


def _regress(F: Array, y: Array, noise: float) -> tuple[Array, float, Array, Array]:
    """Bayesian regression with coefficients of unit variance.

    Returns their mean, the log evidence, and each row's residual and negative log density given
    the other rows.
    """
    root = np.linalg.cholesky(F.T @ F / noise**2 + np.eye(F.shape[1]))
    half = np.linalg.solve(root, F.T / noise)
    coef, own_say = np.linalg.solve(root.T, half @ y / noise), np.sum(half**2, axis=0)
    residuals, rest = y - F @ coef, np.maximum(1 - own_say, 1e-12)
    evidence = (
        -y @ residuals / noise**2 / 2 - np.log(root.diagonal()).sum() - len(y) * np.log(noise)
    )
    surprise = residuals**2 / rest / noise**2 / 2 + np.log(noise / np.sqrt(rest))
    return coef, evidence, residuals / rest, surprise

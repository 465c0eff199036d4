"""What a few labels say about the ensemble's mistakes on the target.

The logits get three kinds of term, each an explanation of the shift: an offset for each class
(other shares); a step towards or away from each kind of member (aligning was right, the linear
model was, all were too sure); and a local term (this kind of row is different here). The labels
weigh them, under priors that prefer no change. No member is refitted.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import linalg, optimize
from scipy.special import log_softmax, softmax
from sklearn.utils.extmath import safe_sparse_dot

from .._core.numeric.blocks import spaced_rows, stack_rows
from .._core.numeric.linalg import one_blas_thread
from .._core.typing import Array, Matrix

#: The offsets' prior is Student's t: shares are mostly alike, and sometimes far apart.
_FREEDOM = 3
_MAX_LANDMARKS = 100
#: Up to this many distinct rows, each is left out by itself.
_MAX_FOLDS = 20


@dataclass(frozen=True)
class Clues:
    """What the ensemble makes of some rows."""

    #: Of shape (rows, classes).
    logits: Array
    #: Of shape (rows, classes, explanations), in units of their prior deviations.
    steps: Array
    #: Rows of unit length, whose inner product says how alike two rows are.
    places: Matrix

    def __len__(self) -> int:
        return len(self.logits)

    def __getitem__(self, rows: Array | slice) -> "Clues":
        return Clues(self.logits[rows], self.steps[rows], self.places[rows])

    def __add__(self, other: "Clues") -> "Clues":
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return Clues(*(stack_rows(pair) for pair in pairs))


@dataclass(frozen=True)
class Prior:
    """Scales, in log-odds, of the classes' offsets and of the local term."""

    offsets: float
    local: float


@dataclass(frozen=True)
class Correction:
    offsets: Array
    steps: Array
    landmarks: Matrix
    local: Array

    def __call__(self, clues: Clues) -> Array:
        """The corrected probabilities."""
        local = _likeness(clues.places, self.landmarks) @ self.local
        return softmax(clues.logits + self.offsets + clues.steps @ self.steps + local, axis=1)

    @classmethod
    def fit(cls, clues: Clues, y: Array, groups: Array, prior: Prior) -> tuple[Self, Array]:
        """The likeliest correction, and each row's probabilities by one that lacks its group.

        The fits are independent, and share one call of the optimiser for speed.
        """
        landmarks = clues.places[spaced_rows(len(y), _MAX_LANDMARKS)]
        values, vectors = linalg.eigh(_likeness(landmarks, landmarks))
        kept = values > 1e-3
        whiten = prior.local * vectors[:, kept] / np.sqrt(values[kept])
        basis = _likeness(clues.places, landmarks) @ whiten
        fold = groups % _MAX_FOLDS
        n_fits, (_, n_classes, n_steps) = fold.max() + 2, clues.steps.shape
        # The last fit has every row.
        used = (np.arange(n_fits)[:, None] != fold)[..., None]
        Y, steps = np.eye(n_classes)[y], clues.steps.reshape(-1, n_steps).astype(np.float64)

        def parts(theta: Array) -> tuple[Array, Array, Array]:
            offsets, weights, local = np.split(
                theta.reshape(n_fits, -1), [n_classes, n_classes + n_steps], axis=1
            )
            return offsets, weights, local.reshape(n_fits, basis.shape[1], n_classes)

        def log_probabilities(theta: Array) -> Array:
            offsets, weights, local = parts(theta)
            change = prior.offsets * offsets[:, None] + (weights @ steps.T).reshape(
                n_fits, *Y.shape
            )
            return log_softmax(clues.logits + change + basis @ local, axis=2)

        def loss(theta: Array) -> tuple[float, Array]:
            (offsets, weights, local), log_p = parts(theta), log_probabilities(theta)
            residual = used * (np.exp(log_p) - Y)
            size = _FREEDOM + np.sum(offsets**2, axis=1, keepdims=True) / (n_classes - 1)
            penalty = (_FREEDOM + 1) * (n_classes - 1) * np.log(size / _FREEDOM).sum()
            penalty += np.sum(weights**2) + np.sum(local**2)
            gradients = [
                prior.offsets * residual.sum(axis=1) + (_FREEDOM + 1) * offsets / size,
                residual.reshape(n_fits, -1) @ steps + weights,
                (basis.T @ residual + local).reshape(n_fits, -1),
            ]
            return penalty / 2 - np.sum(used * Y * log_p), np.hstack(gradients).ravel()

        start = np.zeros(n_fits * (n_classes + n_steps + basis.shape[1] * n_classes))
        # L-BFGS-B alternates between numpy's and scipy's BLAS, on tiny arrays.
        with one_blas_thread():
            theta = optimize.minimize(loss, start, jac=True, method="L-BFGS-B", tol=1e-7).x
        offsets, weights, local = (part[-1] for part in parts(theta))
        held_out = np.exp(log_probabilities(theta)[fold, np.arange(len(y))])
        return cls(prior.offsets * offsets, weights, landmarks, whiten @ local), held_out


def _likeness(A: Matrix, B: Matrix) -> Array:
    return safe_sparse_dot(A, B.T, dense_output=True).astype(np.float64)

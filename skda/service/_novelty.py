"""Target rows of no source class: how familiar each row is, and classes that labels add.

A fitted model keeps no target rows for this. It keeps landmarks, each the mean of a few
neighbouring rows, with what is known of those.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.special import softmax
from sklearn.cluster import kmeans_plusplus
from sklearn.metrics import pairwise_distances_argmin_min
from sklearn.metrics.pairwise import euclidean_distances

from .._core.numeric.blocks import map_rows, stored_width, unit_rows
from .._core.numeric.subspaces import leading_axes
from .._core.saving import Saved
from .._core.typing import Array, Matrix
from .._stats.sampling import fixed_sample
from .._stats.source_classes import RowScaler
from ._familiarity import MAX_ROWS, N_NEIGHBORS, most_similar
from ._model import Reading

_N_COMPONENTS = 48
_N_STEPS = 6


@dataclass(frozen=True)
class Embedding(Saved):
    """The leading principal components of scaled rows, which are close where cases are alike."""

    scaler: RowScaler
    axes: Array
    center: Array

    @classmethod
    def fit(cls, X: Matrix, source: Matrix | None) -> Self:
        """Find the axes of a target's filled rows. Any source helps to scale the columns."""
        X = X[fixed_sample(X.shape[0], MAX_ROWS)]
        scaler = RowScaler.fit([X] if source is None else [source, X])
        rows = scaler(X)
        width = X.shape[1]
        axes = np.eye(width) if width <= _N_COMPONENTS else leading_axes(rows, _N_COMPONENTS)
        return cls(scaler, axes.astype(np.float32), (rows @ axes).mean(axis=0))

    def __call__(self, rows: Reading) -> Array:
        X = rows.filled
        width = max(stored_width(rows.filled), self.axes.shape[1])
        Z = map_rows(lambda block: self.scaler(block) @ self.axes, X, width) - self.center
        return unit_rows(Z) if self.scaler.rows.unit else Z


@dataclass(frozen=True)
class NewClasses(Saved):
    """Linear discriminant analysis of the source's classes, and then of those that labels added."""

    whiten: Array
    centers: Array
    #: Over 1 by as much as a centre is uncertain.
    variances: Array
    log_priors: Array
    n_known: int

    def __call__(self, positions: Array) -> Array:
        """Return the probability of each new class."""
        squares = euclidean_distances(positions @ self.whiten, self.centers, squared=True)
        spread = squares / self.variances + self.centers.shape[1] * np.log(self.variances)
        return softmax(self.log_priors - spread / 2, axis=1)[:, self.n_known :]

    def extend(self, P: Array, positions: Array) -> Array:
        """Return the probabilities of all classes.

        ``P`` holds those of the source's, given that the row has one of them.
        """
        new = self(positions)
        return np.c_[(1 - new.sum(axis=1, keepdims=True)).clip(0) * P, new]


@dataclass(frozen=True)
class Landmarks(Saved):
    """Means of a few neighbouring target rows, which stand in for them."""

    #: This gives the position of each row.
    locate: Embedding
    #: Each landmark has its position, the number of rows that it stands for, and their mean
    #: familiarity and class probabilities.
    points: Array
    sizes: Array
    familiarity: Array
    P: Array
    #: Nearly every target row is so near to a landmark.
    radius: float
    #: This makes the positions' covariance within the predicted classes the identity.
    whiten: Array

    @classmethod
    def fit(cls, locate: Embedding, rows: Reading, familiarity: Array) -> Self:
        """Place landmarks among a batch's rows. Rows whose familiarity is NaN are left out."""
        known = np.flatnonzero(~np.isnan(familiarity))
        some = known[fixed_sample(len(known), MAX_ROWS)]
        return cls(locate, **cls._placed(locate(rows)[some], familiarity[some], rows.P[some]))

    @staticmethod
    def _placed(Z: Array, familiarity: Array, P: Array) -> dict[str, Any]:
        seeds = kmeans_plusplus(Z, max(1, len(Z) // N_NEIGHBORS), random_state=0)[0]
        near = most_similar(-euclidean_distances(seeds, Z))[0]
        points = Z[near].mean(axis=1)
        cells, distances = pairwise_distances_argmin_min(Z, points)
        residuals = Z - P @ (P.T @ Z / (P.sum(axis=0)[:, None] + 1e-9))
        within = residuals.T @ residuals / len(Z)
        within += (np.trace(within) / len(within) + 1e-9) * np.eye(len(within)) / 2
        return {
            "points": points,
            "sizes": np.bincount(cells, minlength=len(points)),
            "familiarity": np.median(familiarity[near], axis=1),
            "P": P[near].mean(axis=1),
            "radius": float(distances.max()) + 1e-9,
            "whiten": np.linalg.inv(np.linalg.cholesky(within)).T,
        }

    def cells(self, positions: Array) -> Array:
        return pairwise_distances_argmin_min(positions, self.points)[0]

    def score(self, positions: Array) -> Array:
        """Return the nearest landmark's familiarity, or a value under 1 for a row that is far from
        them all.
        """
        cells, distances = pairwise_distances_argmin_min(positions, self.points)
        return np.minimum(self.familiarity[cells], self.radius / distances.clip(1e-12))

    def blur(self, positions: Array, is_new: Array) -> Array:
        """Replace each position by its nearest landmark's, since a position would give its row
        away.

        A new class may have no landmark. Its rows are rounded to a class's own spread.
        """
        rounded = np.round(positions @ self.whiten) @ np.linalg.inv(self.whiten)
        return np.where(is_new[:, None], rounded, self.points[self.cells(positions)])

    def with_known_rows(self, positions: Array) -> Self:
        """Return a copy in which the landmarks of these rows, whose classes are known, are no
        longer taken for new.
        """
        familiarity = self.familiarity.copy()
        cells = self.cells(positions)
        familiarity[cells] = familiarity[cells].clip(1)
        return replace(self, familiarity=familiarity)

    def new_classes(self, positions: Array, y: Array, n_classes: int) -> NewClasses:
        """Fit the added classes to labelled rows, by EM over the landmarks.

        Codes past the source's are of new classes.
        """
        n_known = self.P.shape[1]
        points = self.points @ self.whiten
        Y = np.eye(n_classes)[y]
        R = np.c_[self.P, np.zeros((len(points), n_classes - n_known))]
        shares = Y.sum(axis=0) + self.sizes @ R / self.sizes.sum() * n_known + 1e-9
        for _ in range(_N_STEPS):
            counts = self.sizes @ R + Y.sum(axis=0) + 1e-9
            centers = ((R.T * self.sizes) @ points + Y.T @ positions @ self.whiten) / counts[
                :, None
            ]
            model = NewClasses(self.whiten, centers, 1 + 1 / counts, np.log(shares), n_known)
            R = model.extend(self.P, self.points)
        return model


@dataclass(frozen=True)
class Novelty(Saved):
    """A batch's landmarks, and the classes that labels added among them."""

    landmarks: Landmarks
    #: The landmark of each row of the batch's sample.
    cells: Array
    new_classes: NewClasses | None = None

    @property
    def n_classes(self) -> int:
        return (
            self.landmarks.P.shape[1] if self.new_classes is None else len(self.new_classes.centers)
        )

    def locate(self, rows: Reading) -> Array:
        return self.landmarks.locate(rows)

    def extend_sample(self, P: Array) -> Array:
        """Return the sample's probabilities of all classes, given those of the source's."""
        if self.new_classes is None:
            return P
        return self.new_classes.extend(P, self.landmarks.points[self.cells])

    def familiarity(self, rows: Reading) -> Array:
        """Return each row's familiarity. A row that probably has an added class is familiar."""
        positions = self.locate(rows)
        familiarity = self.landmarks.score(positions)
        if self.new_classes is None:
            return familiarity
        return np.maximum(familiarity, 2 * self.new_classes(positions).sum(axis=1))

    def unfamiliar_share(self) -> float:
        """Return the part of the batch that may be of classes which the model does not know."""
        is_new = self.landmarks.familiarity < 1
        if self.new_classes is not None:
            is_new &= self.new_classes(self.landmarks.points).sum(axis=1) < 0.5
        return float(np.mean(is_new[self.cells]))

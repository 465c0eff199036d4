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
from sklearn.metrics.pairwise import cosine_similarity, euclidean_distances

from .._core.clusters import relevance_for_classes
from .._core.domains import Domain
from .._core.numeric.blocks import dense, map_rows, stored_width, unit_rows
from .._core.numeric.maps import Block, inner_products, squared_norms, weighted_sums
from .._core.numeric.subspaces import principal_axes
from .._core.saving import Saved
from .._core.shift_model import MAX_SOURCE_ROWS, RowScaler, Shift, fixed_sample
from .._core.typing import Array, Matrix
from . import _defaults as defaults
from ._drift import familiarity_by_distance

MAX_ROWS, _CLEARLY = 1500, 1.1
_N_COMPONENTS, _N_NEIGHBORS, _N_STEPS = 48, 5, 6


def _nearest(similarity: Array) -> tuple[Array, Array]:
    """Each row's most similar columns, and its mean similarity to them."""
    k = min(_N_NEIGHBORS, similarity.shape[1])
    columns = np.argpartition(-similarity, k - 1, axis=1)[:, :k]
    return columns, np.take_along_axis(similarity, columns, axis=1).mean(axis=1).clip(1e-3)


def _cosines(A: Block, a: Array, B: Block, b: Array) -> Array:
    """Between the rows of ``A - a`` and those of ``B - b``."""
    (A_a, A_b), (B_a, B_b) = ((rows @ np.c_[a, b]).T for rows in (A, B))
    sizes = squared_norms(A) - 2 * A_a + a @ a, squared_norms(B) - 2 * B_b + b @ b
    products = inner_products(A, B) - A_b[:, None] - B_a + a @ b
    return products / np.sqrt(np.outer(*(size.clip(1e-12) for size in sizes)))


def _familiarity_by_angles(shift: Shift, source: Domain, X_target: Matrix) -> Array:
    """For wide rows that form clusters, which may have drifted. Under 1, a row is taken for new.

    A familiar row is about as near to the source as to its own neighbours, and its scores point
    at a class. That is averaged over the neighbour graph, and set against the median row's, so
    fewer than half of the rows may be new.
    """
    classes, source = shift.source, source.take(fixed_sample(len(source), MAX_SOURCE_ROWS))
    S, T = classes.scaler(source.X), classes.scaler(X_target)
    n = T.shape[0]
    # The target's origin is where the source's would be after the drift.
    center = weighted_sums(T, np.full((n, 1), 1 / n))[:, 0] - classes.centers @ shift.shares
    among = _cosines(T, center, T, center)
    nearness = (
        _nearest(_cosines(T, center, S, classes.origin))[1] / _nearest(among - 2 * np.eye(n))[1]
    )

    whiten, Z = np.linalg.inv(np.linalg.cholesky(classes.within)).T, classes.scores(X_target)
    Z += shift.shares @ classes.means - Z.mean(axis=0)
    angles = cosine_similarity(Z @ whiten, classes.means @ whiten)
    values, graph = (
        nearness * angles[np.arange(n), shift.predict_proba(X_target).argmax(axis=1)],
        _nearest(among)[0],
    )
    for _ in range(_N_STEPS):
        values = values[graph].mean(axis=1)
    return values / max(np.median(values), 1e-12) / defaults.LEAST_FAMILIARITY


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
        """The probability of each new class."""
        squares = euclidean_distances(positions @ self.whiten, self.centers, squared=True)
        spread = squares / self.variances + self.centers.shape[1] * np.log(self.variances)
        return softmax(self.log_priors - spread / 2, axis=1)[:, self.n_known :]

    def extend(self, P: Array, positions: Array) -> Array:
        """Probabilities of all classes, from those given that a row is of the source's."""
        new = self(positions)
        return np.c_[(1 - new.sum(axis=1, keepdims=True)).clip(0) * P, new]


@dataclass(frozen=True)
class Landmarks(Saved):
    scaler: RowScaler
    axes: Array
    center: Array
    #: Of each landmark: its position, the rows that it stands for, and their mean familiarity and
    #: class probabilities.
    points: Array
    sizes: Array
    familiarity: Array
    P: Array
    #: Nearly every target row is so near to a landmark.
    radius: float
    #: Makes the positions' covariance within the predicted classes the identity.
    whiten: Array

    @classmethod
    def fit(cls, scaler: RowScaler, X: Matrix, familiarity: Array, P: Array) -> Self:
        axes = (
            np.eye(X.shape[1])
            if X.shape[1] <= _N_COMPONENTS
            else principal_axes([scaler.scale_columns(X)], scaler.rows, _N_COMPONENTS, "scalable")[
                1
            ]
        )
        Z = scaler(X) @ axes
        center = Z.mean(axis=0)
        Z = unit_rows(Z - center) if scaler.rows.unit else Z - center
        return cls(scaler, axes, center, **cls._placed(Z, familiarity, P))

    def for_target(self, X: Matrix, familiarity: Array, P: Array) -> Self:
        """For other rows. A position means what it did, so earlier labels keep theirs."""
        rows = fixed_sample(len(P), MAX_ROWS)
        return replace(self, **self._placed(self.locate(X[rows]), familiarity[rows], P[rows]))

    @staticmethod
    def _placed(Z: Array, familiarity: Array, P: Array) -> dict[str, Any]:
        seeds = kmeans_plusplus(Z, max(1, len(Z) // _N_NEIGHBORS), random_state=0)[0]
        near = _nearest(-euclidean_distances(seeds, Z))[0]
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

    def locate(self, X: Matrix) -> Array:
        """The positions of imputed rows."""
        width = max(stored_width(X), self.axes.shape[1])
        Z = map_rows(lambda rows: self.scaler(rows) @ self.axes, X, width) - self.center
        return unit_rows(Z) if self.scaler.rows.unit else Z

    def cells(self, positions: Array) -> Array:
        return pairwise_distances_argmin_min(positions, self.points)[0]

    def score(self, positions: Array) -> Array:
        """The nearest landmark's familiarity; under 1 for a row that is far from them all."""
        cells, distances = pairwise_distances_argmin_min(positions, self.points)
        return np.minimum(self.familiarity[cells], self.radius / distances.clip(1e-12))

    def blur(self, positions: Array, is_new: Array) -> Array:
        """A position gives its row away, so the nearest landmark stands in for it.

        A new class may have no landmark. Its rows are rounded to a class's own spread.
        """
        rounded = np.round(positions @ self.whiten) @ np.linalg.inv(self.whiten)
        return np.where(is_new[:, None], rounded, self.points[self.cells(positions)])

    def vouched(self, positions: Array) -> Self:
        """With the landmarks of these rows, whose classes are known, no longer taken for new."""
        familiarity, cells = self.familiarity.copy(), self.cells(positions)
        familiarity[cells] = familiarity[cells].clip(1)
        return replace(self, familiarity=familiarity)

    def new_classes(self, positions: Array, y: Array, n_classes: int) -> NewClasses:
        """By EM over the landmarks, from labelled rows. Codes past the source's are new classes."""
        n_known, points, Y = self.P.shape[1], self.points @ self.whiten, np.eye(n_classes)[y]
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


def find_new_classes(
    shift: Shift, source: Domain, X_target: Matrix, P: Array, has_clusters: bool
) -> tuple[Landmarks, Array]:
    """The landmarks of imputed target rows, whose probabilities are ``P``, and which are new."""
    scaler, rows = shift.source.scaler, fixed_sample(len(P), MAX_ROWS)
    if has_clusters and scaler.rows.unit:
        landmarks = Landmarks.fit(
            scaler, X_target[rows], _familiarity_by_angles(shift, source, X_target[rows]), P[rows]
        )
        return landmarks, landmarks.score(landmarks.locate(X_target)) < 1
    relevance = relevance_for_classes(source)
    values = familiarity_by_distance(source.X, X_target, relevance)
    if has_clusters:
        # Clusters move whole, by the gap of the median row from its class.
        means = np.array([dense(source.X[source.y == c]).mean(axis=0) for c in range(P.shape[1])])
        moved = dense(X_target) - np.median(dense(X_target) - means[P.argmax(axis=1)], axis=0)
        aligned = familiarity_by_distance(source.X, moved, relevance)
        # New rows pull that gap too, so it counts only if it clearly brings most rows nearer.
        values = aligned if np.median(aligned) > _CLEARLY * np.median(values) else values
    return Landmarks.fit(scaler, X_target[rows], values[rows], P[rows]), values < 1

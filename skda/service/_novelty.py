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
from sklearn.neighbors import NearestNeighbors

from .._core.domains import Domain
from .._core.numeric.blocks import dense, map_rows, spaced_rows, stored_width, unit_rows
from .._core.numeric.maps import Block, inner_products, squared_norms, weighted_sums
from .._core.numeric.subspaces import leading_axes
from .._core.saving import Saved
from .._core.typing import Array, Matrix
from .._stats import gaussian
from .._stats.clusters import evidence_from_features, relevance_for_classes
from .._stats.sampling import fixed_sample
from .._stats.scaling import MIN_ROWS_TO_ALIGN, Standardize, alignment, wants_unit_rows
from .._stats.source_classes import RowScaler, SourceClasses
from .._tables.reader import TableReader
from ._reference import LinearScores, Reading

MAX_ROWS, _CLEARLY = 1500, 1.1
_N_COMPONENTS, _N_NEIGHBORS, _N_STEPS = 48, 5, 6
#: A cluster is taken for a new class under these parts of the median row's nearness to the source,
#: and of its reach towards a class. Lower values miss new classes, and higher ones flag classes
#: that have only drifted.
_LEAST_FAMILIARITY = (0.65, 0.55)
#: From this separation on, the source's classes are clusters.
_APART = 0.6


def _nearest(similarity: Array) -> tuple[Array, Array]:
    """Return each row's most similar columns, and its mean similarity to them."""
    k = min(_N_NEIGHBORS, similarity.shape[1])
    columns = np.argpartition(-similarity, k - 1, axis=1)[:, :k]
    return columns, np.take_along_axis(similarity, columns, axis=1).mean(axis=1).clip(1e-3)


def _cosines(A: Block, a: Array, B: Block, b: Array) -> Array:
    """Return the cosines between the rows of ``A - a`` and those of ``B - b``."""
    (A_a, A_b), (B_a, B_b) = ((rows @ np.c_[a, b]).T for rows in (A, B))
    sizes = squared_norms(A) - 2 * A_a + a @ a, squared_norms(B) - 2 * B_b + b @ b
    products = inner_products(A, B) - A_b[:, None] - B_a + a @ b
    return products / np.sqrt(np.outer(*(size.clip(1e-12) for size in sizes)))


def _familiarity_by_angles(source: Domain, X: Matrix, P: Array, shares: Array) -> Array:
    """Return the familiarity of wide rows that form clusters, which may have drifted.

    A familiar row is about as near to the source as to its own neighbours, and its scores reach
    out towards a class. That is averaged over the neighbour graph, and set against the median
    row's, so fewer than half of the rows may be new.
    """
    classes = SourceClasses.fit(source, X)
    S, T, n = (
        classes.scaler(source.X[fixed_sample(len(source), MAX_ROWS)]),
        classes.scaler(X),
        len(P),
    )
    # The target's origin is where the source's would be after the drift.
    center = weighted_sums(T, np.full((n, 1), 1 / n))[:, 0] - classes.centers @ shares
    among = _cosines(T, center, T, center)
    across = _cosines(T, center, S, classes.origin)
    nearness = _nearest(across)[1] / _nearest(among - 2 * np.eye(n))[1]

    whiten, Z = np.linalg.inv(np.linalg.cholesky(classes.within)).T, classes.scores(X)
    Z, means = (Z + shares @ classes.means - Z.mean(axis=0)) @ whiten, classes.means @ whiten
    best, graph = P.argmax(axis=1), _nearest(among)[0]
    angles = cosine_similarity(Z, means)[np.arange(n), best]
    reach = np.sum(Z * means[best], axis=1) / np.sum(means[best] ** 2, axis=1).clip(1e-12)
    values = np.c_[nearness * angles, reach]
    for _ in range(_N_STEPS):
        values = values[graph].mean(axis=1)
    return np.min(values / np.median(values, axis=0).clip(1e-12) / _LEAST_FAMILIARITY, axis=1)


def familiarity_by_distance(source: Matrix, target: Matrix, relevance: Array) -> Array:
    """Return how near each target row is to the source. Under 1, it is out of distribution.

    Columns count by how much they say about the label, and a little if they do not. If most
    rows are unfamiliar the domain has drifted, and those count that alignment does not bring near.
    """
    if source.shape[0] < MIN_ROWS_TO_ALIGN:
        return np.ones(target.shape[0])
    columns = np.argsort(-relevance, kind="stable")[: gaussian.MAX_COLUMNS]
    source = dense(source[spaced_rows(source.shape[0], gaussian.MAX_ROWS)][:, columns])
    scaler = Standardize.pooling([source])
    source, target = (np.arcsinh(scaler.transform(A)) for A in (source, dense(target[:, columns])))
    importance = np.sqrt(relevance[columns] + (relevance[columns].mean() / 10 or 1.0))
    # Copies would make every source row look close to another.
    search = NearestNeighbors(n_neighbors=_N_NEIGHBORS, algorithm="brute")
    distinct = np.unique(source, axis=0) * importance
    if len(distinct) <= _N_NEIGHBORS:
        return np.ones(len(target))
    limit = np.quantile(search.fit(distinct).kneighbors()[0].mean(axis=1), gaussian.ORDINARY)

    def nearness(Z: Array) -> Array:
        return (limit + 1e-6) / search.kneighbors(Z * importance)[0].mean(axis=1).clip(1e-12)

    values = nearness(target)
    if np.mean(values < 1) > 0.5:
        return np.maximum(values, nearness(alignment(target, source).transform(target)))
    return values


def familiarity_of_target(
    source: Domain, rows: Reading, shares: Array, linear: LinearScores, reader: TableReader
) -> Array:
    """Return how familiar each target row is, from the filled source. Under 1, it may be new."""
    X, P, relevance = rows.filled, rows.P, relevance_for_classes(source)
    has_quantities = relevance @ reader.measured[: len(relevance)] >= relevance.sum() / 2
    is_apart = has_quantities and linear.separation > _APART
    if (
        wants_unit_rows("auto", X.shape[1])
        and len(P) >= MIN_ROWS_TO_ALIGN
        and (is_apart or evidence_from_features(source, np.random.default_rng(0)))
    ):
        some = fixed_sample(len(P), MAX_ROWS)
        values = np.full(len(P), np.nan)
        values[some] = _familiarity_by_angles(source, X[some], P[some], shares)
        return values
    values = familiarity_by_distance(source.X, X, relevance)
    if not is_apart or X.shape[1] > gaussian.MAX_COLUMNS:
        return values
    # Clusters move whole, by the gap of the median row from its class.
    means = np.array([dense(source.X[source.y == c]).mean(axis=0) for c in range(P.shape[1])])
    moved = dense(X) - np.median(dense(X) - means[P.argmax(axis=1)], axis=0)
    aligned = familiarity_by_distance(source.X, moved, relevance)
    # New rows pull that gap too, so it counts only if it clearly brings most rows nearer.
    return aligned if np.median(aligned) > _CLEARLY * np.median(values) else values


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
        rows, width = scaler(X), X.shape[1]
        axes = np.eye(width) if width <= _N_COMPONENTS else leading_axes(rows, _N_COMPONENTS)
        return cls(scaler, axes.astype(np.float32), (rows @ axes).mean(axis=0))

    def __call__(self, rows: Reading) -> Array:
        X, width = rows.filled, max(stored_width(rows.filled), self.axes.shape[1])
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
        familiarity, cells = self.familiarity.copy(), self.cells(positions)
        familiarity[cells] = familiarity[cells].clip(1)
        return replace(self, familiarity=familiarity)

    def new_classes(self, positions: Array, y: Array, n_classes: int) -> NewClasses:
        """Fit the added classes to labelled rows, by EM over the landmarks.

        Codes past the source's are of new classes.
        """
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

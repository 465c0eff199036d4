"""How familiar each target row is, judged while the source's rows are at hand."""

import numpy as np
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.neighbors import NearestNeighbors

from .._core.domains import Domain
from .._core.numeric.blocks import dense, spaced_rows
from .._core.numeric.maps import Block, inner_products, squared_norms, weighted_sums
from .._core.typing import Array, Matrix
from .._stats import gaussian
from .._stats.clusters import evidence_from_features, relevance_for_classes
from .._stats.sampling import fixed_sample
from .._stats.scaling import MIN_ROWS_TO_ALIGN, Standardize, alignment, wants_unit_rows
from .._stats.shift_model import Shift
from .._stats.source_classes import SourceClasses
from .._tables.reader import TableReader
from ._model import Reading
from ._reference import LinearScores

MAX_ROWS = 1500
N_NEIGHBORS = 5
_N_STEPS = 6
_CLEARLY = 1.1
#: A cluster is taken for a new class under these parts of the median row's nearness to the source,
#: and of its reach towards a class. Lower values miss new classes, and higher ones flag classes
#: that have only drifted.
_LEAST_FAMILIARITY = (0.65, 0.55)
#: From this separation on, the source's classes are clusters.
_APART = 0.6


def most_similar(similarity: Array) -> tuple[Array, Array]:
    """Return each row's most similar columns, and its mean similarity to them."""
    k = min(N_NEIGHBORS, similarity.shape[1])
    columns = np.argpartition(-similarity, k - 1, axis=1)[:, :k]
    return columns, np.take_along_axis(similarity, columns, axis=1).mean(axis=1).clip(1e-3)


def _cosines(A: Block, a: Array, B: Block, b: Array) -> Array:
    """Return the cosines between the rows of ``A - a`` and those of ``B - b``."""
    (A_a, A_b), (B_a, B_b) = ((rows @ np.c_[a, b]).T for rows in (A, B))
    sizes = squared_norms(A) - 2 * A_a + a @ a, squared_norms(B) - 2 * B_b + b @ b
    products = inner_products(A, B) - A_b[:, None] - B_a + a @ b
    return products / np.sqrt(np.outer(*(size.clip(1e-12) for size in sizes)))


def _familiarity_by_angles(source: Domain, X: Matrix, P: Array, known: Array | None) -> Array:
    """Return the familiarity of wide rows that form clusters, which may have drifted.

    A familiar row is about as near to the source as to its own neighbours, and its scores reach
    out towards a class. That is averaged over the neighbour graph, and set against the median
    row's, so fewer than half of the rows may be new.
    """
    classes = SourceClasses.fit(source, X)
    S = classes.scaler(source.X[fixed_sample(len(source), MAX_ROWS)])
    T = classes.scaler(X)
    n = len(P)
    # A model's own counts would take a new class for more of an old one, and the mixture does not.
    shares = known
    if shares is None:
        shares = Shift.fit(classes, X, None, np.arange(P.shape[1])).shares
    # The target's origin is where the source's would be after the drift.
    center = weighted_sums(T, np.full((n, 1), 1 / n))[:, 0] - classes.centers @ shares
    among = _cosines(T, center, T, center)
    across = _cosines(T, center, S, classes.origin)
    nearness = most_similar(across)[1] / most_similar(among - 2 * np.eye(n))[1]

    whiten = np.linalg.inv(np.linalg.cholesky(classes.within)).T
    Z = classes.scores(X)
    Z = (Z + shares @ classes.means - Z.mean(axis=0)) @ whiten
    means = classes.means @ whiten
    best = P.argmax(axis=1)
    graph = most_similar(among)[0]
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
    search = NearestNeighbors(n_neighbors=N_NEIGHBORS, algorithm="brute")
    distinct = np.unique(source, axis=0) * importance
    if len(distinct) <= N_NEIGHBORS:
        return np.ones(len(target))
    limit = np.quantile(search.fit(distinct).kneighbors()[0].mean(axis=1), gaussian.ORDINARY)

    def nearness(Z: Array) -> Array:
        return (limit + 1e-6) / search.kneighbors(Z * importance)[0].mean(axis=1).clip(1e-12)

    values = nearness(target)
    if np.mean(values < 1) > 0.5:
        return np.maximum(values, nearness(alignment(target, source).transform(target)))
    return values


def familiarity_of_target(
    source: Domain, rows: Reading, known: Array | None, linear: LinearScores, reader: TableReader
) -> Array:
    """Return how familiar each target row is, from the filled source. Under 1, it may be new."""
    X = rows.filled
    P = rows.P
    relevance = relevance_for_classes(source)
    has_quantities = relevance @ reader.measured[: len(relevance)] >= relevance.sum() / 2
    is_apart = has_quantities and linear.separation > _APART
    if (
        wants_unit_rows("auto", X.shape[1])
        and len(P) >= MIN_ROWS_TO_ALIGN
        and (is_apart or evidence_from_features(source, np.random.default_rng(0)))
    ):
        some = fixed_sample(len(P), MAX_ROWS)
        values = np.full(len(P), np.nan)
        values[some] = _familiarity_by_angles(source, X[some], P[some], known)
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

"""Class-wise bookkeeping: indicator matrices, the MMD factor, confident pseudo-labels."""

import numpy as np
from scipy import sparse

from ..typing import Array, Matrix


def one_hot(labels: Array, n_classes: int, weights: Array | None = None) -> Matrix:
    """Return a sparse indicator matrix, with ``weights`` for ones.

    A negative label gives an empty row.
    """
    known = labels >= 0
    values = np.ones(known.sum()) if weights is None else weights[known]
    entries = (values, labels[known], np.concatenate([[0], np.cumsum(known)]))
    return sparse.csr_matrix(entries, shape=(len(labels), n_classes))


def class_totals(labels: Array, n_classes: int, weights: Array | None = None) -> Array:
    """Return the number or the weight of the rows of each class.

    A negative label counts for none.
    """
    return np.bincount(labels + 1, weights, n_classes + 1)[1:]


def mmd_factor(
    source: Array,
    target: Array,
    n_classes: int,
    marginal: float = 1.0,
    conditional: float = 1.0,
    weights: Array | None = None,
) -> Matrix:
    """Return the sparse factor ``E`` of the MMD matrix ``M = E @ E.T``, scaled so that ``|M|_F =
    1``.

    Column 0 is 1/ns on source rows and -1/nt on target rows. Column ``c + 1`` is the same
    within class ``c``, and empty unless both domains have the class. ``marginal`` and
    ``conditional`` weigh the two kinds of column in ``M``. A source row with one of ``weights``
    stands for the sum of that many copies, and the norm is that of the copies.
    """
    masses = np.ones(len(source)) if weights is None else weights, np.ones(len(target))
    counts = [class_totals(y, n_classes, w) for y, w in zip((source, target), masses, strict=True)]
    shared = np.sqrt(conditional) * (counts[0] > 0) * (counts[1] > 0)
    halves = [
        sign
        * sparse.hstack(
            [
                sparse.csr_matrix(np.full((len(y), 1), np.sqrt(marginal) / mass.sum())),
                one_hot(y, n_classes) @ sparse.diags(shared / np.where(count > 0, count, 1)),
            ]
        )
        for sign, y, mass, count in zip((1, -1), (source, target), masses, counts, strict=True)
    ]
    E = sparse.vstack(halves, format="csr")
    summed = sparse.diags(np.concatenate(masses)) @ E
    return summed / (np.sqrt(np.linalg.norm((E.T @ summed).toarray())) or 1.0)


def admit_confident(labels: Array, confidence: Array, share: float) -> Array:
    """Keep the most confident ``share`` of each class, rounded up; label the other rows -1."""
    order = np.lexsort((-confidence, labels))
    counts = np.bincount(labels)
    rank = np.empty(len(labels), dtype=np.int64)
    rank[order] = np.arange(len(labels)) - np.repeat(np.cumsum(counts) - counts, counts)
    return np.where(rank < share * counts[labels] - 1e-9, labels, -1)


def logarithm(P: Array) -> Array:
    """Return log-probabilities that are finite even where a probability is 0."""
    return np.log(np.maximum(P, 1e-30))

"""Adaptation-regularised least squares, in the primal."""

from collections.abc import Callable

import numpy as np
from scipy import linalg

from .._numeric.classes import one_hot
from .._numeric.features import Features
from .._numeric.linalg import ridge_solver
from .._typing import Array, Matrix
from ._graph import smoothness


def arrls(
    features: Features,
    y: Array,
    *,
    sigma: float,
    gamma: float = 0.0,
    n_neighbors: int = 10,
    exact_graph: bool = True,
    lam: float = 0.0,
    mmd: Callable[[Array], Matrix] | None = None,
    max_rounds: int = 0,
) -> tuple[Array, Array, int]:
    """Solve ``(Phi' (D + lam M + gamma L) Phi + sigma I) W = Phi' D (Y - b)``, relabelling.

    With ``K = Phi Phi'`` this is the paper's dual solution. The first ``len(y)`` rows are
    labelled, and ``b`` holds their class shares. ``mmd`` turns pseudo-labels of the other rows
    into the factor of ``M``. Returns ``W``, ``b`` and the number of relabelling rounds.
    """
    n_labeled, intercept = len(y), np.bincount(y) / len(y)
    is_labeled = 1.0 * (np.arange(features.n_rows) < n_labeled)
    Y = one_hot(np.concatenate([y, np.full(features.n_rows - n_labeled, -1)]), len(intercept))
    moments = features.sums(Y)
    moments -= np.outer(moments.sum(axis=1), intercept)

    system = features.gram(is_labeled)
    if gamma:
        system = system + gamma * smoothness(features, n_neighbors, exact_graph)
    solve = ridge_solver(system, sigma)
    W = unmatched = solve(moments)

    labels, n_rounds = np.full(features.n_rows - n_labeled, -1), 0
    while mmd is not None and lam and n_rounds < max_rounds:
        previous, labels = labels, np.argmax(features.dot(W)[n_labeled:] + intercept, axis=1)
        if np.array_equal(labels, previous):
            break
        # M has low rank, so by Woodbury's identity one factorisation serves every round.
        gaps = features.sums(mmd(labels))
        solved = solve(gaps)
        core = np.eye(gaps.shape[1]) / lam + gaps.T @ solved
        W = unmatched - solved @ linalg.solve(core, gaps.T @ unmatched, assume_a="sym")
        n_rounds += 1
    return W, intercept, n_rounds

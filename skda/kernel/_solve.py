"""Adaptation-regularised least squares, in the primal."""

from collections.abc import Callable

import numpy as np
from scipy import linalg

from .._core.numeric.classes import one_hot
from .._core.numeric.features import Features
from .._core.numeric.linalg import ridge_solver
from .._core.typing import Array, Matrix
from ._graph import smoothness


def arrls(
    features: Features,
    y: Array,
    weights: Array | None,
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
    labelled; ``D`` holds their ``weights``, and ``b`` their class shares. ``mmd`` turns
    pseudo-labels of the other rows into the factor of ``M``. Returns ``W``, ``b`` and the number
    of relabelling rounds.
    """
    n_labeled = len(y)
    D = np.zeros(features.n_rows)
    D[:n_labeled] = 1.0 if weights is None else weights[:n_labeled]
    intercept = np.bincount(y, D[:n_labeled]) / D.sum()
    Y = one_hot(np.concatenate([y, np.full(features.n_rows - n_labeled, -1)]), len(intercept), D)
    moments = features.sums(Y)
    moments -= np.outer(moments.sum(axis=1), intercept)

    system = features.gram(D)
    if gamma:
        system = system + gamma * smoothness(features, n_neighbors, exact_graph)
    solve = ridge_solver(system, sigma)
    W = unmatched = solve(moments)

    labels = np.full(features.n_rows - n_labeled, -1)
    n_rounds = 0
    while mmd is not None and lam and n_rounds < max_rounds:
        previous = labels
        labels = np.argmax(features.dot(W)[n_labeled:] + intercept, axis=1)
        if np.array_equal(labels, previous):
            break
        # M has low rank, so by Woodbury's identity one factorisation serves every round.
        gaps = features.sums(mmd(labels))
        solved = solve(gaps)
        core = np.eye(gaps.shape[1]) / lam + gaps.T @ solved
        W = unmatched - solved @ linalg.solve(core, gaps.T @ unmatched, assume_a="sym")
        n_rounds += 1
    return W, intercept, n_rounds

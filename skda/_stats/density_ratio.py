"""Telling the domains apart, and the density ratio that follows from it."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from .._core.numeric.blocks import (
    dense,
    draw_by_weight,
    map_rows,
    sample_rows,
    stack_rows,
    stored_width,
)
from .._core.typing import Array, Matrix
from .scaling import Standardize, logistic


def balanced_domains(
    X: Matrix, X_target: Matrix, limit: int, rng: np.random.Generator
) -> tuple[Matrix, Array]:
    """Return equally many rows of each domain, and labels that are 1 for the target's."""
    n = min(X.shape[0], X_target.shape[0], limit)
    rows = stack_rows([matrix[sample_rows(matrix.shape[0], n, rng)] for matrix in (X, X_target)])
    return rows.astype(np.float64), np.repeat([0, 1], n)


def default_domain_classifier(rows: Matrix) -> Any:
    """Return logistic regression, with a penalty that grows with the width to
    keep it calibrated.
    """
    return logistic(C=min(1.0, 10 / rows.shape[1]))


_MAX_ROWS = 10_000
_MAX_WIDTH_FOR_SQUARES = 100


def _with_squares(X: Array) -> Array:
    return np.hstack([X, X**2])


def _default_classifier(X: Matrix) -> Any:
    """Return the default domain classifier.

    Narrow data get squared terms too, so that a change of spread shows.
    """
    linear = default_domain_classifier(X)
    if X.shape[1] > _MAX_WIDTH_FOR_SQUARES:
        return linear
    steps = FunctionTransformer(dense), Standardize(), FunctionTransformer(_with_squares)
    return make_pipeline(*steps, linear)


def _held_out_log_odds(
    domains: tuple[Matrix, Matrix], rng: np.random.Generator, classifier: Any, weight: Array | None
) -> list[Array]:
    """Return each row's log odds of being in the target,
    by a classifier that did not see the row.
    """
    sizes = [X.shape[0] for X in domains]
    n_folds = min(3, *sizes)
    folds = [rng.permutation(n) % n_folds for n in sizes]
    scores = [np.empty(n) for n in sizes]
    for k in range(n_folds):
        source, target = (X[fold != k] for X, fold in zip(domains, folds, strict=True))
        if weight is not None:
            source = source[draw_by_weight(source.shape[0], weight[folds[0] != k], rng)]
        rows, domain = balanced_domains(source, target, _MAX_ROWS, rng)
        model = _default_classifier(rows) if classifier is None else clone(classifier)
        model.fit(rows, domain)
        for X, fold, score in zip(domains, folds, scores, strict=True):
            p = map_rows(model.predict_proba, X[fold == k], stored_width(X)).clip(1e-12)
            score[fold == k] = np.log(p[:, 1] / p[:, 0])
    return scores


def density_ratio(
    X: Matrix,
    X_target: Matrix,
    rng: np.random.Generator,
    classifier: Any = None,
    weight: Array | None = None,
) -> Array:
    """Return the source rows' importance weights, which are a domain classifier's odds scaled to a
    mean of one.

    The odds are flattened as far as held-out rows show them to be overconfident, so a classifier
    that has learned only noise gives equal weights. Ratios are cut at ``sqrt(n)`` times their
    mean (Ionides 2008). With ``weight``, the ratio is to the source as weighted.
    """
    n = X.shape[0]
    n_target = X_target.shape[0]
    if min(n, n_target) < 2:
        return np.ones(n)
    X_target = X_target[sample_rows(n_target, 2 * _MAX_ROWS, rng)]
    if sparse.issparse(X) or sparse.issparse(X_target):
        X = sparse.csr_matrix(X)
        X_target = sparse.csr_matrix(X_target)
    source, target = _held_out_log_odds((X, X_target), rng, classifier, weight)
    calibration = LogisticRegression(class_weight="balanced").fit(
        np.r_[source, target][:, None],
        np.repeat([0, 1], [n, len(target)]),
        None if weight is None else np.r_[weight / weight.mean(), np.ones(len(target))],
    )
    odds = np.exp(calibration.coef_.clip(0, 1).item() * source)
    # Where the source covers the target, its mean ratio is 1. Under a half, most of the target
    # lies beyond the source, and no row stands for that part better than another.
    odds += max(0.0, 1 - 2 * np.average(odds, weights=weight))
    weights = np.minimum(odds, np.sqrt(n) * odds.mean())
    return weights / weights.mean()

"""Weights that keep a few wild rows from capturing a least squares fit.

They make it an M-estimator whose influence falls back to zero far from the data. Rows within
``robust_bounds`` keep a weight of exactly 1, so on ordinary data it is least squares.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse
from sklearn.ensemble import RandomForestRegressor

from .._core.domains import GROUP_SIZE, Domain
from .._core.numeric.blocks import dense, map_rows, sample_rows, stored_width
from .._core.typing import Array, Data, Matrix
from .._core.validation import holds_vectors
from .robust import REACH, quantiles, robust_bounds, sample
from .tails import Tails, squash

_MAX_ROWS = 2000
_N_TREES = 40
_LEAST_WEIGHT = 1e-100


def _excess(y: Array) -> Array:
    """Return the signed logarithm of how far each value lies beyond the tail of the others.

    A long tail is real, so it reaches past the robust bounds for as long as no value is over twice
    as far from the middle as the one before.
    """
    low, high = robust_bounds([y[:, None]], REACH)[:, 0]
    if np.isinf(high):
        return np.zeros(len(y))
    z = (y - (low + high) / 2) / ((high - low) / 2)
    sizes = np.r_[1.0, np.sort(np.abs(z[np.abs(z) > 1])), np.inf]
    end = sizes[np.argmax(sizes[1:] > 2 * sizes[:-1])]
    return np.sign(z) * np.log(np.maximum(np.abs(z) / end, 1))


def _explained(X: Matrix, excess: Array) -> Array:
    """Return the excess that a forest predicts for each wild row, without seeing that row."""
    wild = np.flatnonzero(excess)
    rng = np.random.default_rng(0)
    rows = np.union1d(wild, sample_rows(len(excess), _MAX_ROWS, rng))
    forest = RandomForestRegressor(
        _N_TREES, min_samples_leaf=3, max_features=0.5, oob_score=True, random_state=0
    )
    forest.fit(squash(X[rows], Tails.of([X])), excess[rows])
    explained = np.zeros(len(excess))
    explained[wild] = forest.oob_prediction_[np.searchsorted(rows, wild)]
    return explained


def weights_of_values(X: Data, y: Array) -> Array:
    """Return a weight for each row, which is small if its ``y`` is wild and ``X`` does not say so.

    The weight is ``r ** -4`` for a value ``r`` times as far out as the tail of the others, or as
    rows like it are. So a rare large value that the features explain, as in fraud, counts in full.
    """
    weights = np.ones(len(y))
    for column in y.reshape(len(y), -1).T:
        if (excess := _excess(column)).any():
            explained = _explained(X, excess) if holds_vectors(X) else 0.0
            weights *= np.exp(-4 * (np.abs(excess) - np.sign(excess) * explained).clip(0))
    return weights


def _ends_of_real_tails(X: Matrix) -> Array:
    """Return each column's fifth least and fifth greatest distinct value, or NaN if it has fewer.

    A code or a slip has few distinct values, and a real tail has many.
    """
    ends = np.full((2, X.shape[1]), np.nan)
    if sparse.issparse(X):
        return ends
    ordered = np.sort(sample(X), axis=0)
    ranks = np.cumsum(np.diff(ordered, axis=0, prepend=np.nan) != 0, axis=0)
    columns = np.flatnonzero(ranks[-1] >= GROUP_SIZE)
    for end, rank in zip(ends, [GROUP_SIZE, ranks[-1] - GROUP_SIZE + 1], strict=True):
        end[columns] = ordered[np.argmax(ranks >= rank, axis=0)[columns], columns]
    return ends


@np.errstate(over="ignore")
def weights_of_rows(X: Matrix) -> Array:
    """Return Mallows weights: ``r ** -4`` for a row with a value ``r`` times as far as its bound.

    They depend on ``X`` alone, so they do not bias a linear model that holds for all rows. The
    bounds hold any real tail, whose rows may be those with the rare large ``y``.
    """
    low, high = robust_bounds([X], REACH)
    least, most = _ends_of_real_tails(X)
    bounds = np.array([np.fmin(low, least), np.fmax(high, most)])
    factor = 2 / (bounds[1] - bounds[0])
    cut = Tails(bounds, np.zeros_like(bounds))

    def beyond(rows: Matrix) -> Array:
        excess = abs(rows - squash(rows, cut))
        excess = excess @ sparse.diags(factor) if sparse.issparse(rows) else excess * factor
        return dense(excess.max(axis=1)).ravel()

    return (1 + map_rows(beyond, X, stored_width(X))) ** -4.0


def weighted(rows: Domain, factor: Array) -> Domain:
    """Return the rows with their weights multiplied by ``factor``."""
    if np.all(factor == 1):
        return rows
    factor = np.maximum(factor, _LEAST_WEIGHT)
    return replace(rows, weight=factor if rows.weight is None else factor * rows.weight)


def linear_tails(X: Matrix, X_target: Matrix | None = None) -> Tails:
    """Return where a linear model stops following each column in a straight line.

    That is beyond the bulk of both domains, and beyond as far as five source rows go.
    """
    tails = Tails.of([X])
    if not sparse.issparse(X):
        # A quantile is a mean of five values, and these leave out the four outermost rows.
        rows = sample(X)
        level = min(0.5, (GROUP_SIZE - 1 + GROUP_SIZE // 2) / max(1, len(rows) - 1))
        tails = tails.holding(quantiles(rows, [level, 1 - level]))
    return tails.widened(X_target)

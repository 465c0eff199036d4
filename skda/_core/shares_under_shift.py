"""Estimating the target's class shares when its features have shifted too.

A gap between the domains' means can come from other shares or from a shift of the features, so
the usual estimators, which assume the first, go wrong. Two further kinds of evidence separate
them. Other shares move every telling feature in proportion, while a shift moves features
unevenly. And shares show in the shape of the target's scores, wherever those lie.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse, stats
from scipy.special import logsumexp, softmax
from sklearn.linear_model import Ridge

from .held_out import folds
from .numeric.blocks import column_moments, dense, draw_by_weight, sample_rows, stored_width
from .shares import shares_of
from .typing import Array, Matrix
from .views import root_rows

#: Up to this many times the sampling noise, what the shares leave unexplained is no shift.
_NO_SHIFT = 1.3
_MIN_ROWS_OF_A_CLASS = 10
_MIN_WIDTH_OF_COUNTS = 200
_MAX_ENTRIES = 10**7
#: The shape of the scores changes with the domain too, so it counts as this many rows at most.
_SHAPE_ROWS = 300
#: Scales of two heavy-tailed priors: the error of the shares that the means suggest, and the
#: shift of the scores as a part of the distance between the classes.
_MEANS_ERROR = 0.07
_SCORE_SHIFT = 0.05


class _Moments(NamedTuple):
    #: The target's mean less the source's, in pooled deviations.
    gap: Array
    #: Each class's mean less the source's, with what may be sampling noise shrunk to zero.
    contrasts: Array
    #: Factors that standardise the features, and play down those whose spread has changed.
    factors: Array


def _prepared(
    X: Matrix, y: Array, X_target: Matrix, rng: np.random.Generator
) -> tuple[Matrix, Array, Matrix]:
    """A sample in float64. Counts become roots of frequencies, so that length does not matter."""
    i, j = (sample_rows(A.shape[0], _MAX_ENTRIES // stored_width(A), rng) for A in (X, X_target))
    X, X_target = X[i].astype(np.float64), X_target[j].astype(np.float64)
    if X.shape[1] >= _MIN_WIDTH_OF_COUNTS and min(X.min(), X_target.min()) >= 0:
        X, X_target = root_rows(X), root_rows(X_target)
    return X, y[i], X_target


def _moments(X: Matrix, y: Array, X_target: Matrix) -> _Moments:
    (mean, variance), (target_mean, target_variance) = (column_moments([A]) for A in (X, X_target))
    pooled = (variance + target_variance) / 2
    # Rare words have a tiny variance, and would otherwise dominate.
    floor = 0.1 * variance.mean() if sparse.issparse(X) else 0.0
    deviation = np.sqrt(np.where(pooled > 0, pooled + floor, np.inf))
    counts = np.bincount(y)
    contrasts = np.stack([column_moments([X[y == c]])[0] - mean for c in range(len(counts))])
    noise = 1.25 * np.outer(1 / counts - 1 / len(y), variance)
    contrasts *= np.maximum(0, 1 - noise / np.where(contrasts != 0, contrasts**2, np.inf))
    larger = np.maximum(variance, target_variance)
    steadiness = np.minimum(variance, target_variance) / np.where(larger > 0, larger, 1)
    factors = steadiness**2 / deviation
    factors /= np.sqrt(factors**2 @ variance) or 1.0
    return _Moments((target_mean - mean) / deviation, contrasts / deviation, factors)


def _explain_gap(moments: _Moments, noise: float) -> tuple[Array, float]:
    """The change of shares that best explains the gap, and the rest in units of the noise.

    The regression is robust (Cauchy), so that features which shifted by themselves count little.
    """
    design = (moments.contrasts[1:] - moments.contrasts[0]).T
    change, live = np.zeros(design.shape[1]), moments.factors > 0
    for _ in range(30):
        residual = moments.gap - design @ change
        roots = (1 + (residual / max(np.median(np.abs(residual)), 0.67 * noise)) ** 2) ** -0.5
        change = np.linalg.lstsq(design * roots[:, None], moments.gap * roots)[0]
    # With no features to spare, any gap can be explained, and nothing is learned from that.
    spare = live.sum() - len(change)
    excess = np.sqrt(residual @ residual / spare) / noise if spare > 2 else np.inf
    return np.r_[-change.sum(), change], float(excess)


def _scores(
    X: Matrix, y: Array, X_target: Matrix, factors: Array, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Held-out source scores and target scores, scaled so that the classes are one apart."""
    scale = sparse.diags(factors)
    X, X_target = (A @ scale if sparse.issparse(X) else dense(A) * factors for A in (X, X_target))
    source, target = np.zeros(len(y)), []
    for train, test in folds(y, 3, rng):
        model = Ridge(1.0).fit(X[train], y[train])
        source[test] = model.predict(X[test])
        target.append(model.predict(X_target))
    distance = source[y == 1].mean() - source[y == 0].mean()
    unit = distance if distance > 1e-6 else np.inf
    return (source - 0.5) / unit, (np.mean(target, axis=0) - 0.5) / unit


def _shape_evidence(source: Array, y: Array, target: Array, candidates: Array) -> Array:
    """The log-likelihood of each share of class 1, over shifts and stretches of the scores."""
    centre = (source[y == 0].mean() + source[y == 1].mean()) / 2
    grid, densities = np.linspace(-6, 6, 601), []
    for scores in source[y == 0] - centre, source[y == 1] - centre:
        points = np.quantile(scores, (np.arange(500) + 0.5) / 500)
        width = max(0.35 * scores.std(), 0.03)
        densities.append(stats.norm.pdf(grid[:, None], points, width).mean(axis=1) + 1e-4)
    points = np.quantile(target - centre, (np.arange(200) + 0.5) / 200)
    shifts, stretches = np.linspace(-1.5, 1.5, 61)[:, None], np.exp(np.linspace(-0.7, 0.7, 15))
    moved = (points - shifts[..., None]) / stretches[:, None]
    first, second = (np.interp(moved, grid, d) / stretches[:, None] for d in densities)
    fit = np.stack([np.log((1 - q) * first + q * second).mean(axis=-1) for q in candidates])
    n_rows = min(_SHAPE_ROWS, len(source), len(target))
    return logsumexp(n_rows * fit + stats.t.logpdf(shifts, 2, scale=_SCORE_SHIFT), axis=(1, 2))


def shares_under_shift(
    X: Matrix, y: Array, X_target: Matrix, rng: np.random.Generator, weight: Array | None = None
) -> Array:
    """The target's class shares; the source's where the data do not say otherwise.

    With more than two classes the shape is not used: the adapting methods find clusters well
    there. So the shares change only if they alone explain the gap between the means.
    """
    shares = shares_of(y, y.max() + 1, weight)
    if weight is not None:
        rows = draw_by_weight(len(y), weight, rng)
        X, y = X[rows], y[rows]
    X, y, X_target = _prepared(X, y, X_target, rng)
    counts = np.bincount(y, minlength=len(shares))
    if min(counts.min(), X_target.shape[0] // len(counts)) < _MIN_ROWS_OF_A_CLASS:
        return shares
    moments = _moments(X, y, X_target)
    change, excess = _explain_gap(moments, np.sqrt(1 / len(y) + 1 / X_target.shape[0]))
    if len(counts) > 2:
        if excess > _NO_SHIFT:
            return shares
        changed = np.maximum(shares + change, 0.1 * shares)
        return changed / changed.sum()

    source, target = _scores(X, y, X_target, moments.factors, rng)
    if not source.any():
        return shares
    candidates = np.linspace(0.01, 0.99, 99)
    evidence = _shape_evidence(source, y, target, candidates)
    evidence += stats.t.logpdf(candidates, 2, shares[1] + change[1], _MEANS_ERROR)
    # Beforehand, it is as likely as not that the shares are nearly the source's.
    evidence += np.log1p(stats.norm.pdf(candidates, shares[1], 0.03))
    second = softmax(evidence) @ candidates
    return np.array([1 - second, second])

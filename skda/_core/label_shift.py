"""Class proportions: reading a user's, estimating the target's, and following them.

A gap between the domains' means can come from other proportions or from a shift of the features, so
the usual estimators, which assume the first, go wrong. Two further kinds of evidence separate
them. Other proportions move every informative feature in proportion, while a shift moves features
unevenly. And proportions show in the shape of the target's scores, wherever those lie.

Both need many features that tell the classes apart. Where the classes overlap and the target is
another population, the estimate overshoots.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import optimize, sparse, stats
from scipy.special import log_softmax, logsumexp, softmax
from sklearn.linear_model import Ridge

from .calibration import logarithm
from .cross_validation import folds
from .domains import Domain
from .numeric.blocks import column_moments, draw_by_weight, sample_rows, stored_width
from .params import NONE, Rule, one_of
from .scaling import root_rows
from .typing import Array, Matrix
from .validation import naming, warn

SHARES = (
    Rule(
        "a dict or a list of proportions",
        lambda v: hasattr(v, "__len__") and not isinstance(v, str),
    )
    | one_of("source")
    | NONE
)

_MAX_STEPS = 500
#: Of each class, on average. Fewer rows need not have the shares of their population.
_MIN_ROWS_TO_MATCH = 3
#: Resampling makes the source at most this many times longer.
_MAX_GROWTH = 2.0
#: A class that is said to be absent is still trained on, at this part of its source share.
_LEAST_WEIGHT = 0.05


def is_by_label(shares: Any) -> bool:
    return isinstance(shares, Mapping) or hasattr(shares, "to_dict")


def check_shares(shares: Any, classes: Array) -> Array:
    """``target_shares`` in the order of ``classes``, scaled to sum to one."""
    with naming("target_shares"):
        if is_by_label(shares):
            given, labels = dict(shares), classes.tolist()
            missing = [label for label in labels if label not in given]
            unknown = [label for label in given if label not in labels]
            if missing or unknown:
                raise ValueError(
                    f"it needs one entry for each class of y (0 for an absent one); missing: "
                    f"{missing[:5]}; not in y: {unknown[:5]}."
                )
            shares = [given[label] for label in labels]
        values = np.asarray(shares, dtype=np.float64)
        if values.shape != classes.shape:
            raise ValueError(f"it has shape {values.shape}, but y has {len(classes)} classes.")
        if not (np.isfinite(values).all() and values.min() >= 0 and values.sum() > 0):
            raise ValueError(f"shares must be finite, not negative and not all 0; got {shares}.")
    if not values.all():
        warn(
            f"target_shares is 0 for {classes[values == 0].tolist()[:5]}, so no row will get any "
            "probability of that. Give a small share unless the class cannot occur."
        )
    return values / values.sum()


def shares_of(y: Array, n_classes: int, weight: Array | None = None) -> Array:
    totals = np.bincount(y, weight, n_classes)
    return totals / totals.sum()


def weights_for_shares(shares: Array, source_shares: Array) -> Array:
    """A weight for the source rows of each class."""
    return np.maximum(shares / source_shares, _LEAST_WEIGHT)


def resample(
    y: Array, shares: Array, rng: np.random.Generator, weight: Array | None = None
) -> Array:
    """Sorted positions of rows whose classes have these shares of the total weight.

    Rows are repeated in preference to dropping any, and as evenly as possible.
    """
    counts = np.bincount(y)
    weights = weights_for_shares(shares, shares_of(y, len(counts), weight))
    weights *= min(1 / weights.min(), _MAX_GROWTH)
    sizes = np.maximum(np.round(weights * counts), np.minimum(counts, 3)).astype(int)
    each = [np.resize(rng.permutation(np.flatnonzero(y == c)), n) for c, n in enumerate(sizes)]
    return np.sort(np.concatenate(each))


def offsets_for_shares(logits: Array | None, shares: Array, source_shares: Array) -> Array:
    """Offsets for the target's logits that make the mean probabilities equal ``shares``.

    With few rows or none, they are the log-ratios of the shares, by Bayes' rule.
    """
    present = shares > 0
    if logits is None or len(logits) < _MIN_ROWS_TO_MATCH * len(shares):
        return np.where(present, logarithm(shares / source_shares), -np.inf)
    logits, goal = logits[:, present], shares[present]

    def dual(offsets: Array) -> tuple[float, Array]:
        log_p = log_softmax(logits + offsets, axis=1)
        normaliser = np.mean(logits[:, 0] + offsets[0] - log_p[:, 0])
        return normaliser - goal @ offsets, np.exp(log_p).mean(axis=0) - goal

    offsets = np.full(len(shares), -np.inf)
    options = {"maxiter": _MAX_STEPS, "ftol": 1e-14, "gtol": 1e-7}
    offsets[present] = optimize.minimize(
        dual, np.zeros(len(goal)), jac=True, method="L-BFGS-B", options=options
    ).x
    return offsets


def likeliest_shares(logits: Array, source_shares: Array) -> Array:
    """The shares under which calibrated target logits are likeliest (Saerens et al. 2002).

    One imaginary row of each class keeps a share from reaching zero by chance.
    """
    ratios, shares = softmax(logits, axis=1) / source_shares, source_shares
    for _ in range(_MAX_STEPS):
        counts = shares * (ratios.T @ (1 / (ratios @ shares))) + len(shares) * source_shares
        previous, shares = shares, counts / counts.sum()
        if np.abs(shares - previous).max() < 1e-7:
            break
    return shares


def offsets_from_mean_prediction(P: Array, source_shares: Array, limit: float) -> Array:
    """Offsets that follow a change of the mean prediction, by ``limit`` in log-odds at most.

    Where the classes overlap, the mean moves only about a third as far as the proportions do.
    """
    moved = 2 * logarithm(P.sum(axis=0) / P.sum() / source_shares)
    return np.clip(moved - moved.mean(), -limit / 2, limit / 2)


def shares_of_clusters(clusterer: Any, source: Domain, X_target: Matrix) -> Array:
    """The sizes of the target's clusters, by an adapting classifier that ignores proportions."""
    clusterer.fit(source.X, source.y, X_target=X_target, sample_weight=source.weight)
    return shares_of(clusterer.predict(X_target), source.y.max() + 1)


def share_gap(a: Array, b: Array) -> float:
    """The part of the rows that would have to change class, to make the shares equal."""
    return float(np.abs(a - b).sum() / 2)


_MIN_ROWS_OF_A_CLASS = 10
_MAX_ENTRIES = 10**7
#: Non-negative rows this wide are taken for counts, whose length says nothing about the class.
_MIN_WIDTH_OF_COUNTS = 200

# What is believed before the data are seen. The first two are scales of heavy-tailed priors.
#: The error of the share that the means suggest.
_MEANS_ERROR = 0.07
#: The shift of the scores, as a part of the distance between the classes.
_SCORE_SHIFT = 0.05
#: As likely as not, the share is within about this of the source's.
_SAME_SHARE = 0.03
#: The shape of the scores changes with the domain too, so it counts as this many rows at most.
_SHAPE_ROWS = 300
#: Up to this many times the sampling noise, what the shares leave unexplained is no shift.
_NO_SHIFT = 1.3


def _sampled_domains(
    X: Matrix, y: Array, X_target: Matrix, rng: np.random.Generator
) -> tuple[Matrix, Array, Matrix]:
    i, j = (sample_rows(A.shape[0], _MAX_ENTRIES // stored_width(A), rng) for A in (X, X_target))
    X, X_target = X[i].astype(np.float64), X_target[j].astype(np.float64)
    if X.shape[1] >= _MIN_WIDTH_OF_COUNTS and min(X.min(), X_target.min()) >= 0:
        X, X_target = root_rows(X), root_rows(X_target)
    return X, y[i], X_target


def _class_contrasts(X: Matrix, y: Array, mean: Array, variance: Array) -> Array:
    """Each class's mean less the source's, shrunk by its sampling noise (James and Stein)."""
    counts = np.bincount(y)
    contrasts = np.stack([column_moments([X[y == c]])[0] - mean for c in range(len(counts))])
    noise = np.outer(1 / counts - 1 / len(y), variance)
    return contrasts * np.maximum(0, 1 - noise / np.where(contrasts != 0, contrasts**2, np.inf))


def _explain_gap(gap: Array, contrasts: Array, noise: float) -> tuple[Array, float]:
    """The change of shares that best explains the gap, and the rest in units of the noise.

    The regression is robust (Cauchy), so that features which shifted by themselves count little.
    """
    design, change = (contrasts[1:] - contrasts[0]).T, np.zeros(len(contrasts) - 1)
    for _ in range(30):
        residual = gap - design @ change
        scale = max(np.median(np.abs(residual)), stats.norm.ppf(0.75) * noise)
        roots = (1 + (residual / scale) ** 2) ** -0.5
        change = np.linalg.lstsq(design * roots[:, None], gap * roots)[0]
    # With no features to spare, any gap can be explained, and nothing is learned from that.
    spare = len(gap) - len(change)
    excess = np.sqrt(residual @ residual / spare) / noise if spare > 2 else np.inf
    return np.r_[-change.sum(), change], float(excess)


def _scores(X: Matrix, y: Array, X_target: Matrix, rng: np.random.Generator) -> tuple[Array, Array]:
    """Held-out source scores and target scores, with the classes' means at -1/2 and 1/2."""
    source, target = np.zeros(len(y)), []
    for train, test in folds(y, 3, rng):
        model = Ridge(1.0).fit(X[train], y[train])
        source[test] = model.predict(X[test])
        target.append(model.predict(X_target))
    low, high = source[y == 0].mean(), source[y == 1].mean()
    middle, unit = (low + high) / 2, high - low if high > low + 1e-6 else np.inf
    return (source - middle) / unit, (np.mean(target, axis=0) - middle) / unit


def _density(scores: Array, points: Array) -> Array:
    """A kernel estimate by Scott's rule. The floors allow for scores that are tied or stray."""
    grid, centers = np.linspace(-6, 6, 601), np.quantile(scores, (np.arange(500) + 0.5) / 500)
    width = max(scores.std() * len(scores) ** -0.2, grid[1] - grid[0])
    return (
        np.interp(points, grid, stats.norm.pdf(grid[:, None], centers, width).mean(axis=1)) + 1e-4
    )


def _shape_evidence(source: Array, y: Array, target: Array, candidates: Array) -> Array:
    """The log-likelihood of each share of class 1, over shifts and stretches of the scores."""
    points = np.quantile(target, (np.arange(200) + 0.5) / 200)
    shifts, stretches = np.linspace(-1.5, 1.5, 61)[:, None], np.geomspace(0.5, 2, 15)[:, None]
    moved = (points - shifts[..., None]) / stretches
    first, second = (_density(source[y == c], moved) / stretches for c in (0, 1))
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
    X, y, X_target = _sampled_domains(X, y, X_target, rng)
    (mean, variance), (target_mean, target_variance) = (column_moments([A]) for A in (X, X_target))
    counts, live = np.bincount(y, minlength=len(shares)), variance + target_variance > 0
    if min(counts.min(), X_target.shape[0] // len(counts)) < _MIN_ROWS_OF_A_CLASS or not live.any():
        return shares
    pooled = np.sqrt(np.where(live, (variance + target_variance) / 2, np.inf))
    gap, contrasts = (target_mean - mean) / pooled, _class_contrasts(X, y, mean, variance) / pooled
    noise = np.sqrt(1 / len(y) + 1 / X_target.shape[0])
    change, excess = _explain_gap(gap[live], contrasts[:, live], noise)
    if len(counts) > 2:
        changed = np.maximum(shares + change * (excess <= _NO_SHIFT), shares / 10)
        return changed / changed.sum()

    # A feature whose spread has changed is less to be trusted, by the ratio of the deviations.
    low, high = np.sort([variance, target_variance], axis=0)
    factors = np.sqrt(low / np.where(live, high, 1)) / pooled
    scale = sparse.diags(factors / (np.sqrt(factors**2 @ variance) or 1.0))
    source, target = _scores(X @ scale, y, X_target @ scale, rng)
    if not source.any():
        return shares
    candidates = np.linspace(0.01, 0.99, 99)
    evidence = _shape_evidence(source, y, target, candidates)
    evidence += stats.t.logpdf(candidates, 2, shares[1] + change[1], _MEANS_ERROR)
    evidence += np.log1p(stats.norm.pdf(candidates, shares[1], _SAME_SHARE))
    second = softmax(evidence) @ candidates
    return np.array([1 - second, second])

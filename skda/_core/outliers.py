"""Finding outliers, which spoil a fit, and telling them from rare values that are real."""

import re
from collections.abc import Callable
from dataclasses import replace
from itertools import product

import numpy as np
from scipy import sparse, stats
from sklearn.utils.extmath import row_norms
from sklearn.utils.multiclass import type_of_target

from .domains import Domain, Domains
from .numeric.blocks import dense, map_rows, sample_rows, spaced_rows, stack_rows
from .typing import Array, Data, Matrix
from .validation import from_tensor, holds_numbers, holds_vectors, warn

#: A row is an outlier if it is this many times as far from its domain's middle as 95% of the rows
#: are. One row in a hundred just inside that limit would add a quarter to a deviation.
FAR = 5.0
_ORDINARY = 0.95
_FAR_VALUE = 30.0
MIN_ROWS = 20
_SAMPLE_ROWS = 400
MAX_COLUMNS = 4096
#: Extreme rows are real if labels like theirs would come about by chance so seldom.
_SIGNIFICANCE = 0.01

Bounds = tuple[Array, Array] | None


def sample(X: Matrix) -> Matrix:
    # Evenly spaced rows could be just those that a periodic fault has hit.
    return X[sample_rows(X.shape[0], _SAMPLE_ROWS, np.random.default_rng(0))]


def _usual_spread(rows: Array) -> tuple[Array, Array]:
    """Each column's median, and how far from it an ordinary value may lie."""
    ordered, n = np.sort(rows.T), len(rows)
    middle = ordered[:, n // 2]
    gaps = np.sort(np.abs(ordered - middle[:, None]))
    # A column that seldom moves is measured by its typical move, so that rare is no outlier.
    typical = np.minimum(n - 1, (n + (gaps == 0).sum(axis=1)) // 2)
    return middle, gaps[np.arange(len(gaps)), np.maximum(typical, int(_ORDINARY * (n - 1)))]


def _distances(X: Matrix) -> Array:
    """Each row's squared distance from the columns' medians, in units of their usual spread."""
    if sparse.issparse(X) and X.shape[1] > MAX_COLUMNS // 4:
        return row_norms(X.astype(np.float64), squared=True)
    width = int(np.prod(X.shape[1:]))
    columns = spaced_rows(width, MAX_COLUMNS)

    def flat(rows: Matrix) -> Array:
        return dense(rows.reshape(rows.shape[0], width)[:, columns])

    middle, spread = _usual_spread(flat(sample(X)))
    if X.ndim > 2:
        # A channel has one unit throughout, so ink on a picture's faint rim is no outlier.
        channel = np.arange(width)[columns] // (width // X.shape[1])
        channel_mean = np.bincount(channel, spread)[channel] / np.bincount(channel)[channel]
        spread = np.maximum(spread, channel_mean)
    factor = 1 / np.where(spread > 0, spread, np.inf)
    return map_rows(
        lambda rows: row_norms(np.nan_to_num((flat(rows) - middle) * factor), squared=True),
        X,
        8 * width,
    )


def is_outlier(X: Matrix, groups: Array | None = None) -> Array:
    """Which rows lie so far out that means and deviations would describe them alone.

    Rows that make up a good part of their group, such as a rare class, are meant to be there.
    """
    if not holds_numbers(X) or X.shape[0] < MIN_ROWS:
        return np.zeros(X.shape[0], dtype=bool)
    with np.errstate(over="ignore", invalid="ignore"):
        distances = _distances(X)
        outlier = distances > (FAR**2 * np.quantile(distances, _ORDINARY, method="lower") or np.inf)
    if groups is not None:
        outlier &= (np.bincount(groups, outlier) < np.bincount(groups) / 4)[groups]
    return outlier


@np.errstate(over="ignore", invalid="ignore")
def fences(X: Matrix, y: Array | None, groups: Array | None) -> tuple[Bounds, Bounds]:
    """Bounds for the columns whose extreme values are real, and for those of them to clip.

    Values are real if their rows are otherwise ordinary, and their labels are not the usual ones.
    One repeated value may still be a sentinel. Clipped, it tells a class as much, and does no harm.
    """
    if y is None or groups is None or X.ndim != 2 or X.shape[1] > MAX_COLUMNS // 4:
        return None, None
    if not len(rows := np.flatnonzero(is_outlier(X, groups))):
        return None, None
    middle, spread = _usual_spread(dense(sample(X)))
    extreme = dense(X[rows])
    Z = np.abs(np.nan_to_num((extreme - middle) / np.where(spread > 0, spread, np.inf)))
    column = np.where(np.sum(Z > FAR, axis=1) <= max(1, X.shape[1] // 2), Z.argmax(axis=1), -1)
    reach, middle = np.full((2, X.shape[1]), np.inf), np.nan_to_num(middle)
    for j in np.unique(column[column >= 0]):
        own, values = rows[column == j], extreme[column == j, j]
        is_varied = len(np.unique(values)) > len(values) / 2
        if groups.any():
            expected = len(own) * np.bincount(groups) / len(groups)
            seen = np.bincount(groups[own], minlength=len(expected))
            p = stats.power_divergence(seen[expected > 0], expected[expected > 0], lambda_=0).pvalue
        else:
            first = np.reshape(y, (len(y), -1))[:, 0]
            p = stats.mannwhitneyu(first[own], first).pvalue if is_varied else 1.0
        if len(own) > 2 and p < _SIGNIFICANCE:
            reach[: 2 - is_varied, j] = FAR * spread[j]
    real, clipped = (None if np.isinf(r).all() else (middle - r, middle + r) for r in reach)
    return real, clipped


def inliers(X: Matrix) -> Matrix:
    """``X`` without its outliers."""
    outlier = is_outlier(X)
    return X[~outlier] if outlier.any() else X


def winsorize(X: Data, y: Data) -> Data:
    """A copy whose outliers are clipped to the others' range. Labels ``y`` protect a rare class."""
    if sparse.issparse(X):
        return X
    X, labels = np.array(X), np.ravel(from_tensor(y))
    discrete = len(labels) == len(X) and type_of_target(labels) in ("binary", "multiclass")
    groups = np.unique(labels, return_inverse=True)[1] if discrete else None
    real, clipped = fences(X, groups, groups)
    outlier = is_outlier(X.clip(*real) if real else X, groups)
    X = X.clip(*clipped).astype(X.dtype) if clipped else X
    X[outlier] = X[outlier].clip(X[~outlier].min(axis=0), X[~outlier].max(axis=0))
    return X


def _outlier_message(name: str, positions: Array) -> str:
    return (
        f"{len(positions)} row(s) of {name} are outliers, far outside the others as sentinels or "
        f"wrong units are, and were left out of the fit. The first are at {positions[:5].tolist()}."
    )


def check_values_of_y(source: Domain) -> None:
    """Refuse sentinels in a regressor's ``y``. A long tail is kept, with a warning."""
    y = source.y.reshape(len(source), -1)
    if len(y) < MIN_ROWS:
        return
    for column in y.T:
        if (value := _sentinel(column)) is not None:
            raise ValueError(
                f"Invalid y: {value:g}, in {np.sum(column == value)} row(s), lies far from all "
                "other values, as a sentinel for a missing one does. Leave those rows out. If it "
                "is real, predict a transform of y, such as QuantileTransformer's."
            )
    gaps = np.abs(y - np.median(y, axis=0))
    usual = np.quantile(gaps, _ORDINARY, axis=0, method="lower")
    if len(outlier := np.flatnonzero(np.any((gaps > _FAR_VALUE * usual) & (usual > 0), axis=1))):
        positions = outlier if source.rows is None else source.rows[outlier]
        warn(
            f"{len(outlier)} value(s) of y lie far outside the others, and will sway the fit. "
            f"The first are at {positions[:5].tolist()}. For a long tail, predict the logarithm."
        )


def _sentinel(y: Array) -> float | None:
    """A value that repeats, or is all nines, beyond a gap as wide as the range of the rest."""
    values, counts = np.unique(y, return_counts=True)
    for low, high in product(range(3), repeat=2):
        inner, outer = (
            values[low : len(values) - high],
            np.r_[:low, len(values) - high : len(values)],
        )
        if len(inner) < MIN_ROWS / 4 or not 0 < counts[outer].sum() < len(y) / 4:
            continue
        gaps = np.maximum(inner[0] - values[outer], values[outer] - inner[-1])
        for value, count in zip(values[outer].tolist(), counts[outer], strict=True):
            nines = re.fullmatch(r"-?99+(\.9+)?", f"{value:.12g}")
            if gaps.min() > np.ptp(inner) and value != 0 and (count > 2 or nines):
                return value
    return None


def check_scale_of_labels(z: Array, name: str) -> None:
    """Refuse target values that are far off, and too widely spread for a mere offset.

    ``z`` is in deviations of the source's ``y``.
    """
    size = np.quantile(np.abs(z), 0.75)
    if len(z) >= MIN_ROWS / 4 and size > (FAR - 1 if z.std() > 2 else 2 * FAR):
        raise ValueError(
            f"Invalid {name}: its values lie {size:.0f} deviations from the source's y, so they "
            "seem to be on another scale. TransformedTargetRegressor transforms y but not target "
            "labels: apply its function to them first. If the target really is so different, add "
            "these rows to X and refit."
        )


def _drop_outliers(
    domain: Domain, name: str, groups: Array | None, view: Callable[[Matrix], Matrix]
) -> tuple[Domain, list[str]]:
    outlier = is_outlier(view(domain.X), groups)
    if not outlier.any():
        return domain, []
    positions = np.flatnonzero(outlier) if domain.rows is None else domain.rows[outlier]
    return domain.take(np.flatnonzero(~outlier)), [_outlier_message(name, positions)]


def drop_outliers(
    data: Domains, groups: Array | None, view: Callable[[Matrix], Matrix] = lambda X: X
) -> tuple[Domains, list[str]]:
    """The domains less the outliers of this view of them, and a sentence for each that had any."""
    source, found = _drop_outliers(data.source, "X", groups, view)
    target, labeled = data.target, data.labeled
    if target is not None:
        target, more = _drop_outliers(target, "X_target", None, view)
        found += more
    if labeled is not None and holds_vectors(labeled.X) and holds_vectors(source.X):
        # They are too few to show what is ordinary, so other rows of their domain join them.
        others = sample((source if target is None else target).X)
        outlier = is_outlier(view(stack_rows([labeled.X, others])))[: len(labeled)]
        if 0 < outlier.sum() < len(labeled) / 4:
            found.append(_outlier_message("X_target_labeled", np.flatnonzero(outlier)))
            labeled = labeled.take(np.flatnonzero(~outlier))
    return replace(data, source=source, target=target, labeled=labeled), found

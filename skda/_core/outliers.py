"""Finding outliers, and features that identify the domain, either of which spoils a fit."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import row_norms
from sklearn.utils.multiclass import type_of_target

from .domains import Domain, Domains
from .numeric.blocks import column_moments, dense, map_rows, sample_rows, spaced_rows, stack_rows
from .typing import Array, Data, Matrix
from .validation import PIPELINE_HINT, from_tensor, holds_vectors, warn

#: A row is an outlier if it is this many times as far from its domain's middle as 95% of the rows
#: are. One row in a hundred just inside that limit would add a quarter to a deviation.
_FAR = 5.0
_ORDINARY = 0.95
_FAR_VALUE = 30.0
_MIN_ROWS = 20
_SAMPLE_ROWS = 400
_MAX_COLUMNS = 4096
#: More columns than this out of range are a shift, which is what the methods are for.
_MAX_DOMAIN_FEATURES = 3


def _sample(X: Matrix) -> Matrix:
    # Evenly spaced rows could be just those that a periodic fault has hit.
    return X[sample_rows(X.shape[0], _SAMPLE_ROWS, np.random.default_rng(0))]


def _distances(X: Matrix) -> Array:
    """Each row's squared distance from the columns' medians, in units of their usual spread."""
    if sparse.issparse(X) and X.shape[1] > _MAX_COLUMNS // 4:
        return row_norms(X.astype(np.float64), squared=True)
    width = int(np.prod(X.shape[1:]))
    columns = spaced_rows(width, _MAX_COLUMNS)

    def flat(rows: Matrix) -> Array:
        return dense(rows.reshape(rows.shape[0], width)[:, columns])

    sample = np.sort(flat(_sample(X)).T)
    n = sample.shape[1]
    middle = sample[:, n // 2]
    gaps = np.sort(np.abs(sample - middle[:, None]))
    # A column that seldom moves is measured by its typical move, so that rare is no outlier.
    typical = np.minimum(n - 1, (n + (gaps == 0).sum(axis=1)) // 2)
    spread = gaps[np.arange(len(gaps)), np.maximum(typical, int(_ORDINARY * (n - 1)))]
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
    numbers = (isinstance(X, np.ndarray) or sparse.issparse(X)) and X.dtype.kind in "biuf"
    if not numbers or X.ndim < 2 or X.shape[0] < _MIN_ROWS:
        return np.zeros(X.shape[0], dtype=bool)
    with np.errstate(over="ignore", invalid="ignore"):
        distances = _distances(X)
        outlier = distances > (
            _FAR**2 * np.quantile(distances, _ORDINARY, method="lower") or np.inf
        )
    if groups is not None:
        outlier &= (np.bincount(groups, outlier) < np.bincount(groups) / 4)[groups]
    return outlier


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
    outlier = is_outlier(X, np.unique(labels, return_inverse=True)[1] if discrete else None)
    X[outlier] = X[outlier].clip(X[~outlier].min(axis=0), X[~outlier].max(axis=0))
    return X


def _outlier_message(name: str, positions: Array) -> str:
    return (
        f"{len(positions)} row(s) of {name} are outliers, far outside the others as sentinels or "
        f"wrong units are, and were left out of the fit. The first are at {positions[:5].tolist()}."
    )


def warn_of_outlying_values(source: Domain) -> None:
    """A regressor's ``y`` may have a long tail, so none of its values is left out."""
    y = source.y.reshape(len(source), -1)
    gaps = np.abs(y - np.median(y, axis=0))
    usual = np.quantile(gaps, _ORDINARY, axis=0, method="lower")
    outlier = np.flatnonzero(np.any((gaps > _FAR_VALUE * usual) & (usual > 0), axis=1))
    if len(outlier) and len(y) >= _MIN_ROWS:
        positions = outlier if source.rows is None else source.rows[outlier]
        warn(
            f"{len(outlier)} value(s) of y lie far outside the others, and will sway the fit. "
            f"The first are at {positions[:5].tolist()}. Drop them if they are sentinels; for a "
            "long tail, predict the logarithm."
        )


def _drop_outliers(domain: Domain, name: str, groups: Array | None) -> tuple[Domain, list[str]]:
    outlier = is_outlier(domain.X, groups)
    if not outlier.any():
        return domain, []
    positions = np.flatnonzero(outlier) if domain.rows is None else domain.rows[outlier]
    return domain.take(np.flatnonzero(~outlier)), [_outlier_message(name, positions)]


@np.errstate(over="ignore", invalid="ignore")
def missed_scaling(X: Matrix, X_target: Matrix) -> list[str]:
    """The commonest missed step: a source standardised exactly beside a raw target."""
    columns = spaced_rows(X.shape[1], 32)
    mean, variance = column_moments([X[:, columns]])
    varies = variance > 0
    if not (
        varies.any() and np.abs(mean).max() <= 1e-4 and np.abs(variance[varies] - 1).max() <= 1e-3
    ):
        return []
    mean, variance = column_moments([_sample(X_target)[:, columns]])
    size = np.median((mean**2 + variance)[varies])
    if not (size <= 1 / 16 or size >= 16):
        return []
    return [
        "X is standardised, but X_target is on a very different scale. Did X_target miss a "
        f"scaling step? {PIPELINE_HINT}"
    ]


def _domain_features(X: Matrix, X_target: Matrix, names: Sequence[Any] | None) -> list[str]:
    """A few columns that tell the domains apart by themselves, or that swamp all the others."""
    if min(X.shape[0], X_target.shape[0]) < _MIN_ROWS or not 1 < X.shape[1] <= _MAX_COLUMNS:
        return []
    source, target = (np.sort(dense(_sample(rows)).T) for rows in (X, X_target))
    (low, high), (target_low, target_high) = (
        (A[:, A.shape[1] // 20], A[:, -1 - A.shape[1] // 20]) for A in (source, target)
    )
    apart = (target_low > high) | (target_high < low)
    # Other class shares can part the bulks too, but the target then stays within the source.
    middle = target[:, target.shape[1] // 2]
    apart &= (middle < source[:, 0]) | (middle > source[:, -1])
    variance, target_variance = source.var(axis=1), target.var(axis=1)
    squared_gap = (target.mean(axis=1) - source.mean(axis=1)) ** 2
    # The bulk of a rare count is one value, which scaling each domain moves by a trifle.
    apart &= squared_gap > variance + target_variance
    reach = target_variance + squared_gap
    identifying = np.flatnonzero(
        apart | (reach > np.maximum(_FAR**2 * variance, variance.sum() / 4))
    )
    if not 0 < len(identifying) <= np.clip(X.shape[1] // 4, 1, _MAX_DOMAIN_FEATURES):
        return []
    listed = ", ".join(f"column {j if names is None else names[j]!r}" for j in identifying.tolist())
    return [
        f"X_target lies outside the range of X in {listed}. A feature that identifies the domain, "
        "such as a timestamp, a counter or a constant of X, can swamp the other columns. "
        "Drop it, or put skda.DomainScaler first."
    ]


def drop_outliers(data: Domains, groups: Array | None) -> tuple[Domains, list[str]]:
    """The domains less their outliers, and a sentence for each that had any."""
    source, found = _drop_outliers(data.source, "X", groups)
    target, labeled = data.target, data.labeled
    if target is not None:
        target, more = _drop_outliers(target, "X_target", None)
        found += more
    if labeled is not None and holds_vectors(labeled.X) and holds_vectors(source.X):
        # They are too few to show what is ordinary, so other rows of their domain join them.
        others = _sample((source if target is None else target).X)
        outlier = is_outlier(stack_rows([labeled.X, others]))[: len(labeled)]
        if 0 < outlier.sum() < len(labeled) / 4:
            found.append(_outlier_message("X_target_labeled", np.flatnonzero(outlier)))
            labeled = labeled.take(np.flatnonzero(~outlier))
    return replace(data, source=source, target=target, labeled=labeled), found


def screen(
    data: Domains, groups: Array | None, names: Sequence[Any] | None, compare_columns: bool
) -> Domains:
    """Leave out outliers, and warn of those and of columns that no method should be given."""
    kept, found = drop_outliers(data, groups)
    if compare_columns and all(X is not None and holds_vectors(X) for X in (data.X, data.X_target)):
        found += missed_scaling(data.X, data.X_target) or _domain_features(
            kept.X, kept.X_target, names
        )
    for message in found:
        warn(message)
    return kept

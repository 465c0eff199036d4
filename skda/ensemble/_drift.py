"""What moved between the domains: columns, categories, missing values and whole rows."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse, stats
from sklearn.neighbors import NearestNeighbors

from .._core.column_types import MIN_COUNT, Categories, Dates, Ignored, Numbers, is_missing
from .._core.numeric.blocks import dense, spaced_rows, stored_width
from .._core.scaling import MIN_ROWS_TO_ALIGN, Standardize, alignment
from .._core.tabular import TableEncoder, check_table, column_values
from .._core.typing import Array, Data, Matrix

_MAX_ROWS = 2000
_MAX_COLUMNS = 500
_MAX_NEW_CATEGORIES = 20
#: A row is unfamiliar if it is farther from its source neighbours than this part of the source is.
_ORDINARY = 0.99
_NEIGHBORS = 5


def _separation(source: Matrix, target: Matrix) -> Array:
    """For each column, the Kolmogorov-Smirnov distance between the values that are present."""
    if sparse.issparse(source) or sparse.issparse(target):
        used = [np.ravel((sparse.csr_matrix(X) != 0).mean(axis=0)) for X in (source, target)]
        return np.abs(used[0] - used[1])
    both = ~(np.isnan(source).all(axis=0) | np.isnan(target).all(axis=0))
    distances = np.zeros(source.shape[1])
    # The two-sided test spends most of its time on a p-value.
    for side in ("less", "greater") if both.any() else ():
        test = stats.ks_2samp(source[:, both], target[:, both], side, "asymp", nan_policy="omit")
        distances[both] = np.maximum(distances[both], test.statistic)
    return distances


def _new_categories(column: Any, source: Array, target: Array) -> tuple[list[str], float]:
    """The commonest values that the source never had, and the part of the rows that has any."""
    if not isinstance(column, Categories):
        return [], 0.0
    seen = {"", *column.matched(source)}
    new = Counter(key for key in column.matched(target) if key not in seen)
    common = [key for key, count in new.most_common(_MAX_NEW_CATEGORIES) if count >= MIN_COUNT]
    return common, new.total() / len(target)


def describe_columns(
    encoder: TableEncoder, given: Sequence[Data], samples: Sequence[Matrix], reliance: Array
) -> dict[str, Any]:
    """The report's table of columns, from the tables as given and from samples of encoded rows."""
    n, owner = len(encoder.names), encoder.owner
    source, target = (
        A[spaced_rows(A.shape[0], min(_MAX_ROWS, 200 + 10**6 // stored_width(A)))] for A in samples
    )
    each, shift = _separation(source, target), np.zeros(n)
    np.maximum.at(shift, owner, each)
    missing = np.zeros((2, n))
    new: list[list[str]] = [[] for _ in range(n)]
    for side, rows in zip(missing, (source, target), strict=True):
        if not sparse.issparse(rows):
            np.maximum.at(side, owner, np.isnan(rows).mean(axis=0))
    tables = [check_table(table, "X") for table in given]
    for j, column in enumerate(encoder.columns):
        if isinstance(column, Numbers | Dates) or any(map(sparse.issparse, tables)):
            continue
        ours, theirs = (column_values(table, j) for table in tables)
        missing[:, j] = is_missing(ours).mean(), is_missing(theirs).mean()
        new[j], share = _new_categories(column, ours, theirs)
        if isinstance(column, Categories):
            # The total variation distance, which is the same figure for two categories.
            shift[j] = min(1.0, max(shift[j], (each[owner == j].sum() + share) / 2, share))
    return {
        "column": encoder.names,
        "shift": np.maximum(shift, np.abs(missing[0] - missing[1])),
        "reliance": np.bincount(owner[: len(reliance)], reliance, n),
        "missing in source": missing[0],
        "missing in target": missing[1],
        "new categories": new,
    }


def ignored_columns(encoder: TableEncoder) -> list[str]:
    pairs = zip(encoder.names, encoder.columns, strict=False)
    return [
        f"Column {name!r} is not used: {c.reason}." for name, c in pairs if isinstance(c, Ignored)
    ]


def familiarity_by_distance(source: Matrix, target: Matrix, relevance: Array) -> Array:
    """How near each target row is to the source. Under 1, it is out of distribution.

    Columns count by how much they say about the label, and a little if they do not. If most
    rows are unfamiliar the domain has drifted, and those count that alignment does not bring near.
    """
    if source.shape[0] < MIN_ROWS_TO_ALIGN:
        return np.ones(target.shape[0])
    columns = np.argsort(-relevance, kind="stable")[:_MAX_COLUMNS]
    source = dense(source[spaced_rows(source.shape[0], _MAX_ROWS)][:, columns])
    scaler = Standardize.pooling([source])
    source, target = (np.arcsinh(scaler.transform(A)) for A in (source, dense(target[:, columns])))
    importance = np.sqrt(relevance[columns] + (relevance[columns].mean() / 10 or 1.0))
    # Copies would make every source row look close to another.
    search = NearestNeighbors(n_neighbors=_NEIGHBORS, algorithm="brute")
    distinct = np.unique(source, axis=0) * importance
    if len(distinct) <= _NEIGHBORS:
        return np.ones(len(target))
    limit = np.quantile(search.fit(distinct).kneighbors()[0].mean(axis=1), _ORDINARY)

    def nearness(Z: Array) -> Array:
        return (limit + 1e-6) / search.kneighbors(Z * importance)[0].mean(axis=1).clip(1e-12)

    values = nearness(target)
    if np.mean(values < 1) > 0.5:
        return np.maximum(values, nearness(alignment(target, source).transform(target)))
    return values

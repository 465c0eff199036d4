"""How each column of a target compares with the source's: values, categories and gaps."""

from collections import Counter
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from .._core.domains import GROUP_SIZE
from .._core.numeric.blocks import sample_rows, stored_width
from .._core.saving import Saved
from .._core.typing import Array, Data, Matrix
from .._stats.robust import quantiles
from .column_types import Categories, Dates, Numbers, is_missing
from .reader import TableReader, check_table, column_values

MAX_ROWS = 2000
_MAX_CUTS = 10_000
_MAX_NEW_CATEGORIES = 20


def sample_size(X: Matrix) -> int:
    """Return on how many of these encoded rows a column is measured."""
    return min(X.shape[0], MAX_ROWS, 200 + 10**6 // stored_width(X))


def _sampled(X: Matrix) -> Matrix:
    return X[sample_rows(X.shape[0], sample_size(X), np.random.default_rng(0))]


def _non_zero(X: Matrix) -> Array:
    return np.ravel((X != 0).mean(axis=0))


def _distribution(X: Array, cuts: Array) -> Array:
    """Return the part of each column's values that is below each cut, and then the part that is at
    most each cut.
    """
    X, count = X.astype(np.float32), np.sum(~np.isnan(X), axis=0)
    counts = [compare(X, cut).sum(axis=0) for compare in (np.less, np.less_equal) for cut in cuts]
    return np.float32(counts / np.where(count > 0, count, np.nan))  # type: ignore[return-value]


def _missing(encoder: TableReader, table: Any, encoded: Matrix) -> Array:
    rates = np.zeros(len(encoder.names))
    if not sparse.issparse(encoded):
        np.maximum.at(rates, encoder.owner, np.isnan(encoded).mean(axis=0))
    for j, column in enumerate(() if sparse.issparse(table) else encoder.columns):
        if not isinstance(column, Numbers | Dates):
            rates[j] = is_missing(column_values(table, j)).mean()
    return rates


def _unknown_categories(column: Categories, values: Array) -> tuple[list[str], float]:
    """Return the commonest values that were not learned, and the part of the rows that has any."""
    seen = {"", *column.known}
    new = Counter(key for key in column.matched(values) if key not in seen)
    common = [key for key, count in new.most_common(_MAX_NEW_CATEGORIES) if count >= GROUP_SIZE]
    return common, new.total() / len(values)


@dataclass(frozen=True)
class ColumnSummary(Saved):
    """The source's columns, to set any target's against."""

    #: These are some quantiles of each encoded column, and the distribution at those. Sparse rows
    #: have none.
    cuts: Array
    distribution: Array
    non_zero: Array
    #: From here on, each field has an entry for each column of the table.
    missing: Array
    reliance: Array

    @classmethod
    def fit(cls, encoder: TableReader, table: Data, encoded: Matrix, reliance: Array) -> Self:
        """Summarise the columns.

        ``encoded`` is a sample of the table, and ``reliance`` says how much the model relies on
        each of its columns.
        """
        X = _sampled(encoded)
        cuts = np.empty(0)
        distribution = np.empty(0)
        if not sparse.issparse(X):
            n = max(1, min(int(np.clip(_MAX_CUTS // X.shape[1], 5, 50)), len(X) // GROUP_SIZE))
            cuts = quantiles(X, (np.arange(n) + 0.5) / n).astype(np.float32)
            distribution = _distribution(X, cuts)
        missing = _missing(encoder, check_table(table, "X"), X)
        owned = np.bincount(encoder.owner[: len(reliance)], reliance, len(missing))
        return cls(cuts, distribution, _non_zero(X), missing, owned)

    def describe(self, encoder: TableReader, table: Data, encoded: Matrix) -> dict[str, Any]:
        """Return the report's table of columns.

        A number's shift is the Kolmogorov-Smirnov distance.
        """
        table = check_table(table, "X")
        X = _sampled(encoded)
        owner = encoder.owner
        if sparse.issparse(X) or not len(self.cuts):
            each = np.abs(_non_zero(X) - self.non_zero)
        else:
            gaps = np.abs(_distribution(X, self.cuts) - self.distribution)
            each = np.nan_to_num(gaps).max(axis=0)
        shift = np.zeros(len(self.missing))
        missing = _missing(encoder, table, X)
        np.maximum.at(shift, owner, each)
        new: list[list[str]] = [[] for _ in shift]
        for j, column in enumerate(() if sparse.issparse(table) else encoder.columns):
            if isinstance(column, Categories):
                new[j], share = _unknown_categories(column, column_values(table, j))
                # The total variation distance, which is the same figure for two categories.
                share *= bool(new[j])
                gaps = each[owner == j][: len(column.names)]
                shift[j] = min(1.0, max(shift[j], (gaps.sum() + share) / 2, share))
        return {
            "column": encoder.names,
            "shift": np.maximum(shift, np.abs(self.missing - missing)),
            "reliance": self.reliance,
            "missing in source": self.missing,
            "missing in target": missing,
            "new categories": new,
        }

"""From a table of any columns to finite numbers."""

from collections.abc import Sequence
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.utils import check_array

from .._core.domains import GROUP_SIZE
from .._core.estimators import as_numbers, changed
from .._core.numeric.blocks import sample_rows, stored_width
from .._core.saving import Saved
from .._core.typing import Array, Data, Matrix
from .._core.validation import (
    check_rows,
    column_names,
    from_tensor,
    naming,
    refuse_streams,
    why_no_table,
)
from .._stats.robust import quantiles
from .._stats.scaling import nan_moments
from .._stats.tails import Tails, squash
from .column_types import (
    EMPTY,
    MAX_INDICATORS,
    NESTED,
    Categories,
    Column,
    Dates,
    Numbers,
    Words,
    kind_of_objects,
    refuse_local_formats,
    refuse_other_content,
)

_MAX_MEASURED_ENTRIES = 4 * 10**6


def check_table(X: Data, name: str) -> Any:
    """Check and return a non-empty frame or 2-D array, whose cells may be anything, or a finite CSR
    matrix.
    """
    if sparse.issparse(X):
        return check_rows(X, name)
    with naming(name):
        refuse_streams(X)
        if column_names(X) is not None:
            if not min(X.shape):
                raise ValueError(f"it has {X.shape[0]} samples and {X.shape[1]} columns.")
            return X
        if cause := why_no_table(X):
            raise ValueError(cause)
        X = from_tensor(X)
        rows = check_array(X, dtype=None, ensure_all_finite=False)
        # numpy turns the numbers of a list into strings if any cell is one.
        return np.asarray(X, dtype=object) if rows.dtype.kind in "SU" else rows


def column_values(X: Any, j: int) -> Array:
    if isinstance(X, np.ndarray):
        return X[:, j]
    if nw.dependencies.is_pandas_dataframe(X):
        series = X.iloc[:, j]
        return (
            series.to_numpy(float, na_value=np.nan)
            if series.dtype.kind in "biuf"
            else series.to_numpy()
        )
    series = nw.from_native(X, eager_only=True)[:, j]
    if series.dtype.is_numeric() or series.dtype == nw.Boolean:
        return series.cast(nw.Float64).to_numpy()
    return np.fromiter(series.to_list(), dtype=object, count=len(series))


def is_categorical(X: Any, j: int) -> bool:
    if isinstance(X, np.ndarray):
        return False
    if nw.dependencies.is_pandas_dataframe(X):
        return str(X.dtypes.iloc[j]).startswith(("category", "dictionary"))
    return isinstance(nw.from_native(X, eager_only=True)[:, j].dtype, nw.Categorical | nw.Enum)


def _is_numeric_array(X: Any) -> bool:
    return isinstance(X, np.ndarray) and X.dtype.kind in "biuf"


class TableReader(Saved):
    """Learns how to read each column of what ``check_table`` returns.

    Parameters
    ----------
    strict : bool, default=True
        Refuse infinity, and numbers such as ``1,5``. With False they are missing values or codes,
        which suits rows that are only described, while another model reads them.

    Attributes
    ----------
    columns : list
        The kind of each column; empty for a sparse matrix, which passes as it is.
    owner : ndarray
        For each output of ``encode``, the column that it comes from.
    fill : ndarray
        For each output, what stands in for a missing value: a median, or a category's share.
    tails : Tails or None
        Those that ``filled`` draws in, once ``bounded`` has set them.
    """

    #: If set, ``filled`` gives only so many leading columns of a sparse matrix, as an array.
    n_dense = 0
    tails: Tails | None = None
    source_tails: Tails | None = None

    def __init__(self, strict: bool = True) -> None:
        self.strict = strict

    def fit(self, X: Data, max_indicators: int = MAX_INDICATORS) -> Self:
        X = check_table(X, "X")
        self.names = column_names(X) or list(range(X.shape[1]))
        self.columns: list[Column] = []
        self.owner = np.arange(X.shape[1])
        self.fill = np.zeros(X.shape[1])
        if sparse.issparse(X):
            return self
        self.columns = [self._kind(X, j, max_indicators) for j in range(X.shape[1])]
        if not any(column.width for column in self.columns):
            raise ValueError(
                f"Invalid X: none of its columns has {GROUP_SIZE} numbers, or a category that "
                f"occurs {GROUP_SIZE} times."
            )
        self.owner = np.repeat(self.owner, [column.width for column in self.columns])
        encoded = self.encode(X)
        limit = max(500, _MAX_MEASURED_ENTRIES // encoded.shape[1])
        rows = encoded[sample_rows(len(encoded), limit, np.random.default_rng(0))]
        medians = quantiles(rows, [0.5])[0]
        means = nan_moments(rows.astype(np.float64))[1]
        self.fill = np.where(self.comes_from(Categories) | np.isnan(medians), means, medians)
        return self

    def _kind(self, X: Any, j: int, max_indicators: int) -> Column:
        values = column_values(X, j)
        declared = is_categorical(X, j)
        kind: Column = Numbers()
        if values.dtype.kind not in "biuf" or declared:
            kind = kind_of_objects(values, declared, max_indicators)
            if self.strict and not declared:
                with naming(f"X, column {self.names[j]!r}"):
                    if kind is NESTED:
                        raise ValueError(
                            f"{NESTED.reason}. Give each of their entries a column of its own, or "
                            "pass windows of signals as an array of (rows, channels, time)."
                        )
                    # Whatever else they are taken for, a few distinct values may be codes.
                    refuse_local_formats(values, EMPTY)
        if isinstance(kind, Numbers | Dates):
            n_values = np.sum(~np.isnan(kind(values)[:, 0]))
            return EMPTY if n_values < min(GROUP_SIZE, len(values)) else kind
        return kind

    def check_target(self, X: Data) -> None:
        """Refuse a target whose numbers or dates are written in a form that would be all lost."""
        X = check_table(X, "X_target")
        for j, column in enumerate(() if sparse.issparse(X) else self.columns):
            if isinstance(column, Numbers | Dates):
                with naming(f"X_target, column {self.names[j]!r}"):
                    refuse_local_formats(values := column_values(X, j), column)
                    refuse_other_content(values, column)

    def bounded(self, X: Matrix | None, X_target: Matrix | None) -> Self:
        """Return a copy whose bounds hold the bulk of the encoded source and of this target.

        With ``X`` None, the source is that of an earlier call.
        """
        source_tails = self.source_tails if X is None else Tails.of([X], self.measured)
        if source_tails is None:
            return self
        return changed(self, source_tails=source_tails, tails=source_tails.widened(X_target))

    def encode_source(self, X: Data, Y: Array, features: Any) -> Matrix:
        """Encode the labelled rows, and from now on add scores for ``Y`` to some columns.

        They are those that ``can_be_scored``. ``features`` is an unfitted transformer of texts.
        """
        encoded = self.encode(X)
        for j in self.can_be_scored:
            column: Any = self.columns[j]
            values = column_values(check_table(X, "X"), j)
            extra = [clone(features)] if isinstance(column, Words) else []
            self.columns[j], scores = column.scored(values, Y, *extra)
            places = [np.searchsorted(self.owner, j, "right")] * Y.shape[1]
            encoded = np.insert(encoded, places, scores, axis=1)
            self.owner = np.insert(self.owner, places, j)
            self.fill = np.insert(self.fill, places, scores.mean(axis=0))
        return encoded

    @property
    def can_be_scored(self) -> list[int]:
        """The positions of the columns of free text, and of those with very many categories."""
        return [
            j
            for j, column in enumerate(self.columns)
            if isinstance(column, Words) or (isinstance(column, Categories) and column.others)
        ]

    @property
    def scores_texts(self) -> bool:
        return any(isinstance(c, Words) and c.coef is not None for c in self.columns)

    def comes_from(self, *kinds: type) -> Array:
        """Return a mask of the outputs that come from these kinds of column."""
        columns = self.columns or [Numbers()] * len(self.owner)
        return np.array([isinstance(column, kinds) for column in columns])[self.owner]

    @property
    def output_names(self) -> list[Any]:
        """For each output, the name of the column that it comes from."""
        return [self.names[j] for j in self.owner.tolist()]

    @property
    def measured(self) -> Array:
        """Which outputs are quantities, and not indicators."""
        return self.comes_from(Numbers, Dates)

    def stored_width(self, X: Data) -> int:
        """Return the number of entries that a row of ``X`` takes when it is encoded."""
        return stored_width(X) if sparse.issparse(X) else len(self.owner)

    def encode(self, X: Data, name: str = "X") -> Matrix:
        """Return the table as numbers, with NaN for missing values.

        Plain numbers are not copied.
        """
        X = check_table(X, name)
        if not self.columns and not (sparse.issparse(X) or _is_numeric_array(X)):
            X = check_rows(X, name)
        if sparse.issparse(X) or _is_numeric_array(X):
            if all(isinstance(column, Numbers) for column in self.columns):
                return self._without_infinity(X, name)
            X = X.toarray() if sparse.issparse(X) else X
        blocks = []
        for j, column in enumerate(self.columns):
            with naming(f"{name}, column {self.names[j]!r}"):
                blocks.append(column(column_values(X, j)))
        return self._without_infinity(np.hstack(blocks, dtype=np.float64), name)

    def _without_infinity(self, X: Matrix, name: str) -> Matrix:
        if (
            not sparse.issparse(X)
            and X.dtype.kind == "f"
            and (infinite := np.isinf(X).any(axis=0)).any()
        ):
            if not self.strict:
                return np.where(np.isinf(X), np.nan, X)
            column = self.names[self.owner[infinite.argmax()]]
            raise ValueError(
                f"Invalid {name}: column {column!r} contains infinity. Replace it with NaN or a "
                "large number."
            )
        return X

    def filled(self, encoded: Matrix) -> Matrix:
        """Fill in the missing values, and draw in any ``tails``."""
        encoded = squash(encoded, self.tails)
        if self.n_dense:
            return encoded[:, : self.n_dense].toarray()
        if sparse.issparse(encoded) or not (missing := np.isnan(encoded)).any():
            return encoded
        return np.where(missing, self.fill, encoded)

    def transform(self, X: Data, name: str = "X") -> Matrix:
        return self.filled(self.encode(X, name))


def numeric_rows(steps: Sequence[Any], X: Data, *targets: Data) -> list[Matrix]:
    """Return the source and any target rows as numbers, after as few of these fitted steps as that
    takes.

    The fewer, the less the yardstick of a search depends on the candidate. What the steps leave
    as a table, such as the categories and gaps that boosting takes as they are, is encoded.
    """
    encoders = iter(step for step in steps if hasattr(step, "transform"))
    parts = [X, *targets]
    while True:
        numbers = [as_numbers(matrix) for matrix in parts]
        if all(rows is not None for rows in numbers):
            return numbers
        if (step := next(encoders, None)) is None:
            table = TableReader(strict=False).fit(parts[0])
            return [
                table.transform(matrix, "X_target" if i else "X") for i, matrix in enumerate(parts)
            ]
        parts = [step.transform(matrix) for matrix in parts]

"""From a table of any columns to finite numbers."""

from dataclasses import replace
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.utils import check_array

from .column_types import (
    EMPTY,
    IDENTIFIER,
    MIN_COUNT,
    Categories,
    Column,
    Dates,
    Numbers,
    Words,
    is_identifier,
    kind_of_objects,
)
from .numeric.blocks import spaced_rows, stored_width
from .saving import Saved
from .typing import Array, Data, Matrix
from .validation import check_rows, column_names, from_tensor, naming, refuse_streams, why_no_table

_MAX_MEASURED_ENTRIES = 4 * 10**6


def check_table(X: Data, name: str) -> Any:
    """A non-empty frame or 2-D array, whose cells may be anything; or a finite CSR matrix."""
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


def _is_categorical(X: Any, j: int) -> bool:
    if isinstance(X, np.ndarray):
        return False
    if nw.dependencies.is_pandas_dataframe(X):
        return str(X.dtypes.iloc[j]).startswith(("category", "dictionary"))
    return isinstance(nw.from_native(X, eager_only=True)[:, j].dtype, nw.Categorical | nw.Enum)


def _is_numeric_array(X: Any) -> bool:
    return isinstance(X, np.ndarray) and X.dtype.kind in "biuf"


class TableEncoder(Saved):
    """Learns how to read each column of what ``check_table`` returns.

    Attributes
    ----------
    columns : list
        The kind of each column; empty for a sparse matrix, which passes as it is.
    owner : ndarray
        For each output of ``encode``, the column that it comes from.
    fill : ndarray
        For each output, what stands in for a missing value: a median, or a category's share.
    """

    #: If set, ``filled`` gives only so many leading columns of a sparse matrix, as an array.
    n_dense = 0

    def fit(self, X: Data) -> Self:
        X = check_table(X, "X")
        self.names = column_names(X) or list(range(X.shape[1]))
        self.columns: list[Column] = []
        self.owner, self.fill = np.arange(X.shape[1]), np.zeros(X.shape[1])
        if sparse.issparse(X):
            return self
        self.columns = [self._kind(X, j) for j in range(X.shape[1])]
        if not any(column.width for column in self.columns):
            raise ValueError(
                "Invalid X: each of its columns is empty, looks like an identifier, or has no "
                f"value that occurs {MIN_COUNT} times."
            )
        self.owner = np.repeat(self.owner, [column.width for column in self.columns])
        encoded = self.encode(X)
        rows = np.sort(
            encoded[
                spaced_rows(len(encoded), max(500, _MAX_MEASURED_ENTRIES // encoded.shape[1]))
            ].T.astype(np.float64)
        )
        counts = np.sum(~np.isnan(rows), axis=1)
        medians = rows[np.arange(len(rows)), counts // 2]
        shares = np.nansum(rows, axis=1) / np.maximum(counts, 1)
        self.fill = np.nan_to_num(np.where(self.comes_from(Categories), shares, medians))
        return self

    def _kind(self, X: Any, j: int) -> Column:
        values = column_values(X, j)
        kind: Column = Numbers()
        if values.dtype.kind not in "biuf" or _is_categorical(X, j):
            with naming(f"X, column {self.names[j]!r}"):
                kind = kind_of_objects(values, _is_categorical(X, j))
        if not isinstance(kind, Numbers):
            return kind
        values = kind(values)[:, 0]
        if np.isnan(values[0]) and np.isnan(values).all():
            return EMPTY
        return IDENTIFIER if X.shape[1] > 1 and is_identifier(self.names[j], values) else kind

    def encode_source(self, X: Data, Y: Array, features: Any) -> Matrix:
        """Encode the labelled rows, and from now on add scores for ``Y`` to each column of text.

        ``features`` is an unfitted transformer of texts.
        """
        encoded = self.encode(X)
        for j, column in enumerate(self.columns):
            if isinstance(column, Words):
                values = column_values(check_table(X, "X"), j)
                self.columns[j], scores = column.scored(values, Y, clone(features))
                places = [np.searchsorted(self.owner, j, "right")] * Y.shape[1]
                encoded = np.insert(encoded, places, scores, axis=1)
                self.owner, self.fill = (
                    np.insert(self.owner, places, j),
                    np.insert(self.fill, places, 0),
                )
        return encoded

    @property
    def scores_texts(self) -> bool:
        return any(isinstance(c, Words) and c.coef is not None for c in self.columns)

    def expect_categories(self, X: Data, name: str) -> None:
        """From now on, refuse rows that lack all the categories which most rows of ``X`` have.

        If ``X`` lacks them itself, it is another site or season, unless it has as many others.
        """
        X = check_table(X, name)
        for j, column in enumerate(() if sparse.issparse(X) else self.columns):
            if not isinstance(column, Categories):
                continue
            keys = np.array([key for key in column.matched(column_values(X, j)) if key], object)
            known = np.isin(keys, np.array(column.names, object))
            if not known.any() and len(set(keys)) == column.width > 1:
                raise ValueError(
                    f"Invalid {name}, column {self.names[j]!r}: {column.mismatch(keys[0])}"
                )
            self.columns[j] = replace(column, expected=bool(known.sum() > len(keys) / 2))

    def comes_from(self, *kinds: type) -> Array:
        """Which outputs come from these kinds of column."""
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
        """The entries that a row of ``X`` takes when it is encoded."""
        return stored_width(X) if sparse.issparse(X) else len(self.owner)

    def encode(self, X: Data, name: str = "X") -> Matrix:
        """Numbers, with NaN for missing values. Plain numbers come back uncopied."""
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
            column = self.names[self.owner[infinite.argmax()]]
            raise ValueError(
                f"Invalid {name}: column {column!r} contains infinity. Replace it with NaN or a "
                "large number."
            )
        return X

    def filled(self, encoded: Matrix) -> Matrix:
        if self.n_dense:
            return encoded[:, : self.n_dense].toarray()
        if sparse.issparse(encoded) or not (missing := np.isnan(encoded)).any():
            return encoded
        return np.where(missing, self.fill, encoded)

    def transform(self, X: Data, name: str = "X") -> Matrix:
        return self.filled(self.encode(X, name))

"""From a table of any columns to finite numbers."""

import re
from dataclasses import dataclass
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils import check_array

from .numeric.blocks import spaced_rows, stored_width
from .saving import Saved
from .typing import Array, Data, Matrix
from .validation import check_rows, column_names, from_tensor, naming, refuse_streams, why_no_table

#: A category or word needs this many rows, or a twentieth of a small table's, to be learned.
_MIN_COUNT = 5
_MAX_CATEGORIES = 100
_MAX_WORDS = 300
#: Strings are numbers or dates if nine in ten read as such, and they are too varied for codes.
_READABLE, _MAX_CODES = 0.9, 20
_ID_NAME = re.compile(r"(^|[\W_])(?i:id|key|uuid)$|[a-z](Id|ID)$|^(?i:id)[\W_]")


def is_missing(values: Array) -> Array:
    import pandas as pd

    return np.asarray(pd.isna(values))


def as_keys(values: Array) -> list[str | None]:
    """Categories as text, such that 1, 1.0 and "1" are one: a gap turns integers to floats."""
    return [
        None
        if missing
        else str(int(v) if isinstance(v, float) and v.is_integer() else v).strip() or None
        for v, missing in zip(values.astype(object), is_missing(values), strict=True)
    ]


def _as_floats(values: Array) -> Array:
    """NaN for what is no number. Durations are in days."""
    import pandas as pd

    if values.dtype.kind in "biuf":
        return values.astype(np.float64)
    if _content(values).startswith("timedelta"):
        return np.asarray(pd.to_timedelta(values) / pd.Timedelta(days=1), dtype=np.float64)
    cells = np.where(is_missing(values), np.nan, values.astype(object))
    return np.asarray(pd.to_numeric(cells, errors="coerce"), dtype=np.float64)


def _as_times(values: Array) -> Any:
    """NaT for what is no date."""
    import pandas as pd

    return pd.to_datetime(values, errors="coerce", utc=True, format="ISO8601")


def _content(values: Array) -> str:
    import pandas as pd

    return pd.api.types.infer_dtype(values[~is_missing(values)])


def _refuse_unread(values: Array, unread: Array, expected: str) -> None:
    strange = [key for key in as_keys(values[unread]) if key is not None]
    if strange:
        raise ValueError(
            f"it holds strings, dates or other objects, such as {strange[0]!r}, where fit had "
            f"{expected}. Convert them, or make them missing values."
        )


@dataclass(frozen=True)
class Numbers(Saved):
    #: Whether the column had stand-ins such as "?" in fit, so that any such means missing.
    lenient: bool = False
    width = 1

    def __call__(self, values: Array) -> Array:
        floats = _as_floats(values)
        if not self.lenient and values.dtype.kind not in "biuf":
            _refuse_unread(values, np.isnan(floats), "numbers")
        return floats[:, None]


@dataclass(frozen=True)
class Dates(Saved):
    """The time in days, the month, the weekday and the hour, in UTC."""

    lenient: bool = False
    width = 4

    def __call__(self, values: Array) -> Array:
        times = _as_times(values)
        if not self.lenient:
            _refuse_unread(values, times.isna(), "dates")
        days = (times.tz_localize(None).to_numpy() - np.datetime64("2000")) / np.timedelta64(1, "D")
        return np.column_stack([days, times.month, times.day_of_week, times.hour])


@dataclass(frozen=True)
class Categories(Saved):
    """One indicator for each common category. A missing value is NaN in all."""

    one_hot: OneHotEncoder
    #: The rare ones too, to tell which are new.
    seen: frozenset[str]

    @classmethod
    def of(cls, common: list[str], seen: frozenset[str]) -> Self:
        one_hot = OneHotEncoder(categories=[common], handle_unknown="ignore", sparse_output=False)
        return cls(one_hot.set_output(transform="default").fit([common[:1]]), seen)

    @property
    def width(self) -> int:
        return len(self.one_hot.categories_[0])

    def __call__(self, values: Array) -> Array:
        keys = np.array([key or "" for key in as_keys(values)], dtype=object)[:, None]
        return np.where(keys == "", np.nan, self.one_hot.transform(keys))


@dataclass(frozen=True)
class Words(Saved):
    """One indicator for each common word."""

    vectorizer: CountVectorizer

    @property
    def width(self) -> int:
        return len(self.vectorizer.vocabulary_)

    def __call__(self, values: Array) -> Array:
        return self.vectorizer.transform([key or "" for key in as_keys(values)]).toarray()


@dataclass(frozen=True)
class Ignored(Saved):
    reason: str
    width = 0

    def __call__(self, values: Array) -> Array:
        return np.empty((len(values), 0))


Column = Numbers | Dates | Categories | Words | Ignored
IDENTIFIER = Ignored("it looks like an identifier")
EMPTY = Ignored("it has no values in X")


def is_identifier(name: Any, values: Array) -> bool:
    """Distinct whole numbers that count the rows, or say that they do. They may leak the label."""
    head = values[:50]
    if len(values) < 50 or np.any(head != np.round(head)) or len(np.unique(head)) < len(head):
        return False
    if len(np.unique(values)) < len(values):
        return False
    counts_rows = np.ptp(values) < 3 * len(values) or np.all(values[1:] > values[:-1])
    return bool(counts_rows or _ID_NAME.search(str(name)))


def kind_of_objects(values: Array, declared_categorical: bool) -> Column:
    """How to read a column whose dtype is not a number's."""
    present = values[~is_missing(values)]
    if not len(present):
        return EMPTY
    content = "string" if declared_categorical else _content(present)
    if content in ("datetime64", "datetime", "date"):
        return Dates()
    if content in ("floating", "integer", "mixed-integer-float", "decimal", "boolean"):
        return Numbers()
    if content.startswith("timedelta"):
        return Numbers()
    keys = np.array([key for key in as_keys(present) if key is not None], dtype=object)
    if not len(keys):
        return EMPTY
    names, counts = np.unique(keys, return_counts=True)
    least = min(_MIN_COUNT, max(1, len(keys) // 20))
    if len(names) > _MAX_CODES and not declared_categorical:
        if (share := np.mean(~np.isnan(_as_floats(keys)))) >= _READABLE:
            return Numbers(lenient=bool(share < 1))
        if (share := np.mean(~_as_times(keys).isna())) >= _READABLE:
            return Dates(lenient=bool(share < 1))
    if len(names) > len(keys) / 2 > _MAX_CODES / 2 and np.mean([" " in key for key in keys]) > 0.5:
        words = CountVectorizer(binary=True, min_df=least, max_features=_MAX_WORDS)
        try:
            return Words(words.fit(keys))
        except ValueError:  # No word is common enough.
            return IDENTIFIER
    if len(names) == len(keys) > _MAX_CODES:
        return IDENTIFIER
    common = np.sort(np.argsort(-counts, kind="stable")[:_MAX_CATEGORIES])
    common = names[common[counts[common] >= least]].tolist()
    if not common:
        return Ignored(f"none of its values occurs {least} times")
    return Categories.of(common, frozenset(names.tolist()))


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
    return nw.dependencies.is_pandas_dataframe(X) and X.dtypes.iloc[j].name == "category"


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

    def fit(self, X: Data) -> Self:
        X = check_table(X, "X")
        self.names = column_names(X) or list(range(X.shape[1]))
        self.columns: list[Column] = []
        self.owner, self.fill = np.arange(X.shape[1]), np.zeros(X.shape[1])
        if sparse.issparse(X):
            return self
        self.columns = [self._kind(X, j) for j in range(X.shape[1])]
        if not any(column.width for column in self.columns):
            raise ValueError("Invalid X: each of its columns is empty or looks like an identifier.")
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
            kind = kind_of_objects(values, _is_categorical(X, j))
        if not isinstance(kind, Numbers):
            return kind
        values = kind(values)[:, 0]
        if np.isnan(values[0]) and np.isnan(values).all():
            return EMPTY
        return IDENTIFIER if X.shape[1] > 1 and is_identifier(self.names[j], values) else kind

    def comes_from(self, *kinds: type) -> Array:
        """Which outputs come from these kinds of column."""
        columns = self.columns or [Numbers()] * len(self.owner)
        return np.array([isinstance(column, kinds) for column in columns])[self.owner]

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
        if sparse.issparse(encoded) or not (missing := np.isnan(encoded)).any():
            return encoded
        return np.where(missing, self.fill, encoded)

    def transform(self, X: Data, name: str = "X") -> Matrix:
        return self.filled(self.encode(X, name))

"""Reading one column of a table as numbers, and telling what kind of column it is."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer

from .typing import Array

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
class Numbers:
    #: Whether the column had stand-ins such as "?" in fit, so that any such means missing.
    lenient: bool = False
    width = 1

    def __call__(self, values: Array) -> Array:
        floats = _as_floats(values)
        if not self.lenient and values.dtype.kind not in "biuf":
            _refuse_unread(values, np.isnan(floats), "numbers")
        return floats[:, None]


@dataclass(frozen=True)
class Dates:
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
class Categories:
    """One indicator for each common category. A missing value is NaN in all."""

    positions: dict[str, int]
    #: The rare ones too, to tell which are new.
    seen: frozenset[str]

    @property
    def width(self) -> int:
        return len(self.positions)

    def __call__(self, values: Array) -> Array:
        codes = np.array([-2 if k is None else self.positions.get(k, -1) for k in as_keys(values)])
        return np.where(codes[:, None] == -2, np.nan, codes[:, None] == np.arange(self.width))


@dataclass(frozen=True)
class Words:
    """One indicator for each common word."""

    vectorizer: CountVectorizer

    @property
    def width(self) -> int:
        return len(self.vectorizer.vocabulary_)

    def __call__(self, values: Array) -> Array:
        return self.vectorizer.transform([key or "" for key in as_keys(values)]).toarray()


@dataclass(frozen=True)
class Ignored:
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
    return Categories({name: i for i, name in enumerate(common)}, frozenset(names.tolist()))

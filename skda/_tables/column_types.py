"""How one column of a table is read: as numbers, dates, categories or words."""

import datetime
import re
from collections import Counter
from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.preprocessing import OneHotEncoder, TargetEncoder

from .._core.domains import GROUP_SIZE
from .._core.saving import Saved
from .._core.typing import Array
from .words import TOKEN

#: A column has so many indicators at most: beside its scores for ``y``, and with no ``y``.
MAX_INDICATORS = 100
MAX_INDICATORS_WITHOUT_Y = 1000
_MAX_WORDS = 300
#: Text with more distinct numbers or dates than this is taken for those, and not for codes.
_MAX_CODES = 20
#: The first and the last year that a program can write stand for "never".
_YEARS = (2, 9998)
_TIME = re.compile(r"(\d\d?):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?")
_CURRENCY = "AUD|BRL|CAD|CHF|CNY|CZK|DKK|EUR|GBP|HKD|INR|JPY|KRW|MXN|NOK|NZD|PLN|SEK|SGD|USD|ZAR"
#: A number with separators, a currency or a unit; and a date. They only tell what a
#: column is, since reading it would take a guess at the locale.
_NUMBER = re.compile(
    rf"(({_CURRENCY}) |[A-Z]{{1,2}}\$|[^\w#]{{0,3}})"
    r"(\d{1,3}([.,'\s]\d{2,3})*[.,'\s]\d{3}|\d+)([.,]\d+)?"
    r"(\s?[^\w\s]{1,2}[CF]?|\s?[a-z]{2,4}|\s[^\d\s]{1,6})?"
)
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    r"(\w+, )?((\d\d?|\d{4})[-/]\d\d?[-/](\d\d|\d{4})"
    r"|\d\d?\.\d\d?\.\d{4}|(\d\d|\d{4})\.[01]\d\.\d\d"
    rf"|\d\d?[-. ]+{_MONTH}[-, ]+\d{{2,4}}|{_MONTH} \d\d?,? \d{{4}})([ T,].*)?"
)
_TRUTH = {"true": "1", "false": "0"}


def is_missing(values: Array) -> Array:
    import pandas as pd

    return np.asarray(pd.isna(values))


def as_keys(values: Array) -> list[str | None]:
    """Return categories as text, such that 1, 1.0 and "1" are the same.

    A missing value turns a column of integers to floats.
    """
    return [
        None
        if missing
        else str(int(v) if isinstance(v, float) and v.is_integer() else v).strip() or None
        for v, missing in zip(values.astype(object), is_missing(values), strict=True)
    ]


def spelling(key: str) -> str:
    """Return a category's spelling that does not depend on how it was saved: "True", "1.0" and "01"
    all become "1".
    """
    key = " ".join(key.casefold().split())
    whole = re.fullmatch(r"0*(\d+)(\.0*)?", key)
    return whole[1] if whole else _TRUTH.get(key, key)


def _as_floats(values: Array) -> Array:
    """Convert values to floats, with NaN for what is no number. Durations are in days."""
    import pandas as pd

    if values.dtype.kind in "biuf":
        return values.astype(np.float64)
    if values.dtype.kind == "M":
        return np.full(len(values), np.nan)
    if values.dtype.kind == "m":
        return values / np.timedelta64(1, "D")

    def readable(cell: Any) -> Any:
        if isinstance(cell, datetime.timedelta | np.timedelta64):
            return pd.Timedelta(cell) / pd.Timedelta(days=1)
        return _TRUTH.get(cell.strip().casefold(), cell) if isinstance(cell, str) else cell

    cells = np.where(is_missing(values), np.nan, values.astype(object))
    cells[:] = list(map(readable, cells))
    return np.asarray(pd.to_numeric(cells, errors="coerce"), dtype=np.float64)


def _as_hours(values: Array) -> Array:
    """Convert times of day to hours since midnight, with NaN for what is no such time."""

    def hours(cell: Any) -> float:
        text = cell.replace(tzinfo=None).isoformat() if isinstance(cell, datetime.time) else cell
        if not (parts := isinstance(text, str) and _TIME.fullmatch(text.strip())):
            return np.nan
        return int(parts[1]) + int(parts[2]) / 60 + float(parts[3] or 0) / 3600

    return np.fromiter(map(hours, values), float, len(values))


def _as_times(values: Array, years: tuple[int, int] = _YEARS) -> Any:
    """Convert values to times, with NaT for what is no date within these years."""
    import pandas as pd

    times = pd.to_datetime(values, errors="coerce", utc=True, format="ISO8601")
    return times.where((times.year >= years[0]) & (times.year <= years[1]))


def _content(values: Array) -> str:
    import pandas as pd

    return pd.api.types.infer_dtype(values[~is_missing(values)])


def _has_digit(key: str) -> bool:
    return any(map(str.isdigit, key))


@dataclass(frozen=True)
class Numbers(Saved):
    """A cell that is no number is a missing value."""

    width = 1

    def __call__(self, values: Array) -> Array:
        return _as_floats(values)[:, None]


@dataclass(frozen=True)
class Times(Numbers):
    """The hours since midnight. A cell that is no time of day is a missing value."""

    def __call__(self, values: Array) -> Array:
        return _as_hours(values)[:, None]


@dataclass(frozen=True)
class Dates(Saved):
    """The time in days, the month, the weekday and the hour, in UTC; NaN for what is no date."""

    #: A date outside these years is a missing value.
    years: tuple[int, int] = _YEARS
    width = 4

    def __call__(self, values: Array) -> Array:
        times = _as_times(values, self.years)
        days = (times.tz_localize(None).to_numpy() - np.datetime64("2000")) / np.timedelta64(1, "D")
        return np.column_stack([days, times.month, times.day_of_week, times.hour])


def _is_never(key: str) -> bool:
    year = re.match(r"(\d{4})-\d\d-\d\d", key)
    return year is not None and not _YEARS[0] <= int(year[1]) <= _YEARS[1]


@dataclass(frozen=True)
class Categories(Saved):
    """One indicator for each common category, and then any scores for ``y`` of a column of many.

    A missing value is NaN in all.
    """

    one_hot: OneHotEncoder
    #: What any other category is in all of them.
    unknown: float
    #: The categories that are common enough to learn, and have no indicator.
    others: tuple[str, ...] = ()
    scorers: tuple[TargetEncoder, ...] = ()

    @classmethod
    def of(cls, common: list[str], others: Sequence[str] = ()) -> Self:
        one_hot = OneHotEncoder(categories=[common], handle_unknown="ignore", sparse_output=False)
        one_hot.set_output(transform="default").fit([common[:1]])
        return cls(one_hot, np.nan, tuple(others))

    @property
    def names(self) -> list[str]:
        """The categories that have an indicator."""
        return self.one_hot.categories_[0].tolist()

    @property
    def known(self) -> list[str]:
        return self.names + list(self.others if self.scorers else ())

    @property
    def width(self) -> int:
        return len(self.one_hot.categories_[0]) + len(self.scorers)

    def scored(self, values: Array, Y: Array) -> tuple[Self, Array]:
        """Return a copy that knows each category's mean of ``Y``.

        Also return each row's scores, from means that lack it.
        """
        known = [np.array(self.names + list(self.others), dtype=object)]
        scorer = TargetEncoder(known, "continuous").set_output(transform="default")
        unfitted = replace(self, scorers=(scorer,))
        keys = np.array(unfitted.matched(values), dtype=object)[:, None]
        scores = np.empty(Y.shape)
        for train, test in KFold(10, shuffle=True, random_state=0).split(keys):
            each = [scorer.fit(keys[train], y[train]).transform(keys[test]) for y in Y.T]
            scores[test] = np.hstack(each)
        return replace(self, scorers=tuple(clone(scorer).fit(keys, y) for y in Y.T)), scores

    def matched(self, values: Array) -> list[str]:
        """Return each value as ``fit`` spelled it, or "" if it is missing."""
        keys = _as_texts(values)
        names = self.known
        if not (others := set(keys) - set(names) - {""}):
            return keys
        spellings = {spelling(name): name for name in names}
        spelled = {key: spellings.get(spelling(key), key) for key in others}
        return [spelled.get(key, key) for key in keys]

    def __call__(self, values: Array) -> Array:
        keys = np.array(self.matched(values), dtype=object)[:, None]
        indicators = self.one_hot.transform(keys)
        known = set(self.known)
        indicators[[key not in known for key in keys[:, 0]]] = self.unknown
        outputs = np.hstack([indicators, *(scorer.transform(keys) for scorer in self.scorers)])
        return np.where(keys != "", outputs, np.nan)


@dataclass(frozen=True)
class Words(Saved):
    """One indicator for each common word, and then any scores of a linear model of all words."""

    vectorizer: CountVectorizer
    features: Any = None
    coef: Any = None

    @property
    def width(self) -> int:
        return len(self.vectorizer.vocabulary_) + (0 if self.coef is None else self.coef.shape[1])

    def scored(self, values: Array, Y: Array, features: Any) -> tuple[Self, Array]:
        """Return a copy that has a linear model of ``Y``, and each row's scores from a fit that did
        not see it.
        """
        texts = _as_texts(values)
        ridge = Ridge(fit_intercept=False)
        F = features.fit_transform(texts)
        Y = Y - Y.mean(axis=0)
        scores = cross_val_predict(
            ridge, F, Y, cv=KFold(min(10, len(Y)), shuffle=True, random_state=0)
        )
        coef = ridge.fit(F, Y).coef_.reshape(Y.shape[1], -1).T
        return replace(self, features=features, coef=coef), scores.reshape(Y.shape)

    def __call__(self, values: Array) -> Array:
        texts = _as_texts(values)
        common = self.vectorizer.transform(texts).toarray()
        return (
            common
            if self.coef is None
            else np.c_[common, self.features.transform(texts) @ self.coef]
        )


def _as_texts(values: Array) -> list[str]:
    return [key or "" for key in as_keys(values)]


@dataclass(frozen=True)
class Ignored(Saved):
    reason: str
    width = 0

    def __call__(self, values: Array) -> Array:
        return np.empty((len(values), 0))


Column = Numbers | Dates | Categories | Words | Ignored
RARE = Ignored(f"none of its values occurs {GROUP_SIZE} times")
NESTED = Ignored("its cells are arrays or lists")
EMPTY = Ignored(f"it has fewer than {GROUP_SIZE} values in X")


def _distinct(values: Array) -> tuple[Array, Array]:
    """Return the sorted distinct cells as text, and how often each occurs."""
    pairs = sorted(Counter(key for key in as_keys(values) if key is not None).items())
    return np.array([k for k, _ in pairs], dtype=object), np.array([n for _, n in pairs], dtype=int)


def _is_date(cells: Array) -> Array:
    return ~_as_times(cells).isna() | np.array(list(map(_is_never, cells)), dtype=bool)


def _repeats(counts: Array) -> bool:
    """Return whether most cells have a value that occurs often enough to be a category."""
    return bool(np.average(counts >= GROUP_SIZE, weights=counts) > 0.5)


def refuse_local_formats(values: Array, kind: Column) -> None:
    """Raise if a whole column is numbers or dates in a form such as ``1,5`` or ``31/12/2024``.

    ``kind`` is how it would be read. Text with few distinct values may be codes, and passes.
    """
    if values.dtype.kind != "O" or _content(values) not in ("string", "mixed", "mixed-integer"):
        return
    names, counts = _distinct(values)
    cells = names[np.array(list(map(_has_digit, names)), dtype=bool)]
    least = 0 if isinstance(kind, Numbers | Dates) else min(_MAX_CODES, counts.sum() / 2)
    if len(cells) <= max(least, len(names) * 2 // 3):
        return
    for read, pattern, what, advice in (
        (_is_date(cells), _DATE, "dates", "pandas.to_datetime and its format"),
        (~np.isnan(_as_floats(cells)), _NUMBER, "numbers", "read_csv's decimal and thousands"),
    ):
        unread = cells[~read]
        # A unit stands in most cells. Letters in a few, as in one postcode, make them codes.
        has_letters = any(map(str.isalpha, "".join(unread)))
        # Text with letters whose values repeat, such as flight numbers, can be learned as it is.
        if (
            has_letters
            and not isinstance(kind, Numbers | Dates)
            and what == "numbers"
            and _repeats(counts)
        ):
            continue
        if len(unread) > has_letters * len(cells) / 2 and all(map(pattern.fullmatch, unread)):
            raise ValueError(
                f"it holds {what} as text, such as {unread[0][:40]!r}, in a form that skda does "
                f"not guess at. Convert them, as with {advice}. If they are codes, give the "
                "column a categorical dtype."
            )


def refuse_other_content(values: Array, kind: Numbers | Dates) -> None:
    """Raise if a column that should hold numbers or dates holds something else in every cell."""
    if values.dtype.kind in "biuf" or not np.isnan(kind(values)).all():
        return
    if cells := [key for key in as_keys(values) if key and any(map(str.isalnum, key))]:
        raise ValueError(
            f"it holds strings, dates or other objects, such as {cells[0][:40]!r}, where "
            f"{type(kind).__name__.lower()} are expected. Convert them, or make them NaN."
        )


def _written_as_text(names: Array, counts: Array) -> Column | None:
    """Return ``Numbers`` or ``Dates``, if that is what these distinct strings are."""
    has_digit = np.array(list(map(_has_digit, names)))
    cells = names[has_digit]
    n_rows = counts.sum()
    counts = counts[has_digit]
    # A few words may stand for missing values. Many make the column one of text.
    if len(cells) <= min(_MAX_CODES, n_rows / 2) or np.sum(~has_digit) > len(cells) / 2:
        return None
    # One cell that is no number makes them codes, unless they repeat too seldom to be learned.
    least = 1.0 if _repeats(counts) else 0.9
    if np.mean(~np.isnan(_as_floats(cells))) >= least:
        return Numbers()
    if np.mean(~np.isnan(_as_hours(cells))) >= least:
        return Times()
    return Dates() if np.mean(_is_date(cells)) >= least else None


def _is_phrase(key: str) -> bool:
    """Return whether a text has several words.

    Thai, Japanese and Chinese put no spaces between them.
    """
    return " " in key or bool(re.search(r"[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]{5}", key))


def _is_nested(cell: Any) -> bool:
    return not isinstance(cell, Hashable) or bool(getattr(cell, "shape", ()))


def kind_of_objects(
    values: Array, declared_categorical: bool, max_indicators: int = MAX_INDICATORS
) -> Column:
    """Decide how to read a column whose dtype is not numeric."""
    content = "string" if declared_categorical else _content(values)
    if content in ("datetime64", "datetime", "date"):
        return Dates()
    if content in ("floating", "integer", "mixed-integer-float", "decimal", "boolean"):
        return Numbers()
    if content == "time":
        return Times()
    cells = values[~is_missing(values)]
    if len(cells) and np.mean(list(map(_is_nested, cells[:100]))) > 0.5:
        return NESTED
    if any(isinstance(cell, datetime.timedelta | np.timedelta64) for cell in cells[:100]):
        return Numbers()
    names, counts = _distinct(values)
    if not len(names):
        return EMPTY
    if not declared_categorical:
        if kind := _written_as_text(names, counts):
            return kind
        is_prose = np.average(list(map(_is_phrase, names)), weights=counts) > 0.5
        if is_prose and len(names) > counts.sum() / 2 > _MAX_CODES / 2:
            words = CountVectorizer(
                token_pattern=TOKEN, binary=True, min_df=GROUP_SIZE, max_features=_MAX_WORDS
            )
            with suppress(ValueError):  # No word is common enough.
                return Words(words.fit(_as_texts(values)))
    # A rarer category may name a person.
    common = np.argsort(-counts, kind="stable")[: np.sum(counts >= GROUP_SIZE)]
    if not len(common):
        return RARE
    indicated, others = np.split(common, [max_indicators])
    return Categories.of(names[np.sort(indicated)].tolist(), names[np.sort(others)].tolist())

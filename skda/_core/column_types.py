"""How one column of a table is read: as numbers, dates, categories or words."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.preprocessing import OneHotEncoder

from .saving import Saved
from .typing import Array
from .words import TOKEN

#: A category or word needs this many rows to be learned. A rarer one may name a person.
MIN_COUNT = 5
_MAX_CATEGORIES = 100
_MAX_WORDS = 300
#: Text with more distinct numbers or dates than this is taken for those, and not for codes.
_MAX_CODES = 20
#: What pandas 2 can hold. Later dates, such as 9999-12-31, stand for "never".
_YEARS = 1678, 2261
_ID_NAME = re.compile(r"(^|[\W_])(?i:id|key|uuid)$|[a-z](Id|ID)$|^(?i:id)[\W_]")
#: A number with separators, a currency or a unit; and a date or a time. They only tell what a
#: column is, since reading it would take a guess at the locale.
_NUMBER = re.compile(
    r"([A-Z]{3} |[A-Z]{1,2}\$|[^\w#]{0,3})(\d{1,3}([.,'\s]\d{2,3})*[.,'\s]\d{3}|\d+)([.,]\d+)?"
    r"(\s?[^\w\s]{1,2}[CF]?|\s?[a-z]{2,4}|\s[^\d\s]{1,6})?"
)
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    rf"(\w+, )?((\d\d?|\d{{4}})([-/.])\d\d?\4(\d\d|\d{{4}})|\d\d?[-. ]+{_MONTH}[-, ]+\d{{2,4}}"
    rf"|{_MONTH} \d\d?,? \d{{4}}|\d\d?:\d\d(:\d\d)?)([ T,].*)?"
)
_TRUTH = {"true": "1", "false": "0"}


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


def spelling(key: str) -> str:
    """What is left of a category however it was saved: "True", "1.0" and "01" are all "1"."""
    key = " ".join(key.casefold().split())
    whole = re.fullmatch(r"0*(\d+)(\.0*)?", key)
    return whole[1] if whole else _TRUTH.get(key, key)


def _as_floats(values: Array) -> Array:
    """NaN for what is no number. Durations are in days."""
    import pandas as pd

    if values.dtype.kind in "biuf":
        return values.astype(np.float64)
    if _content(values).startswith("timedelta"):
        return np.asarray(pd.to_timedelta(values) / pd.Timedelta(days=1), dtype=np.float64)
    cells = np.where(is_missing(values), np.nan, values.astype(object))
    cells[:] = [_TRUTH.get(v.strip().casefold(), v) if isinstance(v, str) else v for v in cells]
    return np.asarray(pd.to_numeric(cells, errors="coerce"), dtype=np.float64)


def _as_times(values: Array) -> Any:
    """NaT for what is no date."""
    import pandas as pd

    times = pd.to_datetime(values, errors="coerce", utc=True, format="ISO8601")
    return times.where((times.year >= _YEARS[0]) & (times.year <= _YEARS[1]))


def _content(values: Array) -> str:
    import pandas as pd

    return pd.api.types.infer_dtype(values[~is_missing(values)])


def _has_digit(key: str) -> bool:
    return any(map(str.isdigit, key))


def _refuse_unread(values: Array, unread: Array, lenient: bool, expected: str) -> None:
    """If ``lenient``, text with no digit is a missing value, unless such words are all there is."""
    strange = [key for key in as_keys(values[unread]) if key is not None]
    words = {key for key in strange if any(map(str.isalpha, key))}
    if lenient and not (unread.all() and len(words) > 1):
        strange = list(filter(_has_digit, strange))
    if strange:
        raise ValueError(
            f"it holds strings, dates or other objects, such as {strange[0][:40]!r}, where "
            f"{expected} are expected. Convert them, or make them missing values."
        )


@dataclass(frozen=True)
class Numbers(Saved):
    #: Whether the column had stand-ins for missing values in fit, such as "?".
    lenient: bool = False
    width = 1

    def __call__(self, values: Array) -> Array:
        floats = _as_floats(values)
        if values.dtype.kind not in "biuf":
            _refuse_unread(values, np.isnan(floats), self.lenient, "numbers")
        return floats[:, None]


@dataclass(frozen=True)
class Dates(Saved):
    """The time in days, the month, the weekday and the hour, in UTC."""

    lenient: bool = False
    width = 4

    def __call__(self, values: Array) -> Array:
        times = _as_times(values)
        unread = np.array(times.isna())
        unread[unread] = [not _is_never(key) for key in as_keys(values[unread])]
        _refuse_unread(values, unread, self.lenient, "dates")
        days = (times.tz_localize(None).to_numpy() - np.datetime64("2000")) / np.timedelta64(1, "D")
        return np.column_stack([days, times.month, times.day_of_week, times.hour])


def _is_never(key: str | None) -> bool:
    year = re.match(r"(\d{4})-\d\d-\d\d", key or "")
    return year is not None and not _YEARS[0] <= int(year[1]) <= _YEARS[1]


@dataclass(frozen=True)
class Categories(Saved):
    """One indicator for each common category. A missing value is NaN in all."""

    one_hot: OneHotEncoder
    #: Whether most rows had one of them in fit, so that a batch with none was saved another way.
    expected: bool = False

    @classmethod
    def of(cls, common: list[str]) -> Self:
        one_hot = OneHotEncoder(categories=[common], handle_unknown="ignore", sparse_output=False)
        return cls(one_hot.set_output(transform="default").fit([common[:1]]))

    @property
    def names(self) -> list[str]:
        return self.one_hot.categories_[0].tolist()

    @property
    def width(self) -> int:
        return len(self.one_hot.categories_[0])

    def matched(self, values: Array) -> list[str]:
        """Each value as fit spelled it; "" if it is missing."""
        keys, names = [key or "" for key in as_keys(values)], self.names
        if not (others := set(keys) - set(names) - {""}):
            return keys
        spellings = {spelling(name): name for name in names}
        found = {key: spellings.get(spelling(key), key) for key in others}
        return [found.get(key, key) for key in keys]

    def __call__(self, values: Array) -> Array:
        keys = np.array(self.matched(values), dtype=object)[:, None]
        indicators, present = self.one_hot.transform(keys), keys != ""
        if self.expected and present.sum() >= 2 * MIN_COUNT and not indicators.any():
            raise ValueError(self.mismatch(keys[present][0]))
        return np.where(present, indicators, np.nan)

    def mismatch(self, example: str) -> str:
        return (
            f"none of its values, such as {example[:40]!r}, is a category of the source: "
            f"{[name[:40] for name in self.names[:5]]}. Recode them as the source does. If they "
            "really are all new, leave the column out of the fit."
        )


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
        """With a model of ``Y``, and each row's scores by a fit that did not see it."""
        texts, ridge = _as_texts(values), Ridge(fit_intercept=False)
        F, Y = features.fit_transform(texts), Y - Y.mean(axis=0)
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


def _written_as_text(names: Array, counts: Array) -> Column | None:
    """Numbers or dates, if that is what these distinct strings are."""
    has_digit = np.array(list(map(_has_digit, names)))
    cells, weight = names[has_digit], counts[has_digit]
    # A few words may stand for missing values. Many make the column one of text.
    if len(cells) <= min(_MAX_CODES, counts.sum() / 2) or np.sum(~has_digit) > len(cells) / 2:
        return None
    lenient, is_number = not has_digit.all(), ~np.isnan(_as_floats(cells))
    if is_number.all():
        return Numbers(lenient)
    is_date = ~_as_times(cells).isna() | np.array(list(map(_is_never, cells)))
    if is_date.all():
        return Dates(lenient)
    for read, pattern, what, advice in (
        (is_date, _DATE, "dates", "pandas.to_datetime and its format"),
        (is_number, _NUMBER, "numbers", "read_csv's decimal and thousands, or str.replace"),
    ):
        like = read | np.array([bool(pattern.fullmatch(cell)) for cell in cells])
        if np.average(like, weights=weight) >= 0.9:
            raise ValueError(
                f"it holds {what} as text, such as {cells[~read][0][:40]!r}, in a form that skda "
                f"does not guess at. Convert them, as with {advice}. If they are codes, give the "
                "column a categorical dtype."
            )
    return None


def _is_phrase(key: str) -> bool:
    """Several words; Thai, Japanese and Chinese put no spaces between them."""
    return " " in key or bool(re.search(r"[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]{5}", key))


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
    keys = [key for key in as_keys(present) if key is not None]
    if not keys:
        return EMPTY
    pairs = sorted(Counter(keys).items())
    names, counts = np.array([k for k, _ in pairs], dtype=object), np.array([n for _, n in pairs])
    if not declared_categorical and (kind := _written_as_text(names, counts)):
        return kind
    if len(names) > len(keys) / 2 > _MAX_CODES / 2 and np.mean(list(map(_is_phrase, keys))) > 0.5:
        words = CountVectorizer(
            token_pattern=TOKEN, binary=True, min_df=MIN_COUNT, max_features=_MAX_WORDS
        )
        try:
            return Words(words.fit(keys))
        except ValueError:  # No word is common enough.
            return IDENTIFIER
    if len(names) == len(keys) > _MAX_CATEGORIES:
        return IDENTIFIER
    common = np.sort(np.argsort(-counts, kind="stable")[:_MAX_CATEGORIES])
    if common := names[common[counts[common] >= MIN_COUNT]].tolist():
        return Categories.of(common)
    return Ignored(f"none of its values occurs {MIN_COUNT} times")

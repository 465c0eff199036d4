"""Tables as people save them give the clean table's numbers, or an error that names the column."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.ensemble import RandomForestClassifier

import skda
from skda import AutoAdaptClassifier
from skda._core.validation import stack
from skda._tables.column_types import Categories
from skda._tables.reader import TableReader

pytestmark = [
    pytest.mark.usefixtures("few_trees"),
    pytest.mark.filterwarnings("ignore::UserWarning"),
]

VALUES = np.random.default_rng(0).lognormal(6, 1, 200).round(1)
DAYS = pd.date_range("2024-01-01", periods=200)


def table(values):
    return pd.DataFrame({"other": np.sin(np.arange(len(values))), "odd": values})


def encoded(values, later=None):
    return TableReader().fit(table(values)).encode(table(values if later is None else later))


@pytest.mark.parametrize(
    "form", ["{}%", "{} %", "${}", "{} €", "USD {}", "{:,.0f}", "{:,.2f}", "{} kg", "{}°C", "({})"]
)
def test_numbers_in_a_form_that_takes_a_guess_are_refused(form):
    for cells in [form.format(v) for v in VALUES], [str(v).replace(".", ",") for v in VALUES]:
        with pytest.raises(ValueError, match="column 'odd': it holds numbers as text"):
            encoded(cells)


@pytest.mark.parametrize(
    "form", ["%d/%m/%Y", "%m/%d/%y %H:%M", "%d.%m.%Y", "%d %b %Y", "%B %d, %Y"]
)
def test_dates_in_a_form_that_takes_a_guess_are_refused(form):
    with pytest.raises(ValueError, match="column 'odd': it holds dates as text"):
        encoded(DAYS.strftime(form))


@pytest.mark.parametrize("form", ["A{}", "store {}", "E{}.9", "10.0.0.{}", "555-{}", "{}B"])
def test_codes_stay_categories(form):
    assert encoded([form.format(i % 30) for i in range(200)]).shape[1] == 31


@pytest.mark.parametrize(
    "codes",
    [
        [*map(str, range(410, 430)), *(f"250.{i}" for i in range(1, 10)), "V53"],
        [f"{1 + i % 3}.{i % 7}.{i}" for i in range(30)],
        [f"{1 + i % 3}.{i % 7}.{10 + i}" for i in range(30)],
        [*map(str, range(10001, 10030)), "SW1A 1AA"],
        [*map(str, range(10001, 10030)), "1234 AB"],
    ],
    ids=["diagnoses", "versions", "long versions", "postcode", "Dutch postcode"],
)
def test_codes_that_look_like_numbers_or_dates_are_categories(codes):
    assert encoded(codes * 7).shape[1] == 31


def test_one_typing_error_among_measurements_is_a_missing_value():
    found = encoded(["12.5.3", *VALUES[1:].astype(str)])
    assert np.array_equal(found, encoded(np.r_[np.nan, VALUES[1:]]), equal_nan=True)


def test_a_categorical_is_taken_at_its_word():
    phrases = [f"ward {i}" for i in range(110)] + ["ward 0"] * 40 + ["ward 1"] * 40
    for cells, width in (phrases, 2), ([f"{i},5" for i in range(30)] * 7, 30):
        assert encoded(pd.Categorical(cells)).shape[1] == 1 + width


@pytest.mark.parametrize("step", [2, 8, 70])
def test_marks_for_missing_numbers_are_missing_and_a_target_in_another_form_is_refused(step):
    gaps = np.arange(200) % step == 0
    marked = np.where(gaps, "?", VALUES.astype(str))
    assert np.array_equal(encoded(marked), encoded(np.where(gaps, np.nan, VALUES)), equal_nan=True)
    assert np.array_equal(encoded(marked, ["1,5", "2", "high"])[:, 1], [np.nan, 2, np.nan], True)
    with pytest.raises(ValueError, match="X_target, column 'odd': it holds numbers as text"):
        TableReader().fit(table(marked)).check_target(table(["1,5", "2"]))


def test_a_date_that_stands_for_never_is_missing():
    cells = DAYS.strftime("%Y-%m-%d").tolist()
    expected = encoded([None, *cells[1:]])
    for dates in ["9999-12-31", *cells[1:]], np.array(["9999-12-31", *cells[1:]], "datetime64[s]"):
        assert np.array_equal(encoded(dates), expected, equal_nan=True)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (["Private", "Self Emp"], ["private", " SELF  EMP"]),
        (["True", "False"], [True, False]),
        ([True, False], ["TRUE", "false"]),
        (["1", "2"], ["1.0", "2.0"]),
        (["01", "02"], [1, 2]),
    ],
)
def test_categories_match_however_they_are_spelled(ours, theirs):
    assert np.array_equal(encoded(ours * 20, theirs * 20), encoded(ours * 20))


def test_categories_that_differ_only_in_case_stay_apart():
    assert encoded(["m", "M"] * 20)[:2, 1:].tolist() == [[0, 1], [1, 0]]


def test_an_unknown_category_is_a_missing_value():
    X, recoded, y = table(["M", "F"] * 30), table(["male", "female"] * 30), np.arange(60) % 2
    model = AutoAdaptClassifier(preset="fast").fit(X, y, X_target=X)
    assert np.array_equal(model.predict_proba(recoded), model.predict_proba(table([None] * 60)))
    for fitted in model.adapt(recoded), model.fit(X, y, X_target=recoded):
        assert fitted.report_.checks["finding"].tolist() == ["new categories"]


def test_a_categorical_of_codes_is_one_in_every_kind_of_frame_and_when_stacked():
    def frames(codes):
        names, arrow = codes.astype(str), pa.table({"code": pa.array(codes).dictionary_encode()})
        return [
            pd.DataFrame({"code": pd.Categorical(codes)}),
            pl.DataFrame({"code": names}).cast(pl.Categorical),
            pl.DataFrame({"code": names}).cast(pl.Enum(np.unique(names))),
            arrow,
            arrow.to_pandas(types_mapper=pd.ArrowDtype),
        ]

    codes = np.arange(300) % 30
    for ours, theirs in zip(frames(codes), frames(codes + 10), strict=True):
        for X, width in (ours, 30), (stack([ours, theirs]), 40):
            (column,) = TableReader().fit(X).columns
            assert isinstance(column, Categories) and column.width == width


def accuracy_from(values, y):
    frame, half = (
        pd.DataFrame({"noise": np.random.default_rng(0).normal(size=len(y)), "c": values}),
        len(y) // 2,
    )
    model = skda.make_pipeline(skda.TableEncoder(), RandomForestClassifier(20, random_state=0))
    return model.fit(frame[:half], y[:half], X_target=frame[half:]).score(frame[half:], y[half:])


@pytest.mark.parametrize("n_classes", [2, 3])
def test_three_hundred_categories_are_all_learned(n_classes):
    rng = np.random.default_rng(0)
    codes = rng.integers(300, size=8000)
    shops = pd.Categorical([f"s{code}" for code in codes])
    assert accuracy_from(shops, rng.integers(n_classes, size=300)[codes]) > 0.95
    without_y = skda.TableEncoder().fit_transform(pd.DataFrame({"shop": shops}))
    assert len(np.unique(without_y, axis=0)) == 300


@pytest.mark.parametrize(
    "write",
    [
        lambda m: datetime.time(m // 60, m % 60),
        lambda m: f"{m // 60}:{m % 60:02}",
        lambda m: datetime.timedelta(minutes=m) if m % 50 else "?",
    ],
)
def test_times_of_day_and_durations_are_numbers(write):
    minutes = np.random.default_rng(0).integers(1440, size=400)
    assert accuracy_from(list(map(write, minutes.tolist())), minutes > 720) > 0.95


def test_old_dates_are_dates():
    days = np.random.default_rng(0).integers(1440, size=400)
    assert accuracy_from((np.datetime64("1600-01-01") + days).astype("M8[s]"), days > 720) > 0.95


def test_an_unreadable_duration_changes_no_other_row():
    frame = pd.DataFrame({"stay": pd.to_timedelta(np.arange(1, 51), "h")})
    rows = frame[:3].astype(object)
    rows.iloc[2, 0] = "?"
    assert np.allclose(skda.TableEncoder().fit(frame).transform(rows)[:2, 0], [1 / 24, 2 / 24])


@pytest.mark.parametrize("pattern", ["KLM {}", "{} North", "{}abc"])
def test_codes_that_look_like_amounts_are_categories(pattern):
    codes = np.random.default_rng(0).integers(60, size=2000)
    assert accuracy_from([pattern.format(1000 + code) for code in codes], codes % 2) > 0.95


def test_texts_are_scored_for_a_quantity_in_whole_numbers():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"note": [" ".join(f"w{k}" for k in rng.integers(30, size=6)) for _ in range(3000)]}
    )
    encoder = skda.TableEncoder().fit(frame, rng.integers(10**5, size=3000))
    assert encoder.params_["target_type"] == "continuous"


@pytest.mark.parametrize("cell", [np.array, list])
def test_a_column_of_arrays_is_refused_by_name(cell):
    frame = pd.DataFrame({"window": [cell(row) for row in np.eye(30)], "age": range(30)})
    with pytest.raises(ValueError, match="column 'window': its cells are arrays"):
        skda.TableEncoder().fit(frame)

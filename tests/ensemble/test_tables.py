"""Frames as they are, several sites, and the report of what moved."""

import datetime
import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn
from numpy.testing import assert_allclose
from scipy.special import expit
from scipy.stats import ks_2samp
from sklearn.datasets import load_breast_cancer
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import skda
from skda.datasets import make_shift

HOSTILE = "<b>$x$</b>"


def patients(n, seed, older=0.0):
    """Overlapping classes, with the true risk."""
    rng = np.random.default_rng(seed)
    age, smoker = rng.normal(50 + older, 10, n), rng.random(n) < 0.3
    ward = rng.choice(["heart", "lung", "skin"], n)
    risk = expit((age - 50) / 8 + 1.5 * smoker + 1.5 * (ward == "heart") - 1)
    frame = pd.DataFrame(
        {
            "age": np.where(rng.random(n) < 0.05, np.nan, age),
            "smoker": smoker,
            "ward": pd.Series(ward).mask(rng.random(n) < 0.05),
            "seen": pd.Timestamp("2020")
            + pd.to_timedelta(400 * seed + rng.integers(365, size=n), "D"),
            HOSTILE: rng.standard_normal(n),
            "code": [f"P{seed}-{i}" for i in range(n)],
        }
    )
    return frame, (rng.random(n) < risk).astype(int), risk


X, y, _ = patients(800, 0)
Xt, yt, RISK = patients(600, 1, older=10)


def fit(X=X, y=y, X_target=Xt, params=(), **arguments):
    model = skda.AutoAdaptClassifier(preset="fast", random_state=0).set_params(**dict(params))
    return model.fit(X, y, X_target=X_target, **arguments)


@pytest.fixture(scope="module")
def model():
    return fit()


@pytest.mark.slow
def test_another_population_keeps_its_risks(model):
    models = [model, *(fit(params={"random_state": seed}) for seed in range(1, 6))]
    # The aligning members keep a third of the vote, and take some of the higher risk for drift.
    assert np.mean([np.abs(m.predict_proba(Xt)[:, 1] - RISK) for m in models]) < 0.1


def test_known_shares_improve_the_risks():
    keep = (yt == 0) | (np.arange(600) % 6 == 0)
    target, truth = Xt[keep], yt[keep]
    without, given = (
        fit(X_target=target, params={"target_shares": s}) for s in (None, np.bincount(truth))
    )
    assert log_loss(truth, given.predict_proba(target)) < 0.8 * log_loss(
        truth, without.predict_proba(target)
    )


FORMS = {
    "polars": pl.from_pandas,
    "pyarrow": pa.Table.from_pandas,
    "nullable": lambda frame: frame.convert_dtypes(),
    "categories": lambda frame: frame.astype({"ward": "category"}),
    "objects": lambda frame: frame.to_numpy(object),
    "dates as text": lambda frame: frame.assign(seen=frame["seen"].astype(str)),
    "dates with a zone": lambda frame: frame.assign(seen=frame["seen"].dt.tz_localize("UTC")),
    "question marks": lambda frame: frame.assign(
        age=[repr(v) if v == v else "?" for v in frame["age"]]
    ),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_every_form_of_a_table_gives_the_same_model(model, form):
    found = fit(form(X), y, form(Xt)).predict_proba(form(Xt))
    assert_allclose(found, model.predict_proba(Xt), atol=1e-5)


def test_an_encoded_table_is_as_safe():
    source, target = (
        pd.get_dummies(A[["age", "smoker", "ward"]]).fillna(50).to_numpy(float) for A in (X, Xt)
    )
    model = fit(source, y, target)
    # As above, the aligning members take some of the higher risk for drift.
    assert np.abs(model.predict_proba(target)[:, 1] - RISK).mean() < 0.1


def test_one_row_may_have_any_dtypes(model):
    row = Xt[:1].assign(age=None, ward=np.nan, seen=datetime.date(2021, 5, 1))
    whole = pd.concat([Xt[:1].assign(age=np.nan, ward=None, seen=pd.Timestamp("2021-05-01")), Xt])
    assert_allclose(model.predict_proba(row), model.predict_proba(whole)[:1])
    assert_allclose(model.predict_proba(row.assign(age="old")), model.predict_proba(row))


@pytest.mark.parametrize("side", ["X", "X_target"])
@pytest.mark.parametrize("column", ["ward", "seen", HOSTILE])
def test_a_column_is_used_unless_the_source_lacks_it(side, column):
    tables = {"X": X, "X_target": Xt}
    tables[side] = tables[side].assign(**{column: None})
    model = fit(**tables)
    with_it, without = (model.predict_proba(rows) for rows in (Xt, Xt.assign(**{column: None})))
    assert np.allclose(with_it, without) == (side == "X")
    assert f"Column {column!r} is missing in" in str(model.report_)


def test_a_counter_that_leaks_the_label_is_warned_of():
    ids = np.argsort(np.argsort(y, kind="stable"))
    leaky = fit(X.assign(row=ids), y, target := Xt.assign(row=np.arange(800, 1400)))
    assert "Column 'row' may number the rows" in " ".join(leaky.report_.warnings)
    assert leaky.report_.accuracy_interval[0] < leaky.score(target, yt)


def test_free_text_is_read_as_words():
    def notes(labels):
        return pd.DataFrame(
            {"note": [f"case {i} looks {('fine', 'grave')[v]}" for i, v in enumerate(labels)]}
        )

    assert fit(notes(y), y, notes(yt)).score(notes(yt), yt) == 1


@pytest.mark.parametrize("kind", ["constant", "timestamp"])
def test_a_feature_that_identifies_the_domain_does_no_harm(kind):
    rows, labels = load_breast_cancer(return_X_y=True)
    noise = np.random.default_rng(0).normal(50, 20, 284)
    ours, theirs = (
        (np.zeros(285), noise) if kind == "constant" else np.split(1e9 + np.arange(569) / 7, [285])
    )
    model, target = (
        skda.make_pipeline(
            StandardScaler(), skda.AutoAdaptClassifier(preset="fast", random_state=0)
        ),
        np.c_[rows[1::2], theirs],
    )
    assert (
        model.fit(np.c_[rows[::2], ours], labels[::2], X_target=target).score(target, labels[1::2])
        > 0.945
    )
    assert model.report_.columns.index[0] == 30


def test_the_report_says_what_moved():
    target = Xt.assign(
        ward=Xt["ward"].replace("skin", "<i>eye"), smoker=Xt["smoker"].where(Xt.index % 2 == 0)
    )
    report = fit(X_target=target).report_
    columns = report.columns
    assert columns.index[0] == "seen" and columns["reliance"].idxmax() == "age"
    assert columns.loc["age", "shift"] == pytest.approx(
        ks_2samp(X["age"].dropna(), Xt["age"].dropna()).statistic, abs=1 / 50
    )
    assert columns.loc["ward", "new categories"] == ["<i>eye"]
    assert columns.loc["smoker", "missing in target"] == 0.5
    html = report._repr_html_()
    assert (
        "&lt;i&gt;eye" in html and "&lt;b&gt;" in html and "<i>" not in html and "<b>" not in html
    )
    axes = report.plot()
    assert r"<b>\$x\$</b>" in [label.get_text() for label in axes.get_yticklabels()]
    assert axes.patches[0].get_width() == columns["shift"].iloc[0]


@pytest.mark.parametrize("distance, precision, recall", [(2, 0.9, 0.7), (1, 0.8, 0.6)])
def test_rows_of_a_new_class_are_unfamiliar(distance, precision, recall):
    """At the distance of the others it overlaps them, so fewer of its rows can be told."""
    Xs, ys, Xt, yt = make_shift(n_classes=4, n_features=8, n_source=600, strength=0, random_state=0)
    Xt[yt == 3] *= distance
    report = fit(Xs[ys < 3], ys[ys < 3], Xt).report_
    rows = report.unfamiliar_rows
    assert distance == 1 or "unlike any source row" in " ".join(report.warnings)
    assert np.mean(yt[rows] == 3) > precision and len(rows) > recall * np.sum(yt == 3)


def test_the_plain_learners_keep_no_rows():
    rng = np.random.default_rng(0)
    source, target = rng.standard_normal((2, 800, 3))
    saved = pickle.dumps(fit(source, source[:, 0] + rng.standard_normal(800) > 0, target))
    for dtype in np.float32, np.float64:
        assert not any(
            row.astype(dtype)[:2].tobytes() in saved for row in np.r_[source[:50], target[:50]]
        )


def instruments(offsets, seed):
    """The same population, measured at each site with another offset."""
    rng, site = np.random.default_rng(seed), np.arange(300 * len(offsets)) % len(offsets)
    truth = rng.standard_normal((len(site), 3))
    labels = truth[:, 0] + 0.6 * rng.standard_normal(len(site)) > 0
    return truth + np.array(offsets)[site, None] * [1, 0, 0], labels, site


def test_the_aligning_members_learn_from_sites_that_are_aligned_with_one_another():
    (source, labels, site), (target, truth, _) = instruments([-2, 0, 2], 0), instruments([3], 1)
    model = fit(source, labels, target, params={"target_shares": "source"}, source_domain=site)
    member = model.estimator_[-1].named_estimators_["aligned_self_training"]
    rows = member[0].transform(target)
    assert rows[:, 0].mean() == pytest.approx(0, abs=0.1) and member.score(target, truth) > 0.78


@pytest.mark.slow
@pytest.mark.parametrize("routing", [False, True])
def test_sites_pass_through_a_pipeline_in_a_search(routing):
    (source, labels, site), (target, _, _) = instruments([-2, 0, 2], 0), instruments([3], 1)
    model = skda.make_pipeline(
        FunctionTransformer(), skda.AutoAdaptClassifier(preset="fast", random_state=0)
    )
    with (
        sklearn.config_context(enable_metadata_routing=routing),
        warnings.catch_warnings(action="ignore"),
    ):
        search = GridSearchCV(model, {}, cv=2, error_score="raise").fit(
            source, labels, X_target=target, source_domain=site
        )
    direct = fit(source, labels, target, source_domain=site)
    assert np.array_equal(search.predict_proba(target), direct.predict_proba(target))
    assert not np.allclose(
        fit(source, labels, target).predict_proba(target), direct.predict_proba(target)
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    "site", [np.zeros(800), np.arange(800), y], ids=["one", "each row", "class"]
)
def test_sites_that_say_nothing_do_no_harm(model, site):
    assert fit(source_domain=site).score(Xt, yt) > model.score(Xt, yt) - 0.02


@pytest.mark.parametrize(
    "site, cause", [("ward", "frame.column."), ([1, 2], "2 domains"), (X["ward"], "missing")]
)
def test_bad_sites(site, cause):
    with pytest.raises(ValueError, match=f"source_domain: .*{cause}"):
        fit(source_domain=site)

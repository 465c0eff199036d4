"""A few target labels: choosing them, learning from them, and what they promise."""

import copy
import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.preprocessing import StandardScaler

import skda
from skda.datasets import make_shift
from skda.service._correction import LogitCorrection
from skda.service._strata import stratified_sample

pytestmark = pytest.mark.filterwarnings("ignore:.*See report_")

NAMES = np.array(["ill", "well"])


def population(n, threshold, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.standard_normal((n, 3)), columns=list("abc"))
    return X, NAMES[1 * (X["a"] + X["b"] + 0.7 * rng.standard_normal(n) > threshold)]


# The target looks just like the source, so only labels can show that it differs.
(X, y), (Xt, yt) = population(600, 0, 0), population(1500, 1.2, 1)


def auto(**params):
    return skda.AutoAdaptClassifier(preset="fast", random_state=0, **params)


@pytest.fixture(scope="module")
def saved():
    return pickle.dumps(auto().fit(X, y, X_target=Xt))


@pytest.fixture
def model(saved):
    return pickle.loads(saved)


@pytest.mark.slow
def test_the_interval_after_the_loop_holds_as_often_as_it_says():
    def holds(seed):
        model = auto().set_params(random_state=seed).fit(X, y, X_target=Xt)
        for _ in range(3):
            rows = model.suggest_labels(Xt, 20)
            model.update(Xt.iloc[rows], yt[rows])
        low, high = model.report_.accuracy_interval
        return low < model.score(Xt, yt) < high

    # It is a 90% interval, so one draw may miss.
    assert sum(map(holds, range(6))) >= 5


def test_the_loop_mends_the_model_and_its_report(model):
    before, seen = model.score(Xt, yt), []
    for _ in range(3):
        seen += (rows := model.suggest_labels(Xt, 20)).tolist()
        assert model.update(Xt.iloc[rows], yt[rows]) is model
        model = pickle.loads(pickle.dumps(model))
    low, high = model.report_.accuracy_interval
    assert len(set(seen)) == model.report_.n_labels == 60
    assert before + 0.1 < model.score(Xt, yt) and low < model.score(Xt, yt) < high < low + 0.2
    assert "60 label(s)" in str(model.report_)
    assert model.fit(X, y, X_target=Xt).score(Xt, yt) == before and model.report_.n_labels == 0


def test_one_call_equals_several_and_a_repeat_adds_nothing(model):
    at_once = copy.copy(model).update(Xt[:30], yt[:30])
    model.update(Xt[10:30], yt[10:30]).update(pd.concat([Xt[:15]] * 2), np.tile(yt[:15], 2))
    assert_allclose(model.predict_proba(Xt), at_once.predict_proba(Xt), atol=1e-6)
    assert model.report_.accuracy_interval == pytest.approx(at_once.report_.accuracy_interval)


def test_equal_rows_are_separate_cases_where_that_is_common():
    coarse, target = (A[["a"]].gt(0) for A in (X, Xt))
    model = auto().fit(coarse, y, X_target=target).update(target[:40], yt[:40])
    assert model.report_.n_labels == 40 and len(set(model.suggest_labels(target, 1460))) == 1460


def test_the_later_label_wins(model):
    expected = copy.copy(model).update(Xt[:20], yt[:20])
    model.update(Xt[:20], np.where(yt[:20] == "ill", "well", "typo")).update(Xt[:20], yt[:20])
    assert_allclose(model.predict_proba(Xt), expected.predict_proba(Xt))
    assert model.report_.n_labels == 20 and model.classes_.tolist() == ["ill", "well"]


@pytest.mark.parametrize(
    "rows", [[0], np.flatnonzero(yt == "ill")[:8], [3] * 5], ids=["one", "one class", "copies"]
)
def test_scant_labels_do_no_harm(model, rows):
    before = model.score(Xt, yt)
    assert model.update(Xt.iloc[rows], yt[rows]).score(Xt, yt) > before - 0.03
    assert np.ptp(model.report_.accuracy_interval) > 0.15


@pytest.mark.parametrize(
    "rows, labels, cause",
    [
        (Xt[:2], [0, 1], "has 0, but the labels are of another type"),
        (Xt[:2], ["ill", "Well "], "Spell it as the class 'well'"),
        (Xt[:2], ["ill"], "1 labels for the 2 rows"),
        (Xt[:2], ["ill", None], "missing"),
        (Xt[:2].assign(a=np.inf), yt[:2], "'a' contains infinity"),
        (Xt[:2][["a", "b"]], yt[:2], "now missing:\n- c"),
        (Xt[:0], yt[:0], "0 samples"),
    ],
)
def test_a_failed_update_changes_nothing(model, rows, labels, cause):
    model.update(Xt[:9], yt[:9])
    before = model.predict_proba(Xt[:50]), str(model.report_)
    with pytest.raises(ValueError, match=cause):
        model.update(rows, labels)
    assert (
        np.array_equal(model.predict_proba(Xt[:50]), before[0]) and str(model.report_) == before[1]
    )


def test_a_row_is_judged_without_its_own_label(model):
    labels, rest = model.update(Xt[:15], yt[:15])._service_.labels.current, np.arange(1, 15)
    held_out = LogitCorrection.fit(labels.features, labels.y, np.arange(15), np.ones(15), True, 1)[
        1
    ]
    flipped = np.r_[1 - labels.y[:1], labels.y[rest]]
    again = LogitCorrection.fit(labels.features, flipped, np.arange(15), np.ones(15), True, 1)[1]
    # The other rows' gains saw its label, and they weigh the explanations.
    assert_allclose(held_out[:1], again[:1], atol=0.1)


@pytest.mark.slow
def test_intervals_and_sets_hold_at_about_their_rate(model):
    holds, covered = [], []
    for seed in range(40):
        rows = model.suggest_labels(Xt[:700], 50, random_state=seed)
        taught = copy.copy(model).update(Xt.iloc[rows], yt[rows])
        (low, high), sets = taught.report_.accuracy_interval, taught.predict_set(Xt[700:], 0.95)
        holds.append(low <= taught.score(Xt[700:], yt[700:]) <= high)
        covered.append(sets[np.arange(800), 1 * (yt[700:] == "well")].mean())
    assert np.mean(holds) >= 0.8 and 0.94 < np.mean(covered) < 0.98


def test_without_labels_sets_hold_if_nothing_shifted(model):
    rows, truth = population(3000, 0, 2)
    sets = model.predict_set(rows, coverage=0.95)
    assert sets[np.arange(3000), 1 * (truth == "well")].mean() == pytest.approx(0.95, abs=0.03)
    assert (sets >= model.predict_set(rows, coverage=0.5)).all()
    with pytest.raises(ValueError, match="coverage must be"):
        model.predict_set(rows, coverage=90)


def test_more_suggestions_than_rows_are_refused(model):
    with pytest.raises(ValueError, match="only 6 rows without a label"):
        model.update(Xt[:4], yt[:4]).suggest_labels(Xt[:10], 7)


@given(st.integers(1, 30), st.integers(0, 99))
def test_every_row_is_as_likely_to_be_suggested(size, seed):
    rng = np.random.default_rng(seed)
    P = rng.dirichlet([1, 1, 1], 30)
    draws = [stratified_sample(P, size, rng) for _ in range(400)]
    assert all(len(set(draw)) == size for draw in draws)
    assert_allclose(np.bincount(np.concatenate(draws)) / 400, size / 30, atol=0.1)


def test_the_loop_works_through_a_pipeline():
    model = skda.make_pipeline(StandardScaler(), auto()).fit(
        9 * X + 50, y, X_target=(far := 9 * Xt + 50)
    )
    before, rows = model.score(far, yt), model.suggest_labels(far, 40)
    assert model.update(far.iloc[rows], yt[rows]).score(far, yt) > before + 0.08
    assert model.report_.n_labels == 40 and model.predict_set(far).shape == (1500, 2)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_labels_overrule_the_adapting_members(form):
    Xs, ys, Xt, yt = make_shift(n_features=100, strength=0.5, random_state=0)
    swapped, target = np.array([1, 0, 2])[yt], form(Xt)
    model = auto().fit(form(Xs), ys, X_target=target)
    assert model.score(target, swapped) < 0.4
    assert model.update(target[:100], swapped[:100]).score(target[100:], swapped[100:]) > 0.7
    assert skda.as_source(model).score(form(Xs), ys) > 0.9


def test_threads_that_update_at_once_lose_no_label():
    X, y, X_target, y_target = skda.datasets.make_shift(random_state=0)
    with warnings.catch_warnings(action="ignore"), ThreadPoolExecutor(4) as pool:
        model = skda.adapt(skda.RLSClassifier().fit(X, y), X_target)
        list(pool.map(model.update, np.split(X_target[:80], 4), np.split(y_target[:80], 4)))
    assert model.report_.n_labels == 80

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize
from scipy.special import expit, softmax
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OutputCodeClassifier
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

import skda
from skda import LabelShiftClassifier
from skda._stats.calibration import calibrate
from skda._stats.cross_validation import folds
from skda._stats.label_shift import likeliest_shares, offsets_for_shares, resample
from skda.datasets import make_shift


def gaussians(n, share, seed):
    """Unit normals at -1 and +1 in the first feature, so the log-odds are 2x + logit(share)."""
    rng = np.random.default_rng(seed)
    y = (rng.random(n) < share).astype(int)
    return rng.standard_normal((n, 6)) + np.outer(2 * y - 1, np.eye(6)[0]), y


Xs, ys = gaussians(3000, 0.5, 0)
Xt, yt = gaussians(3000, 0.1, 1)
BAYES = expit(2 * Xt[:, 0] + np.log(1 / 9))


@pytest.mark.parametrize(
    "estimator",
    [None, LogisticRegression(C=1e-4), LinearSVC(), RandomForestClassifier(20, max_depth=5)],
    ids=["default", "underconfident", "no probabilities", "forest"],
)
def test_it_recovers_the_shares_and_the_posterior(estimator):
    if estimator is not None:
        estimator.set_params(random_state=0)
    # Under a heavy penalty the logits grow with the rows, so the folds must be nearly whole.
    model = LabelShiftClassifier(estimator, cv=10).fit(Xs, ys, X_target=Xt)
    assert_allclose(model.target_shares_, [0.9, 0.1], atol=0.035)
    assert np.abs(model.predict_proba(Xt)[:, 1] - BAYES).mean() < 0.04


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("shares", [[9, 1], {1: 0.1, 0: 0.9}, pd.Series({1: 10, 0: 90})])
def test_known_shares_need_no_target(shares):
    model = LabelShiftClassifier(target_shares=shares).fit(Xs, ys)
    assert np.abs(model.predict_proba(Xt)[:, 1] - BAYES).mean() < 0.02


def test_known_shares_hold_even_if_the_features_moved():
    model = LabelShiftClassifier(target_shares=[0.9, 0.1]).fit(Xs, ys, X_target=Xt + 1)
    assert np.abs(model.predict_proba(Xt + 1)[:, 1] - BAYES).mean() < 0.02


def test_an_absent_class_is_never_predicted():
    X, y, X_target, _ = make_shift(random_state=0)
    model = LabelShiftClassifier(target_shares=[1, 0, 1]).fit(X, y, X_target=X_target)
    assert set(model.predict(X)) == {0, 2}


@pytest.mark.parametrize("shares", [None, [0.9, 0.1]])
def test_an_adapting_estimator_does_not_adapt_the_shares_away(shares):
    inner = skda.make_pipeline(skda.DomainScaler(), LogisticRegression())
    alone = inner.fit(Xs, ys, X_target=Xt).score(Xt, yt)
    model = LabelShiftClassifier(inner, target_shares=shares).fit(Xs, ys, X_target=Xt)
    assert model.score(Xt, yt) > max(0.91, alone + 0.15)


def test_a_pipeline_takes_its_own_kind_of_input():
    text, labels = ["good film", "bad film"] * 10, ["up", "down"] * 10
    model = LabelShiftClassifier(make_pipeline(CountVectorizer(), MultinomialNB()))
    model.fit(text, labels, X_target=["good"] * 30 + ["bad"] * 2)
    assert model.predict(["film", "bad"]).tolist() == ["up", "down"]


@pytest.mark.parametrize("cls", [LabelShiftClassifier, skda.AutoAdaptClassifier])
@pytest.mark.parametrize(
    "shares, cause",
    [
        ([1, 1, 1], "2 classes"),
        ({0: 1}, r"missing: \[1\]"),
        ({"0": 1, "1": 1}, "not in y"),
        ([2, -1], "not negative"),
        ([0, 0], "not all 0"),
        ([np.nan, 1], "finite"),
        ("auto", "or 'source'"),
    ],
)
def test_bad_shares(cls, shares, cause):
    with pytest.raises(ValueError, match=f"target_shares.*{cause}"):
        cls(target_shares=shares).fit(Xs, ys, X_target=Xt)


def test_a_classifier_without_scores_is_refused():
    with pytest.raises(ValueError, match="estimator must have predict_proba"):
        LabelShiftClassifier(OutputCodeClassifier(LinearSVC())).fit(Xs, ys, X_target=Xt)


def test_the_estimate_maximises_the_likelihood():
    logits = np.c_[0 * BAYES, 2 * Xt[:, 0]]
    P = softmax(logits, axis=1)
    best = optimize.minimize_scalar(
        lambda q: -np.log(P @ [1 - q, q]).sum() - np.log(q * (1 - q)), bounds=(0.01, 0.99)
    )
    assert likeliest_shares(logits, np.full(2, 0.5))[1] == pytest.approx(best.x, abs=1e-4)


def test_calibration_undoes_a_wrong_scale_and_offset():
    factor, offsets = calibrate(np.c_[0 * ys, 8 * Xs[:, 0] + 4], ys)
    assert (factor, offsets[1] - offsets[0]) == pytest.approx((0.25, -1), rel=0.15)


@given(st.lists(st.floats(0.05, 1), min_size=2, max_size=6), st.integers(0, 99))
def test_offsets_and_resampling_reach_any_shares(weights, seed):
    rng, shares = np.random.default_rng(seed), np.divide(weights, sum(weights))
    logits, y = 3 * rng.standard_normal((200, len(shares))), np.arange(1200) % len(shares)
    offsets = offsets_for_shares(logits, shares, np.full(len(shares), 1 / len(shares)))
    assert_allclose(softmax(logits + offsets, axis=1).mean(axis=0), shares, atol=1e-4)
    rows = resample(y, shares, rng)
    assert_allclose(np.bincount(y[rows]) / len(rows), shares, atol=0.01)


@given(st.lists(st.integers(1, 7), min_size=2, max_size=5))
def test_folds_hold_out_each_row_once_and_never_a_whole_class(counts):
    y = np.repeat(range(len(counts)), counts)
    splits = list(folds(y, 3, np.random.default_rng(0)))
    assert all(set(y[train]) == set(y) and not set(train) & set(test) for train, test in splits)
    held_out = sorted(row for _, test in splits for row in test)
    assert held_out == [row for row in range(len(y)) if counts[y[row]] > 1]

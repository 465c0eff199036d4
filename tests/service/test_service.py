"""The user's metric, and new batches."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.metrics import get_scorer
from sklearn.preprocessing import StandardScaler

import skda
from skda.datasets import make_shift
from skda.inspection import DriftDisplay
from skda.service._strata import stratified_sample
from tests.support import spectra, tones


def population(n, seed, threshold=0.0, offset=0.0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.standard_normal((n, 3)) + [0, 0, offset], columns=list("abc"))
    return X, 1 * (X["a"] + X["b"] + 0.8 * rng.standard_normal(n) > threshold).to_numpy()


def auto(X, y, X_target, **params):
    return skda.AutoAdaptClassifier(preset="fast", random_state=0, **params).fit(X, y, X_target)


RARE, (X_RARE, Y_RARE) = population(1500, 0, 2.6), population(4000, 1, 2.6)


@pytest.fixture(scope="module")
def usual():
    return auto(*RARE, X_RARE)


@pytest.mark.slow
@pytest.mark.parametrize(
    "metric", ["balanced_accuracy", "f1", "f1_macro", "recall", "roc_auc", "neg_log_loss"]
)
def test_the_metric_is_aimed_at_scored_and_estimated(metric, usual):
    model = auto(*RARE, X_RARE, metric=metric)
    score, before = model.score(X_RARE, Y_RARE), get_scorer(metric)(usual, X_RARE, Y_RARE)
    assert score == pytest.approx(get_scorer(metric)(model, X_RARE, Y_RARE))
    # The macro average has half of the rare class's gain, and the common class gains nothing.
    gain = 0.015 if metric == "f1_macro" else 0.03
    assert score == before if metric in ("roc_auc", "neg_log_loss") else score > before + gain
    low, high = model.report_.score_interval
    assert low < score < high and model.report_.estimated_score == pytest.approx(score, abs=0.13)
    assert np.array_equal(model.predict_proba(X_RARE), usual.predict_proba(X_RARE))


def test_a_class_that_vanishes_is_reported_and_costs_overrule_the_metric():
    weak, target = (RARE[0][["a"]], RARE[1]), X_RARE[["a"]]
    usual = auto(*weak, target, class_weight={1: 1.1})
    assert "1 class(es) all but vanish" in str(usual.report_) and not usual.report_.warnings
    assert "vanish" not in str(auto(*weak, target, metric="balanced_accuracy").report_)
    both = auto(*weak, target, class_weight={1: 1.1}, metric="balanced_accuracy")
    assert np.array_equal(both.predict(target), usual.predict(target))
    with pytest.raises(ValueError, match="needs two classes"):
        auto(RARE[0], np.arange(1500) % 3, X_RARE, metric="f1")


def test_suggestions_find_rare_rows_and_the_estimate_stays_fair():
    model = auto(*RARE, X_RARE, metric="f1")
    draws = [model.suggest_labels(X_RARE, 20, random_state=seed) for seed in range(10)]
    # The model is unsure of the rare rows, and a quarter of the draws must go to the least likely.
    assert Y_RARE[np.ravel(draws)].mean() > 3 * Y_RARE.mean()
    rows = model.suggest_labels(X_RARE, 300)
    report, hits = (
        model.update(X_RARE.iloc[rows], Y_RARE[rows]).report_,
        model.predict(X_RARE) == Y_RARE,
    )
    # The drawn rows are 0.056 harder, which is still well beyond the tolerance below.
    assert hits[rows].mean() < hits.mean() - 0.05
    assert report.estimated_accuracy == pytest.approx(hits.mean(), abs=0.02)
    assert model.predict_set(X_RARE, 0.97)[np.arange(4000), Y_RARE].mean() > 0.955


@given(st.lists(st.floats(0.01, 100), min_size=1, max_size=30), st.data())
def test_a_draw_by_chances_has_distinct_rows(chances, data):
    size, rng = data.draw(st.integers(1, len(chances))), np.random.default_rng(0)
    rows = stratified_sample(rng.random((len(chances), 2)), size, rng, np.array(chances))
    assert len(set(rows)) == len(rows) == size


def test_the_interval_holds_where_each_person_has_six_rows():
    rng = np.random.default_rng(0)
    people, others = rng.standard_normal((2, 300, 10))
    y, truth = (1 * (Z[:, 0] + 1.3 * rng.standard_normal(300) > 0) for Z in (people, others))
    X = np.repeat(people, 6, axis=0) + 0.05 * rng.standard_normal((1800, 10))
    model = auto(X, np.repeat(y, 6), others)
    low, high = model.report_.accuracy_interval
    assert low < model.score(others, truth) < high < 0.87
    # The source and the target have 300 people each, so their gap has a standard error of 0.036.
    assert model.report_.estimated_accuracy == pytest.approx(model.score(others, truth), abs=0.075)


def test_a_regressors_intervals_from_six_labels_hold_though_the_target_is_noisier():
    rng = np.random.default_rng(0)
    X, X_target = rng.standard_normal((2, 400, 3))
    y, truth = X[:, 0] + 0.2 * rng.standard_normal(400), X_target[:, 0] + rng.standard_normal(400)
    model, held = skda.AutoAdaptRegressor(random_state=0).fit(X, y, X_target), []
    for rows in np.arange(120).reshape(20, 6):
        low, high = (
            copy.copy(model).update(X_target[rows], truth[rows]).predict_interval(X_target).T
        )
        held.append(np.mean((low < truth) & (truth < high)))
    assert 0.86 < np.mean(held) < 0.97


SOURCE, (XT, YT) = population(600, 0), population(800, 1, 1.2)


def test_adapt_gives_a_copy_with_a_report_about_the_batch():
    model = auto(*SOURCE, XT)
    saved, (far, _) = pickle.dumps(model), population(500, 2, offset=3)
    moved = model.adapt(far)
    assert pickle.dumps(model) == saved and moved.report_.n_target == 500
    assert model.report_.distance < 0.2 and moved.report_.distance > 1.2
    assert moved.report_.columns.index[0] == "c"
    assert np.ptp(moved.report_.accuracy_interval) > np.ptp(model.report_.accuracy_interval) + 0.02
    assert_allclose(moved.adapt(XT).predict_proba(XT), model.predict_proba(XT), atol=0.01)
    assert model.adapt(far, target_shares={0: 9, 1: 1}).predict_proba(far)[
        :, 1
    ].mean() == pytest.approx(0.1)


def test_earlier_labels_count_as_far_as_the_batch_resembles_theirs():
    odd, labels = population(800, 1, 1.2, offset=3)
    model = auto(*SOURCE, odd).update(odd[:80], labels[:80])
    (like, like_y), (unlike, unlike_y) = (
        population(800, 2, 1.2, offset=3),
        population(800, 3, offset=-3),
    )
    kept, forgotten = model.adapt(like), model.adapt(unlike)
    assert kept.report_.n_labels == 0
    assert kept.report_.earlier_labels > 70 > 15 > forgotten.report_.earlier_labels
    assert kept.score(like, like_y) > auto(*SOURCE, like).score(like, like_y) + 0.05
    assert forgotten.score(unlike, unlike_y) > model.score(unlike, unlike_y) + 0.02
    assert forgotten.adapt(like).report_.earlier_labels > 50


def test_a_saved_model_does_not_grow_with_the_batches(monkeypatch):
    monkeypatch.setattr("skda.service._labels._MAX_EARLIER_LABELS", 30)
    model, sizes = auto(*SOURCE, XT), []
    for seed in range(8):
        X, y = population(200, seed)
        model = pickle.loads(pickle.dumps(model.adapt(X).update(X[:15], y[:15])))
        sizes.append(len(pickle.dumps(model)))
    assert max(sizes[3:]) < 1.01 * sizes[2]


def test_members_are_aligned_again_and_a_new_class_is_remembered(few_trees):
    X, y, Xt, yt = make_shift(n_features=40, n_classes=4, strength=0.3, random_state=0)
    model = auto(X[y < 3], y[y < 3], Xt).update(Xt[:60], yt[:60])
    assert model.adapt(Xt[60:]).score(Xt[60:], yt[60:]) > model.score(Xt[60:], yt[60:]) - 0.05
    assert 3 in model.adapt(Xt[60:]).predict(Xt[60:])
    model, moved = auto(X, y, Xt), Xt + 1.5 * X.std() * np.random.default_rng(0).standard_normal(40)
    assert model.adapt(moved).score(moved, yt) > max(0.8, model.score(moved, yt) + 0.05)


def test_a_regressor_follows_a_new_instrument_and_a_known_mean():
    X, y, X_target, truth = spectra(60)
    model = skda.AutoAdaptRegressor(random_state=0).fit(X, y, X_target=X)
    moved = model.adapt(X_target)
    assert model.score(X_target, truth) < 0 < 0.8 < moved.score(X_target, truth)
    assert model.report_.aligned < 0.1 < 0.9 < moved.report_.aligned
    assert moved.adapt(X, target_mean=3).predict(X).mean() == pytest.approx(3)
    later = model.update(X[:20], y[:20] + 2).adapt(X[20:])
    assert np.mean(later.predict(X[20:]) - y[20:]) == pytest.approx(2, abs=0.3)


def test_batches_of_other_units_sizes_and_kinds(few_trees):
    X, y = SOURCE[0] + 10, SOURCE[1]
    model, (rows, _) = auto(X, y, X), population(300, 5)
    other = (rows + 10).assign(a=lambda frame: 100 * frame["a"])
    with pytest.raises(ValueError, match="other units than X: column 'a'"):
        model.adapt(other)
    with pytest.warns(UserWarning, match="only 1 row"):
        assert model.adapt(X[:1]).predict(X[:1]) == model.predict(X[:1])
    with pytest.raises(ValueError, match="Invalid X_target"):
        model.adapt(X[["a", "b"]])
    texts = [f"a {word} thing" for word in ["bad", "good"] * 30]
    kinds = tones(), (texts, np.arange(60) % 2), (sparse.csr_matrix(np.eye(3)[y]), y)
    for X, y in kinds:
        assert auto(X, y, X).adapt(X).score(X, y) > 0.95


def test_a_pipeline_adapts():
    steps = StandardScaler(), skda.AutoAdaptClassifier(preset="fast")
    pipeline = skda.make_pipeline(*steps).fit(*SOURCE, X_target=XT)
    assert skda.adapt(pipeline, XT[:70]).report_.n_target == 70


def test_the_display_draws_each_batchs_estimate_and_distance():
    model, batches = auto(*SOURCE, XT), [population(200, 1, offset=k)[0] for k in (0, 1, 3)]
    display = DriftDisplay.from_estimator(model, batches, names=["$a", "b", "c$"])
    estimates, distances = (axes.lines[0].get_ydata() for axes in display.ax_)
    assert estimates[2] == model.adapt(batches[2]).report_.estimated_score
    assert distances[0] < 0.3 < distances[1] < distances[2]
    assert display.ax_[1].get_xticklabels()[0].get_text() == r"\$a"
    with pytest.raises(ValueError, match="report_ of one or more"):
        DriftDisplay([model])


@pytest.mark.parametrize("shares", [None, {0: 0.5, 1: 0.5, 2: 0}])
def test_balanced_accuracy_is_estimated_over_the_classes_that_occur(shares):
    rng, y = np.random.default_rng(0), np.arange(600) % 3
    X, X_target = 4 * np.eye(3)[y] + rng.standard_normal((2, 600, 3))
    X_target, y_target = X_target[y < 2], y[y < 2]
    model = auto(X, y, X_target, metric="balanced_accuracy", target_shares=shares)
    low, high = model.report_.score_interval
    assert low <= get_scorer("balanced_accuracy")(model, X_target, y_target) <= high
    # A third class with no recall would cap it at two thirds.
    assert shares is None or low > 0.9

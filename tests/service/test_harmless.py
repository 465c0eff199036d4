"""A report that is quiet when all is well, and labels that do no harm."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier

import skda
from skda.model_selection import TargetGridSearchCV, compare, estimate_accuracy

pytestmark = pytest.mark.filterwarnings("ignore:.*See report_")


def population(n, seed, threshold=0.0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.standard_normal((n, 4)), columns=list("abcd"))
    return X, 1 * (X["a"] + X["b"] + 0.8 * rng.standard_normal(n) > threshold).to_numpy()


(X, Y), (XT, YT) = population(900, 0), population(600, 1)
RARE, (X_RARE, Y_RARE) = population(1500, 0, 2), population(1500, 1, 2)
LINEAR = LogisticRegression().fit(X, Y)


def auto(**params):
    return skda.AutoAdaptClassifier(preset="fast", random_state=0, **params)


@pytest.fixture(scope="module")
def model():
    return auto().fit(X, Y, X_target=XT)


def test_an_unshifted_target_gets_the_interval_of_sampling_and_no_warning(model):
    forest = RandomForestClassifier(20, random_state=0).fit(X, Y)
    wrapped = [skda.adapt(m, XT, X_source=X, y_source=Y) for m in (LINEAR, forest)]
    for fitted in model, *wrapped:
        (low, high), report = fitted.report_.accuracy_interval, fitted.report_
        assert report.distance == 0 and not report.warnings
        assert low < fitted.score(XT, YT) < high < low + 0.11
    assert "as if it had been fitted" in str(wrapped[1].report_)
    assert X.to_numpy()[0].tobytes()[:16] not in pickle.dumps(wrapped[0])


def test_a_regressor_that_is_given_its_training_rows_is_not_flattered():
    forest = RandomForestRegressor(20, random_state=0).fit(X, Y)
    low, high = skda.adapt(forest, XT, X_source=X, y_source=Y).report_.rmse_interval
    assert low < metrics.root_mean_squared_error(YT, forest.predict(XT)) < high < 1.3 * low


def test_without_source_rows_or_labels_there_is_no_estimate():
    report = skda.adapt(LINEAR, XT).report_
    assert np.isnan(report.estimated_accuracy) and not report.warnings
    assert "X_source and y_source" in str(report)
    with pytest.raises(ValueError, match="X_source and y_source must be given together"):
        skda.adapt(LINEAR, XT, X_source=X)
    with pytest.raises(ValueError, match="Invalid y_source.*7"):
        skda.adapt(LINEAR, XT, X_source=X, y_source=7 * Y)


def test_a_column_that_goes_missing_lowers_the_estimate(model):
    lacking = XT.assign(a=np.nan)
    report = model.adapt(lacking).report_
    assert report.estimated_accuracy < model.report_.estimated_accuracy - 0.05 and report.warnings
    assert report.accuracy_interval[0] < model.score(lacking, YT) < report.accuracy_interval[1]


def test_labels_that_are_not_learned_serve_the_estimate_alone(model):
    watched = copy.copy(model).update(XT[:200], 1 - YT[:200], learn=False)
    assert_array_equal(watched.predict_proba(XT), model.predict_proba(XT))
    assert watched.report_.accuracy_interval[1] < 0.4 and watched.report_.warnings
    new = copy.copy(model).update(XT[:200], np.where(np.arange(200) % 3, YT[:200], 5), learn=False)
    assert new.classes_.tolist() == [0, 1] and new.report_.estimated_accuracy < 0.62


def test_random_labels_leave_a_good_model_alone(model):
    for fitted in model, skda.adapt(LINEAR, XT):
        draws = np.arange(300).reshape(15, 20)
        scores = [copy.copy(fitted).update(XT.iloc[r], YT[r]).score(XT, YT) for r in draws]
        assert np.mean(scores) > fitted.score(XT, YT) - 0.005


def test_healthy_controls_teach_the_drift_and_not_the_proportions():
    rng, y, ill = np.random.default_rng(0), np.arange(600) % 2, np.arange(400) % 10 < 7
    source, target = (rng.standard_normal((len(c), 10)) + 0.55 * c[:, None] for c in (y, ill))
    target -= 0.9
    controls = np.flatnonzero(~ill)[:30]
    linear = LogisticRegression().fit(source, y)
    best = linear.score(target - target[controls].mean(0) + source[y == 0].mean(0), ill)
    wrapped = skda.adapt(linear, target, X_source=source, y_source=y)
    for fitted in auto().fit(source, y, X_target=target), wrapped:
        report = fitted.update(target[controls], 0 * controls).report_
        assert not report.labels_look_random and "give no estimate" in str(report)
        assert fitted.score(target, ill) > best - 0.04
        assert report.accuracy_interval[0] < fitted.score(target, ill)


def test_a_mark_for_unlabelled_rows_is_no_class(model):
    marked = np.where(np.arange(600) < 20, YT, -1)
    with pytest.raises(ValueError, match="-1 for 580 of its 600 rows.*marks unlabelled rows"):
        copy.copy(model).update(XT, marked)
    told = copy.copy(model).set_params(unknown_label=-1).update(XT, marked)
    assert told.classes_.tolist() == [0, 1] and told.report_.n_labels == 20


@pytest.mark.parametrize(
    "own",
    [
        LogisticRegression(class_weight="balanced"),
        FixedThresholdClassifier(LogisticRegression(), threshold=0.1),
    ],
)
def test_a_models_own_operating_point_is_kept_unless_a_metric_is_given(own):
    before = own.fit(*RARE).predict(X_RARE)
    adapted = skda.adapt(own, X_RARE)
    assert_array_equal(adapted.predict(X_RARE), before)
    assert adapted.report_.changed == 0
    for rows in np.arange(100).reshape(5, 20):
        after = copy.copy(adapted).update(X_RARE.iloc[rows], Y_RARE[rows]).predict(X_RARE)
        assert metrics.recall_score(Y_RARE, after) > metrics.recall_score(Y_RARE, before) - 0.05
    told = skda.adapt(own, X_RARE, metric="accuracy").update(X_RARE[:200], Y_RARE[:200])
    assert told.predict(X_RARE).mean() < before.mean() / 2


@pytest.mark.parametrize("names", [["legit", "fraud"], [2, 1], [1, 2]])
@pytest.mark.parametrize("metric", ["f1", "average_precision"])
def test_the_rarer_class_is_the_positive_one(metric, names):
    y, truth = np.array(names)[RARE[1]], np.array(names)[Y_RARE]
    linear = LogisticRegression().fit(RARE[0], y)
    model = skda.adapt(linear, X_RARE, X_source=RARE[0], y_source=y, metric=metric)
    risk = model.predict_proba(X_RARE)[:, model.classes_ == names[1]].ravel()
    expected = metrics.average_precision_score(Y_RARE, risk)
    if metric == "f1":
        expected = metrics.f1_score(Y_RARE, model.predict(X_RARE) == names[1])
    assert model.score(X_RARE, truth) == pytest.approx(expected)
    assert model.report_.estimated_score == pytest.approx(expected, abs=0.08)
    assert f"of the class {names[1]!r}" in str(model.report_)
    other = estimate_accuracy(linear, RARE[0], y, X_RARE, metric=metric, pos_label=names[0])
    assert other.estimate > 0.9


def test_searches_comparisons_and_the_ensemble_agree_on_the_positive_class(few_trees):
    names = np.array(["legit", "fraud"])
    y, truth, linear = names[RARE[1]], names[Y_RARE], LogisticRegression()
    expected = metrics.f1_score(truth, linear.fit(RARE[0], y).predict(X_RARE), pos_label="fraud")
    search = TargetGridSearchCV(linear, {}, metric="f1").fit(RARE[0], y, X_target=X_RARE)
    table = compare(
        {"it": linear}, RARE[0], y, X_RARE, metric="f1", y_target=truth, method="source"
    )
    assert_allclose([search.score(X_RARE, truth), table["target_f1"]["it"]], expected)
    assert auto(metric="f1", pos_label="legit").fit(RARE[0], y, X_RARE).score(X_RARE, truth) > 0.9
    with pytest.raises(ValueError, match="pos_label must be one of"):
        auto(metric="f1", pos_label="other").fit(RARE[0], y, X_RARE)


def test_the_log_loss_of_rows_that_lack_a_class():
    adapted = skda.adapt(LINEAR, XT, metric="neg_log_loss")
    expected = LINEAR.predict_log_proba(XT[YT == 1])[:, 1].mean()
    assert adapted.score(XT[YT == 1], YT[YT == 1]) == pytest.approx(expected)


@pytest.mark.parametrize("strength", [1.0, 2.0])
def test_a_new_cell_type_with_its_own_marker_genes_is_flagged(strength, few_trees):
    def cells(n, n_types, seed):
        y = np.arange(n) % n_types
        markers = np.arange(400) // 25 == y[:, None]
        return np.log1p(np.random.default_rng(seed).poisson(1 + 2 * strength * markers)), y

    (source, y), (target, truth) = cells(600, 4, 0), cells(500, 5, 1)
    model = auto(unknown_label=-1).fit(source, y, X_target=target)
    flagged = model.predict(target) == -1
    assert flagged[truth == 4].mean() > 0.8 and flagged[truth < 4].mean() < 0.05
    assert metrics.roc_auc_score(truth < 4, model.score_samples(target)) > 0.95

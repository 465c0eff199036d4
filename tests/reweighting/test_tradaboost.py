import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose
from packaging.version import Version
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import StandardScaler

import skda


def labelled(X, y):
    return {"X_target_labeled": X, "y_target_labeled": y}


def test_the_classifiers_weights_are_those_of_dai_and_others():
    """The model always says 0. It errs on one source row of four, and one target row of four."""
    X, y = np.arange(4.0)[:, None], [0, 0, 0, 1]
    always = DummyClassifier(strategy="constant", constant=0)
    model = skda.TrAdaBoostClassifier(always, n_estimators=1).fit(X, y, **labelled(X, y))
    expected = np.array([1, 1, 1, 1 / (1 + np.sqrt(2 * np.log(4))), 1, 1, 1, 3])
    assert_allclose(np.r_[model.source_weights_, model.target_weights_], expected / expected.sum())
    assert_allclose([model.estimator_errors_, model.estimator_weights_], [[0.25], [np.log(3)]])


def test_the_regressors_weights_are_those_of_pardoe_and_stone():
    """The model always says 0, so the adjusted errors are the values over the largest."""
    X, y, y_target = np.arange(3.0)[:, None], np.array([0.0, 2, 4]), np.array([0.0, 1, -2])
    always = DummyRegressor(strategy="constant", constant=0)
    model = skda.TrAdaBoostRegressor(always, n_estimators=1).fit(X, y, **labelled(X, y_target))
    expected = np.r_[(1 + np.sqrt(2 * np.log(3))) ** (-y / 4), 3 ** (abs(y_target) / 4)]
    assert_allclose(np.r_[model.source_weights_, model.target_weights_], expected / expected.sum())


@pytest.mark.parametrize("regresses", [False, True])
def test_source_rows_of_another_rule_lose_their_weight(regresses):
    rng = np.random.default_rng(0)
    X, X_target = rng.normal(size=(2, 400, 3))
    is_other = np.arange(400) % 2 == 0
    y, y_target = np.where(is_other, X[:, 1], X[:, 0]), X_target[:, 0]
    model, plain = skda.TrAdaBoostRegressor(), Ridge()
    if not regresses:
        model, plain, y, y_target = (
            skda.TrAdaBoostClassifier(),
            LogisticRegression(),
            y > 0,
            y_target > 0,
        )
    pipeline = skda.make_pipeline(StandardScaler(), model)
    pipeline.fit(X, y, **labelled(X_target[:30], y_target[:30]))
    plain.fit(np.r_[X, X_target[:30]], np.r_[y, y_target[:30]])
    rest = X_target[30:], y_target[30:]
    assert pipeline.score(*rest) > plain.score(*rest) + 0.08
    assert model.source_weights_[is_other].sum() < 0.8 * model.source_weights_[~is_other].sum()


def test_without_labels_it_warns_and_is_its_estimator():
    X, y, X_target, _ = skda.datasets.make_shift(random_state=0)
    with pytest.warns(skda.NoTargetWarning, match="X_target_labeled"):
        model = skda.TrAdaBoostClassifier(LogisticRegression()).fit(X, y, X_target)
    assert np.array_equal(model.predict(X_target), LogisticRegression().fit(X, y).predict(X_target))


@pytest.mark.parametrize(
    ("y_target", "factor", "vote"), [([0, 0, 0, 1], 3, 9), ([0, 1, 2, 3], 2, 1)]
)
def test_with_four_classes_a_wrong_row_gains_as_in_the_paper_and_at_least_doubles(
    y_target, factor, vote
):
    X, always = np.arange(4.0)[:, None], DummyClassifier(strategy="constant", constant=0)
    model = skda.TrAdaBoostClassifier(always, n_estimators=1)
    weights = model.fit(X, [0, 1, 2, 3], **labelled(X, y_target)).target_weights_
    assert_allclose(weights[-1] / weights[0], factor)
    assert_allclose(model.estimator_weights_, np.log(vote), atol=1e-5)


def another_rule():
    rng = np.random.default_rng(1)
    w = rng.normal(size=20)
    v, X, X_target = (
        w + 1.2 * rng.normal(size=20),
        rng.normal(size=(600, 20)),
        rng.normal(size=(1100, 20)),
    )
    return X, X @ w > 0, X_target, X_target @ v > 0


@pytest.mark.skipif(
    Version(sklearn.__version__) < Version("1.9"), reason="its forests draw rows evenly"
)
def test_a_forest_is_boosted_though_it_makes_no_training_error():
    X, y, X_target, y_target = another_rule()
    forest = RandomForestClassifier(30, random_state=0)
    model = skda.TrAdaBoostClassifier(forest, random_state=0)
    model.fit(X, y, **labelled(X_target[:100], y_target[:100]))
    pooled = forest.fit(np.r_[X, X_target[:100]], np.r_[y, y_target[:100]])
    rest = X_target[100:], y_target[100:]
    assert model.score(*rest) > pooled.score(*rest) + 0.08


def test_the_probabilities_rank_as_well_as_those_of_the_rounds():
    X, y, X_target, y_target = another_rule()
    model = skda.TrAdaBoostClassifier(random_state=0)
    model.fit(X, y, **labelled(X_target[:100], y_target[:100]))
    whole, *rounds = (
        roc_auc_score(y_target[100:], each.predict_proba(X_target[100:])[:, 1])
        for each in (model, *model.estimators_[4:])
    )
    assert whole > np.mean(rounds) - 0.01


@pytest.mark.parametrize("offset", [0, 3])
def test_the_regressor_learns_an_offset_and_invents_none(offset):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1130, 5))
    y = 2 * X[:, 0] + 0.2 * rng.normal(size=1130) + offset * (np.arange(1130) >= 600)
    model = skda.TrAdaBoostRegressor(random_state=0)
    model.fit(X[:600], y[:600], **labelled(X[600:630], y[600:630]))
    assert np.sqrt(np.mean((model.predict(X[630:]) - y[630:]) ** 2)) < 0.25

"""A shift that looks like a mistake gets the right answer. Only a factor of fifty is refused."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_iris
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import root_mean_squared_error as rmse
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, Normalizer, OneHotEncoder, StandardScaler

import skda
from skda._stats.units import Magnitudes
from skda.datasets import make_shift
from tests.support import REGRESSORS, TINY, as_classifier, each, label, tones

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

AUTO = skda.AutoAdaptClassifier(preset="fast", random_state=0)
_estimator = each(
    [
        skda.RLSClassifier(),
        skda.ARRLSClassifier(),
        skda.MEDAClassifier(),
        skda.SPLClassifier(),
        skda.TCA(),
        skda.LabelShiftClassifier(),
        skda.ImportanceWeightedClassifier(),
        AUTO,
        skda.SourceOnlyClassifier(random_state=0, max_steps=150),
        skda.DTNClassifier(random_state=0, max_steps=150),
    ]
)


def houses(area, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"area": area * rng.lognormal(0, 0.2, 400), "age": rng.uniform(0, 50, 400)})
    return X, 3 * X["area"] - X["age"] / 2 + rng.normal(0, 10, 400)


@pytest.mark.parametrize("model", REGRESSORS[:2], ids=label)
def test_larger_houses_get_the_price_of_linear_regression(model):
    (X, y), (X_target, y_target) = houses(70, 0), houses(150, 1)
    best = rmse(y_target, LinearRegression().fit(X, y).predict(X_target))
    models = [clone(model).fit(X, y, X_target=X_target)]
    models += [clone(model).fit(X, y).adapt(X_target)] if hasattr(model, "adapt") else []
    for fitted in models:
        assert (error := rmse(y_target, fitted.predict(X_target))) < 1.1 * best
        if report := getattr(fitted, "report_", None):
            # Were the areas in other units, the prices would be off by about 240.
            assert report.rmse_interval[0] < error and report.rmse_interval[1] > 200
            assert "Column 'area' is about 2" in " ".join(report.warnings)


def test_a_lab_value_that_really_rises_is_believed():
    def patients(median, seed):
        rng = np.random.default_rng(seed)
        X = pd.DataFrame(
            {"crp": median * rng.lognormal(0, 0.7, 600), "age": rng.normal(60, 9, 600)}
        )
        return X, X["crp"] > 20

    (X, y), (X_target, y_target) = patients(10, 0), patients(60, 1)
    model = clone(AUTO).fit(X, y, X_target=X_target)
    best = HistGradientBoostingClassifier().fit(X, y).score(X_target, y_target)
    assert model.score(X_target, y_target) > best - 0.02
    assert model.report_.accuracy_interval[0] < 0.3


def test_a_target_of_one_class_of_iris(estimator):
    X, y = load_iris(return_X_y=True)
    model = as_classifier(estimator).fit(X[::2], y[::2], X_target=X[1:50:2])
    # TCA takes no labels, so it removes the gap between the means, as its paper says.
    assert model.score(X[1:50:2], y[1:50:2]) >= (0.95 if isinstance(estimator, skda.TCA) else 1)


@pytest.mark.parametrize("model", [skda.SourceOnlyClassifier(**TINY), AUTO], ids=label)
@pytest.mark.parametrize("gain", [3, 100])
def test_the_louder_signals_of_a_failing_machine_stay_failing(model, gain):
    rng, y = np.random.default_rng(0), np.arange(200) % 2
    X = rng.standard_normal((200, 2, 64)) * np.where(y, gain, 1)[:, None, None]
    failing = gain * rng.standard_normal((80, 2, 64))
    fitted = clone(model).fit(X, y, X_target=X[y == 0])
    assert fitted.adapt(failing).predict(failing).all()


def test_a_source_sorted_by_whole_incomes_keeps_them(estimator):
    rng = np.random.default_rng(0)
    X = np.c_[rng.choice(90_000, 600, replace=False) + 10_000, rng.standard_normal(600)]
    source, y = X[:300][np.argsort(X[:300, 0])], X[300:, 0] > 55_000
    model = as_classifier(estimator).fit(source, source[:, 0] > 55_000, X_target=X[300:])
    assert model.score(X[300:], y) > 0.92


@pytest.mark.parametrize("model", REGRESSORS[:3], ids=label)
def test_the_cycle_of_a_battery_is_used(model):
    rng, cycle = np.random.default_rng(0), np.arange(1, 501)
    X, X_target = (pd.DataFrame({"cycle": cycle, "heat": rng.normal(25, 1, 500)}) for _ in "st")
    y, y_target = 100 - 0.04 * cycle + rng.normal(0, 0.3, (2, 500))
    assert rmse(y_target, clone(model).fit(X, y, X_target=X_target).predict(X_target)) < 0.33


def test_a_rare_class_that_is_extreme_in_most_columns_is_found(estimator):
    def payments(seed):
        rng, fraud = np.random.default_rng(seed), np.arange(1200) < 20
        X = rng.standard_normal((1200, 4))
        X[fraud, :3] = rng.uniform(50, 200, (20, 3))
        return X, fraud

    (X, y), (X_target, y_target) = payments(0), payments(1)
    predicted = as_classifier(estimator).fit(X, y, X_target=X_target).predict(X_target)
    assert predicted[y_target].all() and predicted[~y_target].mean() < 0.01


def test_a_search_behind_a_domain_scaler_scores_a_target_of_any_size():
    X, y, X_target, _ = make_shift(n_source=150, n_target=100, random_state=0)
    model = skda.make_pipeline(skda.DomainScaler(), skda.ARRLSClassifier())
    for gain in 20, 1000:
        search = GridSearchCV(model, {"arrlsclassifier__lam": [0, 10]}, cv=2, error_score="raise")
        assert np.isfinite(search.fit(X, y, X_target=gain * X_target).best_score_)


@pytest.mark.parametrize("model", REGRESSORS[:4], ids=label)
def test_a_high_price_or_a_top_coded_value_in_y_is_fitted(model):
    X = np.random.default_rng(0).uniform(5, 15, (300, 2))
    for y in np.where(np.arange(300) % 60, X[:, 0], 49), np.where(X[:, 0] < 14, X[:, 0], 14):
        predicted = clone(model).fit(X, y, X_target=X).predict(X)
        # High prices that the features do not explain raise the mean, as they do for least squares.
        expected = LinearRegression().fit(X, y).predict(X)
        assert np.median(np.abs(predicted - y)) < np.median(np.abs(expected - y)) + 0.3


def test_a_rare_large_y_that_the_features_explain_is_learned():
    rng = np.random.default_rng(0)
    X = np.c_[rng.standard_normal((1000, 3)), rng.random(1000) < 0.02]
    y = X[:, 0] + 200 * X[:, 3]
    for model in REGRESSORS[:3]:
        assert clone(model).fit(X, y, X_target=X).score(X, y) > 0.98


@pytest.mark.slow
def test_many_long_tailed_codes_are_classes(estimator, few_trees):
    rng = np.random.default_rng(0)
    codes = np.r_[np.arange(101), np.arange(300) % 10]
    X, y = 9 * rng.standard_normal((101, 5))[codes] + rng.standard_normal((401, 5)), 37 * codes
    model = as_classifier(estimator).fit(X, pd.Categorical(y), X_target=X)
    assert len(model.classes_) == 101 and model.score(X, y) > 0.7


def test_a_wrapper_takes_what_its_model_takes():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"code": rng.choice(["1", "2", "3,5"], 120), "ratio": rng.normal(size=120)})
    y, odd = X["ratio"] > 0, X.assign(code="new", ratio=np.r_[np.inf, X["ratio"][1:]])
    encoder = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["code"]),
        (FunctionTransformer(np.tanh), ["ratio"]),
    )
    model = make_pipeline(encoder, LogisticRegression()).fit(X, y)
    for target in X, odd:
        for wrapped in skda.adapt(model, target), skda.adapt(model, X).adapt(target):
            assert np.array_equal(wrapped.predict(odd), model.predict(odd))
        for wrapper in skda.LabelShiftClassifier, skda.ImportanceWeightedClassifier:
            assert wrapper(model).fit(X, y, X_target=target).score(odd[1:], y[1:]) > 0.9


def rates(seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"rate": rng.uniform(0, 100, 300), "noise": rng.standard_normal(300)})
    return X, X["rate"] > 50


@pytest.mark.parametrize("gain", [0.01, 1000])
def test_a_column_in_plainly_other_units_is_refused_at_fit_and_adapt(estimator, gain, few_trees):
    (X, y), (X_target, y_target) = rates(0), rates(1)
    other, model = X_target * [gain, 1], as_classifier(estimator)
    message = "other units than X: column 'rate' .*Convert it.*DomainScaler"
    with pytest.raises(ValueError, match=message):
        model.fit(X, y, X_target=other)
    assert len(model.fit(X, y, X_target=X_target).predict(other)) == 300
    if hasattr(model, "adapt"):
        with pytest.raises(ValueError, match=message):
            model.adapt(other)
    mended = skda.make_pipeline(skda.DomainScaler(), model).fit(X, y, X_target=other)
    assert mended.score(other, y_target) > 0.9


def test_a_stock_scaler_does_not_hide_other_units_and_a_normalizer_mends_them():
    (X, y), (X_target, _) = rates(0), rates(1)
    model = skda.make_pipeline(StandardScaler(), skda.RLSClassifier())
    with pytest.raises(ValueError, match="other units than X: column 'rate'"):
        model.fit(X, y, X_target=X_target * [0.01, 1])
    model = skda.make_pipeline(Normalizer(), skda.RLSClassifier())
    expected = clone(model).fit(X, y, X_target=X_target).predict(X_target)
    assert np.array_equal(model.fit(X, y, X_target=X_target / 100).predict(X_target), expected)


@pytest.mark.parametrize("model", [skda.DTNClassifier(**TINY), AUTO], ids=label)
def test_volts_against_microvolts_are_refused(model, few_trees):
    (X, y), other = tones(), tones(seed=1)[0] * [[1], [1e-6]]
    with pytest.raises(ValueError, match="other units than X: channel 1"):
        clone(model).fit(X, y, X_target=other)
    with pytest.raises(ValueError, match="other units than X: channel 1"):
        clone(model).fit(X, y, X_target=X).adapt(other)


@given(st.integers(0, 99), st.floats(0.05, 0.95), st.floats(0, 1e6), st.sampled_from([10, 1e4]))
def test_no_mix_of_classes_and_no_offset_is_a_change_of_units(seed, share, offset, ratio):
    rng = np.random.default_rng(seed)
    large = rng.random(400) < share
    X = np.where(large, ratio, 1.0)[:, None] * rng.lognormal(0, 0.2, (400, 3))
    for target in X[large], X[~large], X + offset, X * 20, X / 20:
        Magnitudes.of(X).refuse_other_units(target, None)
    with pytest.raises(ValueError, match="other units"):
        Magnitudes.of(X).refuse_other_units(X * ratio * 1000, None)


def test_windows_of_another_length_are_named_as_such(few_trees):
    X, y = tones()
    for model in clone(AUTO), skda.DTNClassifier(**TINY):
        with pytest.raises(ValueError, match="shape 2 x 100, but X has 2 x 128") as error:
            model.fit(X, y, X_target=X[..., :100])
        assert "Pipeline" not in str(error.value)


def test_an_ensemble_takes_more_channels_than_steps(few_trees):
    y = np.arange(100) % 2
    X = np.random.default_rng(0).standard_normal((100, 64, 50)) * (1 + y)[:, None, None]
    assert clone(AUTO).fit(X, y, X_target=X).score(X, y) == 1
    with pytest.raises(ValueError, match=r"X.transpose\(0, 2, 1\)"):
        clone(AUTO).fit(X[..., :3], y)

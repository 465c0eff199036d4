import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import get_scorer
from sklearn.multiclass import OutputCodeClassifier
from sklearn.svm import LinearSVC

import skda
from skda._core.metric import METRICS, OF_PROBABILITIES
from skda.datasets import make_shift
from skda.model_selection import estimate_accuracy


def population(n, threshold, seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, 2))
    return X, 1 * (X[:, 0] + 0.7 * rng.standard_normal(n) > threshold)


TRAIN, HELD = population(500, 0.3, 0), population(2000, 0.3, 1)
MODELS = [
    LogisticRegression(C=1e3),
    LinearSVC(),
    OutputCodeClassifier(LinearSVC(), code_size=5, random_state=0),
]


CASES = [
    (model, metric) for model in MODELS for metric in METRICS if metric not in OF_PROBABILITIES
]
CASES += [(MODELS[0], metric) for metric in OF_PROBABILITIES]


@pytest.mark.slow
@pytest.mark.parametrize("model, metric", CASES)
def test_it_is_right_with_no_shift_and_labels_mend_it_under_one(model, metric):
    model.fit(*TRAIN)
    X, y = population(5000, 0.3, 2)
    found = estimate_accuracy(model, *HELD, X, metric=metric)
    assert found.estimate == pytest.approx(get_scorer(metric)(model, X, y), abs=0.05)
    X, y = population(5000, -1.0, 2)
    found = estimate_accuracy(
        model, *HELD, X, metric=metric, X_target_labeled=X[:1500], y_target_labeled=y[:1500]
    )
    assert found.estimate == pytest.approx(get_scorer(metric)(model, X, y), abs=0.03)
    assert (
        found.low
        < found.estimate
        < found.high
        < found.low + (0.1 if metric == "neg_log_loss" else 0.08)
    )


def test_many_labels_overrule_a_model_that_is_simply_wrong():
    model, (X, y) = LogisticRegression().fit(*TRAIN), population(20_000, 0.3, 2)
    found = estimate_accuracy(
        model, *HELD, X, X_target_labeled=X[:1000], y_target_labeled=1 - y[:1000]
    )
    exact = binomtest(int(np.sum(model.predict(X[:1000]) != y[:1000])), 1000).proportion_ci(0.9)
    assert (found.low, found.high) == pytest.approx(exact, abs=0.02)


def test_target_labels_alone_are_enough():
    model, (X, y) = LogisticRegression().fit(*TRAIN), population(400, -0.5, 2)
    found = estimate_accuracy(model, X_target_labeled=X, y_target_labeled=y)
    exact = binomtest(int(np.sum(model.predict(X) == y)), 400).proportion_ci(0.9)
    assert (found.low, found.high) == pytest.approx(exact, abs=0.02)
    with pytest.raises(ValueError, match="Pass X, y and X_target; or"):
        estimate_accuracy(model, X_target=X)


def test_training_rows_do_not_flatter_a_forest(recwarn):
    model, (X, y) = RandomForestClassifier(30, random_state=0).fit(*TRAIN), population(3000, 0.3, 2)
    estimate_accuracy(model, HELD[0][:500], HELD[1][:500], X)
    assert not recwarn
    with pytest.warns(UserWarning, match="as if it had been fitted on these rows"):
        found = estimate_accuracy(model, *TRAIN, X)
    # The copies are judged on a few hundred rows, so 0.05 is under two standard errors.
    assert found.estimate == pytest.approx(model.score(X, y), abs=0.05)


def test_source_rows_are_mapped_as_such():
    Xs, ys, Xt, yt = make_shift(strength=3, random_state=0)
    model = skda.make_pipeline(skda.DomainScaler(), LogisticRegression()).fit(
        Xs[::2], ys[::2], X_target=Xt
    )
    assert estimate_accuracy(model, Xs[1::2], ys[1::2], Xt).estimate == pytest.approx(
        model.score(Xt, yt), abs=0.05
    )


@pytest.mark.parametrize(
    "arguments, cause",
    [
        ({"metric": "f2"}, "metric must be"),
        ({"fitted": LinearRegression().fit(*TRAIN)}, "must be a classifier"),
        ({"fitted": LogisticRegression()}, "not fitted"),
        ({"X_target": HELD[0][:, :1]}, "Invalid X_target"),
        ({"y_target_labeled": [1]}, "given together"),
        (
            {"X_target_labeled": HELD[0][:1], "y_target_labeled": [7]},
            r"y_target_labeled has labels.*\[7\]",
        ),
        (
            {"fitted": LogisticRegression().fit(TRAIN[0], np.arange(500) % 3), "metric": "recall"},
            "two classes",
        ),
    ],
)
def test_bad_arguments(arguments, cause):
    usual = {
        "fitted": LogisticRegression().fit(*TRAIN),
        "X": HELD[0],
        "y": HELD[1],
        "X_target": HELD[0],
    }
    with pytest.raises((ValueError, TypeError), match=cause):
        estimate_accuracy(**usual | arguments)

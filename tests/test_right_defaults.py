"""Input that real users have gets the clean result, or an error that names its cause."""

import pickle
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import recall_score
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_info, threadpool_limits

import skda
from skda.datasets import load_shifted_digits, make_shift
from skda.metrics import mmd_test
from skda.model_selection import compare_domains
from tests.support import DEEP, TINY, as_classifier, each

pytestmark = [
    pytest.mark.usefixtures("few_trees"),
    pytest.mark.filterwarnings("ignore::UserWarning"),
]

MODELS = [
    skda.RLSClassifier(),
    skda.ARRLSClassifier(),
    skda.MEDAClassifier(),
    skda.SPLClassifier(),
    skda.TCA(),
    skda.LabelShiftClassifier(),
    skda.ImportanceWeightedClassifier(),
    skda.AutoAdaptClassifier(preset="fast", random_state=0),
    *DEEP[:2],
]
_estimator = each(MODELS)
Xs, ys, Xt, yt = make_shift(n_source=200, n_target=200, n_features=10, strength=0.2, random_state=0)
DIGITS = load_shifted_digits(return_X_y=True)


def accuracy(estimator, X, y, X_target, y_target):
    return as_classifier(clone(estimator)).fit(X, y, X_target=X_target).score(X_target, y_target)


def test_a_network_with_no_target_does_not_blow_up_a_faint_column():
    X, y, X_target, y_target = DIGITS
    model = skda.SourceOnlyClassifier(random_state=0).fit(X, y)
    assert model.score(X_target, y_target) >= 0.54
    assert model.adapt(X_target).score(X_target, y_target) >= 0.88


def test_a_sensor_that_was_stuck_in_the_source_does_not_drown_the_others():
    noise = np.random.default_rng(0).standard_normal(200)
    model = skda.SourceOnlyClassifier(**TINY).fit(np.c_[Xs, 5 + 1e-6 * noise], ys)
    rows = np.c_[Xt, 5 + noise]
    assert model.score(rows, yt) > 0.9
    exported = model.to_torch()(torch.tensor(rows)).softmax(1).detach()
    assert np.allclose(exported, model.predict_proba(rows), atol=1e-4)


@pytest.mark.slow
def test_scaling_by_the_source_alone_costs_little():
    model = skda.ARRLSClassifier()
    scaled = skda.make_pipeline(StandardScaler(), model)
    assert accuracy(scaled, *DIGITS) > accuracy(model, *DIGITS) - 0.05


def test_the_baseline_of_a_comparison_is_the_best_plain_model():
    domains = {"clean": DIGITS[:2], "worn": DIGITS[2:]}
    scores = compare_domains({"RLS": skda.RLSClassifier()}, domains).query("source == 'clean'")
    assert np.ptp(scores["score"]) < 0.02


def payments(seed, n=1500):
    rng = np.random.default_rng(seed)
    X, large = np.c_[rng.uniform(5, 150, n), rng.standard_normal((n, 4))], rng.random(n) < 0.02
    X[large, 0] = rng.uniform(2000, 9000, large.sum())
    return X, large | (X[:, 1] > 1), large


@pytest.mark.slow
def test_rare_real_values_are_kept_beside_sentinels(estimator, monkeypatch):
    monkeypatch.undo()  # A tenth of the boosting rounds does not reach so rare a case.
    (X, y, _), (X_target, y_target, large) = payments(0), payments(1)
    estimator = as_classifier(estimator)
    if hasattr(estimator, "max_steps"):
        estimator.set_params(max_steps=150)
    # The networks and linear models of the rows as they are find four in five.
    X[:3] = -9999
    predicted = estimator.fit(X, y, X_target=X_target).predict(X_target)
    assert recall_score(y_target[large], predicted[large]) > 0.9
    assert np.mean(predicted == y_target) > 0.75


def test_a_regressor_follows_rare_real_values():
    (X, _, _), (X_target, _, _) = payments(0), payments(1)
    model = skda.ImportanceWeightedRegressor().fit(X, X[:, 0] + X[:, 1], X_target=X_target)
    assert model.sample_weight_.min() > 0
    assert model.score(X_target, X_target[:, 0] + X_target[:, 1]) > 0.99


STRAYS = {
    "row number": np.arange(400.0),
    "row number in each file": np.tile(np.arange(200.0), 2),
    "timestamp": 1.7e9 + np.cumsum(np.random.default_rng(0).exponential(60, 400)),
    "shuffled timestamp": 1.7e9 + 1e6 * np.random.default_rng(0).random(400),
}


@pytest.mark.slow
@pytest.mark.parametrize("kind", STRAYS)
def test_a_counter_beside_good_columns_costs_nothing(estimator, kind):
    X, X_target = np.c_[STRAYS[kind][:200], Xs], np.c_[STRAYS[kind][200:], Xt]
    assert accuracy(estimator, X, ys, X_target, yt) > accuracy(estimator, Xs, ys, Xt, yt) - 0.03


def test_a_long_tail_or_many_zeros_in_y_are_no_sentinels():
    tail = np.random.default_rng(0).lognormal(0, 3, 200)
    for y in tail, tail.round(), np.where(ys == 0, 0, 1000 + Xs[:, 0]):
        assert np.isfinite(skda.ImportanceWeightedRegressor().fit(Xs, y, X_target=Xt).score(Xs, y))


def test_units_do_not_matter_to_the_mmd_test():
    people = np.random.default_rng(0).normal([40, 5e4], [8, 2e4], (2, 200, 2))
    people[1, :, 0] += 30
    results = [mmd_test(*people * unit) for unit in ([1, 1], [365, 1e-3])]
    assert results[0] == pytest.approx(results[1]) and results[0].pvalue < 0.01


def test_columns_named_by_integers_must_keep_their_order(estimator):
    X, X_target = pd.DataFrame(Xs), pd.DataFrame(Xt)
    for model in (
        as_classifier(estimator),
        skda.make_pipeline(StandardScaler(), LogisticRegression()),
    ):
        with pytest.raises(ValueError, match="same order"):
            model.fit(X, ys, X_target=X_target).predict(X_target.iloc[:, ::-1])


def test_pictures_with_their_channels_last_give_the_same_network():
    X, y = DIGITS[0][:100].reshape(-1, 1, 8, 8), DIGITS[1][:100]
    last, model = np.moveaxis(X, 1, 3), skda.SourceOnlyClassifier(**TINY | {"max_steps": 3})
    expected = clone(model).fit(X, y).predict_proba(X)
    assert np.allclose(model.fit(last, y).predict_proba(last), expected, atol=1e-5)
    assert np.allclose(
        model.to_torch()(torch.tensor(last)).softmax(1).detach(), expected, atol=1e-5
    )
    for ambiguous in X[:, 0], X.reshape(100, 32, 2):
        with pytest.raises(ValueError, match=r"ambiguous. For pictures pass X\[:, None\]"):
            model.fit(ambiguous, y)
    assert model.fit(X[:, 0, :, None], y).predict(X[:, 0, :, None]).shape == (100,)


def test_too_many_classes_are_refused(estimator):
    if isinstance(estimator, skda.TCA):
        estimator = skda.JDA()
    X = np.random.default_rng(0).standard_normal((4002, 2))
    with pytest.raises(ValueError, match="2,001 classes, and the limit is 2,000"):
        estimator.fit(X, np.arange(4002) // 2, X_target=X)


def test_fits_in_two_threads_leave_the_warnings_filters_alone():
    """Each thread ends its own ``catch_warnings`` while the other is still inside one."""
    first_in, second_in, first_out = (threading.Event() for _ in range(3))

    class Racing(LogisticRegression):
        def fit(self, X, y, sample_weight=None):
            if self.C == 2:
                first_in.wait()
            with warnings.catch_warnings(action="error", category=BytesWarning):
                (first_in if self.C == 1 else second_in).set()
                (second_in if self.C == 1 else first_out).wait()
            first_out.set()
            return self

    before = list(warnings.filters)
    models = [skda.ImportanceWeightedClassifier(Racing(C=C)) for C in (1, 2)]
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda model: model.fit(Xs, ys, X_target=Xt), models))
    assert warnings.filters == before


@pytest.mark.parametrize("fails", [False, True])
def test_a_fit_runs_one_pool_of_blas_threads_and_restores_the_other(fails):
    def counts():
        return sorted(p["num_threads"] for p in threadpool_info() if p["user_api"] == "blas")

    class Counting(LogisticRegression):
        def fit(self, X, y, sample_weight=None):
            seen.append(counts())
            if fails:
                raise ArithmeticError
            return self

    seen = []
    with threadpool_limits(2, "blas"):
        if counts() != [2, 2]:
            pytest.skip("NumPy and SciPy share a BLAS")
        with pytest.raises(ArithmeticError) if fails else nullcontext():
            skda.ImportanceWeightedClassifier(Counting()).fit(Xs, ys, X_target=Xt)
        assert seen == [[1, 2]] and counts() == [2, 2]


def test_many_classes_fit_in_little_memory():
    rng, y = np.random.default_rng(0), np.arange(640) % 160
    X, X_target = rng.standard_normal((160, 12))[y] + 0.1 * rng.standard_normal((2, 640, 12))
    model = skda.AutoAdaptClassifier(preset="fast", random_state=0).fit(X, y, X_target=X_target)
    assert model.score(X_target, y) > 0.95 and len(pickle.dumps(model)) < 2e7

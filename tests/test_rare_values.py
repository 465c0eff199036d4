"""A rare value is data: y is taken as given, and scaling keeps values apart."""

import pickle

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score

import skda
from tests.support import REGRESSORS, TINY, label

pytestmark = [pytest.mark.usefixtures("few_trees"), pytest.mark.filterwarnings("ignore:.*report_")]


def claims(n, seed):
    """Most are near 50, and 3% are near 5,000."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 4))
    is_large = rng.random(n) < 0.03 * np.exp(0.5 * X[:, 0])
    return X, np.where(is_large, rng.gamma(2, 2500, n), rng.normal(50, 10, n))


@pytest.mark.parametrize(
    "model", [*REGRESSORS[:3], skda.SourceOnlyRegressor(random_state=0)], ids=label
)
def test_a_regressor_estimates_the_mean_of_y(model):
    (X, y), (X_target, _) = claims(2000, 0), claims(2000, 1)
    predicted = clone(model).fit(X, y, X_target=X_target).predict(X_target)
    assert predicted.mean() == pytest.approx(y.mean(), rel=0.25)


def test_the_report_and_update_take_rare_large_values_as_given():
    (X, y), (X_target, y_target) = claims(2000, 0), claims(2000, 1)
    model = skda.AutoAdaptRegressor(random_state=0).fit(X, y, X_target=X_target)
    low, high = model.report_.rmse_interval
    assert low < np.sqrt(np.mean((model.predict(X_target) - y_target) ** 2)) < high
    model.update(X_target[:400], y_target[:400])
    assert model.predict(X_target).mean() > 0.6 * y_target[:400].mean()
    assert model.report_.estimated_rmse > 0.6 * y_target[:400].std()


@pytest.mark.parametrize("model", REGRESSORS[:3], ids=label)
def test_a_real_tail_of_a_column_is_learned_from(model):
    rng = np.random.default_rng(0)
    X = rng.normal(10, 1, (2000, 3))
    X[::40, 0] = rng.uniform(100, 300, 50)
    y = 100.0 * (X[:, 0] > 50) + rng.normal(size=2000)
    predicted = clone(model).fit(X[:1000], y[:1000], X_target=X[1000:]).predict(X[1000:])
    assert predicted[::40].mean() > 70


@pytest.mark.parametrize(
    "model",
    [
        skda.AutoAdaptClassifier(random_state=0),
        skda.ARRLSClassifier(),
        skda.DTNClassifier(random_state=0),
    ],
    ids=label,
)
def test_two_rare_classes_far_out_stay_apart(model):
    rng = np.random.default_rng(0)
    y, X = rng.choice(3, 3000, p=[0.96, 0.02, 0.02]), rng.normal(size=(3000, 4))
    X[:, 0] = np.array([10, 60, 300])[y] * np.exp(0.1 * rng.normal(size=3000))
    predicted = clone(model).fit(X[:1500], y[:1500], X_target=X[1500:]).predict(X[1500:])
    assert balanced_accuracy_score(y[1500:], predicted) > 0.9


@given(st.integers(0, 99))
def test_every_scaling_is_strictly_increasing(seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_t(3, (200, 1))
    X[0] = -9999
    grid = np.r_[-np.geomspace(1e12, 1e-2, 40), np.geomspace(1e-2, 1e12, 40)][:, None]
    steps = [skda.DomainScaler(), skda.TableEncoder(), skda.ComBat(), skda.OptimalTransport()]
    scalers = [step.fit(X, X_target=X) for step in steps]
    scalers += [skda.ArcsinhScaler().fit(X), skda.RLSClassifier().fit(X, X[:, 0] > 0).scaler_]
    for scaler in scalers:
        assert (np.diff(scaler.transform(grid)[:, 0]) > 0).all()


def test_an_exported_network_squashes_as_predict_does():
    X, y, X_target, _ = skda.datasets.make_shift(random_state=0)
    model = skda.SourceOnlyClassifier(**TINY).fit(X, y)
    rows = X_target[:6] * np.geomspace(1, 1e8, 6)[:, None]
    exported = model.to_torch()
    assert_allclose(exported[:2](torch.tensor(rows)), model.scaler_.transform(rows), rtol=1e-5)
    assert_allclose(
        exported(torch.tensor(rows)).softmax(1).detach(), model.predict_proba(rows), atol=1e-4
    )


def word_counts(width, n=1200):
    """Sixty words of Zipf's law in each row, and six of its class's own fifty."""
    rng, y, zipf = np.random.default_rng(0), np.arange(n) % 3, 1 / np.arange(1, width + 1)
    topical = 200 + 50 * y[:, None] + rng.integers(50, size=(n, 6))
    words = np.c_[rng.choice(width, (n, 60), p=zipf / zipf.sum()), topical]
    X = sparse.csr_matrix(
        (np.ones(words.size), (np.arange(n).repeat(66), words.ravel())), (n, width)
    )
    return X[: n // 2], y[: n // 2], X[n // 2 :], y[n // 2 :]


@pytest.mark.parametrize(
    "model", [skda.ARRLSClassifier(), skda.DTNClassifier(random_state=0)], ids=label
)
def test_word_counts_are_learned_about_as_well_as_by_logistic_regression(model):
    X, y, X_target, y_target = word_counts(12_000)
    plain = LogisticRegression().fit(X, y).score(X_target, y_target)
    assert clone(model).fit(X, y, X_target=X_target).score(X_target, y_target) > plain - 0.04


def test_a_network_learns_from_sparse_batches_what_it_would_from_dense_ones():
    X, y, X_target, _ = word_counts(2000, 200)
    model = skda.DSANClassifier(
        input_dropout=0, fallback=False, **TINY | {"max_steps": 4, "optimizer": "sgd"}
    )
    kept_sparse = clone(model).fit(X, y, X_target=X_target)
    made_dense = clone(model).fit(X.toarray(), y, X_target=X_target.toarray())
    assert kept_sparse._reader_.keeps_sparse and not made_dense._reader_.keeps_sparse
    expected = made_dense.predict_proba(X_target)
    assert_allclose(kept_sparse.predict_proba(X_target), expected, atol=1e-4)
    assert_allclose(kept_sparse.predict_proba(X_target.toarray()), expected, atol=1e-4)


def test_no_rare_amount_and_no_only_row_of_a_class_stands_in_a_saved_model():
    X, X_target = np.random.default_rng(0).normal(size=(2, 400, 4))
    X[:, 3] = X_target[:, 3] = 0
    X[5:7, 3] = 987654.25, 345678.5
    y = np.r_[2, np.arange(399) % 2]
    saved = pickle.dumps(skda.AutoAdaptClassifier(random_state=0).fit(X, y, X_target=X_target))
    assert not any(value.tobytes() in saved for value in [*X[5:7, 3], *X[0, :3]])

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import linalg
from scipy.signal import welch
from sklearn.metrics import roc_auc_score

import skda
from skda import SignalFeatures
from tests.support import TINY, sweeps, tones


def test_the_features_are_welch_powers_and_the_logarithm_of_the_correlations():
    X = np.random.default_rng(0).standard_normal((4, 3, 16)).cumsum(axis=1)
    found = SignalFeatures(n_bands=64).fit_transform(X)
    own = found[:, :30].reshape(4, 3, 10)
    assert_allclose(own[..., :8], np.log(welch(X, nperseg=16)[1][..., 1:]), atol=1e-2)
    assert_allclose(own[..., 8:], np.dstack([np.log(X.std(axis=2)), X.mean(axis=2)]))
    logarithm = linalg.logm(np.corrcoef(X[0]) + 0.1 * np.eye(3))
    assert_allclose(found[0, 30:], logarithm[np.triu_indices(3, 1)])


@given(st.integers(0, 99), st.integers(1, 3), st.integers(2, 300), st.floats(-9, 9))
def test_a_gain_only_moves_each_logarithm_and_rows_are_independent(seed, channels, length, log):
    X = np.random.default_rng(seed).standard_normal((5, channels, length))
    X -= X.mean(axis=2, keepdims=True)
    model = SignalFeatures(n_stages=2).fit(X)
    moved = model.transform(np.exp(log) * X) - model.transform(X)
    assert_allclose(moved, np.tile(moved[0], (5, 1)), atol=1e-5)
    assert_allclose(model.transform(X[2:3]), model.transform(X)[2:3], atol=1e-9)


def test_stages_are_kept_only_where_the_order_in_time_tells_the_classes_apart():
    assert SignalFeatures().fit(*sweeps()).n_stages_ == 5
    assert SignalFeatures().fit(*tones()).n_stages_ == 1


def test_gaps_and_a_dead_channel_give_ordinary_features():
    X, y = tones()
    model, broken = SignalFeatures().fit(X, y), X[:3].copy()
    broken[0, 0, 40:43], broken[1, 1], broken[2, 1] = np.nan, 0.0, np.nan
    usual, found = model.transform(X), model.transform(broken)
    assert np.abs((found - usual.mean(axis=0)) / usual.std(axis=0)).max() < 5


@pytest.mark.parametrize(
    ("X", "cause"),
    [(np.ones((4, 9)), r"X\[:, None\]"), ([np.ones((1, 9)), np.ones((1, 8))], "differ in shape")],
)
def test_other_shapes_name_their_cause(X, cause):
    with pytest.raises(ValueError, match=cause):
        SignalFeatures().fit(X)


def test_the_network_finds_an_event_anywhere_in_a_long_window():
    (X, y), (X_target, y_target) = sweeps(), sweeps(seed=1)
    model = skda.SourceOnlyClassifier(**TINY | {"max_steps": 80}).fit(X, y)
    assert model.score(X_target, y_target) > 0.9


@pytest.mark.parametrize("length", [300, 383, 384, 500])
def test_a_tone_in_the_last_third_of_a_window_is_seen(length):
    rng, y, time = np.random.default_rng(0), np.arange(100) % 2, np.arange(length)
    tone = np.sin(np.outer(1 + y, time)) * (time > 0.7 * length)
    features = SignalFeatures().fit_transform((tone + rng.normal(0, 0.3, (100, length)))[:, None])
    assert max(roc_auc_score(y, column) for column in features.T) > 0.99


def test_the_waveform_is_left_out_where_it_says_nothing():
    noise, y = np.random.default_rng(0).standard_normal((200, 2, 64)), np.arange(200) % 2
    assert SignalFeatures().fit(noise, y).n_samples_ == 0
    assert SignalFeatures().fit(noise + y[:, None, None] * np.eye(64)[9], y).n_samples_ == 32

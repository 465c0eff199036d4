"""The model of the shift, as users see it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import skda
from skda._stats.shift_model import mean_has_moved
from skda._stats.source_classes import SourceClasses
from skda.base import Domain
from skda.datasets import make_shift
from tests.support import TINY

XS, YS, XT, YT = make_shift("shares", n_classes=3, random_state=0)


def test_intervals_hold_the_true_shares_and_widen_with_the_confidence():
    priors = skda.ClassPriorEstimator().fit(XS, YS, XT)
    (low, high), truth = priors.intervals_.T, np.bincount(YT) / len(YT)
    assert np.all((low < truth) & (truth < high)) and np.all(high - low < 0.35)
    assert np.all(np.ptp(priors.interval(0.5), axis=1) < high - low)
    assert priors.probability_unchanged_ < 0.05


@pytest.mark.parametrize("seed", range(4))
def test_no_shift_is_seen_in_many_classes_that_are_not_gaussian(seed):
    rng = np.random.default_rng(seed)
    clusters = rng.integers(120, size=1200)
    X = (rng.exponential(size=(120, 8)) ** 2)[clusters] + 0.05 * rng.standard_normal((1200, 8))
    priors = skda.ClassPriorEstimator().fit(X[:800], clusters[:800] % 40, X[800:])
    assert priors.probability_unchanged_ > 0.95
    assert_array_equal(priors.target_shares_, priors.source_shares_)


def test_nothing_is_claimed_of_a_few_rows():
    priors = skda.ClassPriorEstimator().fit(XS, YS, XT[:4])
    assert np.isnan(priors.probability_unchanged_)
    assert priors.intervals_.tolist() == [[0, 1]] * 3


@pytest.mark.parametrize(
    "kind", [skda.ARRLSClassifier, skda.MEDAClassifier, skda.SPLClassifier, skda.JDA]
)
def test_a_method_keeps_the_estimator_that_a_user_would_fit(kind):
    X, X_target = (rows * np.r_[1000, np.ones(19)] for rows in (XS, XT))
    own, model = skda.ClassPriorEstimator().fit(X, YS, X_target), kind().fit(X, YS, X_target)
    assert_array_equal(model.target_shares_, own.target_shares_)
    assert_array_equal(model.prior_estimator_.predict_proba(X_target), own.predict_proba(X_target))
    assert kind(target_shares="source").fit(X, YS, X_target).prior_estimator_ is None


def test_networks_and_wrappers_keep_it_too():
    models = [
        skda.DTNClassifier(**TINY),
        skda.AutoAdaptClassifier(preset="fast"),
        skda.LabelShiftClassifier(skda.RLSClassifier()),
    ]
    for model in models:
        shares = model.fit(XS, YS, XT).prior_estimator_.target_shares_
        assert_allclose(shares, np.bincount(YT) / len(YT), atol=0.1)
    assert_array_equal(models[0].target_shares_, models[0].prior_estimator_.target_shares_)


@pytest.mark.parametrize("n_classes", [2, 40])
def test_the_test_of_the_mean_raises_false_alarms_at_about_its_level(n_classes):
    alarms = []
    for seed in range(100):
        rng = np.random.default_rng(seed)
        y = np.r_[np.arange(80) % n_classes, rng.integers(n_classes, size=320)]
        X = rng.normal(size=(n_classes, 10))[y] + rng.normal(size=(400, 10))
        source = SourceClasses.fit(Domain(X[:200], y[:200]), X[200:])
        alarms.append(mean_has_moved(source.mixtures(X[200:])[0]))
    assert 0 < np.mean(alarms) < 0.1


@pytest.mark.parametrize(("n_rows", "width"), [(2, 20), (2, 300), (10, 50)])
@pytest.mark.parametrize("offset", [0, 0.3])
def test_no_label_shift_is_invented_among_many_small_classes(n_rows, width, offset):
    rng, y = np.random.default_rng(0), np.arange(100 * n_rows) % 100
    X, X_target = 0.6 * rng.normal(size=(100, width))[y] + rng.normal(size=(2, len(y), width))
    assert skda.ClassPriorEstimator().fit(X, y, X_target + offset).target_shares_.max() < 0.02


def test_a_rare_kind_of_heartbeat_is_seen_to_grow(real_data):
    if not (path := real_data / "fields" / "ecg.npz").exists():
        pytest.skip("SKDA_DATA has no fields/ecg.npz")
    with np.load(path) as file:
        X, y, is_target = file["X"][:, 0].astype("f"), file["y"], file["domain"] == "200"
    source = np.flatnonzero(~is_target)[::11]
    priors = skda.ClassPriorEstimator().fit(X[source], y[source], X[is_target])
    assert priors.probability_unchanged_ < 0.5
    # It has grown from 5% to 32%, but a plain model misses half of this patient's odd beats.
    assert priors.target_shares_[1] > 2 * y[source].mean()
    low, high = priors.intervals_[1]
    assert low < y[is_target].mean() < high

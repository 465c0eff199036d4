"""The model of the shift, as users see it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import skda
from skda._stats.shift_posterior import DirichletMixture, _log_evidence
from skda.datasets import make_shift
from tests.support import TINY

XS, YS, XT, YT = make_shift("shares", n_classes=3, random_state=0)


def test_intervals_hold_the_true_shares_and_widen_with_the_confidence():
    priors = skda.ClassPriorEstimator().fit(XS, YS, XT)
    (low, high), truth = priors.intervals_.T, np.bincount(YT) / len(YT)
    assert np.all((low < truth) & (truth < high)) and np.all(high - low < 0.35)
    assert np.all(np.ptp(priors.interval(0.5), axis=1) < high - low)
    assert priors.probability_unchanged_ < 0.5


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


def test_the_dirichlet_formulas_are_scipys():
    one = DirichletMixture(np.ones(1), np.array([[3.0, 9.0, 20.0]]))
    expected = stats.beta([3, 9, 20], [29, 23, 12]).ppf([[0.05], [0.95]])
    assert_allclose(one.quantiles([0.05, 0.95]), expected, atol=1e-3)
    # SciPy's counts the 10 orders in which the rows may come.
    unordered = stats.dirichlet_multinomial([0.5] * 3, 5).logpmf([3, 0, 2])
    assert _log_evidence(np.array([3, 0, 2])) == pytest.approx(unordered - np.log(10))

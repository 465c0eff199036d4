"""The model of the shift, against tasks whose truth is known."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import Ridge

import skda
from skda._stats import shift_model
from skda._stats.ridge import leave_one_out_ridge
from skda.base import Domain, Domains
from skda.datasets import load_shifted_digits, make_shift
from tests.support import as_classifier, label


def estimate(X, y, X_target):
    return shift_model.estimate_shift(Domains(Domain(X, y), Domain(X_target)), None, np.unique(y))


@pytest.mark.parametrize("kind", ["mean", "scale"])
@pytest.mark.parametrize("share", [0.2, 0.5, 0.8])
def test_two_class_shares_are_found_despite_a_shift_of_the_features(kind, share):
    X, y, X_target, truth = make_shift(kind, n_classes=2, n_target=1000, random_state=1)
    keep = np.random.default_rng(0).random(1000) < np.where(truth, share, 1 - share)
    assert estimate(X, y, X_target[keep]).shares[1] == pytest.approx(truth[keep].mean(), abs=0.07)


def test_more_classes_change_shares_only_if_that_explains_the_gap():
    X, y, X_target, truth = make_shift("shares", n_source=900, n_target=900, random_state=0)
    assert_allclose(estimate(X, y, X_target).shares, np.bincount(truth) / 900, atol=0.05)
    drifted = estimate(*make_shift(random_state=0)[:3])
    assert_allclose(drifted.shares, 1 / 3)
    assert drifted.unchanged > 0.5 and not drifted.changed


@pytest.mark.parametrize("width", [3, 40])
def test_left_out_scores_equal_refits(width):
    rng = np.random.default_rng(0)
    X, Y, w = rng.normal(size=(20, width)), rng.normal(size=(20, 2)), rng.uniform(1, 2, 20)
    Y -= np.average(Y, axis=0, weights=w)
    coef, scores = leave_one_out_ridge(X, Y, 3.0, w)
    assert_allclose(coef, Ridge(3.0).fit(X, Y, w).coef_.T)
    # The intercept stays that of all rows, as leaving a row out of it would give its class away.
    X -= np.average(X, axis=0, weights=w)
    without = Ridge(3.0, fit_intercept=False).fit(X[1:], Y[1:], w[1:])
    assert_allclose(scores[0], without.predict(X[:1])[0])


@given(st.integers(0, 999))
def test_units_names_and_sparsity_do_not_matter(seed):
    X, y, X_target, _ = make_shift("shares", n_source=90, n_target=90, random_state=seed)
    names, expected = np.random.default_rng(seed).permutation(3), estimate(X, y, X_target).shares
    found = estimate(sparse.csr_matrix(50 * X + 7), names[y], 50 * X_target + 7)
    assert_allclose(found.shares[names], expected, atol=1e-3)


Xs, ys, Xt, yt = (part[:600] for part in load_shifted_digits(return_X_y=True))
TARGETS = {"partial": yt % 3 == 0, "skewed": (yt == 0) | (np.arange(600) % 35 == 0)}
METHODS = [
    skda.ARRLSClassifier(),
    skda.MEDAClassifier(),
    skda.SPLClassifier(),
    skda.JDA(),
    skda.AutoAdaptClassifier(preset="fast", random_state=0),
]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*See report_")
@pytest.mark.parametrize("rows", TARGETS.values(), ids=TARGETS)
@pytest.mark.parametrize("method", METHODS, ids=label)
def test_a_method_gains_under_label_shift(method, rows, few_trees):
    def score(model):
        return as_classifier(model).fit(Xs, ys, X_target=Xt[rows]).score(Xt[rows], yt[rows])

    estimated, assumed = clone(method), clone(method).set_params(target_shares="source")
    # SPL's prototypes do not depend on a class's size, so it may be right without the estimate.
    margin = 0 if isinstance(method, skda.SPLClassifier) else 1e-9
    assert score(estimated) >= max(score(assumed) + margin, score(skda.RLSClassifier()) + 1e-9)
    truth = np.bincount(yt[rows], minlength=10) / rows.sum()
    assert np.abs(estimated.target_shares_ - truth).sum() / 2 < 0.15
    assert_allclose(assumed.target_shares_, np.bincount(ys) / 600)


@pytest.mark.parametrize("method", [*METHODS, skda.LabelShiftClassifier()], ids=label)
def test_given_shares_are_used_whatever_the_data_say(method, few_trees):
    X, y, X_target, truth = make_shift("shares", n_source=200, n_target=200, random_state=0)
    counts, model = np.bincount(truth), clone(method)
    for shares in counts, counts[::-1], dict(enumerate(counts[::-1])):
        model.set_params(target_shares=shares).fit(X, y, X_target=X_target)
        assert_allclose(model.target_shares_, [shares[c] / 200 for c in range(3)])

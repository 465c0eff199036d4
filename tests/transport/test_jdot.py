import numpy as np
import ot
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression, Ridge

import skda
from skda.datasets import make_shift
from tests import peers


def test_the_regressor_is_the_papers_alternation():
    X, y, X_target, _ = make_shift(task="regression", n_source=60, n_target=50, random_state=0)
    found = skda.JDOTRegressor(Ridge(), max_rounds=2, standardize=False).fit(X, y, X_target)
    distances, loss = ot.dist(X, X_target), 0
    for _ in range(2):
        plan = ot.emd([], [], distances / distances.mean() + loss)
        values = Ridge().fit(X_target, 50 * plan.T @ y).predict(X_target)
        loss = (y[:, None] - values) ** 2 / y.var()
    assert_allclose(found.predict(X_target), values, atol=1e-6)


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_it_predicts_as_skadas_does(task):
    X, y, X_target, truth = make_shift(task=task, n_source=150, n_target=150, random_state=0)
    name, last = (
        ("Regressor", Ridge()) if task == "regression" else ("Classifier", LogisticRegression())
    )
    ours = getattr(skda, f"JDOT{name}")(last, standardize=False).fit(X, y, X_target)
    peer = getattr(peers.skada(), f"JDOT{name}")(last, n_iter_max=10)
    peer = peers.fit_skada(peer, X, y, X_target)
    assert ours.score(X_target, truth) > peer.score(X_target, truth) - 0.02
    assert ours.score(X_target, peer.predict(X_target)) > 0.9


def test_mini_batches_lose_little_and_new_rows_are_predicted():
    X, y, X_target, truth = make_shift(n_source=600, n_target=900, random_state=0)
    models = (skda.JDOTClassifier(batch_size=n).fit(X, y, X_target[:600]) for n in (600, 300))
    whole, batched = (model.score(X_target[600:], truth[600:]) for model in models)
    plain = LogisticRegression().fit(X, y).score(X_target[600:], truth[600:])
    # A small batch lacks some rows' nearest partners, which costs three points here.
    assert batched > whole - 0.04 > plain + 0.05


@pytest.mark.parametrize("target_shares", [None, [9, 1]])
def test_other_class_proportions_are_not_transported_away(target_shares):
    rng = np.random.default_rng(0)
    y, y_target = np.arange(400) % 2, 1 * (np.arange(400) < 40)
    X, X_target = (3 * labels[:, None] + rng.normal(size=(400, 10)) for labels in (y, y_target))
    model = skda.JDOTClassifier(target_shares=target_shares).fit(X, y, X_target=X_target)
    assert model.score(X_target, y_target) > 0.97
    assert model.target_shares_[1] == pytest.approx(0.1, abs=0.03)

import numpy as np
import ot
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge

from skda import OptimalTransport, make_pipeline
from skda.datasets import make_shift
from tests.memory import peak_of


@given(st.integers(0, 1000))
def test_the_linear_map_undoes_a_symmetric_stretch(seed):
    rng = np.random.default_rng(seed)
    X, root = rng.normal(size=(50, 4)), rng.normal(size=(4, 4))
    target = X @ (root @ root.T + np.eye(4)) + rng.normal(size=4)
    assert_allclose(
        OptimalTransport(reg=1e-12).fit(X, X_target=target).transform(target), X, atol=1e-6
    )


@pytest.mark.parametrize("width", [3, 70])
def test_the_linear_map_is_pots(width):
    X, _, target, _ = make_shift(n_source=60, n_target=40, n_features=width, random_state=0)
    Cs, Ct = (np.cov(rows.T, bias=True) for rows in (X, target))
    ridge = 0.05 * np.trace(Cs + Ct) / (2 * width) * np.eye(width)
    A, b = ot.gaussian.bures_wasserstein_mapping(target.mean(0), X.mean(0), Ct + ridge, Cs + ridge)
    assert_allclose(OptimalTransport().fit(X, X_target=target).transform(target), target @ A + b)


def test_the_entropic_map_is_the_plans_barycentre_on_the_rows_that_it_was_fitted_on():
    X, _, target, _ = make_shift(n_source=60, n_target=40, n_features=3, random_state=0)
    costs = ot.dist(target - target.mean(0), X - X.mean(0))
    plan = ot.sinkhorn(ot.unif(40), ot.unif(60), costs, 0.05 * costs.mean())
    found = OptimalTransport("entropic").fit(X, X_target=target).transform(target)
    assert_allclose(found, 40 * plan @ X, atol=1e-3)


def test_the_entropic_map_straightens_a_bent_sensor_on_new_rows():
    rng = np.random.default_rng(0)
    X, seen, new = (rng.uniform(0, 2, (800, 1)) for _ in range(3))
    errors = {}
    for method in "linear", "entropic":
        step = OptimalTransport(method, reg=0.02).fit(X, X_target=seen**3)
        errors[method] = np.abs(step.transform(new**3) - new).mean()
    assert errors["entropic"] < 0.7 * errors["linear"]


@pytest.mark.parametrize("method", ["linear", "entropic"])
def test_large_data_need_no_square_matrix(method):
    X, y, target, truth = make_shift(
        task="regression", n_source=30_000, n_target=30_000, random_state=0
    )
    model = make_pipeline(OptimalTransport(method, max_rows=500), Ridge())
    score, peak = peak_of(lambda: model.fit(X, y, X_target=target).score(target, truth))
    assert score > 0.85 and peak < 200e6


@pytest.mark.parametrize("reg", [1e-2, 1e-3, 1e-4])
def test_a_sharp_plan_keeps_its_marginals(reg):
    X, X_target = np.random.default_rng(0).lognormal(size=(2, 120, 3))
    moved = OptimalTransport("entropic", reg=reg).fit(X, X_target=X_target).transform(X_target)
    assert_allclose(moved.mean(axis=0), X.mean(axis=0), atol=0.02)


def test_a_plan_that_misses_its_marginals_is_refused(monkeypatch):
    monkeypatch.setattr("skda.transport._maps._MAX_STEPS", 1)
    X, X_target = np.random.default_rng(0).lognormal(size=(2, 120, 3))
    with pytest.raises(ValueError, match="reg=1e-05 is too small"):
        OptimalTransport("entropic", reg=1e-5).fit(X, X_target=X_target)

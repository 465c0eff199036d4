import numpy as np
import pytest
from diPLSlib.functions import convex_relaxation, dipals
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.cross_decomposition import PLSRegression

from skda import DIPLSRegressor
from skda.datasets import make_shift
from tests.support import spectra

TASKS = {
    "wide": spectra(width=120),
    "narrow": make_shift("scale", task="regression", n_features=12, n_target=200, random_state=0),
}


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("lam, count", [(0.5, 5), (1000, 5), ("auto", 1)])
def test_it_equals_the_authors_library(task, lam, count):
    X, y, X_target, _ = TASKS[task]
    found = DIPLSRegressor(count, lam=lam).fit(X, y, X_target=X_target).predict(X_target)
    source, target, centered = X - X.mean(0), X_target - X_target.mean(0), y - y.mean()
    if lam == "auto":  # The library's own rule fails on current numpy, so this is its formula.
        w = centered @ source / np.linalg.norm(centered @ source)
        gap = w @ convex_relaxation(source, target) @ w
        lam = float(np.sum((source - np.outer(centered, w)) ** 2) / gap)
    coef = dipals(source, centered[:, None], source, target, count, lam)[0]
    assert_allclose(found, target @ coef[:, 0] + y.mean(), atol=1e-6)


@given(st.integers(0, 1000), st.integers(1, 6), st.sampled_from([8, 60]))
def test_without_the_penalty_it_is_pls_on_centred_domains(seed, count, width):
    rng = np.random.default_rng(seed)
    X, y, X_target = rng.normal(size=(25, width)), rng.normal(size=25), rng.normal(3, 1, (9, width))
    expected = (
        PLSRegression(count, scale=False).fit(X, y).predict(X_target - X_target.mean(0) + X.mean(0))
    )
    assert_allclose(
        DIPLSRegressor(count, lam=0, standardize=False).fit(X, y, X_target).predict(X_target),
        expected,
        atol=1e-7,
    )


@given(st.integers(0, 1000), st.sampled_from([5, 50]), st.sampled_from([1e-3, 1, 1e5, "auto"]))
def test_each_component_is_that_of_the_deflated_rows(seed, width, lam):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(25, width)), rng.normal(size=25)
    X_target = rng.normal(size=(12, width)) * rng.uniform(0.5, 2, width)
    S, T, left = X - X.mean(0), X_target - X_target.mean(0), y - y.mean()
    new, expected = T.copy(), y.mean()
    for _ in range(4):
        values, vectors = np.linalg.eigh(S.T @ S / len(S) - T.T @ T / len(T))
        gap = vectors * np.abs(values) @ vectors.T
        w = left @ S / np.linalg.norm(left @ S)
        weight = np.sum((S - np.outer(left, w)) ** 2) / (w @ gap @ w) if lam == "auto" else lam
        w = np.linalg.solve(np.eye(width) + weight * gap / (left @ left), w)
        s, t = S @ w, T @ w
        slope, loading = left @ s / (s @ s), s @ S / (s @ s)
        expected = expected + slope * new @ w
        new -= np.outer(new @ w, loading)
        S, T, left = S - np.outer(s, loading), T - np.outer(t, t @ T / (t @ t)), left - slope * s
    model = DIPLSRegressor(4, lam=lam, standardize=False).fit(X, y, X_target)
    # The largest weight makes the system ill-conditioned, and BLAS builds then differ by 5e-6.
    assert_allclose(model.predict(X_target), expected, atol=1e-5 if lam == 1e5 else 1e-6)


def test_a_weight_equals_repeated_rows_and_a_known_mean_is_met():
    X, y, X_target, _ = TASKS["narrow"]
    counts, model = np.arange(len(y)) % 3, DIPLSRegressor(4, target_mean=9)
    weighted = model.fit(X, y, X_target, sample_weight=counts).predict(X_target)
    assert_allclose(
        model.fit(X.repeat(counts, 0), y.repeat(counts), X_target).predict(X_target), weighted
    )
    assert weighted.mean() == pytest.approx(9)

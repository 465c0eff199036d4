import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, stats
from scipy.spatial.distance import cdist
from sklearn.neighbors import KNeighborsClassifier

from skda import metrics
from skda.datasets import make_shift


def gaussian(A, B):
    return np.exp(-0.3 * cdist(A, B, "sqeuclidean"))


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("name, kernel", [("rbf", gaussian), ("linear", np.inner)])
@given(st.integers(2, 12), st.integers(2, 12))
def test_mmd_is_the_u_statistic(container, name, kernel, m, n):
    A, B = np.split(np.random.default_rng(m * n).standard_normal((m + n, 3)), [m])
    within = [kernel(X, X)[~np.eye(len(X), dtype=bool)].mean() for X in (A, B)]
    found = metrics.mmd(container(A), container(B), kernel=name, gamma=0.3)
    assert found == pytest.approx(sum(within) - 2 * kernel(A, B).mean(), abs=1e-10)


def test_the_default_bandwidth_ignores_units():
    Xs, _, Xt, _ = make_shift(random_state=0)
    assert metrics.mmd(1e6 * Xs + 1e9, 1e6 * Xt + 1e9) == pytest.approx(metrics.mmd(Xs, Xt))


def test_p_values_are_uniform_without_a_shift():
    samples = np.random.default_rng(0).standard_normal((200, 2, 15, 2))
    pvalues = [metrics.mmd_test(*pair, random_state=i).pvalue for i, pair in enumerate(samples)]
    assert stats.kstest(pvalues, "uniform").pvalue > 0.01
    assert metrics.mmd_test(np.ones((5, 2)), np.ones((5, 2))).pvalue == 1


def test_local_mmd_averages_over_shared_classes():
    Xs, ys, Xt, yt = make_shift(n_source=30, n_target=20, n_features=3, random_state=0)
    yt = np.minimum(yt, 1)
    expected = [
        gaussian(A, A).mean() + gaussian(B, B).mean() - 2 * gaussian(A, B).mean()
        for A, B in ((Xs[ys == c], Xt[yt == c]) for c in (0, 1))
    ]
    assert metrics.local_mmd(Xs, ys, Xt, yt, gamma=0.3) == pytest.approx(np.mean(expected))


@pytest.mark.parametrize("gap", [0, 1, 3])
def test_a_distance_of_two_gaussians_is_the_bayes_value(gap):
    X = np.random.default_rng(0).standard_normal((13_000, 2))
    expected = 2 * (1 - 2 * stats.norm.cdf(-gap / 2))
    found = metrics.proxy_a_distance(X[:10_000], X[10_000:] + [gap, 0])
    assert found == pytest.approx(expected, abs=0.08)


def test_local_a_distance_sees_swapped_classes_and_weighs_by_the_target():
    X, y = np.random.default_rng(0).standard_normal((2000, 2)), np.arange(2000) % 4
    source, target = np.split(X + 20 * y[:, None], 2)
    swapped = np.array([1, 0, 2, 3])[y[1000:]]
    assert metrics.proxy_a_distance(source, target) < 0.15
    assert metrics.local_a_distance(source, y[:1000], target, swapped) == pytest.approx(1, abs=0.15)


def test_a_given_classifier_is_used():
    X = np.random.default_rng(0).standard_normal((1000, 2))
    found = metrics.proxy_a_distance(X[:500], 9 * X[500:], classifier=KNeighborsClassifier())
    assert found > 1.5


@pytest.mark.slow
def test_memory_is_bounded_at_100_000_rows():
    Xs, ys, Xt, yt = make_shift(n_source=100_000, n_target=100_000, random_state=0)
    tracemalloc.start()
    assert metrics.mmd_test(Xs, Xt).pvalue < 0.01
    assert metrics.mmd(Xs[:6000], Xt[:6000], max_rows=None) > 0.01
    assert metrics.local_mmd(Xs, ys, Xt, yt) > 0.01
    assert metrics.proxy_a_distance(Xs, Xt) > 1 and metrics.local_a_distance(Xs, ys, Xt, yt) > 1
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 150e6


@pytest.mark.parametrize("metric", [metrics.mmd, metrics.mmd_test, metrics.proxy_a_distance])
@pytest.mark.parametrize(
    "target, message",
    [
        ([[1.0, 2.0]], "X_target has one row"),
        ([[np.nan] * 2] * 2, "X_target"),
        ([[1]] * 2, "has 1"),
    ],
)
def test_bad_input(metric, target, message):
    with pytest.raises(ValueError, match=message):
        metric(np.eye(2), target)

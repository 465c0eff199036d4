import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel

import skda
from skda.reweighting._kernel_ratios import kliep, kmm, ulsif
from tests import peers

METHODS = ["kmm", "kliep", "ulsif"]
rng = np.random.default_rng(0)
X, X_target = rng.normal(size=(1500, 2)), rng.normal([0.7, 0], [0.8, 1], (1500, 2))
y = (X[:, 1] > 0).astype(int)
RATIO = np.exp(X[:, 0] ** 2 / 2 - ((X[:, 0] - 0.7) / 0.8) ** 2 / 2) / 0.8


def weights(method, X=X, X_target=X_target):
    model = skda.ImportanceWeightedClassifier(method=method)
    return model.fit(X, y[: len(X)], X_target=X_target).sample_weight_


@pytest.mark.parametrize("method", METHODS)
def test_weights_are_near_the_ratio_of_two_gaussians(method):
    ratio = RATIO / (1 + RATIO) if method == "ulsif" else RATIO
    ratio = ratio / ratio.mean()
    assert np.mean((weights(method) - ratio) ** 2) < 0.15 * ratio.var()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("width", [2, 30])
def test_weights_are_nearly_equal_where_the_domains_are(method, width):
    found = weights(method, *np.random.default_rng(1).normal(size=(2, 600, width)))
    assert found.sum() ** 2 / (found @ found) > 0.8 * 600


@pytest.mark.parametrize(
    ("method", "adapter", "params"),
    [
        ("kmm", "KMMReweightAdapter", {"gamma": 0.25}),
        ("kliep", "KLIEPReweightAdapter", {"gamma": 0.5}),
    ],
)
def test_weights_are_as_near_to_the_truth_as_skadas(method, adapter, params):
    np.random.seed(0)  # noqa: NPY002
    ours, theirs = X[:400], X_target[:400]
    peer = peers.fit_skada(getattr(peers.skada(), adapter)(**params), ours, y[:400], theirs)
    expected = peer.compute_weights(ours, sample_domain=np.ones(400, int))
    errors = [
        np.mean((w / w.mean() - RATIO[:400]) ** 2)
        for w in (weights(method, ours, theirs), expected)
    ]
    assert errors[0] < errors[1] + 0.05 * RATIO.var()


def test_ulsif_has_densratios_coefficients():
    densratio = pytest.importorskip("densratio")
    np.random.seed(0)  # noqa: NPY002
    options = {"sigma_range": [1.0], "lambda_range": [0.1], "verbose": False}
    peer = densratio.densratio(X_target[:300], X[:300], method="uLSIF", **options)
    centers = np.asarray(peer.kernel_info.centers)
    S, T = (rbf_kernel(rows[:300], centers, gamma=0.5) for rows in (X, X_target))
    assert_allclose(ulsif(S.T @ S / 300, T.mean(axis=0), 0.1), np.ravel(peer.theta), atol=1e-8)


@pytest.mark.filterwarnings("ignore:Values in x were outside bounds")
def test_kliep_reaches_the_maximum_of_its_likelihood():
    S, T = (rbf_kernel(rows[:200], X_target[-6:], gamma=0.5) for rows in (X, X_target))
    mean = S.mean(axis=0)

    def loss(coef):
        return -np.log(T @ coef).mean()

    rule = {"type": "eq", "fun": lambda coef: mean @ coef - 1}
    best = optimize.minimize(loss, np.ones(6), bounds=[(1e-9, None)] * 6, constraints=rule)
    found = kliep(mean, T)
    assert mean @ found == pytest.approx(1) and loss(found) == pytest.approx(best.fun, abs=2e-3)


def test_kmm_solves_its_quadratic_programme():
    F, goal, n = X[:40], np.array([0.9, -0.3]), 40

    def loss(w):
        gap = np.r_[w @ F / n - goal, 3 * (w.mean() - 1)]
        return gap @ gap + np.mean((w - 1) ** 2) / n

    best = optimize.minimize(loss, np.ones(n), bounds=[(0, 2.5)] * n, tol=1e-14)
    assert best.x.min() == 0 and best.x.max() == 2.5
    assert_allclose(kmm(F, goal, np.ones(n), bound=2.5), best.x, atol=5e-3)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["classifier", *METHODS])
def test_no_method_loses_three_points_on_digits_that_are_moved_by_a_pixel(method, real_data):
    X, y = skda.datasets.fetch_mnist(subset="train", size=16, return_X_y=True)
    X, y, X_target, y_target = X[:2500], y[:2500], np.roll(X[2500:5000], 1, axis=1), y[2500:5000]
    weighted, plain = (
        skda.ImportanceWeightedClassifier(LogisticRegression(C=0.1), method=method, power=power)
        .fit(X, y, X_target=X_target)
        .score(X_target, y_target)
        for power in (1, 0)
    )
    assert weighted > plain - 0.03

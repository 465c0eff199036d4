import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.kernel_ridge import KernelRidge

from skda import ARRLSClassifier, MEDAClassifier, RLSClassifier
from skda.datasets import make_shift
from skda.kernel._meda import conditional_share
from tests import textbook


def dense_arrls(X, ys, kernel, metric, weights, known=()):
    """Three rounds of the paper's dual solution, on centred one-hot labels."""
    n, y = len(X), np.r_[ys, known].astype(int)
    K, L = textbook.kernel(X, kernel), textbook.laplacian(X, 4, metric)
    D, shares = np.diag(np.arange(n) < len(y)), np.bincount(y) / len(y)
    Y, M = np.zeros((n, 3)), 0
    Y[: len(y)] = np.eye(3)[y] - shares
    for _ in range(4):
        scores = K @ np.linalg.solve((D + 5 * M + 0.7 * L) @ K + 0.2 * np.eye(n), D @ Y) + shares
        guessed = np.r_[known, scores[len(y) :].argmax(1)].astype(int)
        M = textbook.mmd_matrix(ys, guessed, *weights(guessed))
    return scores[len(y) :]


PARAMS = {"lam": 5, "gamma": 0.7, "sigma": 0.2, "n_neighbors": 4, "max_rounds": 3}
PARAMS |= {"standardize": False, "solver": "exact", "target_shares": "source"}


@pytest.mark.parametrize(
    "kernel, solver", [("linear", "exact"), ("linear", "scalable"), ("rbf", "exact")]
)
@pytest.mark.parametrize("width, metric", [(5, "euclidean"), (300, "cosine"), (2100, "cosine")])
def test_arrls_is_the_dual_solution(width, metric, kernel, solver):
    Xs, ys, Xt, _ = make_shift(n_source=40, n_target=30, n_features=width, random_state=0)
    X = textbook.scaled(Xs, Xt, unit=metric == "cosine")
    model = ARRLSClassifier(kernel=kernel, **PARAMS | {"solver": solver}).fit(Xs, ys, X_target=Xt)
    expected = dense_arrls(X, ys, kernel, metric, lambda _: (3, 1))
    assert_allclose(model.decision_function(Xt), expected, atol=1e-5)


def test_labelled_target_rows_join_the_loss_and_count_as_target():
    Xs, ys, Xt, yt = make_shift(n_source=40, n_target=30, n_features=5, random_state=0)
    model = ARRLSClassifier(**PARAMS)
    model.fit(Xs, ys, Xt[6:], X_target_labeled=Xt[:6], y_target_labeled=yt[:6])
    expected = dense_arrls(
        textbook.scaled(Xs, Xt), ys, "rbf", "euclidean", lambda _: (3, 1), yt[:6]
    )
    assert_allclose(model.decision_function(Xt[6:]), expected, atol=1e-5)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_rls_is_kernel_ridge_and_arrls_without_its_penalties(kernel):
    Xs, ys, Xt, _ = make_shift(n_source=42, n_target=30, n_features=5, random_state=0)
    X = textbook.scaled(Xs, Xt)
    ridge = KernelRidge(alpha=0.1, kernel=kernel, gamma=0.5).fit(X[:42], np.eye(3)[ys] - 1 / 3)
    for model in RLSClassifier(kernel=kernel), ARRLSClassifier(kernel=kernel, lam=0, gamma=0):
        model.set_params(standardize=False, solver="exact").fit(Xs, ys, X_target=Xt)
        found = model.decision_function(Xt)
        assert_allclose(found, ridge.predict(X[42:]) + 1 / 3, atol=1e-6)


def test_meda_is_weighted_arrls_on_the_flow_kernel():
    Xs, ys, Xt, _ = make_shift(n_source=60, n_target=50, n_features=45, random_state=0)
    values, vectors = np.linalg.eigh(
        textbook.geodesic_flow(textbook.pca(Xs, 20), textbook.pca(Xt, 20))
    )
    Zs, Zt = (X @ (vectors * np.sqrt(np.abs(values)))[:, -40:] for X in (Xs, Xt))

    def weights(guessed):
        mu = conditional_share(Zs, ys, Zt, guessed)
        return 3 * (1 - mu), mu

    expected = dense_arrls(textbook.scaled(Zs, Zt, unit=True), ys, "rbf", "cosine", weights)
    found = MEDAClassifier(**PARAMS).fit(Xs, ys, X_target=Xt).decision_function(Xt)
    assert_allclose(found, expected, atol=1e-5)


def test_meda_weighs_the_kind_of_shift_that_it_finds():
    X, y = np.random.default_rng(0).standard_normal((2000, 2)), np.arange(2000) % 2
    source = X + 6 * y[:, None]
    assert conditional_share(source, y, source, 1 - y) > 0.9
    rare = (y == 0) | (np.arange(2000) < 300)
    assert conditional_share(source, y, source[rare], y[rare]) < 0.2


def test_rls_spends_no_landmark_on_unlabelled_rows():
    Xs, ys, Xt, _ = make_shift(n_source=60, n_target=300, random_state=0)
    exact, scalable = (
        RLSClassifier(solver=solver, n_landmarks=60).fit(Xs, ys, X_target=Xt).decision_function(Xt)
        for solver in ("exact", "scalable")
    )
    # Means of rows stand in for the landmarks, so the solution is close and not equal.
    assert np.abs(scalable - exact).mean() < 0.1 * exact.std()


def test_the_graph_is_dropped_only_where_neighbours_mislead():
    rng, y = np.random.default_rng(0), np.arange(500) % 5
    X = np.c_[np.eye(5)[y], np.zeros((500, 10))] + 0.2 * rng.standard_normal((500, 15))
    # Neighbours share a large nuisance, and not their class.
    nuisance = np.c_[X, 1.2 * rng.standard_normal((500, 30))]
    for rows, gamma in (X, 0.3), (nuisance, 0):
        model = ARRLSClassifier(standardize=False).fit(rows[:300], y[:300], rows[300:])
        assert model.params_["gamma"] == gamma
    smoothed = ARRLSClassifier(gamma=0.3, standardize=False).fit(rows[:300], y[:300], rows[300:])
    assert model.score(rows[300:], y[300:]) > smoothed.score(rows[300:], y[300:]) + 0.02

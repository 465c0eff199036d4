import numpy as np
from numpy.testing import assert_allclose
from scipy import linalg
from sklearn.cluster import KMeans
from sklearn.neighbors import NearestCentroid

from skda import SPLClassifier
from skda.datasets import load_shifted_digits, make_shift
from skda.subspace._spl import _k_means, locality_preserving_projection


def test_projection_solves_the_dense_graph_problem():
    rng = np.random.default_rng(0)
    Z, labels = rng.standard_normal((50, 5)), rng.integers(-1, 3, 50)
    X, y = Z[labels >= 0], labels[labels >= 0]
    W = 1.0 * (y[:, None] == y)
    D = np.diag(W.sum(1))
    within = X.T @ (D - W) @ X
    expected = linalg.eig(X.T @ D @ X, within + (1 + 0.3 * np.trace(within) / 5) * np.eye(5))[1]
    found = locality_preserving_projection(Z, labels, 3)
    assert_allclose(found @ found.T, expected @ expected.T, atol=1e-8)


def test_clustering_is_lloyds():
    Z = make_shift(random_state=0)[0]
    expected = KMeans(3, init=Z[:3], max_iter=10, tol=0).fit(Z).cluster_centers_
    assert_allclose(_k_means(Z, Z[:3]), expected, atol=1e-9)


def test_it_follows_moved_clusters():
    Xs, ys, Xt, yt = make_shift(random_state=0)
    baseline = NearestCentroid().fit(Xs, ys).score(Xt, yt)
    assert SPLClassifier().fit(Xs, ys, X_target=Xt).score(Xt, yt) > baseline + 0.1


def test_pixels_that_only_the_target_uses_do_not_take_over():
    Xs, ys, Xt, yt = load_shifted_digits(return_X_y=True)
    assert SPLClassifier().fit(Xs, ys, X_target=Xt).score(Xt, yt) > 0.85

import numpy as np
from numpy.testing import assert_allclose
from sklearn.linear_model import MultiTaskLasso

from skda import FSSL
from skda.datasets import make_shift
from tests import textbook


def test_reweighting_reaches_the_group_lasso_solution():
    Xs, ys, Xt, _ = make_shift(n_source=60, n_features=10, random_state=0)
    X = textbook.scaled(Xs, Xt)
    graph = (ys[:, None] == ys) / np.bincount(ys)[ys] - 1 / 60
    Y = np.linalg.eigh(graph)[1][:, -2:]
    alpha = 0.3 * np.linalg.norm(X[:60].T @ Y, axis=1).max() / 60
    lasso = MultiTaskLasso(alpha, fit_intercept=False, tol=1e-12).fit(X[:60], Y)
    model = FSSL(lam=0.3, max_rounds=500).fit(Xs, ys, X_target=Xt)
    Z, expected = model.transform(Xt), lasso.predict(X[60:])
    assert_allclose(Z @ Z.T, expected @ expected.T, atol=1e-6)
    dropped = ~lasso.coef_.any(axis=0)
    assert dropped.any() and np.all(model.feature_importances_[dropped] < 1e-4)

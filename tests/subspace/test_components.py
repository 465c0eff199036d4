"""TCA, JDA and TJM against their dense eigenproblems."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.linear_model import RidgeClassifier

from skda import JDA, TCA, TJM
from skda.datasets import make_shift
from tests import textbook

Xs, ys, Xt, yt = make_shift(n_source=40, n_target=30, n_features=8, random_state=0)
UNKNOWN = np.full(30, -1)
MARGINAL = textbook.mmd_matrix(ys, UNKNOWN)


def assert_same_embedding(model, expected, X=None):
    """Equal up to the sign of each column."""
    found = model.transform(np.vstack([Xs, Xt]) if X is None else X)
    assert_allclose(found * np.sign(np.sum(found * expected, axis=0)), expected, atol=1e-5)


def design(kernel):
    X = textbook.scaled(Xs, Xt)
    return X if kernel == "linear" else textbook.kernel(X, kernel)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@given(lam=st.floats(0.01, 100))
def test_tca(kernel, lam):
    F = design(kernel)
    W = textbook.pencil(F, MARGINAL, lam * np.eye(F.shape[1]), 3)
    model = TCA(3, lam=lam, kernel=kernel, solver="exact").fit(Xs, X_target=Xt)
    assert_same_embedding(model, np.sqrt(lam) * F @ W)


def test_iterative_tca_on_wide_sparse_rows():
    source, target = (sparse.random(n, 400, 0.05, "csr", random_state=n) for n in (40, 30))
    F = textbook.scaled(source.toarray(), target.toarray(), unit=True)
    model = TCA(3, standardize=False, solver="scalable").fit(source, X_target=target)
    expected = F @ textbook.pencil(F, MARGINAL, np.eye(400), 3)
    assert_same_embedding(model, expected, sparse.vstack([source, target]))


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_jda(kernel):
    F, labels = design(kernel), UNKNOWN
    for _ in range(3):
        Z = F @ textbook.pencil(F, textbook.mmd_matrix(ys, labels), np.eye(F.shape[1]), 4)
        ridge = RidgeClassifier(alpha=0.1 * 40 * Z[:40].var(0).mean())
        labels = ridge.fit(Z[:40], ys).predict(Z[40:])
    assert_same_embedding(
        JDA(4, kernel=kernel, max_rounds=3, solver="exact").fit(Xs, ys, X_target=Xt), Z
    )


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_tjm(kernel):
    K, G = textbook.kernel(textbook.scaled(Xs, Xt), kernel), np.ones(70)
    for _ in range(3):
        A = textbook.pencil(K, MARGINAL, np.diag(G), 4)
        G[:40] = 1 / (2 * np.linalg.norm(A[:40], axis=1))
    assert_same_embedding(
        TJM(4, kernel=kernel, max_rounds=3, solver="exact").fit(Xs, X_target=Xt), K @ A
    )


def test_too_many_components_are_refused():
    with pytest.raises(ValueError, match="n_components=9 is more than the 8"):
        TCA(9).fit(Xs, X_target=Xt)

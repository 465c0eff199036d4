import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import linalg

from skda import GFK
from skda._core.numeric.subspaces import subspace_disagreement
from tests import textbook


@given(seed=st.integers(0, 1000), k=st.integers(1, 7))
def test_inner_products_are_the_integral_along_the_geodesic(seed, k):
    Xs, Xt = np.random.default_rng(seed).standard_normal((2, 30, 8))
    G = textbook.geodesic_flow(textbook.pca(Xs, k), textbook.pca(Xt, k))
    Z = GFK(k, normalize=False).fit(Xs, X_target=Xt).transform(Xt)
    centered = Xt - np.vstack([Xs, Xt]).mean(0)
    assert_allclose(Z @ Z.T, centered @ G @ centered.T, atol=1e-7)


def test_identical_domains_give_pca():
    X = np.random.default_rng(0).standard_normal((30, 8))
    Z, P = GFK(3).fit_transform(X, X_target=X), (X - X.mean(0)) @ textbook.pca(X, 3)
    assert_allclose(Z @ Z.T, P @ P.T, atol=1e-9)


def test_disagreement_is_the_mean_sine_of_the_largest_angles():
    bases = np.linalg.qr(np.random.default_rng(0).standard_normal((3, 12, 4)))[0]
    expected = [
        np.mean([np.sin(linalg.subspace_angles(B[:, :k], bases[2][:, :k])[0]) for B in bases[:2]])
        for k in range(1, 5)
    ]
    assert_allclose(subspace_disagreement(*bases), expected)


def test_sdm_stops_where_the_domains_part():
    rng = np.random.default_rng(0)
    # Three shared axes; then each domain has its own, and the pool has one that neither ranks next.
    source = rng.standard_normal((4000, 7)) * [20, 15, 10, 5, 0.1, 4.5, 0.2]
    target = rng.standard_normal((4000, 7)) * [20, 15, 10, 0.1, 5, 4.5, 0.2]
    assert GFK("sdm").fit(source, X_target=target).n_components_ == 4

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse, stats

from skda import DomainScaler, as_source
from tests.support import blobs

Xs, ys, Xt, yt = blobs()


@given(st.floats(1e-6, 1e6), st.floats(-1e3, 1e3))
def test_gain_and_offset_of_the_target_vanish(gain, offset):
    target = gain * (Xt + offset)
    scaler = DomainScaler()
    assert_allclose(scaler.fit_transform(Xs, X_target=target), stats.zscore(Xs), atol=1e-8)
    assert_allclose(scaler.transform(target), stats.zscore(Xt), atol=1e-8)


def test_sparse_rows_are_scaled_and_stay_sparse():
    scaler = DomainScaler().fit(sparse.csr_matrix(Xs), X_target=sparse.csr_matrix(Xt))
    assert_allclose(scaler.transform(sparse.csr_matrix(Xt)).toarray(), Xt / Xt.std(0))
    assert_allclose(as_source(scaler).transform(Xs), Xs / Xs.std(0))


def test_a_column_constant_in_one_domain_borrows_the_other_scale():
    scaler = DomainScaler().fit([[0.0], [2000.0]], X_target=np.full((3, 1), 0.1))
    assert_allclose(scaler.transform([[1000.1]]), [[1]])


def test_scaling_can_be_switched_off():
    scaler = DomainScaler(with_std=False).fit(Xs, X_target=Xt)
    assert_allclose(scaler.transform(Xt), Xt - Xt.mean(0), atol=1e-12)

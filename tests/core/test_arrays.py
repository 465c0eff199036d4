from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse

from skda._core.numeric.blocks import column_moments
from skda._core.numeric.classes import admit_confident, mmd_factor
from tests import textbook

labels = st.lists(st.integers(0, 3), min_size=1, max_size=30).map(np.array)


@given(labels, labels)
def test_mmd_factor(source, target):
    E = mmd_factor(source, target, 4, marginal=2, conditional=0.5).toarray()
    assert_allclose(E @ E.T, textbook.mmd_matrix(source, target, 2, 0.5), atol=1e-12)


@given(labels, st.integers(1, 10))
def test_admission_takes_the_top_of_each_class(y, tenths):
    confidence = np.random.default_rng(0).random(len(y))
    admitted = admit_confident(y, confidence, tenths / 10)
    for c in set(y):
        ranked = sorted(np.flatnonzero(y == c), key=lambda i: -confidence[i])
        assert set(np.flatnonzero(admitted == c)) == set(ranked[: -(-len(ranked) * tenths // 10)])


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_matrix])
@given(st.integers(1, 19), st.floats(-1e8, 1e8))
def test_moments_across_blocks_and_parts(container, cut, offset):
    X = np.random.default_rng(0).standard_normal((20, 3)) * [1, 2, 0] + offset
    with mock.patch("skda._core.numeric.blocks._BLOCK_ENTRIES", 12):
        mean, variance = column_moments([container(X[:cut]), container(X[cut:])])
    assert_allclose(mean, X.mean(0), atol=1e-9)
    assert_allclose(variance, [*X.var(0)[:2], 0], rtol=1e-6)

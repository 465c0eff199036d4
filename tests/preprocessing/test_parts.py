"""The transformers that the default's recipes are made of."""

import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse

import skda
from skda.datasets import make_shift


def test_a_table_gives_named_finite_columns_and_flags_gaps_that_both_domains_have():
    frame = pd.DataFrame({"age": np.r_[np.arange(36.0), [np.nan] * 4], "ward": ["a", "b"] * 20})
    encoder = skda.TableEncoder().set_output(transform="pandas").fit(frame, X_target=frame)
    found = encoder.transform(frame)
    assert list(found) == ["age", "ward_a", "ward_b", "age_missing"]
    assert found["age_missing"].sum() == 4 and abs(found["age"].iloc[-1] - 17.5) <= 0.5
    lacking = skda.TableEncoder().fit(frame, X_target=frame.assign(age=np.nan))
    assert np.ptp(lacking.transform(frame)[:, 0]) == 35 and not len(lacking.flagged_)


def test_the_aligner_gives_the_moments_of_a_source_with_the_targets_classes():
    X, y, X_target, truth = make_shift(n_features=4, random_state=0)
    like = X[np.r_[np.flatnonzero(y == 0).repeat(3), np.flatnonzero(y == 1)]]
    shares = np.bincount(y) * [3, 1, 1e-12]
    aligner = skda.MomentAligner(target_shares=shares).fit(X, y, X_target=X_target[truth < 2])
    found = aligner.transform(X_target[truth < 2])
    assert_allclose([found.mean(0), found.std(0)], [like.mean(0), like.std(0)], atol=1e-6)
    assert_allclose(skda.as_source(aligner).transform(X), X)


def test_the_aligner_aligns_source_domains_and_keeps_chosen_sparse_rows_sparse():
    X, site = np.random.default_rng(0).standard_normal((200, 3)), np.arange(200) % 2
    found = skda.MomentAligner().fit_transform(X + 5 * site[:, None], None, X, source_domain=site)
    assert_allclose(found[site == 0].mean(0), found[site == 1].mean(0), atol=1e-6)
    aligner = skda.MomentAligner(columns=slice(1)).fit(sparse.csr_matrix(X), X_target=X + 1)
    assert_allclose(aligner.transform(sparse.csr_matrix(X + 1)).toarray(), X + [0, 1, 1])


@given(st.integers(0, 99), st.sampled_from([skda.ArcsinhScaler(), skda.QuantileBinner()]))
def test_a_column_keeps_its_order_whatever_its_units(seed, transformer):
    X = np.sort(np.random.default_rng(seed).lognormal(size=(60, 1)), axis=0)
    found = transformer.fit_transform(X)
    assert np.all(np.diff(found[:, 0]) >= 0) and len(np.unique(found)) >= 12
    assert_allclose(transformer.fit_transform(1000 * X + 7), found, atol=1e-9)


def test_a_rare_indicator_keeps_a_bin_of_its_own():
    X = np.c_[np.arange(1000) < 2, np.arange(1000) >= 2]
    assert (np.ptp(skda.QuantileBinner().fit_transform(X), axis=0) > 0).all()

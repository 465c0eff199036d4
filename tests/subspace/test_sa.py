import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.decomposition import PCA

import skda
from tests import peers


def gram(source, target):
    """Inner products do not depend on the signs of the axes."""
    rows = np.r_[source, target]
    return rows @ rows.T


def ours(X, X_target, **params):
    step = skda.SubspaceAlignment(standardize=False, **params)
    return gram(step.fit_transform(X, X_target=X_target), step.transform(X_target))


@pytest.mark.parametrize("solver", ["exact", "scalable"])
def test_it_is_the_papers_algorithm(solver):
    rng = np.random.default_rng(0)
    X, X_target = (rng.normal(size=(80, 9)) @ rng.normal(size=(9, 9)) + k for k in (0, 3))
    Ps, Pt = (PCA(4).fit(rows).components_.T for rows in (X, X_target))
    expected = gram((X - X.mean(0)) @ Ps @ Ps.T @ Pt, (X_target - X_target.mean(0)) @ Pt)
    assert_allclose(ours(X, X_target, n_components=4, solver=solver), expected, atol=1e-3)


def test_it_agrees_with_skada_on_surf(real_data):
    X, y, X_target, _ = skda.datasets.fetch_office_caltech(
        "dslr", "webcam", data_home=real_data, download_if_missing=False, return_X_y=True
    )
    X, X_target = (rows / rows.sum(axis=1, keepdims=True, dtype=float) for rows in (X, X_target))
    theirs = peers.fit_skada(peers.skada().SubspaceAlignmentAdapter(20), X, y, X_target)
    # Its PCA is randomised at this size, so the last axes differ a little.
    rows = theirs.transform(
        np.r_[X, X_target],
        sample_domain=np.repeat([1, -2], [len(X), len(X_target)]),
        allow_source=True,
    )
    expected, found = rows @ rows.T, ours(X, X_target, n_components=20)
    assert np.linalg.norm(found - expected) < 0.05 * np.linalg.norm(expected)

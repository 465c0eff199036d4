"""The scalable paths: what they allocate, and how near they stay to the exact ones."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.neighbors import NearestNeighbors

import skda
from skda._core.numeric import features
from skda._core.numeric.maps import Scaling
from skda.datasets import load_shifted_digits, make_shift
from skda.kernel._graph import neighborhoods
from tests.memory import peak_of
from tests.support import METHODS, SHALLOW, as_classifier, blobs, fresh, label, output

WITH_SOLVER = [e for e in SHALLOW if getattr(e, "solver", None) == "auto"]
#: The manual says that these make sparse rows dense.
MADE_DENSE = "OptimalTransport-linear", "ComBat"


def peak_of_fit(estimator, Xs, ys, Xt):
    return peak_of(lambda: estimator.fit(Xs, ys, X_target=Xt))[1]


@pytest.mark.parametrize("library", [np, torch])
def test_the_measure_sees_what_is_held_at_once(library):
    def work():
        for _ in range(5):
            library.ones(10**6, dtype=library.float64).sum()

    assert 8e6 <= peak_of(work)[1] < 9e6


@pytest.mark.parametrize("estimator", WITH_SOLVER, ids=label)
def test_nothing_is_n_by_n(estimator):
    Xs, ys, Xt, _ = blobs(10_000, 10_000)
    # A source-by-target matrix would take 400 MB even in float32.
    assert peak_of_fit(fresh(estimator, n_landmarks=50), Xs, ys, Xt) < 160e6


@pytest.mark.slow
@pytest.mark.parametrize("estimator", [e for e in METHODS if label(e) not in MADE_DENSE], ids=label)
def test_wide_sparse_rows_are_not_made_dense(estimator, few_trees):
    rng = np.random.default_rng(0)
    n, width, y = 2100, 30_000, np.arange(2100) % 2
    columns = np.c_[rng.integers(4, width, (n, 5)), y, y + 2].ravel()
    X = sparse.csr_matrix((np.ones(7 * n), columns, 7 * np.arange(n + 1)), shape=(n, width))
    estimator = fresh(estimator, n_landmarks=50, n_components=4, max_rounds=2, max_steps=3)
    # One domain, dense, would take 504 MB, and a d x d matrix 7 GB.
    assert peak_of_fit(estimator, X, y, X[::-1]) < 400e6
    assert np.isfinite(output(estimator, X[:5])).all()


def test_linear_transport_refuses_rows_too_wide_for_its_covariances():
    X = sparse.eye(20, 300_000, format="csr")
    with pytest.raises(MemoryError, match=r"300,000 x 300,000.*Reduce the features"):
        skda.OptimalTransport(method="linear").fit(X, X_target=X[::-1])


@pytest.mark.slow
@pytest.mark.parametrize("estimator", [e for e in WITH_SOLVER if hasattr(e, "kernel")], ids=label)
def test_landmarks_come_near_the_exact_solver(estimator):
    Xs, ys, Xt, yt = load_shifted_digits(return_X_y=True)
    exact, scalable = (
        as_classifier(fresh(estimator, solver=solver, n_landmarks=1200)).fit(Xs, ys, X_target=Xt)
        for solver in ("auto", "scalable")
    )
    # On so few rows, "auto" solves exactly. Both then keep means of rows in place of the rows.
    assert scalable.score(Xt, yt) == pytest.approx(exact.score(Xt, yt), abs=0.01)


@pytest.mark.parametrize("estimator", WITH_SOLVER, ids=label)
def test_recomputing_blocks_equals_keeping_them(estimator, monkeypatch):
    Xs, ys, Xt, _ = blobs()
    kept = output(fresh(estimator).fit(Xs, ys, X_target=Xt), Xt)
    monkeypatch.setattr(features, "_MAX_KEPT_ENTRIES", 0)
    monkeypatch.setattr("skda._core.numeric.blocks._BLOCK_ENTRIES", 200)
    assert_allclose(output(fresh(estimator).fit(Xs, ys, X_target=Xt), Xt), kept, atol=1e-5)


@pytest.mark.parametrize(
    "estimator, shape",
    [(cls(kernel="rbf"), (10**6, 2)) for cls in (skda.TCA, skda.TJM, skda.ARRLSClassifier)]
    + [(cls(), (4, 10**6)) for cls in (skda.TCA, skda.GFK, skda.CORAL, skda.FSSL)],
)
def test_an_exact_solve_that_cannot_fit_is_refused(estimator, shape):
    X = sparse.eye(*shape, format="csr")
    with pytest.raises(MemoryError, match='1,000,000.*solver="scalable"|2,000,000.*"scalable"'):
        fresh(estimator, solver="exact").fit(X, np.arange(shape[0]) % 2, X_target=X)


def test_cells_partition_the_rows_and_keep_neighbours_together():
    Xs, _, Xt, _ = make_shift(n_source=5000, n_target=9000, n_features=8, random_state=0)
    cells = neighborhoods([Xs, Xt], Scaling.fit([Xs, Xt]), exact=False)
    assert sorted(np.concatenate(cells)) == list(range(14_000))
    assert max(map(len, cells)) <= 4000
    cell_of = np.repeat(range(len(cells)), list(map(len, cells)))[np.argsort(np.concatenate(cells))]
    nearest = NearestNeighbors().fit(np.vstack([Xs, Xt])).kneighbors(return_distance=False)
    assert np.mean(cell_of[nearest] == cell_of[:, None]) > 0.75

"""A real Dask cluster on loopback, with two worker processes."""

import os
import signal
from collections import defaultdict

import joblib
import numpy as np
import pytest
import torch
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

import skda
from skda.datasets import make_shift
from skda.model_selection import compare, dask_cluster, make_target_scorer

Xs, ys, Xt, _ = make_shift(n_source=200, n_target=500, random_state=0)
DTN = skda.DTNClassifier(max_steps=40, max_rounds=3, hidden_layer_sizes=16, random_state=0)


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as c,
    ):
        yield c


def scores(model, grid, n_jobs=None, method="source"):
    search = GridSearchCV(
        model,
        grid,
        scoring=make_target_scorer(Xt, method),
        cv=[(np.arange(0, 200, 2), np.arange(1, 200, 2))] if method == "committee" else 2,
        n_jobs=n_jobs,
        refit=False,
        error_score="raise",
    )
    return search.fit(Xs, ys, X_target=Xt).cv_results_["mean_test_score"]


def run(n_jobs):
    models = {"dtn": DTN, "no adaptation": skda.RLSClassifier()}
    table = compare(models, Xs, ys, Xt, n_jobs=n_jobs, cv=2, method="source")
    return scores(DTN, {"lam": [1, 10]}, n_jobs, "committee"), table.drop(columns="fit_time")


@pytest.fixture(scope="module")
def serial():
    return run(1)


@pytest.mark.slow
@pytest.mark.parametrize("backend", [dask_cluster, lambda _: joblib.parallel_config("dask")])
def test_results_equal_the_serial_run(client, backend, serial):
    with backend(client):
        clustered = run(2)
    assert_allclose(clustered[0], serial[0], rtol=1e-6)
    assert_frame_equal(clustered[1], serial[1])


def test_a_target_arrives_once_at_each_worker(client, tmp_path):
    class Recorder(skda.RLSClassifier):
        def fit(self, X, y, X_target=None):
            # Held on to, so that a second copy could not land at the same address.
            vars(skda).setdefault("_recorded", []).append(X_target)
            (tmp_path / f"{os.getpid()}-{X_target.ctypes.data}").touch()
            return super().fit(X, y, X_target)

    with dask_cluster(client):
        scores(Recorder(), {"sigma": [0.1, 1, 10, 100]})
    addresses = defaultdict(list)
    for path in tmp_path.iterdir():
        addresses[int(path.name.split("-")[0])].append(path)
    assert os.getpid() not in addresses
    assert {len(found) for found in addresses.values()} == {1}


def test_killing_a_worker_loses_nothing(client, tmp_path):
    main = os.getpid()

    class Fatal(skda.RLSClassifier):
        def fit(self, X, y, X_target=None):
            if self.sigma == 1 and os.getpid() != main and not (tmp_path / "killed").exists():
                (tmp_path / "killed").touch()
                os.kill(os.getpid(), signal.SIGKILL)
            return super().fit(X, y, X_target)

    grid = {"sigma": [0.1, 1, 10]}
    with dask_cluster(client):
        found = scores(Fatal(), grid)
    assert (tmp_path / "killed").exists()
    assert_allclose(found, scores(skda.RLSClassifier(), grid), rtol=1e-6)


def test_errors_reach_the_caller(client):
    with dask_cluster(client), pytest.raises(ValueError, match="sigma must be"):
        scores(skda.RLSClassifier(), {"sigma": [1, -1]})


@pytest.mark.slow
def test_workers_share_the_cores(client, monkeypatch):
    def threads_in_a_fit():
        clone(DTN).fit(Xs, ys, X_target=Xt)
        return torch.get_num_threads()

    def most_threads():
        return max(joblib.Parallel(2)(joblib.delayed(threads_in_a_fit)() for _ in range(2)))

    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert most_threads() <= max(1, joblib.cpu_count() // 2)
    with dask_cluster(client):
        assert most_threads() == 1

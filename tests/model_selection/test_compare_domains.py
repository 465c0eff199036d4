import copy

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from distributed import Client
from pandas.testing import assert_frame_equal
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge
from sklearn.metrics import root_mean_squared_error

import skda
from skda.datasets import make_shift
from skda.inspection import ComparisonDisplay
from skda.model_selection import compare_domains, dask_cluster
from tests.support import blobs

pytestmark = pytest.mark.usefixtures("few_trees")

Xs, ys, Xt, yt = make_shift(n_source=90, n_target=90, random_state=0)
DOMAINS = {"a": (Xs[:50], ys[:50]), "b": (Xs[50:], ys[50:]), "$c$": (Xt, yt)}
MODELS = {"arrls": skda.ARRLSClassifier(), "forest": skda.make_pipeline(RandomForestClassifier(3))}
calls, faults = [], {}


class Spy(ClassifierMixin, BaseEstimator):
    def fit(self, X, y, X_target=None, source_domain=None):
        if len(X_target) in faults:
            raise faults[len(X_target)]
        calls.append((len(X), len(X_target), source_domain))
        self.classes_ = np.unique(y)
        return self

    def predict(self, X):
        return np.zeros(len(X), int)


@pytest.fixture(autouse=True)
def forget():
    calls.clear()
    faults.clear()


def test_each_cell_is_that_of_a_fit_by_hand():
    results = compare_domains(MODELS, DOMAINS, seeds=[4, 7])
    assert list(results)[:7] == [
        "estimator",
        "source",
        "target",
        "seed",
        "score",
        "seconds",
        "error",
    ]
    cells = results.set_index(["estimator", "source", "target", "seed"])["score"]
    assert len(cells) == 3 * 6 * 2 and cells.index.is_unique
    for seed in 4, 7:
        expected = RandomForestClassifier(3, random_state=seed).fit(*DOMAINS["b"]).score(Xt, yt)
        assert cells["forest", "b", "$c$", seed] == expected
    assert MODELS["forest"][0].random_state is None


def test_each_from_the_rest_names_the_sites_and_fits_once_without_a_seed():
    frames = {name: (pd.DataFrame(X).add_prefix("x"), y) for name, (X, y) in DOMAINS.items()}
    results = compare_domains({"spy": Spy()}, frames, tasks="rest", seeds=2)
    assert [call[:2] for call in calls] == [(130, 50), (140, 40), (90, 90)]
    assert np.bincount(calls[0][2]).tolist() == [40, 90]
    assert len(results) == 12 and (results["error"] == "").all()


def test_an_interrupted_run_resumes_and_a_failure_is_a_marked_cell(tmp_path, capsys):
    def run():
        return compare_domains({"spy": Spy()}, DOMAINS, tasks="rest", cache=tmp_path, verbose=True)

    faults[90] = KeyboardInterrupt()
    with pytest.raises(KeyboardInterrupt):
        run()
    faults[90] = ArithmeticError("too big")
    failed = run()
    assert failed["error"].tolist() == [""] * 5 + ["ArithmeticError: too big"]
    summary = ComparisonDisplay(failed).plot().summary.loc["spy"]
    assert summary["failed"] == 1 and np.isnan(summary["mean"]) and summary["losses"] == 2
    faults.clear()
    assert run()["score"].notna().all() and len(calls) == 3
    assert "6/6" in capsys.readouterr().err


@pytest.mark.slow
def test_workers_change_nothing():
    expected = compare_domains(MODELS, DOMAINS).drop(columns="seconds")
    assert_frame_equal(compare_domains(MODELS, DOMAINS, n_jobs=2).drop(columns="seconds"), expected)
    with Client(processes=False, dashboard_address=None) as client, dask_cluster(client):
        assert_frame_equal(compare_domains(MODELS, DOMAINS).drop(columns="seconds"), expected)


def test_regressors_score_the_negative_rmse():
    X, y, X_target, truth = make_shift(task="regression", random_state=0)
    results = compare_domains({"ridge": Ridge()}, {1: (X, y), 2: (X_target, truth)})
    assert (results["error"] == "").all()
    expected = root_mean_squared_error(truth, Ridge().fit(X, y).predict(X_target))
    assert ComparisonDisplay(results).table.loc["ridge", (1, 2)] == pytest.approx(-expected)


def test_the_summary_by_hand():
    scores = {"no adaptation": [0.5, 0.5, 0.7, 0.7], "<b>$x$": [0.8, 0.6, 0.7, 0.5]}
    rows = [
        (name, "s", i // 2, i % 2, own[i], 2.0) for name, own in scores.items() for i in range(4)
    ]
    display = ComparisonDisplay(
        pd.DataFrame(rows, columns=["estimator", "source", "target", "seed", "score", "seconds"])
    )
    columns = ["mean", "spread", "gain", "wins", "losses", "worst", "failed", "seconds"]
    expected = [0.65, 0.1 * 2**0.5, 0.05, 1, 1, -0.1, 0, 2]
    assert display.summary.iloc[0][columns].tolist() == pytest.approx(expected)
    assert "<b>" not in display._repr_html_()
    assert display.plot().ax_.get_yticklabels()[0].get_text() == r"<b>\$x\$"
    with pytest.raises(ValueError, match="baseline must be one of"):
        ComparisonDisplay(display.results, baseline="plain")


@pytest.mark.parametrize(
    "change, message",
    [
        ({"domains": {"a": (Xs, ys)}}, "two or more"),
        ({"domains": DOMAINS | {"d": Xs}}, r"domains\['d'\].*pair"),
        ({"domains": DOMAINS | {"d": (Xs, ys[1:])}}, r"domains\['d'\].*89 labels"),
        ({"domains": DOMAINS | {"d": (Xs[:, 1:], ys)}}, r"domains\['d'\].*\(19,\)"),
        ({"estimators": {"a": Spy}}, "is a class"),
        ({"domains": DOMAINS | {"d": (Xs, ys.astype(str))}}, "is text, and one is numbers"),
        ({"tasks": "all"}, "tasks must be"),
        ({"seeds": []}, "seeds must be"),
    ],
)
def test_bad_arguments(change, message):
    with pytest.raises((TypeError, ValueError), match=message):
        compare_domains(**{"estimators": MODELS, "domains": DOMAINS} | change)


def test_the_cache_knows_a_network_by_its_weights(tmp_path):
    def seconds(module):
        models = {"net": skda.DTNClassifier(module=module, max_steps=2)}
        return compare_domains(models, DOMAINS, tasks="rest", cache=tmp_path)["seconds"].iloc[-1]

    module = torch.nn.Linear(20, 4)
    assert seconds(module) == seconds(copy.deepcopy(module)) != seconds(torch.nn.Linear(20, 4))
    with pytest.raises(ValueError, match="'odd' cannot, as with a lambda"):
        compare_domains({"odd": skda.DTNClassifier(optimizer=lambda: 0)}, DOMAINS, cache=tmp_path)


def test_frames_of_integers_and_floats_stack():
    domains = {
        k: (pl.DataFrame(X.astype(int) if k == "a" else X), y) for k, (X, y) in DOMAINS.items()
    }
    assert compare_domains({}, domains, tasks="rest")["score"].notna().all()


@pytest.mark.parametrize("wrap", [lambda model: model, skda.make_pipeline])
def test_the_cache_tells_frozen_models_apart(wrap, tmp_path):
    def score(labels):
        frozen = FrozenEstimator(RandomForestClassifier(5, random_state=0).fit(Xt, labels))
        models = {"no adaptation": wrap(frozen)}
        return compare_domains(models, DOMAINS, cache=tmp_path, seeds=2)["score"].iloc[2]

    assert score(yt) > 0.9 > 0.1 > score((yt + 1) % 3)


def test_listed_tasks_and_a_papers_table():
    X, y, Xt, yt = blobs()
    domains = {"a|b": (X, y), "$c_d": (Xt, yt), "narrow": (X[:, :2], y)}
    models = {"no adaptation": DummyClassifier(), "[1] <i>50%": skda.RLSClassifier()}
    results = compare_domains(models, domains, tasks=[("$c_d", "a|b")], seeds=2)
    results.loc[0, "score"] = 0.5
    display = ComparisonDisplay(results)
    assert display.to_markdown().splitlines() == [
        r"|  | \$c\_d → a\|b | average |",
        "| --- | ---: | ---: |",
        "| no adaptation (DummyClassifier) | 41.7 ± 11.8 | 41.7 ± 11.8 |",
        r"| \[1\] \<i\>50% | **100.0** | **100.0** |",
    ]
    latex = display.to_latex(percent=False, decimals=2).splitlines()
    assert latex[2] == r" & \$c\_d $\rightarrow$ a\textbar{}b & average \\"
    assert latex[5].startswith(r"{[1] \textless{}i\textgreater{}50\%} & \textbf{1.00} &")
    assert r"0.42 $\pm$ 0.12" in latex[4]
    with pytest.raises(ValueError, match="tasks must hold pairs"):
        compare_domains(models, domains, tasks=[("a|b", "e")])
    with pytest.raises(ValueError, match="narrow"):
        compare_domains(models, domains, tasks=[("a|b", "narrow")])

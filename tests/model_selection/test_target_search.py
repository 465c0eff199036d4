"""The search in one call, and metrics in the comparisons."""

import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.stats import loguniform
from sklearn.base import ClassifierMixin, clone
from sklearn.dummy import DummyClassifier
from sklearn.exceptions import FitFailedWarning
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler
from torch import nn

import skda
from skda.base import BaseAdapter
from skda.datasets import make_shift
from skda.inspection import SearchDisplay
from skda.model_selection import (
    TargetGridSearchCV,
    TargetRandomizedSearchCV,
    _committee,
    compare,
    compare_domains,
    keep_default,
    make_target_scorer,
)
from tests.support import TINY, blobs

pytestmark = pytest.mark.usefixtures("few_trees")

XS, YS, XT, YT = make_shift(n_source=150, n_target=150, random_state=0)


class Recording(ClassifierMixin, BaseAdapter):
    fits = []

    def __init__(self, C=1.0):
        self.C = C

    def fit(self, X, y, X_target=None, X_target_labeled=None, y_target_labeled=None):
        self.fits.append((self.C, len(X), len(X_target), X_target_labeled is not None))
        self.model_, self.classes_ = LogisticRegression(C=self.C).fit(X, y), np.unique(y)
        return self

    def predict(self, X):
        return self.model_.predict(X)


def test_one_fit_each_on_all_rows_with_the_default_and_the_labels_only_in_the_refit():
    search, labels = TargetGridSearchCV(Recording(), {"C": [0.9, 1.1]}), (XT[:9], YT[:9])
    Recording.fits.clear()
    assert search.fit(XS, YS, X_target=XT).best_params_ == {"C": 1.0}
    assert Recording.fits == [(C, 150, 150, False) for C in (0.9, 1.1, 1.0)]
    search.fit(XS, YS, XT, X_target_labeled=labels[0], y_target_labeled=labels[1])
    assert [fit[3] for fit in Recording.fits[3:]] == [False, False, False, True]
    saved = pickle.dumps(search)
    assert isinstance(search, GridSearchCV) and all(
        row.tobytes() not in saved for row in (*XS, *XT)
    )
    assert pickle.loads(saved).score(XT, YT) == search.best_estimator_.score(XT, YT)


@pytest.mark.slow
@pytest.mark.parametrize("n_jobs", [None, 2])
def test_it_finds_what_the_source_cannot_show_and_passes_over_failures(n_jobs):
    X, y, Xt, yt = blobs(100, 100)
    pipe = skda.Pipeline([("scale", StandardScaler()), ("last", LogisticRegression())])
    grid = [{"scale": [skda.DomainScaler()]}, {"last__C": [-1]}]
    with pytest.warns(FitFailedWarning, match="1 of 3 candidates failed"):
        search = TargetGridSearchCV(pipe, grid, n_jobs=n_jobs, error_score=9).fit(
            X, y, Xt + X[0] * 1.5
        )
    assert search.best_index_ == 0 and search.score(Xt + X[0] * 1.5, yt) > 0.95
    assert search.cv_results_["rank_test_score"].tolist() == [1, 3, 2]


def test_a_plain_model_is_refitted_with_the_labels_and_a_regressor_is_searched():
    labels = {"X_target_labeled": XT[:20], "y_target_labeled": YT[:20]}
    search = TargetGridSearchCV(KNeighborsClassifier(), {"n_neighbors": [1, 5], "p": [1, 2]})
    assert search.fit(XS, YS, XT, **labels).best_estimator_.n_samples_fit_ == 170
    assert SearchDisplay.from_search(search, "n_neighbors", "p").ax_ is not None
    X, y, Xt, _ = make_shift(task="regression", strength=0, random_state=0)
    search = TargetRandomizedSearchCV(Ridge(1e6), {"alpha": loguniform(0.1, 10)}, n_iter=2)
    assert clone(search).fit(X, y, Xt).best_params_["alpha"] < 10
    with pytest.raises(ValueError, match="X_target is missing"):
        search.fit(X, y)


def test_auto_stands_for_its_value():
    results = {"params": [{"lam": 0}, {"lam": 1}], "split0_test_score": [0.505, 0.5]}
    assert keep_default(skda.DSANClassifier())(results | {"mean_test_score": None}) == 1


def test_a_candidate_is_fitted_as_it_would_be_alone():
    trained = nn.Sequential(nn.Linear(20, 8), nn.Tanh())
    frozen = copy.deepcopy(trained).requires_grad_(False)
    model = skda.DTNClassifier(module=frozen, **TINY)
    search = TargetGridSearchCV(model, [{"module": [trained]}, {"module": [frozen]}])
    alone = [clone(model).set_params(module=m).fit(XS, YS, XT) for m in (trained, frozen)]
    scores = search.fit(XS, YS, XT).cv_results_["mean_test_score"]
    assert scores.tolist() == [make_target_scorer(XT)(fitted, XS, YS) for fitted in alone]


@pytest.mark.parametrize("include_default", [True, False])
def test_the_best_ranks_first_and_the_default_can_be_left_out(include_default):
    grid = {"C": [0.3, 0.9, 3]}
    search = TargetGridSearchCV(Recording(), grid, include_default=include_default).fit(XS, YS, XT)
    results = search.cv_results_
    assert results["rank_test_score"][search.best_index_] == 1
    assert len(results["params"]) == 3 + include_default
    assert ({"C": 1.0} in results["params"]) == include_default
    assert search.best_score_ == results["mean_test_score"].max()
    assert search.scorer_(search.best_estimator_, XT, YT) == np.mean(search.predict(XT) == YT)


@pytest.mark.parametrize("model", [skda.ARRLSClassifier(), LogisticRegression()])
def test_labelled_rows_may_be_a_list(model):
    def fitted(rows):
        search = TargetGridSearchCV(model, {})
        return search.fit(XS, YS, XT, X_target_labeled=rows, y_target_labeled=list(YT[:9]))

    assert_array_equal(*(fitted(rows).decision_function(XT) for rows in (XT[:9], XT[:9].tolist())))


def rare(n, seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, 2))
    return X, 1 * (X[:, 0] + rng.standard_normal(n) > 1.4)


@pytest.mark.parametrize("metric", ["balanced_accuracy", "f1", "roc_auc", "neg_log_loss"])
def test_scorers_and_comparisons_measure_the_metric(metric, monkeypatch):
    monkeypatch.undo()  # The judge's probabilities need all its trees.
    (X, y), (Xt, yt) = rare(2000, 0), rare(2000, 1)
    model = LogisticRegression(class_weight="balanced").fit(X, y)
    truth, models = (
        get_scorer(metric)(model, Xt, yt),
        {"no adaptation": DummyClassifier(), "ours": model},
    )
    assert make_target_scorer(Xt, metric=metric)(model, X, y) == pytest.approx(truth, abs=0.08)
    assert make_target_scorer(Xt, "source", metric=metric)(model, Xt, yt) == pytest.approx(truth)
    table = compare(models, X, y, Xt, y_target=yt, metric=metric, method="source", cv=2)
    assert table.loc["ours", f"target_{metric}"] == pytest.approx(truth)
    results = compare_domains(models, [((X, y), (Xt, yt))], metric=metric)
    assert results.set_index("estimator").score["ours"] == pytest.approx(truth)


def test_the_ensemble_does_not_judge_itself(monkeypatch):
    class Contrary(skda.AutoAdaptClassifier):
        """Sure, and wrong."""

        def predict_proba(self, X):
            return np.roll(super().predict_proba(X), 1, axis=1)

        def predict(self, X):
            return self.classes_[self.predict_proba(X).argmax(axis=1)]

    monkeypatch.setattr(_committee, "AutoAdaptClassifier", Contrary)
    X, y, Xt, yt = blobs()
    for labels in {}, {"X_target_labeled": Xt[:3], "y_target_labeled": yt[:3]}:
        table = compare({"ensemble": Contrary(preset="fast")}, X, y, Xt, cv=2, **labels)
        assert table.score["ensemble"] < 0.2 < 0.8 < table.score["no adaptation"]

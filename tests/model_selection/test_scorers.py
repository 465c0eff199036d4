import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import (
    GridSearchCV,
    HalvingGridSearchCV,
    HalvingRandomSearchCV,
    RandomizedSearchCV,
    cross_validate,
)
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import OneHotEncoder

import skda
from skda.datasets import make_shift
from skda.model_selection import _committee, make_target_scorer
from tests.support import READERS, TINY, as_classifier, blobs, each

pytestmark = pytest.mark.usefixtures("few_trees")
METHODS = ["committee", "reverse", "importance", "information", "source"]
every_method = pytest.mark.parametrize("method", METHODS)
_estimator = each(READERS)
Xs, ys, Xt, yt = blobs()


@pytest.mark.slow
@every_method
def test_every_estimator_can_be_scored(estimator, method):
    scorer = pickle.loads(pickle.dumps(make_target_scorer(Xt, method)))
    labels = np.array(["a", "b", "c"])[ys]
    model = as_classifier(estimator).fit(Xs[:30], labels[:30], X_target=Xt)
    assert (0.01 if method == "information" else 0.7) < scorer(model, Xs[30:], labels[30:]) < 1.001


@pytest.mark.slow
@every_method
@pytest.mark.parametrize("routing", [False, True])
def test_stock_searches_and_a_constant_model_never_wins(method, routing):
    scoring = {"scoring": make_target_scorer(3 * Xt + 9, method), "cv": 2, "error_score": "raise"}
    model = skda.Pipeline([("scale", skda.DomainScaler()), ("last", skda.RLSClassifier())])
    grid = {"last": [DummyClassifier(), skda.RLSClassifier()]}
    with sklearn.config_context(enable_metadata_routing=routing):
        for search in [
            GridSearchCV(model, grid, **scoring),
            RandomizedSearchCV(model, grid, n_iter=2, **scoring),
            HalvingGridSearchCV(model, grid, random_state=0, **scoring),
            HalvingRandomSearchCV(model, grid, n_candidates=2, min_resources=40, **scoring),
        ]:
            search.fit(Xs, ys, X_target=3 * Xt + 9)
            assert min(search.cv_results_["mean_test_score"]) < 0.6 * search.best_score_
            assert search.score(Xs, ys) > 0.01
            assert search.best_estimator_.score(3 * Xt + 9, yt) == 1
        results = cross_validate(model, Xs, ys, params={"X_target": 3 * Xt + 9}, **scoring)
    assert min(results["test_score"]) > (0.01 if method == "information" else 0.8)


def test_the_default_prefers_adaptation_where_source_accuracy_cannot():
    Xs, ys, Xt, yt = make_shift(n_target=250, strength=1.3, random_state=0)
    model = skda.Pipeline([("adapt", "passthrough"), ("last", LogisticRegression())])
    grid = [
        {"adapt": ["passthrough", skda.DomainScaler()]},
        {"last": [skda.SourceOnlyClassifier(**TINY), skda.DTNClassifier(max_rounds=1, **TINY)]},
    ]
    search = GridSearchCV(model, grid, scoring=make_target_scorer(Xt), cv=3)
    search.fit(Xs, ys, X_target=Xt)
    baseline = LogisticRegression().fit(Xs, ys).score(Xt, yt)
    assert search.best_estimator_.score(Xt, yt) > baseline + 0.1


class Threshold(ClassifierMixin, BaseEstimator):
    """Has nothing but ``predict``."""

    def fit(self, X, y):
        self.classes_ = np.unique(y)
        return self

    def predict(self, X):
        return 1 * (X[:, 0] > 0)


def test_importance_weighting_estimates_target_accuracy_under_covariate_shift():
    rng = np.random.default_rng(0)
    source, target = rng.normal(0, 1, (6000, 1)), rng.normal(0.5, 0.5, (6000, 1))
    model = Threshold().fit(source, [0, 1])
    # The true boundary is at 1, so the model is wrong between 0 and 1.
    scores = {
        method: make_target_scorer(target, method, max_rows=6000)(
            model, source, 1 * (source[:, 0] > 1)
        )
        for method in ("source", "importance", "information")
    }
    assert scores["source"] == pytest.approx(1 - 0.3413, abs=0.02)
    assert scores["importance"] == pytest.approx(1 - 0.6827, abs=0.03)
    assert scores["information"] == pytest.approx(0.631, abs=0.03)  # The entropy of 0.84 : 0.16.


def test_reverse_validation_goes_there_and_back():
    Xs, ys, Xt, _ = make_shift(random_state=0)
    model = KNeighborsClassifier().fit(Xs[:200], ys[:200])
    expected = KNeighborsClassifier().fit(Xt, model.predict(Xt)).score(Xs[200:], ys[200:])
    assert make_target_scorer(Xt, "reverse")(model, Xs[200:], ys[200:]) == pytest.approx(expected)


@every_method
def test_frames_with_gaps_and_text(method):
    def frame(X, y):
        columns = {"size": np.where(X[:, 1] > 5, np.nan, X[:, 0]), "kind": y.astype(str)}
        return pd.DataFrame(columns).assign(kind=lambda f: "k" + f.kind)

    encode = make_column_transformer((SimpleImputer(), ["size"]), (OneHotEncoder(), ["kind"]))
    texts = [[f"word{c} common" for c in y] for y in (ys, yt)]
    for step, source, target in (encode, frame(Xs, ys), frame(Xt, yt)), (TfidfVectorizer(), *texts):
        model = skda.make_pipeline(step, skda.ARRLSClassifier()).fit(source, ys, X_target=target)
        assert make_target_scorer(target, method)(model, source, ys) > 0.05


def test_a_huge_target_is_not_carried():
    assert len(pickle.dumps(make_target_scorer(np.zeros((10**6, 10))))) < 200_000


@pytest.mark.parametrize(
    "arguments, message",
    [((Xt, "oracle"), "method must be"), ((Xt[:0],), "X_target.*two rows"), ((None,), "X_target")],
)
def test_bad_arguments(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make_target_scorer(*arguments)


def test_a_scorer_and_its_copies_ask_the_committee_once_and_leave_nothing(monkeypatch):
    X, y, X_target, _ = blobs()
    asked, predict = [], _committee._predict
    monkeypatch.setattr(_committee, "_predict", lambda *a: asked.append(1) or predict(*a))
    scorer, model = make_target_scorer(X_target), skda.RLSClassifier().fit(X, y)
    copy, folder = pickle.loads(pickle.dumps(scorer)), Path(scorer.committee.folder)
    score = scorer(model, X, y)
    assert copy(model, X, y) == score and len(asked) == 1
    del scorer
    assert not folder.exists() and copy(model, X, y) == score

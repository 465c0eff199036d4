"""A user's estimator, with or without skda's base class."""

import copy

import numpy as np
import pytest
import sklearn
import sklearn.pipeline
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import StandardScaler

import skda
from skda.base import BaseAdapter
from skda.model_selection import compare
from tests.support import blobs

Xs, ys, Xt, yt = blobs()
FAR = Xt + 40


class Centering(ClassifierMixin, BaseEstimator):
    """Declares nothing, and fails without a target."""

    def fit(self, X, y, X_target=None):
        self.shift_ = X_target.mean(axis=0) - X.mean(axis=0)
        self.model_, self.classes_ = LogisticRegression().fit(X, y), np.unique(y)
        return self

    def predict_proba(self, X):
        return self.model_.predict_proba(X - self.shift_)

    def predict(self, X):
        return self.model_.predict(X - self.shift_)

    def as_source(self):
        view = copy.copy(self)
        view.shift_ = 0
        return view


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize(
    "model",
    [
        skda.make_pipeline(StandardScaler(), Centering()),
        skda.make_pipeline(skda.make_pipeline(Centering())),
        skda.AutoAdaptClassifier(preset=None, estimators=[Centering()]),
        skda.LabelShiftClassifier(Centering()),
    ],
    ids=["pipeline", "nested", "ensemble", "wrapper"],
)
def test_it_gets_the_target_and_says_how_it_maps_the_source(model, routing):
    with sklearn.config_context(enable_metadata_routing=routing):
        assert model.fit(Xs, ys, X_target=FAR).score(FAR, yt) == 1
        assert skda.as_source(model).score(Xs, ys) == 1


def test_compare_adapts_it_also_inside_a_search():
    candidates = {"own": Centering(), "search": GridSearchCV(Centering(), {}, cv=2)}
    table = compare(candidates, Xs, ys, FAR, y_target=yt, method="source")
    assert (table.loc[list(candidates), ["source_accuracy", "target_accuracy"]] == 1).all(axis=None)


def test_a_search_over_the_ensemble_has_a_source_view():
    auto = skda.AutoAdaptClassifier(preset=None, estimators=[Centering()])
    search = GridSearchCV(auto, {}, cv=2).fit(Xs, ys, X_target=FAR)
    assert skda.as_source(search).score(Xs, ys) == 1


def test_a_member_that_takes_no_weights_gets_rows_drawn_by_them():
    auto = skda.AutoAdaptClassifier(preset=None, estimators=[Centering()])
    X, y, weight = np.tile(Xs, (3, 1)), np.r_[ys, 2 - ys, 2 - ys], np.repeat([1, 0.01, 0.01], 60)
    assert auto.fit(X, y, X_target=FAR, sample_weight=weight).score(FAR, yt) == 1


def test_compare_scores_the_ensemble_on_source_rows_as_such():
    auto = skda.AutoAdaptClassifier(preset="fast", random_state=0)
    table = compare({"auto": auto}, Xs, ys, 3 * FAR, method="source")
    assert table.loc["auto", "source_accuracy"] == 1


def test_it_is_refused_inside_a_stock_pipeline():
    with pytest.raises(ValueError, match="untransformed X_target"):
        skda.make_pipeline(sklearn.pipeline.make_pipeline(Centering())).fit(Xs, ys, X_target=FAR)


def test_the_base_class_takes_its_task_from_the_mixin():
    class Regressor(RegressorMixin, BaseAdapter):
        pass

    class Classifier(ClassifierMixin, BaseAdapter):
        pass

    weight, sites = np.arange(60) % 3, np.where(np.arange(60) < 30, "north", "south")
    data = Regressor().validate_domains(Xs, Xs[:, 0], Xt, sample_weight=weight, source_domain=sites)
    assert np.array_equal(data.y, Xs[weight > 0, 0]) and data.source.site.sum() == 20
    model = Classifier()
    assert np.array_equal(model.validate_domains(Xs, ys + 5, Xt).y, ys)
    assert model.classes_.tolist() == [5, 6, 7]

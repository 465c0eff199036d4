"""A wrapped model predicts what its own library says, or is refused."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
import transformers
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.feature_selection import SelectFromModel, VarianceThreshold
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import skda

lightgbm = pytest.importorskip("lightgbm")
xgboost = pytest.importorskip("xgboost")
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

RNG = np.random.default_rng(0)
X, Xt = RNG.standard_normal((2, 600, 5))
SCORES = X[:, 0] + X[:, 1] + RNG.logistic(size=600)
Y = {2: 1 * (SCORES > 0), 3: np.digitize(SCORES, [-1, 1])}


@pytest.mark.parametrize(
    "params",
    [
        {"boosting": "rf", "bagging_fraction": 0.6, "bagging_freq": 1},
        {"sigmoid": 3.0},
        {"objective": "multiclassova", "num_class": 3},
        {"learning_rate": 0.5, "early_stopping_round": 20},
    ],
)
def test_lightgbm_gives_its_own_probabilities(params):
    y = Y[params.get("num_class", 2)]
    booster = lightgbm.train(
        {"objective": "binary", "verbose": -1, "num_threads": 1} | params,
        lightgbm.Dataset(X[:400], y[:400]),
        60,
        valid_sets=[lightgbm.Dataset(X[400:], y[400:])],
        keep_training_booster=True,
    )
    P = booster.predict(Xt)
    expected = np.c_[1 - P, P] if P.ndim == 1 else P / P.sum(axis=1, keepdims=True)
    assert_allclose(skda.adapt(booster, Xt).predict_proba(Xt), expected, atol=1e-9)


def test_xgboost_that_predicts_classes_still_gives_probabilities():
    soft, hard = (
        xgboost.train({"objective": name, "num_class": 3}, xgboost.DMatrix(X, Y[3]), 5)
        for name in ("multi:softprob", "multi:softmax")
    )
    expected = soft.predict(xgboost.DMatrix(Xt))
    assert_allclose(skda.adapt(hard, Xt).predict_proba(Xt), expected, atol=1e-6)


def test_xgboost_with_several_labels_is_refused():
    model = xgboost.XGBClassifier(n_estimators=3, n_jobs=1).fit(X, 1 * (X[:, :2] > 0))
    for each in model, model.get_booster():
        with pytest.raises(ValueError, match="several labels"):
            skda.adapt(each, Xt)


@pytest.mark.parametrize("problem", ["regression", "multi_label_classification"])
def test_a_hugging_face_model_of_another_problem_is_refused(problem):
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1}
    config = transformers.BertConfig(
        vocab_size=9, num_hidden_layers=1, num_labels=2, problem_type=problem, **sizes
    )
    with pytest.raises(ValueError, match=problem):
        skda.adapt(transformers.BertForSequenceClassification(config), np.ones((9, 4), int))


def test_a_config_does_not_make_a_hugging_face_model():
    module = torch.nn.Sequential(torch.nn.Linear(5, 1), torch.nn.Sigmoid())
    module.config = {"width": 5}
    expected = module(torch.tensor(Xt[:10], dtype=torch.float32)).detach()[:, 0]
    assert_allclose(skda.adapt(module, Xt[:10]).predict_proba(Xt[:10])[:, 1], expected, atol=1e-6)


@pytest.mark.parametrize("kind", [lightgbm.LGBMClassifier, xgboost.XGBClassifier])
def test_the_training_rows_of_a_model_that_stopped_early_are_noticed(kind):
    model = kind(n_estimators=30, learning_rate=0.3, early_stopping_rounds=30, n_jobs=1)
    model.fit(X[:300], Y[2][:300], eval_set=[(X[:300], Y[2][:300])])
    for rows, is_noticed in (slice(300), True), (slice(300, 600), False):
        report = skda.adapt(model, Xt, X_source=X[rows], y_source=Y[2][rows]).report_
        assert any("cross-validated" in note for note in report.notes) == is_noticed
        assert report.source_accuracy < 0.8


@pytest.mark.parametrize(
    "selector",
    [
        VarianceThreshold(),
        SelectFromModel(LogisticRegression(class_weight="balanced"), threshold=0.1),
    ],
)
def test_a_selectors_parameters_set_no_operating_point(selector):
    model = make_pipeline(selector, LogisticRegression()).fit(X, Y[2])
    truth = 1 * (Xt[:, 0] + Xt[:, 1] > 1.5)
    assert skda.adapt(model, Xt).update(Xt[:100], truth[:100]).score(Xt, truth) > 0.88


@pytest.mark.parametrize("make_frame", [pd.DataFrame, pl.DataFrame])
def test_columns_are_found_by_name(make_frame):
    columns = dict(zip("abcde", X.T, strict=True))
    scaler = make_column_transformer((StandardScaler(), ["a", "b"]))
    model = make_pipeline(scaler, LogisticRegression()).fit(make_frame(columns), Y[2])
    adapted = skda.adapt(model, make_frame(columns))
    other = make_frame({"note": ["x"] * 600} | dict(reversed(columns.items())))
    assert_array_equal(adapted.adapt(other).predict(other), model.predict(make_frame(columns)))
    with pytest.raises(ValueError, match="lacks the columns .'b'"):
        adapted.predict(make_frame({name: columns[name] for name in "acde"}))

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression

import skda
from skda.datasets import make_shift
from skda.model_selection import compare
from tests.support import TINY

Xs, ys, Xt, yt = make_shift(n_source=120, n_target=120, random_state=0)
MODELS = {
    "broken": skda.ARRLSClassifier(lam=-1),
    "scaled": skda.make_pipeline(skda.DomainScaler(), LogisticRegression()),
    "dtn": skda.DTNClassifier(max_rounds=3, **TINY),
}


@pytest.mark.usefixtures("few_trees")
def test_the_table():
    table = compare(MODELS, Xs, ys, Xt, y_target=yt)
    assert list(table) == [
        "score",
        "source_accuracy",
        "fit_time",
        "target_accuracy",
        "error",
        "model",
    ]
    assert list(table.index[-2:]) == ["no adaptation", "broken"]
    assert table.error["broken"].startswith("ValueError: lam must be")
    assert (table.error[:-1] == "").all() and (table.fit_time[:-1] > 0).all()
    assert table.source_accuracy["scaled"] > 0.9
    assert not hasattr(MODELS["dtn"], "classes_")
    alone = skda.DTNClassifier(max_rounds=3, **TINY).fit(Xs, ys, X_target=Xt)
    assert table.target_accuracy["dtn"] == alone.score(Xt, yt)


@pytest.mark.slow
def test_target_labels_and_jobs_change_nothing_else():
    blind = compare(MODELS, Xs, ys, Xt, method="reverse").drop(columns="fit_time")
    told = compare(MODELS, Xs, ys, Xt, y_target=yt[::-1], method="reverse", n_jobs=2)
    assert_frame_equal(told.drop(columns=["fit_time", "target_accuracy"]), blind)


@pytest.mark.usefixtures("few_trees")
def test_the_baseline_borrows_a_candidates_encoding():
    texts = pd.Series([f"word{c} other" for c in ys])
    model = skda.make_pipeline(CountVectorizer(), skda.ARRLSClassifier())
    table = compare({"arrls": model}, texts, ys, texts[:50], y_target=ys[:50])
    assert table.target_accuracy.tolist() == [1, 1]


@pytest.mark.parametrize(
    "change, message",
    [
        ({"estimators": [LogisticRegression()]}, "estimators must be a dict"),
        ({"y_target": yt[1:]}, "y_target.*119 labels"),
        ({"y_target": yt.astype(str)}, "y_target has none of the labels"),
        ({"y": np.zeros(120)}, "one class"),
    ],
)
@pytest.mark.usefixtures("few_trees")
def test_bad_arguments(change, message):
    with pytest.raises((TypeError, ValueError), match=message):
        compare(**{"estimators": {}, "X": Xs, "y": ys, "X_target": Xt} | change)

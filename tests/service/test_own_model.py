"""``skda.adapt``, on models that skda did not fit."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier
from torch import nn
from torch.nn.utils import prune
from transformers import AutoModelForSequenceClassification, AutoTokenizer

import skda
from skda.datasets import make_shift
from tests.support import TINY, blobs
from tests.texts import save_tiny_text_model

XS, YS, XT, YT = make_shift(strength=1.5, random_state=0)


@pytest.mark.parametrize(
    "model, n_classes",
    [
        (LogisticRegression(), 3),
        (SVC(), 3),
        (LinearSVC(), 2),
        (DecisionTreeClassifier(random_state=0), 3),
    ],
)
def test_it_predicts_as_the_model_did_until_labels_mend_it(model, n_classes):
    X, y, Xt, yt = make_shift(strength=2, n_classes=n_classes, random_state=0)
    names = np.array(["z", "y", "x"])
    saved = pickle.dumps(model.fit(X, names[y]))
    adapted = skda.adapt(model, Xt)
    assert_array_equal(adapted.predict(Xt), model.predict(Xt))
    assert "cannot look into" in str(adapted.report_) and "nan" not in str(adapted.report_).lower()
    rows = adapted.suggest_labels(Xt, 60)
    adapted = pickle.loads(pickle.dumps(adapted.update(Xt[rows], names[yt[rows]])))
    (low, high), score = adapted.report_.accuracy_interval, adapted.score(Xt, names[yt])
    assert score > model.score(Xt, names[yt]) and low - 0.03 < score < high + 0.03
    assert adapted.predict_set(Xt).shape == (len(Xt), n_classes) and is_classifier(clone(adapted))
    assert pickle.dumps(model) == saved
    later = adapted.adapt(Xt + 1).report_
    assert later.distance > 1 and "This batch and the first" in str(later)


def test_frames_texts_and_sparse_rows():
    frame = pd.DataFrame(XS[:, :3], columns=list("abc"))
    frame["day"] = [f"{1 + i % 28}/12/2024" for i in range(len(frame))]
    picked = skda.make_pipeline(FunctionOfFrame(), LogisticRegression())
    texts = [f"a {word} thing {i}" for i, word in enumerate(["bad", "good"] * 30)]
    words = make_pipeline(CountVectorizer(), LogisticRegression())
    cases = (picked, frame, YS), (words, texts, np.arange(60) % 2)
    for model, X, y in *cases, (LogisticRegression(), sparse.csr_matrix(XS), YS):
        adapted = skda.adapt(model.fit(X, y), X)
        assert_allclose(adapted.predict_proba(X), model.predict_proba(X), atol=1e-9)
        assert adapted.update(X[:12], y[:12]).adapt(X).report_.earlier_labels > 10


class FunctionOfFrame(StandardScaler):
    def fit(self, X, y=None):
        return super().fit(X[["a", "b", "c"]])

    def transform(self, X):
        return super().transform(X[["a", "b", "c"]])


def test_known_shares_a_metric_and_a_new_class():
    model = LogisticRegression().fit(XS[YS < 2], YS[YS < 2])
    assert skda.adapt(model, XT, target_shares=[1, 4]).predict_proba(XT)[
        :, 1
    ].mean() == pytest.approx(0.8)
    assert skda.adapt(model, XT, metric="recall").predict(XT).mean() > model.predict(XT).mean()
    assert skda.adapt(model, XT).update(XT[:60], YT[:60]).classes_.tolist() == [0, 1, 2]


def test_a_regressor_knows_nothing_of_its_error_until_it_has_labels():
    X, y, Xt, yt = make_shift(task="regression", random_state=0)
    model = Ridge().fit(X, 50 * y + 1000)
    adapted, truth = (
        skda.adapt(model, Xt),
        50 * yt + np.random.default_rng(0).normal(1200, 15, len(yt)),
    )
    assert_allclose(adapted.predict(Xt), model.predict(Xt))
    assert "nothing is known" in str(adapted.report_)
    with pytest.raises(ValueError, match="Pass some labels"):
        adapted.predict_interval(Xt)
    held, covered = [], []
    for rows in np.arange(300).reshape(10, 30):
        updated = clone(adapted).update(Xt[rows], truth[rows])
        errors, (least, most) = updated.predict(Xt) - truth, updated.report_.rmse_interval
        held.append(least < np.sqrt(np.mean(errors**2)) < most)
        covered.append(np.mean(np.abs(errors) < np.ptp(updated.predict_interval(Xt[:1])) / 2))
    assert np.mean(held) >= 0.8 and np.mean(covered) > 0.85
    assert updated.adapt(Xt[30:]).score(Xt, truth) > 0.8
    assert skda.adapt(model, Xt, target_mean=7).predict(Xt).mean() == pytest.approx(7)


def trained(X, y, n_outputs):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        net = nn.Sequential(
            nn.Linear(6, 16), nn.BatchNorm1d(16), nn.ReLU(), nn.Linear(16, n_outputs)
        )
    optimizer, rows = torch.optim.Adam(net.parameters(), 0.02), torch.tensor(X).float()
    for _ in range(60):
        optimizer.zero_grad()
        logits = net(rows) if n_outputs > 1 else nn.functional.pad(net(rows), (1, 0))
        nn.functional.cross_entropy(logits, torch.tensor(y)).backward()
        optimizer.step()
    return net


def accuracy(net, X, y):
    return np.mean(net(torch.tensor(X).float()).argmax(1).numpy() == y)


@pytest.mark.parametrize("n_classes, n_outputs", [(4, 4), (2, 1)])
def test_a_module_is_mended_after_a_drift_and_left_as_it_was(n_classes, n_outputs):
    X, y, Xt, yt = blobs(200, 200, 6, n_classes)
    net, drifted = trained(X, y, n_outputs), 2 * Xt + 4 * X[0]
    state, names = copy.deepcopy(net.state_dict()), np.array(list("dcba"))[:n_classes]
    adapted = pickle.loads(pickle.dumps(skda.adapt(net, torch.tensor(drifted), classes=names)))
    assert adapted.score(drifted, names[yt]) > 0.95
    assert net.training and all(torch.equal(v, state[k]) for k, v in net.state_dict().items())
    assert accuracy(net.eval(), drifted, yt) < 0.6
    assert adapted.adapt(Xt).update(Xt[:5], names[yt[:5]]).score(Xt, names[yt]) > 0.95


@pytest.mark.parametrize("shares", [[17, 1, 1, 1], [1, 1, 0, 0], [1, 0, 0, 0]])
def test_a_module_is_safe_under_label_shift_where_new_statistics_are_not(shares):
    X, y, Xt, yt = blobs(200, 1000, 6, 4)
    net, kept = (
        trained(X, y, 4),
        np.arange(1000) // 4 < 10 * np.array(shares)[yt] * 20 / sum(shares),
    )
    assert accuracy(copy.deepcopy(net).train(), Xt[kept], yt[kept]) < 0.97
    assert skda.adapt(net, Xt[kept]).score(Xt[kept], yt[kept]) > 0.98


def test_skdas_own_network_gets_its_adapt():
    model = skda.SourceOnlyClassifier(**TINY).fit(XS, YS)
    assert_allclose(
        skda.adapt(model, XT).predict_proba(XT), model.adapt(XT).predict_proba(XT), atol=1e-9
    )


FITTED = LogisticRegression().fit(XS, YS)


@pytest.mark.parametrize(
    "arguments, error, cause",
    [
        ({"model": LogisticRegression()}, NotFittedError, "not fitted"),
        ({"model": "forest"}, TypeError, "model must be a fitted"),
        ({"X_target": XT[:, :2]}, ValueError, "Invalid X_target"),
        ({"X_target": XT[:0]}, ValueError, "one or more rows"),
        ({"model": nn.Linear(3, 2)}, ValueError, "cannot take rows of shape"),
        ({"model": nn.LSTM(20, 2)}, ValueError, "must give logits"),
        ({"model": nn.Linear(20, 2), "classes": [1, 2, 3]}, ValueError, "classes must name"),
        ({"metric": "f1"}, ValueError, "needs two classes"),
        ({"target_mean": 1.0}, ValueError, "not for a classifier"),
        ({"model": Ridge().fit(XS, YS), "metric": "f1"}, ValueError, "not for a regressor"),
        ({"model": Ridge().fit(XS, XS)}, ValueError, "20 outputs"),
    ],
)
def test_bad_arguments(arguments, error, cause):
    with pytest.raises(error, match=cause):
        skda.adapt(**{"model": FITTED, "X_target": XT} | arguments)


@pytest.mark.parametrize("n_outputs", [1, 3])
def test_a_module_that_gives_probabilities_is_read_as_such(n_outputs):
    X, y, Xt, yt = blobs(200, 200, 6, max(2, n_outputs))
    net = trained(X, y, n_outputs).eval()
    squashed = nn.Sequential(net, nn.Sigmoid() if n_outputs == 1 else nn.Softmax(1))
    ours, theirs = (skda.adapt(module, Xt) for module in (squashed, net))
    assert ours.score(Xt, yt) == theirs.score(Xt, yt) > 0.95
    assert_allclose(ours.predict_proba(Xt), theirs.predict_proba(Xt), atol=0.02)


def test_a_pruned_module_predicts_in_several_threads():
    X, y, Xt, _ = blobs(200, 200, 6, 3)
    net = trained(X, y, 3)
    prune.l1_unstructured(net[0], "weight", 0.2)
    adapted = skda.adapt(net, 2 * Xt + 4 * X[0])
    parts = np.split(Xt, 20)
    with ThreadPoolExecutor(4) as pool:
        found = np.vstack(list(pool.map(adapted.predict_proba, parts)))
    assert_allclose(found, adapted.predict_proba(Xt), atol=1e-5)


def test_a_hugging_face_classifier_takes_its_tokenizers_dict_and_gets_a_mask(tmp_path):
    folder, texts = save_tiny_text_model(tmp_path), ["good " * (1 + i % 9) for i in range(12)]
    options = {"initializer_range": 1.0}
    net = AutoModelForSequenceClassification.from_pretrained(folder, **options).eval()
    batch = AutoTokenizer.from_pretrained(folder)(texts, padding=True, return_tensors="pt")
    expected = net(**batch).logits.softmax(1).detach()
    for rows in batch, batch["input_ids"]:
        adapted = skda.adapt(net, rows)
        assert_allclose(adapted.predict_proba(rows), expected, atol=1e-5)
        assert adapted.update(rows, np.arange(12) % 2).report_.n_labels == 12


@pytest.mark.parametrize("n_classes", [3, 4])
def test_an_svc_with_a_value_for_each_pair_gets_the_same_probabilities(n_classes):
    X, y, Xt, _ = make_shift(n_classes=n_classes, random_state=0)
    pairs, classes = (
        skda.adapt(SVC(decision_function_shape=shape).fit(X, y), Xt) for shape in ("ovo", "ovr")
    )
    assert_allclose(pairs.predict_proba(Xt), classes.predict_proba(Xt))


@pytest.mark.parametrize("n_classes", [0, 2, 3])
@pytest.mark.parametrize("library", ["lightgbm", "xgboost"])
def test_a_booster_predicts_as_its_scikit_learn_wrapper(library, n_classes):
    module, kind = pytest.importorskip(library), "Classifier" if n_classes else "Regressor"
    model = getattr(module, {"lightgbm": "LGBM", "xgboost": "XGB"}[library] + kind)
    model = model(n_estimators=5, n_jobs=1).fit(XS, YS % (n_classes or 3))
    booster = model.booster_ if library == "lightgbm" else model.get_booster()
    adapted, method = skda.adapt(booster, XT), "predict_proba" if n_classes else "predict"
    adapted = pickle.loads(pickle.dumps(adapted))
    assert_allclose(getattr(adapted, method)(XT), getattr(model, method)(XT), atol=1e-5)


def test_reference_rows_may_be_a_list_of_texts():
    y = np.arange(90) % 2
    texts = [f"{['dull', 'good'][label]} film {i % 7}" for i, label in enumerate(y)]
    model = make_pipeline(CountVectorizer(), LogisticRegression()).fit(texts, y)
    as_list, as_series = (
        skda.adapt(model, form(texts[60:]), X_source=form(texts[:60]), y_source=y[:60]).report_
        for form in (list, pd.Series)
    )
    assert as_list.estimated_accuracy == as_series.estimated_accuracy > 0.9

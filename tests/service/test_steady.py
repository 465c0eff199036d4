"""What must leave a model in service as it is, and what must not be kept of its labels."""

import copy
import pickle
import threading
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import roc_auc_score

import skda
from skda.datasets import make_shift
from tests.support import tones

pytestmark = [
    pytest.mark.filterwarnings("ignore:.*See report_"),
    pytest.mark.usefixtures("few_trees"),
]
Xs, ys, Xt, yt = make_shift(n_target=1000, random_state=0)


def wrapped():
    return skda.adapt(LogisticRegression().fit(Xs, ys), Xt, X_source=Xs, y_source=ys)


def reloaded(model):
    return pickle.loads(pickle.dumps(model))


def patients(n_rows, share, seed):
    rng = np.random.default_rng(seed)
    y = 1 * (rng.random(n_rows) < share)
    return rng.standard_normal((n_rows, 4)) + np.outer(y, [2.5, 0, 0, 0]), y


@pytest.mark.parametrize("metric", ["f1", "recall", "f1_macro"])
@pytest.mark.parametrize("has_source", [True, False])
def test_a_class_that_has_become_rare_brings_no_flood_of_alarms(metric, has_source):
    X, y = patients(1500, 0.2, 0)
    source = {"X_source": X, "y_source": y} if has_source else {}
    first = patients(1000, 0.2, 1)[0]
    model = skda.adapt(LogisticRegression().fit(X, y), first, metric=metric, **source)
    healthy = patients(2000, 0, 2)[0] - [1, 0, 0, 0]
    assert_array_equal(model.adapt(healthy).predict(healthy), model.predict(healthy))
    # Known proportions do move the operating point.
    told = model.adapt(first, target_shares=[0.5, 0.5])
    assert told.predict(first).mean() > model.predict(first).mean() + 0.1


@pytest.mark.parametrize("prepare", [copy.copy, reloaded, lambda model: model.adapt(Xt)])
@pytest.mark.parametrize("rows", [np.arange(30), 30 + np.flatnonzero(yt[30:] == 0)[:100]])
def test_labels_that_are_only_scored_change_no_prediction_now_or_later(prepare, rows):
    model = prepare(wrapped().update(Xt[:30], yt[:30]))
    scored = copy.copy(model).update(Xt[rows], (yt[rows] + 1) % 3, learn=False)
    assert_array_equal(scored.predict_proba(Xt), model.predict_proba(Xt))
    later = [each.update(Xt[900:920], yt[900:920]).predict_proba(Xt) for each in (scored, model)]
    assert_allclose(*later, atol=1e-9)


def test_scored_labels_judge_the_corrected_model():
    model = wrapped().update(Xt[:30], yt[:30]).update(Xt[30:330], yt[30:330], learn=False)
    assert model.report_.estimated_accuracy == pytest.approx(model.score(Xt, yt), abs=0.04)
    relabeled = model.update(Xt[:330], (yt[:330] + 1) % 3, learn=False)
    assert relabeled.report_.n_labels == 330 and relabeled.report_.estimated_accuracy < 0.15


def test_a_regressors_scored_labels_change_no_prediction():
    X, y, X_target, truth = make_shift(task="regression", random_state=0)
    model = skda.adapt(Ridge().fit(X, y), X_target).update(X_target[:20], truth[:20] + 5)
    before = model.predict(X_target)
    model.update(X_target[:60], truth[:60] + 8, learn=False)
    assert_array_equal(model.predict(X_target), before)
    assert model.report_.estimated_rmse == pytest.approx(3, abs=0.6)


@pytest.mark.parametrize("n_rows", [5, 10, 19, 25, 50])
def test_a_few_more_rows_of_the_same_target_undo_nothing(n_rows):
    model = skda.AutoAdaptClassifier(random_state=0).fit(Xs, ys, X_target=Xt)
    scores = [model.adapt(Xt[k : k + n_rows]).score(Xt, yt) for k in range(0, 500, 100)]
    assert min(scores) > model.score(Xt, yt) - 0.05


def test_a_few_rows_that_have_plainly_moved_are_followed():
    model = skda.AutoAdaptClassifier(random_state=0).fit(Xs, ys, X_target=Xt)
    moved = Xt + 4 * np.random.default_rng(0).standard_normal(Xt.shape[1])
    assert model.adapt(moved[:15]).score(moved, yt) > max(0.85, model.score(moved, yt) + 0.1)


def test_the_members_learn_a_column_that_only_the_labels_show():
    rng = np.random.default_rng(0)
    X = np.c_[rng.standard_normal((400, 3)), rng.standard_normal(400) / 10]
    X_target = np.c_[rng.standard_normal((600, 3)) / 10, 3 * rng.standard_normal(600)]
    truth = X_target[:, 3] > 0
    labels = {"X_target_labeled": X_target[:30], "y_target_labeled": truth[:30]}
    model = skda.AutoAdaptClassifier(random_state=0).fit(X, X[:, 0] > 0, X_target, **labels)
    assert roc_auc_score(truth[30:], model.estimator_.predict_proba(X_target[30:])[:, 1]) > 0.9


def test_labels_that_the_members_trained_on_do_not_flatter_them():
    noise = np.random.default_rng(0).integers(3, size=60)
    model = skda.AutoAdaptClassifier(random_state=0)
    model.fit(Xs, ys, X_target=Xt, X_target_labeled=Xt[:60], y_target_labeled=noise)
    assert model.report_.accuracy_interval[0] < 0.4 and model.report_.estimated_accuracy < 0.5


def test_no_digest_of_a_row_is_saved():
    model = wrapped().update(Xt[:20], yt[:20])
    digests = model._service_.labels.current.digests
    saved = pickle.dumps(model)
    assert digests.all() and not any(digest.tobytes() in saved for digest in digests)


def test_a_loaded_model_still_knows_its_labelled_rows():
    model = reloaded(wrapped().update(Xt[:20], yt[:20]))
    assert not set(model.suggest_labels(Xt[:100], 75)) & set(range(20))
    assert copy.copy(model).update(Xt[:30], yt[:30]).report_.n_labels == 30
    assert model.update(Xt[20:220], yt[20:220]).report_.n_labels == 220


def test_a_class_that_is_added_during_a_prediction_does_not_disturb_it(monkeypatch):
    model = wrapped()
    expected = model.predict_proba(Xt)
    predict_proba = LogisticRegression.predict_proba
    arguments = np.r_[Xt[:20], Xt[:6] + 30], np.r_[yt[:20], [7] * 6]
    updater = threading.Thread(target=model.update, args=arguments)

    def interrupted(self, X):
        if updater.ident is None:
            updater.start()
            updater.join()
        return predict_proba(self, X)

    monkeypatch.setattr(LogisticRegression, "predict_proba", interrupted)
    assert_array_equal(model.predict_proba(Xt), expected)
    assert model.predict_proba(Xt).shape[1] == 4


@pytest.mark.parametrize("kind", [skda.AutoAdaptClassifier, skda.AutoAdaptRegressor])
@pytest.mark.parametrize("form", ["texts", "signals", "sparse", "sites", "no target"])
def test_labels_at_fit_work_for_every_kind_of_rows(kind, form):
    X, y = tones()
    if form == "texts":
        X = [f"a {'good' if label else 'bad'} thing, number {i}" for i, label in enumerate(y)]
    elif form != "signals":
        X = np.eye(2)[y] + np.random.default_rng(0).random((len(y), 2)) / 10
        X = sparse.csr_matrix(X) if form == "sparse" else X
    given = {"X_target_labeled": X[:12], "y_target_labeled": y[:12]}
    given["source_domain"] = np.arange(len(y)) // 30 if form == "sites" else None
    model = kind(preset="fast", random_state=0)
    with warnings.catch_warnings(action="ignore", category=skda.NoTargetWarning):
        model.fit(X, y, None if form == "no target" else X, **given)
    assert model.report_.n_labels == 12 and model.score(X, y) > 0.8

"""Target rows of a class that the source lacks."""

import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import skda
from skda.datasets import load_shifted_digits, make_shift

pytestmark = pytest.mark.filterwarnings("ignore:.*See report_")
NAMES = np.array(["ash", "elm", "oak", "birch"])


def fit(X, y, X_target, unknown_label=None, **arguments):
    model = skda.AutoAdaptClassifier(preset="fast", unknown_label=unknown_label, random_state=0)
    return model.fit(X, y, X_target=X_target, **arguments)


def digits():
    """Four digits from two scanners, of which the source lacks the last."""
    X, y, X_target, truth = load_shifted_digits(return_X_y=True)
    return X[y < 3], y[y < 3], X_target[truth < 4], truth[truth < 4]


def sensors():
    X, y, X_target, truth = make_shift(n_classes=4, n_features=8, strength=0.2, random_state=0)
    X_target[truth == 3] *= 2
    return X[y < 3], y[y < 3], X_target, truth


@pytest.fixture(scope="module", params=[sensors, digits])
def task(request):
    X, y, X_target, truth = request.param()
    return fit(X, NAMES[y], X_target, "other"), X_target, NAMES[truth]


def test_new_rows_get_the_unknown_label_and_the_interval_holds(task):
    model, X, truth = task
    predicted, new = model.predict(X), truth == "birch"
    assert (
        np.mean(predicted[new] == "other") > 0.8 and np.mean(predicted[~new] == truth[~new]) > 0.85
    )
    assert np.array_equal(model.score_samples(X) < 1, predicted == "other")
    assert_allclose(model.score_samples(X[:1]), model.score_samples(X)[:1])
    low, high = model.report_.accuracy_interval
    assert low < model.score(X, np.where(new, "other", truth)) < high + 0.02


def test_without_that_label_the_estimate_allows_for_them():
    X, y, X_target, truth = digits()
    model = fit(X, y, X_target)
    assert set(model.predict(X_target)) == {0, 1, 2}
    assert model.report_.accuracy_interval[0] < model.score(X_target, truth) < 0.76
    assert model.report_.estimated_accuracy < 0.9
    assert np.mean(fit(X, y, X_target[truth < 3], -1).predict(X_target[truth < 3]) == -1) < 0.1


def test_update_learns_the_class_of_suggested_rows(task):
    (model, X, truth), rows = task, task[0].suggest_labels(task[1], 24)
    once = copy.copy(model).update(X[rows], truth[rows])
    assert once.classes_.tolist() == sorted(NAMES) and len(model.classes_) == 3
    assert once.score(X, truth) > 0.9 and once.predict_set(X).shape == (len(X), 4)
    low, high = once.report_.accuracy_interval
    assert low < once.score(X, truth) and "birch" in once.report_.table.index
    assert once.target_shares_[1] == pytest.approx(0.25, abs=0.06)
    new, twice = truth[rows] == "birch", copy.copy(model)
    for part in rows[new], rows[~new]:
        twice = pickle.loads(pickle.dumps(twice.update(X[part], truth[part])))
    assert_allclose(twice.predict_proba(X), once.predict_proba(X), atol=1e-3)
    assert_allclose(once.predict_proba(X).sum(axis=1), 1)


def test_labels_of_a_new_class_may_come_with_fit():
    X, y, X_target, truth = sensors()
    labels = {"X_target_labeled": X_target[:20], "y_target_labeled": truth[:20]}
    assert fit(X, y, X_target, **labels).score(X_target, truth) > 0.9


@pytest.mark.parametrize("label", [0, "other"])
def test_the_unknown_label_is_of_the_labels_type_and_no_class(label):
    with pytest.raises(ValueError, match="unknown_label must be a number and no class"):
        fit(*make_shift(random_state=0)[:3], label)

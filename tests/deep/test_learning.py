"""A base classifier's guidance, and the warning about a network that has learned nothing."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from torch import nn, tensor
from torch.utils.data import TensorDataset

import skda
from skda.datasets import make_shift
from skda.deep import Objective
from tests.support import DEEP, REGRESSORS, TINY, blobs, each, only, tones

_estimator = each(DEEP[1:])
Xs, ys, Xt, yt = blobs()
NAMES = np.array(["ant", "bee", "cat"])


class Knowing(ClassifierMixin, BaseEstimator):
    """It knows what the source cannot show: the class of each of a target's own columns."""

    def __init__(self, turn=0):
        self.turn = turn

    def fit(self, X, y, X_target):
        self.model_ = LogisticRegression().fit(X[:, :6], y)
        self.classes_ = self.model_.classes_
        return self

    def predict(self, X):
        best = self.model_.predict_proba(X[:, 6:]).argmax(axis=1)
        return self.classes_[(best + self.turn) % 3]


@pytest.mark.parametrize("turn", [0, 1])
def test_a_base_classifier_guides_the_first_third(estimator, turn):
    source, target = np.c_[Xs, 0 * Xs], np.c_[0 * Xt, Xt]
    estimator.set_params(base_classifier=Knowing(), base_classifier__turn=turn, fallback=False)
    estimator.set_params(max_steps=60, target_shares="source").fit(source, NAMES[ys], target)
    assert estimator.score(target, NAMES[(yt + turn) % 3]) > 0.9
    starts = [0, *estimator.history_[:-1, "step"]]
    assert ["taught" in row for row in estimator.history_] == [start < 20 for start in starts]
    assert not hasattr(estimator.base_classifier, "model_")


def test_the_weight_of_its_labels_falls_from_one_to_zero():
    class Idle(Objective):
        def plan(self, n_steps):
            return [1] * n_steps

        def needs_target(self, round_index):
            return False

        def forward(self, out, batch):
            assert len(out.scores) == len(batch.X) == batch.n_labeled
            return self.supervised_loss(out, batch) * 0

    params = TINY | {"base_classifier": LogisticRegression(), "max_steps": 12}
    history = skda.DeepAdaptClassifier(Idle(), **params).fit(Xs, ys, Xt).history_
    weights = [row["train_loss"] / row.get("taught", 1) for row in history]
    assert weights == pytest.approx([1, 0.75, 0.5, 0.25] + 8 * [0])


def test_by_default_rows_have_no_base_classifier():
    default = skda.DTNClassifier(**TINY).fit(Xs, ys, Xt)
    none = skda.DTNClassifier(base_classifier=None, **TINY).fit(Xs, ys, Xt)
    assert default.params_["base_classifier"] is None
    assert_array_equal(default.predict_proba(Xt), none.predict_proba(Xt))


@pytest.mark.parametrize(
    "convert",
    [
        sparse.csr_matrix,
        lambda X: np.tile(X, 6).reshape(-1, 1, 6, 6),
        lambda X: TensorDataset(tensor(X)),
    ],
    ids=["sparse", "images", "Dataset"],
)
@pytest.mark.parametrize("teacher", [LogisticRegression(), skda.SourceOnlyClassifier(**TINY)])
def test_a_base_classifier_gets_any_kind_of_rows(convert, teacher):
    model = skda.DSANClassifier(base_classifier=teacher, **TINY).fit(convert(Xs), ys, convert(Xt))
    assert "taught" in model.history_[0] and model.score(convert(Xt), yt) > 0.9


def test_a_base_classifier_is_tuned_and_checked():
    model = skda.DSANClassifier(base_classifier=LogisticRegression(), **TINY)
    search = GridSearchCV(model, {"base_classifier__C": [0.1, 1]}, cv=2, error_score="raise")
    assert search.fit(Xs, ys, X_target=Xt).best_score_ > 0.9
    with pytest.raises(ValueError, match="base_classifier must be an instance of a classifier"):
        model.set_params(base_classifier=LogisticRegression).fit(Xs, ys, Xt)
    with pytest.raises(ValueError, match="base_classifier's predictions.*continuous"):
        model.set_params(base_classifier=skda.RobustRidgeRegressor()).fit(Xs, ys, Xt)


@pytest.mark.parametrize(
    "kind", [skda.SourceOnlyClassifier, skda.DTNClassifier, skda.SourceOnlyRegressor]
)
def test_signals_in_volts_are_named_and_standardising_mends_them(kind):
    X = 1e-6 * Xs.reshape(-1, 2, 3)
    model = kind(module=nn.Sequential(nn.Flatten(), nn.Linear(6, 16), nn.Tanh()), **TINY)
    with pytest.warns(ConvergenceWarning, match="near chance.*lr=0.02.*standardize=True"):
        model.fit(X, ys, X)
    with warnings.catch_warnings(action="error", category=ConvergenceWarning):
        assert model.set_params(standardize=True).fit(X, ys, X).score(X, ys) > 0.9


def test_a_rate_that_kills_every_unit_is_named():
    X, y = tones()
    model = skda.DSANClassifier(**TINY | {"lr": 30.0, "activation": "relu", "fallback": False})
    with pytest.warns(ConvergenceWarning, match="lr=30") as caught:
        model.fit(X, y, X)
    assert "standardize" not in str(caught[0].message)


@only(DEEP[:3] + REGRESSORS[3:5])
@pytest.mark.parametrize("kind", ["apart", "overlapping", "rare", "weighted"])
def test_sound_fits_are_quiet(estimator, kind):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((2000, 4))
    y = X[:, 0] + (0.1 if kind == "apart" else 1.5) * rng.standard_normal(2000)
    is_classifier = hasattr(estimator, "class_weight")
    if is_classifier:
        y = y > (3.0 if kind in ("rare", "weighted") else 0.0)
        estimator.set_params(class_weight="balanced" if kind == "weighted" else None)
    with warnings.catch_warnings(action="error", category=ConvergenceWarning):
        estimator.set_params(max_steps=150, batch_size=200).fit(X, y, X[:500] + 0.2)


def test_a_fit_for_other_shares_or_many_classes_is_quiet():
    X, y, X_target, _ = make_shift(n_classes=40, n_features=60, n_source=1200, random_state=0)
    with warnings.catch_warnings(action="error", category=ConvergenceWarning):
        model = skda.DTNClassifier(**TINY | {"max_steps": 100}).fit(X, y, X_target)
        clone(model).set_params(target_shares=[100, 1, 1]).fit(Xs, ys, Xt)

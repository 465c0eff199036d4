"""Targets with other class proportions, and the fall back towards the unadapted network."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from torch import nn
from torch.nn import functional as F

import skda
from skda.deep import Objective
from skda.deep._estimators import _classifier
from skda.deep.objectives._source_free import SourceFreeObjective
from tests.deep.test_deployment import signals, tokens
from tests.support import DEEP, TINY, blobs, each

_estimator = each(DEEP[1:])
Xs, ys, Xt, yt = blobs(90, 150)


def skewed(X, y):
    """Four fifths are of the last class."""
    rows = (y == 2) | (np.arange(len(y)) < len(y) // 8)
    return X[rows], y[rows]


def test_every_method_follows_the_estimated_shares(estimator):
    X, y = skewed(Xt, yt)
    estimator.fit(Xs, ys, X_target=X)
    assert_allclose(estimator.target_shares_, np.bincount(y) / len(y), atol=0.05)
    assert estimator.score(X, y) > 0.95
    estimator.set_params(target_shares="source").fit(Xs, ys, X_target=X)
    assert_allclose(estimator.target_shares_, 1 / 3)
    # Two methods insist on those wrong proportions, so their fallback is right to step in.
    insists = isinstance(estimator, skda.DeepJDOTClassifier | skda.MeanTeacherClassifier)
    assert estimator.adaptation_ == 1 or insists


KINDS = {
    "vectors": (None, (Xs, ys), (Xt, yt)),
    "signals": (None, signals(150, 1, 0), signals(150, 1, 1)),
    "images": (None, *((np.tile(X, 6).reshape(-1, 1, 6, 6), y) for X, y in [(Xs, ys), (Xt, yt)])),
    "tokens": (nn.EmbeddingBag(50, 8), tokens(0), tokens(1)),
}


@pytest.mark.parametrize("kind", KINDS)
def test_fit_and_adapt_estimate_the_shares_of_any_input(kind):
    module, source, target = KINDS[kind]
    (X, y), params = skewed(*target), TINY | {"module": module, "lr": 0.1 if module else 0.02}
    shipped = pickle.loads(pickle.dumps(skda.SourceOnlyClassifier(**params).fit(*source)))
    for model in skda.DTNClassifier(**params).fit(*source, X), shipped.adapt(X):
        assert_allclose(model.target_shares_, np.bincount(y) / len(y), atol=0.1)
        assert model.score(X, y) > 0.9
    assert_allclose(shipped.adapt(X, target_shares="source").target_shares_, 1 / 3)


def test_the_next_target_does_not_inherit_the_shares():
    model = skda.DTNClassifier(target_shares={0: 0, 1: 1, 2: 1}, **TINY)
    with pytest.warns(UserWarning, match="target_shares is 0"):
        model.fit(Xs, ys, X_target=Xt[yt > 0])
    assert model.score(Xt, yt) < 0.7 and model.adapt(Xt).score(Xt, yt) == 1


def test_an_unknown_word_for_the_shares_is_refused():
    model = skda.DANClassifier(**TINY).fit(Xs, ys, X_target=Xt)
    with pytest.raises(ValueError, match="target_shares must be"):
        model.adapt(Xt, target_shares="equal")
    with pytest.raises(ValueError, match="target_shares must be"):
        clone(model).set_params(target_shares="equal").fit(Xs, ys, X_target=Xt)


class Misled(Objective):
    """Teaches the wrong name for every cluster."""

    def forward(self, out, batch):
        return F.cross_entropy(out.scores[: batch.n_labeled], (batch.y + 1) % 3)


def test_a_fit_that_settles_on_the_wrong_clusters_falls_back():
    model = skda.DeepAdaptClassifier(Misled(), **TINY)
    assert model.fit(Xs, ys, X_target=Xt).score(Xt, yt) < 0.1
    model.set_params(fallback=True).fit(Xs, ys, X_target=Xt)
    assert model.adaptation_ <= 0.5 and model.score(Xt, yt) > 0.95


def test_adapt_falls_back_too(monkeypatch):
    class Collapsing(SourceFreeObjective):
        def forward(self, out, batch):
            return -out.scores.log_softmax(1)[:, 0].mean()

    monkeypatch.setattr(_classifier, "SourceFreeObjective", Collapsing)
    model = skda.SourceOnlyClassifier(**TINY).fit(Xs, ys).set_params(lr=0.5)
    assert model.set_params(fallback=False).adapt(Xt).score(Xt, yt) < 0.7
    adapted = model.set_params(fallback="auto").adapt(Xt)
    assert adapted.adaptation_ < 1 and adapted.score(Xt, yt) > 0.95

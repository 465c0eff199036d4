"""Falling back is whole, is said, and can be turned off alone."""

import copy
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from skorch.callbacks import Callback

import skda
from skda.datasets import make_shift
from tests.support import TINY, Matching, blobs

rng = np.random.default_rng(0)
X, X_TARGET = rng.standard_normal((400, 4)), 0.3 + rng.standard_normal((300, 4))
Y = 1 * (X[:, 0] + 1.5 * rng.standard_normal(400) > 0)


def quietly(work, *args):
    with warnings.catch_warnings(action="error", category=skda.FallbackWarning):
        return work(*args)


@pytest.mark.parametrize("lam", [0, 1000])
def test_where_classes_overlap_it_warns_and_is_the_unadapted_network(lam):
    with pytest.warns(
        skda.FallbackWarning, match="kept 0%.*fallback=False gives the method itself"
    ):
        model = skda.DTNClassifier(lam=lam, **TINY).fit(X, Y, X_TARGET)
    plain = skda.SourceOnlyClassifier(**TINY).fit(X, Y, X_TARGET)
    assert model.adaptation_ == 0
    assert_array_equal(model.transform(X_TARGET), plain.transform(X_TARGET))


def test_the_shares_and_the_fallback_are_separate():
    with pytest.warns(skda.FallbackWarning):
        skda.DTNClassifier(target_shares="source", **TINY).fit(X, Y, X_TARGET)
    Xs, ys, Xt, yt = make_shift("shares", n_classes=2, random_state=0)
    model = quietly(skda.DTNClassifier(fallback=False, **TINY).fit, Xs, ys, Xt)
    assert model.adaptation_ == 1
    assert_allclose(model.target_shares_, np.bincount(yt) / len(yt), atol=0.1)


@pytest.mark.parametrize(
    "model",
    [
        skda.DTNClassifier(fallback=False, **TINY),
        skda.DSANClassifier(preset="paper", **TINY),
        skda.DeepAdaptClassifier(Matching(), **TINY),
    ],
)
def test_the_method_itself_runs_and_falls_back_only_if_asked(model):
    plain = skda.SourceOnlyClassifier(**TINY).fit(X, Y, X_TARGET)
    assert quietly(model.fit, X, Y, X_TARGET).adaptation_ == 1
    assert model.params_["fallback"] is False
    assert not np.allclose(model.transform(X_TARGET), plain.transform(X_TARGET), atol=1e-3)
    with pytest.warns(skda.FallbackWarning):
        assert (
            type(model)(**model.params_ | {"fallback": True}).fit(X, Y, X_TARGET).adaptation_ == 0
        )


def test_adapt_follows_the_same_parameter():
    with pytest.warns(skda.FallbackWarning):
        assert skda.SourceOnlyClassifier(**TINY).fit(X, Y).adapt(X_TARGET).adaptation_ == 0
    model = skda.SourceOnlyClassifier(fallback=False, **TINY).fit(X, Y)
    assert quietly(model.adapt, X_TARGET).adaptation_ == 1


def test_it_is_quiet_where_classes_are_apart():
    assert quietly(skda.DTNClassifier(**TINY).fit, *blobs()[:3]).adaptation_ == 1


def test_without_the_fallback_the_probabilities_are_the_trained_networks_own():
    class Last(Callback):
        def on_train_end(self, net, **kwargs):
            self.weights = copy.deepcopy(net.module_.state_dict())

    def is_as_trained(**params):
        model = skda.DTNClassifier(callbacks=[Last()], **TINY, **params).fit(*blobs()[:3])
        trained = model.callbacks[0].weights
        return all(v.equal(trained[k].cpu()) for k, v in model.net_.module_.state_dict().items())

    for shares in None, [1, 2, 3]:
        assert is_as_trained(fallback=False, target_shares=shares)
    assert not is_as_trained(target_shares=[1, 2, 3])
    sure, calibrated = (
        skda.DTNClassifier(fallback=value, **TINY).fit(X, Y, X_TARGET).predict_proba(X_TARGET)
        for value in (False, True)
    )
    assert sure.max(axis=1).mean() > calibrated.max(axis=1).mean() + 0.05

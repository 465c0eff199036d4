"""Signals, tokens, class shares, adapting with no source, and export."""

import pickle
import warnings

import numpy as np
import onnxruntime
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn.base import clone, is_regressor
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
from torch import nn

import skda
from skda._core.hardware import uploaded
from skda.datasets import make_shift
from tests.support import DEEP, TINY, blobs, each

_estimator = each(DEEP[1:3])
Xs, ys, Xt, yt = blobs()


def signals(n, gains, seed):
    """The class is which channel is loud."""
    rng, y = np.random.default_rng(seed), np.arange(n) % 3
    return rng.standard_normal((n, 3, 37)) * ((1 + 2 * np.eye(3)[y]) * gains)[..., None], y


def tokens(seed):
    rng, y = np.random.default_rng(seed), np.arange(90) % 3
    return np.c_[rng.integers(3, 50, (90, 3)), y, y], y


def test_signals_get_a_network_and_a_scaler_by_channel(estimator):
    (X, y), (X_target, truth) = signals(150, 1, 0), signals(120, [100, 1, 0.01], 1)
    model = skda.make_pipeline(skda.DomainScaler(), estimator).fit(X, y, X_target=X_target + 5)
    assert model.score(X_target + 5, truth) > 0.95
    scaled = model[0].transform(X_target + 5)
    assert_allclose([scaled.mean((0, 2)), scaled.std((0, 2))], [[0] * 3, [1] * 3], atol=1e-9)


@pytest.mark.parametrize("length", [1, 2, 5, 1001])
def test_signals_of_any_length(length):
    X = np.random.default_rng(0).standard_normal((12, 2, length))
    assert skda.DTNClassifier(**TINY | {"max_steps": 2}).fit(X, ys[:12], X).predict(
        X[:1]
    ).shape == (1,)


class Checked(nn.EmbeddingBag):
    def forward(self, X):
        assert set(X.flatten().tolist()) <= set(range(50))
        return super().forward(X.long())


@pytest.mark.parametrize(
    "module, convert",
    [
        (nn.EmbeddingBag(50, 8), np.asarray),
        (nn.EmbeddingBag(50, 8), lambda X: torch.utils.data.TensorDataset(torch.tensor(X).int())),
        (Checked(50, 8), np.uint8),
        (Checked(50, 8), np.float64),
    ],
)
def test_tokens_stay_as_they_are(estimator, module, convert):
    (X, y), (X_target, truth) = tokens(0), tokens(1)
    estimator.set_params(module=module, lr=0.1).fit(convert(X), y, X_target=convert(X_target))
    assert estimator.adapt(convert(X_target)).score(convert(X_target), truth) > 0.95


def test_integer_counts_still_reach_a_dense_module_as_floats():
    model = skda.DTNClassifier(module=nn.Linear(6, 9), **TINY)
    X, X_target = (np.round(10 * A) for A in (Xs, Xt))
    expected = clone(model).fit(X, ys, X_target).predict_proba(X_target)
    assert_array_equal(
        model.fit(X.astype(int), ys, X_target.astype(int)).predict_proba(X_target), expected
    )


def test_advice_for_a_recurrent_module_and_for_bad_tokens():
    X, y = signals(30, 1, 0)
    with pytest.raises(ValueError, match=r"returned a tuple.*\[0\]\[:, -1\]"):
        skda.DTNClassifier(module=nn.LSTM(37, 4, batch_first=True)).fit(X, y, X)
    model = skda.DTNClassifier(module=nn.EmbeddingBag(50, 8), **TINY).fit(*tokens(0), tokens(1)[0])
    with pytest.raises(ValueError, match="holds fractions"):
        model.predict(tokens(1)[0] + 0.5)


def overlapping(n, share, seed):
    rng = np.random.default_rng(seed)
    y = (rng.random(n) < share).astype(int)
    return rng.standard_normal((n, 4)) + 0.8 * y[:, None], y


def test_other_shares_do_no_harm_and_known_ones_are_met(estimator):
    (X, y), (X_target, truth) = overlapping(600, 0.5, 0), overlapping(600, 0.9, 1)
    model = type(estimator)(max_steps=200, random_state=0)
    plain = LogisticRegression().fit(X, y).score(X_target, truth)
    P = model.fit(X, y, X_target).predict_proba(X_target)
    assert model.score(X_target, truth) > plain - 0.02
    assert P.max(axis=1).mean() < model.score(X_target, truth) + 0.05
    model.set_params(target_shares={0: 1, 1: 9}).fit(X, y, X_target)
    assert model.predict_proba(X_target)[:, 1].mean() == pytest.approx(0.9, abs=1e-3)
    assert model.score(X_target, truth) > 0.9
    with pytest.raises(ValueError, match="target_shares"):
        model.set_params(target_shares="equal").fit(X, y, X_target)


def test_adapt_needs_only_the_saved_model_and_follows_a_drift():
    def moons(turn):
        return make_shift("moons", strength=turn, random_state=0)

    X, y = moons(0)[:2]
    first = pickle.loads(pickle.dumps(skda.SourceOnlyClassifier(random_state=0).fit(X, y)))
    before, model = first.predict_proba(X), first
    for turn in 0.5, 1, 1.5:
        model = model.adapt(moons(turn)[2])
    assert model.score(*moons(1.5)[2:]) > first.score(*moons(1.5)[2:]) + 0.15
    assert_array_equal(first.predict_proba(X), before)
    assert type(model) is type(first) and "entropy" in model.history_[-1]


def test_adapt_goes_through_a_pipeline(estimator):
    model = skda.make_pipeline(StandardScaler(), skda.DomainScaler(), estimator).fit(
        Xs, ys, X_target=Xt
    )
    new = 5 * Xt[::-1] + [90, 90, 90, -90, -90, -90]
    adapted = model.adapt(new, target_shares=[1, 1, 1])
    assert adapted.score(new, yt[::-1]) == model.score(Xt, yt) == 1 > model.score(new, yt[::-1])
    adapted.fit(Xs[:30] + 1000, ys[:30], X_target=Xt + 1000)
    assert model.score(Xt, yt) == 1
    assert not hasattr(skda.make_pipeline(skda.TCA(), LogisticRegression()), "adapt")


def test_bad_rows_for_adapt(estimator):
    with pytest.raises(NotFittedError):
        estimator.adapt(Xt)
    estimator.fit(Xs, ys, X_target=Xt)
    for rows, message in (Xt[:3], "X_target has 3 row"), (Xt[:, 1:], "X_target.*5 features"):
        with pytest.raises(ValueError, match=message):
            estimator.adapt(rows)


EXPORTS = {
    "vectors": (skda.DTNClassifier(**TINY), 30 * Xs + 1000),
    "signals": (skda.DSANClassifier(**TINY), 9 * signals(60, 1, 0)[0] + 3),
    "images": (skda.DTNClassifier(**TINY), np.tile(Xs + 4, 6).reshape(-1, 1, 6, 6)),
    "tokens": (
        skda.DTNClassifier(module=nn.Sequential(nn.Embedding(50, 4), nn.Flatten()), **TINY),
        tokens(0)[0][:60],
    ),
    "values": (skda.DANNRegressor(**TINY), 30 * Xs + 1000),
}


@pytest.mark.slow
@pytest.mark.parametrize("kind", EXPORTS)
def test_the_exported_module_agrees_from_raw_rows(kind, tmp_path):
    model, X = EXPORTS[kind]
    X = X if kind == "tokens" else X.astype(np.float32)
    model = clone(model).fit(X, 100 * ys + 7, X_target=X[::2])
    with warnings.catch_warnings(action="ignore"):
        shapes = [{0: torch.export.Dim("rows")}]
        program = torch.export.export(
            model.to_torch(), (torch.tensor(X[:5]),), dynamic_shapes=shapes
        )
        torch.onnx.export(program, f=tmp_path / "model.onnx", dynamo=True, verbose=False)
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    for scores in (
        program.module()(torch.tensor(X)).detach().numpy(),
        *session.run(None, {session.get_inputs()[0].name: X}),
    ):
        if is_regressor(model):
            assert_allclose(scores[:, 0], model.predict(X), atol=1e-3)
        else:
            assert_allclose(softmax(scores, axis=1), model.predict_proba(X), atol=1e-4)


def test_another_default_device_changes_nothing(estimator):
    expected = clone(estimator).set_params(device="cpu").fit(Xs, ys, Xt).predict_proba(Xt)
    with torch.device("meta"):
        found = estimator.set_params(device="cpu").fit(Xs, ys, Xt).predict_proba(Xt)
    assert_array_equal(found, expected)


def test_an_uploaded_copy_follows_a_change_that_keeps_every_sum():
    layer, elsewhere = torch.nn.Linear(2, 2), torch.device("meta")
    with torch.no_grad():
        layer.bias.copy_(torch.tensor([1.0, -1.0]))
        first = uploaded(layer, elsewhere)
        assert uploaded(layer, elsewhere) is first
        layer.bias.neg_()
    assert uploaded(layer, elsewhere) is not first

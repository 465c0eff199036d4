"""What a user has set in torch, and what a user's own code is handed."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F

import skda
from skda._core.hardware import uses_bfloat16
from skda.deep import Objective
from skda.deep._networks._dense import Dense
from tests.support import TINY, blobs

XS, YS, XT, YT = blobs()

SETTINGS = """
import torch
from skda._core.hardware import own_defaults
b = torch.backends
parts = b.cuda.matmul, b.cudnn.conv, b.cudnn.rnn
for setting in [
    "pass",
    "torch.set_float32_matmul_precision('high')",
    "b.cudnn.conv.fp32_precision = 'ieee'",
    "torch.set_float32_matmul_precision('highest'); b.cuda.matmul.fp32_precision = 'tf32'",
    "b.cuda.matmul.fp32_precision = b.cudnn.conv.fp32_precision = 'none'",
    "b.fp32_precision = 'tf32'",
]:
    exec(setting)
    before = [part.fp32_precision for part in parts]
    with own_defaults(torch.device("cuda")):
        assert "tf32" not in [part.fp32_precision for part in parts], setting
        assert not b.cuda.matmul.allow_tf32, setting
    assert [part.fp32_precision for part in parts] == before, setting
    assert "high')" not in setting or torch.get_float32_matmul_precision() == "high"
b.fp32_precision = "ieee"
assert b.cuda.matmul.fp32_precision == "ieee"
"""


def test_float32_is_exact_whatever_was_set_and_the_setting_comes_back():
    # torch cannot be put back to "never set", so this has a process of its own.
    subprocess.run([sys.executable, "-c", SETTINGS], check=True)


def test_a_users_objective_runs_in_float32_outside_autocast():
    class Own(Objective):
        def forward(self, out, batch):
            assert not torch.is_autocast_enabled(batch.X.device.type)
            assert (out.features @ out.layers[0].T).dtype == torch.float32
            risk = out.features.mean(1).sigmoid()
            return self.supervised_loss(out, batch) + F.binary_cross_entropy(risk, 0 * risk) / 10

    model = skda.DeepAdaptClassifier(Own(), **TINY | {"precision": "bfloat16"})
    assert model.fit(XS, YS, X_target=XT).score(XT, YT) > 0.9


def test_recurrent_layers_on_a_gpu_stay_in_float32():
    gpu, network = torch.device("cuda"), nn.Sequential(nn.GRU(2, 2))
    assert not uses_bfloat16("bfloat16", network, gpu)
    assert uses_bfloat16("bfloat16", nn.Linear(2, 2), gpu)


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32, torch.float64])
@pytest.mark.parametrize("kind", [skda.SourceOnlyClassifier, skda.SourceOnlyRegressor])
def test_an_exported_module_takes_any_type(kind, dtype):
    module, rows = kind(**TINY).fit(XS, YS).to_torch(), torch.tensor(XT)
    expected = module(rows).detach()
    found = module.to(dtype)(rows.to(dtype)).detach()
    assert found.dtype == dtype and np.allclose(found, expected, atol=0.05)


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@pytest.mark.parametrize(
    "context", [lambda: torch.autocast("cpu"), torch.no_grad, torch.inference_mode]
)
def test_a_users_context_changes_no_fit(context, precision):
    def probabilities():
        model = skda.DTNClassifier(**TINY | {"precision": precision, "device": "cpu"})
        return model.fit(XS, YS, XT).adapt(XT).predict_proba(XT)

    with context():
        found = probabilities()
    assert np.array_equal(found, probabilities())


@pytest.mark.parametrize("shape", [(1, 1, 1), (7, 5, 3), (200, 300, 100)])
def test_products_by_convolution_are_those_of_a_linear_layer(shape, monkeypatch):
    monkeypatch.setattr("skda.deep._networks._dense.has_slow_products", lambda: True)
    n_rows, n_in, n_out = shape
    torch.manual_seed(0)
    layer, X = Dense(n_in, n_out), torch.randn(n_rows, n_in, requires_grad=True)
    found, expected = layer(X), F.linear(X, layer.weight, layer.bias)
    assert type(found.grad_fn) is not type(expected.grad_fn)
    gradients = (
        torch.autograd.grad(out.sin().sum(), [X, *layer.parameters()]) for out in (found, expected)
    )
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    "change",
    [
        lambda layer: layer.weight.detach()[7, 3].add_(5),
        lambda layer: layer.weight.data.mul_(2),
        lambda layer: layer.bias.detach().numpy().fill(1),
        lambda layer: setattr(layer, "bias", nn.Parameter(layer.bias + 1)),
    ],
)
def test_predict_copies_the_weights_once_and_follows_a_change(change, monkeypatch):
    model = skda.SourceOnlyClassifier(**TINY | {"hidden_layer_sizes": 500}).fit(XS, YS)
    before = model.transform(XT)
    with monkeypatch.context() as patch:
        patch.setattr("skda._core.hardware.copy", None)
        assert np.array_equal(model.transform(XT), before)
    change(model.net_.module_.features.hidden1[0])
    expected = model.to_torch()[:-1](torch.tensor(XT)).detach()
    assert np.allclose(model.transform(XT), expected, atol=1e-5)
    assert not np.allclose(before, expected, atol=1e-3)

import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone
from skorch.callbacks import Callback, LRScheduler

import skda
from tests.deep.test_replay import NETWORKS, Waiting
from tests.support import DEEP, TINY, blobs, each, only, output

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")

_estimator = each(DEEP)
Xs, ys, Xt, yt = blobs()


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_matrix], ids=["resident", "streamed"])
def test_float32_agrees_with_the_cpu(estimator, container):
    cpu, gpu = (
        clone(estimator).set_params(device=device).fit(container(Xs), ys, container(Xt))
        for device in ("cpu", "cuda")
    )
    assert_allclose(gpu.predict_proba(Xt), cpu.predict_proba(Xt), atol=0.02)


class ForbidSyncs(Callback):
    def on_batch_begin(self, net, batch, **kwargs):
        assert batch.X.is_cuda
        torch.cuda.set_sync_debug_mode("error")

    def on_batch_end(self, net, **kwargs):
        torch.cuda.set_sync_debug_mode("default")


# DeepJDOT solves its transport plan on the host.
@only([e for e in DEEP if not isinstance(e, skda.DeepJDOTClassifier)])
def test_mixed_precision_steps_never_wait_for_the_gpu(estimator):
    estimator.set_params(precision="auto", input_dropout=0.1, callbacks=[ForbidSyncs()])
    try:
        assert estimator.fit(Xs, ys, X_target=Xt).score(Xt, yt) > 0.9
    finally:
        torch.cuda.set_sync_debug_mode("default")


def test_a_model_from_the_gpu_predicts_without_one(estimator):
    estimator.set_params(device="cuda").fit(Xs, ys, X_target=Xt)
    script = (
        "import pickle, sys, numpy, torch; assert not torch.cuda.is_available();"
        "model, X, expected = pickle.load(sys.stdin.buffer);"
        "numpy.testing.assert_allclose(model.predict_proba(X), expected, atol=1e-6)"
    )
    subprocess.run(
        [sys.executable, "-c", script],
        input=pickle.dumps((estimator, Xt, estimator.predict_proba(Xt))),
        env=os.environ | {"CUDA_VISIBLE_DEVICES": ""},
        check=True,
    )


def test_no_tensor_of_the_gpu_is_saved():
    module, scheduler = torch.nn.Linear(6, 8).cuda(), LRScheduler("StepLR", step_size=5)
    model = clone(DEEP[2]).set_params(module=module, callbacks=[scheduler], device="cuda")
    model.fit(Xs, ys, X_target=Xt).predict(Xt)
    loaded = pickle.loads(pickle.dumps(model.adapt(Xt)))
    assert module.weight.is_cuda and not loaded.module.weight.is_cuda
    assert loaded.callbacks[0].lr_scheduler_ is None and loaded.score(Xt, yt) > 0.9


def test_the_gpu_as_default_device(estimator):
    with torch.device("cuda"):
        assert estimator.fit(Xs, ys, X_target=Xt).score(Xt, yt) > 0.9


def test_prediction_uploads_the_network_once_as_float32_and_without_tf32():
    model, seen = clone(DEEP[0]).set_params(device="cuda").fit(Xs, ys), []
    model.net_.module_.head.register_forward_hook(
        lambda layer, *_: seen.append((layer, layer.weight.dtype, torch.backends.cudnn.allow_tf32))
    )
    before, _ = model.predict_proba(Xt), model.predict(Xt)
    assert seen[0] == seen[1] and seen[0][1:] == (torch.float32, False)
    with torch.no_grad():
        model.net_.module_.head.weight *= 2
    assert not np.allclose(model.predict_proba(Xt), before)


@only(NETWORKS)
def test_replayed_steps_equal_called_ones(estimator):
    estimator.set_params(device="cuda", input_dropout=0.2)
    replayed, called = (
        clone(estimator).set_params(cuda_graph=value).fit(Xs, ys, Xt) for value in ("auto", False)
    )
    assert replayed.params_["cuda_graph"] is True
    assert_allclose(output(replayed, Xt), output(called, Xt), atol=1e-4)


def test_after_a_failed_capture_the_fit_and_torchs_generator_go_on():
    model = skda.DeepAdaptClassifier(Waiting(), cuda_graph=True, **TINY | {"max_steps": 80})
    with pytest.warns(UserWarning, match="could not be captured"):
        assert model.fit(Xs, ys, Xt).score(Xt, yt) > 0.9
    assert torch.rand(3, device="cuda").isfinite().all()
    assert clone(DEEP[1]).fit(Xs, ys, Xt).params_["cuda_graph"] is True

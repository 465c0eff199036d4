"""Replayed steps give the weights of called ones, bit for bit. An imitation stands in for CUDA."""

import gc
import math
import warnings
import weakref
from unittest.mock import MagicMock

import numpy as np
import pytest
import torch
from scipy import sparse
from sklearn.base import clone, is_regressor
from sklearn.linear_model import LogisticRegression
from skorch import callbacks as stock
from torch import nn

import skda
from skda.deep import Objective
from skda.deep._training import _replay, _rounds
from tests.deep.test_training import Interrupt, extractor
from tests.support import DEEP, REGRESSORS, TINY, Matching, blobs, each, only, tones

CPU = TINY | {"device": "cpu"}
CLASSIFIERS = [e for e in DEEP[:-1] if not isinstance(e, skda.DeepJDOTClassifier)]
NETWORKS = CLASSIFIERS + [e for e in REGRESSORS[:-1] if hasattr(e, "to_torch")]
_estimator = each(NETWORKS)

Xs, ys, Xt, yt = blobs()
NOISY = {"input_dropout": 0.2, "input_noise": 0.1}
KINDS = {
    "vectors": (NOISY, (Xs, ys, Xt, yt)),
    "signals": (NOISY | {"input_warp": 0.5}, (*tones(40, 0), *tones(30, 1))),
    "images": (
        {"input_warp": 0.25, "precision": "bfloat16"},
        [np.tile(A, 6).reshape(-1, 1, 6, 6) if A.ndim == 2 else A for A in (Xs, ys, Xt, yt)],
    ),
}


def assert_same(replayed, called):
    assert replayed.params_["cuda_graph"] is True and called.params_["cuda_graph"] is False
    found, expected = (model.net_.module_.state_dict() for model in (replayed, called))
    assert [name for name in expected if not torch.equal(found[name], expected[name])] == []
    assert replayed.history_[:, "train_loss"] == called.history_[:, "train_loss"]


def both(model, *args, graph="auto", **kwargs):
    """The model fitted with a graph, and without."""
    with warnings.catch_warnings(action="error", category=UserWarning):
        warnings.simplefilter("ignore", skda.FallbackWarning)
        warnings.filterwarnings("ignore", ".*near chance")
        return [
            clone(model).set_params(device="cpu", cuda_graph=value).fit(*args, **kwargs)
            for value in (graph, False)
        ]


@pytest.mark.parametrize("kind", KINDS)
def test_every_objective_with_labelled_target_rows(estimator, kind, graphs):
    params, (X, y, X_target, y_target) = KINDS[kind]
    labeled = {"X_target_labeled": X_target[:5], "y_target_labeled": y_target[:5]}
    estimator.set_params(max_steps=24, batch_size=16, **params)
    weight = None if is_regressor(estimator) else 1 + np.arange(len(y)) % 3
    assert_same(*both(estimator, X, y, X_target, sample_weight=weight, **labeled))
    assert graphs.n_replays >= 20


@pytest.mark.parametrize("kind", [skda.DTNClassifier, skda.DSANClassifier])
@pytest.mark.parametrize(
    "params",
    [
        {"preset": "paper"},
        {"optimizer": "plain_sgd"},
        {"optimizer": torch.optim.Adam},
        {"class_weight": {0: 1, 1: 3, 2: 1}},
        {"base_classifier": LogisticRegression()},
    ],
    ids=lambda params: next(iter(params)),
)
def test_other_settings(kind, params, graphs):
    assert_same(*both(kind(**TINY | params), Xs, ys, Xt))


def test_long_signals_and_adapting_with_no_source(graphs):
    X, y = tones(30)
    X = np.tile(X, 3)
    models = both(skda.SourceOnlyClassifier(**TINY | {"max_steps": 20}), X, y)
    assert_same(*models)
    before = graphs.n_replays
    assert_same(*(model.adapt(1.5 * X) for model in models))
    assert graphs.n_replays > before


def test_a_resumed_fit(estimator, graphs, tmp_path):
    estimator.set_params(max_steps=100, device="cpu", **NOISY)
    called = clone(estimator).set_params(cuda_graph=False).fit(Xs, ys, Xt)
    checkpoint = stock.Checkpoint(monitor=None, dirname=tmp_path)
    resuming = [checkpoint, stock.LoadInitState(checkpoint)]
    with pytest.raises(KeyboardInterrupt):
        estimator.set_params(callbacks=[*resuming, Interrupt()]).fit(Xs, ys, Xt)
    assert graphs.n_captures == 2
    assert_same(estimator.set_params(callbacks=resuming).fit(Xs, ys, Xt), called)
    assert graphs.n_captures == len(called.history_)


@pytest.mark.parametrize("optimizer", ["sgd", "adamw"])
def test_callbacks_may_change_the_network_and_the_rate_between_rounds(optimizer, graphs):
    first = "features.hidden1.0.weight"
    callbacks = [
        stock.Freezer(first),
        stock.Unfreezer(first, at=3),
        stock.LRScheduler("ExponentialLR", gamma=0.8),
        stock.EpochScoring("accuracy"),
    ]
    params = TINY | {"optimizer": optimizer, "max_steps": 80}
    assert_same(*both(skda.DSANClassifier(callbacks=callbacks, **params), Xs, ys, Xt))
    assert graphs.n_captures == 20


def test_with_no_callbacks_there_is_one_graph_for_each_shape_of_batch(graphs):
    model = skda.DTNClassifier(fallback=False, **CPU).fit(Xs, ys, Xt)
    assert graphs.n_captures == 2 and graphs.n_replays == model.n_steps_ - 2 * 2


@pytest.mark.parametrize(
    "model",
    [
        skda.DSANClassifier(module=extractor(), adapt_layers=["1", ""], **CPU),
        skda.DeepAdaptClassifier(Matching(), **CPU | {"max_steps": 80}),
    ],
    ids=["module", "objective"],
)
def test_a_users_code_is_replayed_only_if_asked(model, graphs):
    assert clone(model).fit(Xs, ys, Xt).params_["cuda_graph"] is False
    assert graphs.n_captures == 0
    assert_same(*both(model.set_params(max_steps=80), Xs, ys, Xt, graph=True))


class Counting(Objective):
    """It breaks the rules: a graph freezes the count."""

    count = 0

    def forward(self, out, batch):
        self.count += 1
        return self.supervised_loss(out, batch) * (1 + self.count % 2)


def test_the_imitation_freezes_python_as_a_graph_does(graphs):
    model = skda.DeepAdaptClassifier(Counting(), **TINY | {"max_steps": 100})
    with pytest.raises(AssertionError, match="hidden1"):
        assert_same(*both(model, Xs, ys, Xt, graph=True))


class Waiting(Objective):
    def setup(self, problem):
        self.register_buffer("mean", torch.zeros(problem.n_features))

    def forward(self, out, batch):
        self.mean = 0.9 * self.mean + 0.1 * out.features.detach().mean(0)
        gap = (batch.split(out.features)[1].mean(0) - self.mean).square().sum()
        loss = self.supervised_loss(out, batch) + math.tanh(batch.progress) * gap
        return {"loss": loss, "is_float": loss.new_tensor(isinstance(batch.progress, float))}


def test_a_failed_capture_warns_and_loses_nothing(graphs):
    params = CPU | {"max_steps": 80, "module": extractor()}
    called = skda.DeepAdaptClassifier(Waiting(), **params).fit(Xs, ys, Xt)
    assert set(called.history_[:, "is_float"]) == {1}
    with pytest.warns(UserWarning, match="could not be captured.*would wait") as caught:
        failed = clone(called).set_params(cuda_graph=True).fit(Xs, ys, Xt)
    assert len(caught) == 1 and failed.params_["cuda_graph"] is False
    assert failed.history_[:, "train_loss"] == called.history_[:, "train_loss"]
    assert np.array_equal(failed.predict_proba(Xt), called.predict_proba(Xt))


def test_an_error_of_the_step_itself_is_not_taken_for_a_failed_capture(graphs):
    with pytest.raises(NotImplementedError, match="must define forward"):
        skda.DeepAdaptClassifier(Objective(), cuda_graph=True, **CPU).fit(Xs, ys, Xt)


@pytest.mark.parametrize(
    "model, convert, cause",
    [
        (skda.DeepJDOTClassifier(**CPU), np.asarray, "DeepJDOTObjective is not replayable"),
        (skda.DTNClassifier(**CPU), sparse.csr_matrix, "rows do not stay on the device"),
        (skda.DTNClassifier(optimizer=torch.optim.RMSprop, **CPU), np.asarray, "its optimizer"),
        (
            skda.DTNClassifier(callbacks=[stock.GradientNormClipping(1)], **CPU),
            np.asarray,
            "GradientNormClipping must see each batch",
        ),
    ],
)
def test_what_cannot_be_replayed_is_called_and_says_so_if_asked(model, convert, cause, graphs):
    rows = convert(Xs), ys, convert(Xt)
    model = clone(model).set_params(fallback=False)
    assert [fit.params_["cuda_graph"] for fit in both(model, *rows)] == [False, False]
    with pytest.warns(UserWarning, match=f"cuda_graph=True, but.*{cause}"):
        model.set_params(cuda_graph=True).fit(*rows)
    assert graphs.n_captures == 0


def test_a_cpu_has_no_graphs_and_says_nothing():
    assert (
        both(skda.DTNClassifier(**TINY), Xs, ys, Xt, graph=True)[0].params_["cuda_graph"] is False
    )


@only(DEEP[1:2])
def test_graphs_are_freed_when_the_fit_ends_with_no_help_from_the_collector(
    estimator, graphs, monkeypatch
):
    alive = weakref.WeakSet()

    def tracked(*args):
        alive.add(replay := _replay.Replay(*args))
        return replay

    monkeypatch.setattr(_rounds, "Replay", tracked)
    gc.disable()
    try:
        estimator.set_params(device="cpu").fit(Xs, ys, Xt)
    finally:
        gc.enable()
    assert graphs.n_captures and not alive


@pytest.mark.parametrize("fails", [False, True])
def test_cudas_calls_come_in_the_order_that_ran_on_a_gpu(fails, monkeypatch):
    cuda = MagicMock()
    cuda.mem_get_info.return_value = 9, 10
    cuda.stream.return_value.__exit__.return_value = False
    cuda.device.return_value.__exit__.return_value = False
    cuda.step.side_effect = RuntimeError("a wait") if fails else None
    monkeypatch.setattr(_replay, "torch", MagicMock(cuda=cuda, ones=cuda.trivial_kernel))
    monkeypatch.setattr(_replay, "_side_stream", lambda device: cuda.side)
    if fails:
        with pytest.raises(RuntimeError, match="a wait"):
            _replay._on_gpu(cuda.step, "cuda", record=True)
    else:
        assert _replay._on_gpu(cuda.step, "cuda", record=True) is cuda.CUDAGraph().replay
    names = [call[0].rpartition(".")[2] for call in cuda.mock_calls]
    order = [
        name for name in names if name.startswith(("capture", "wait", "step", "replay", "tri"))
    ]
    mending = ["capture_begin", "trivial_kernel", "capture_end"]
    ending = [*mending, "wait_stream"] if fails else ["wait_stream", "replay"]
    assert order == ["wait_stream", "capture_begin", "step", "capture_end", *ending]


def test_a_sparse_embedding_still_trains_by_sgd():
    tokens = np.c_[ys, ys]
    params = CPU | {"optimizer": "plain_sgd", "lr": 0.5}
    model = skda.SourceOnlyClassifier(module=nn.EmbeddingBag(3, 8, sparse=True), **params)
    assert model.fit(tokens, ys).score(tokens, ys) == 1

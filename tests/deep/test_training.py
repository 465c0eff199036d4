"""The shared loop: modules, history, callbacks, failures, and what a fitted model holds."""

import pickle

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from skorch import NeuralNet
from skorch.callbacks import (
    Callback,
    Checkpoint,
    EarlyStopping,
    GradientNormClipping,
    LoadInitState,
    LRScheduler,
)
from torch import nn

from skda import DSANClassifier, DTNClassifier, NoTargetWarning, SourceOnlyClassifier
from skda._core import hardware
from skda.datasets import load_shifted_digits
from skda.deep._data import _rows
from tests.support import DEEP, TINY, blobs, each

_estimator = each(DEEP)
Xs, ys, Xt, yt = blobs()


def extractor():
    return nn.Sequential(
        nn.Linear(6, 12),
        nn.BatchNorm1d(12),
        nn.ReLU(inplace=True),
        nn.Dropout(0.1),
        nn.Linear(12, 5),
    )


def test_a_users_module_is_copied_and_seeded(estimator):
    module = extractor()
    before = pickle.dumps({k: v.tolist() for k, v in module.state_dict().items()})
    estimator.set_params(module=module).fit(Xs, ys, X_target=Xt)
    assert pickle.dumps({k: v.tolist() for k, v in module.state_dict().items()}) == before
    assert estimator.transform(Xt).shape == (50, 5)
    assert estimator.score(Xt, yt) > 0.9
    again = clone(estimator).fit(Xs, ys, X_target=Xt)
    assert_array_equal(again.predict_proba(Xt), estimator.predict_proba(Xt))


@pytest.mark.parametrize(
    "module, message",
    [
        (nn.Linear(3, 2), r"module cannot take a batch of shape \(2, 6\)"),
        (nn.Unflatten(1, (2, 3)), r"module must map.*\(2, 2, 3\)"),
        (nn.Linear, "module.*in_features"),
        (nn.functional.relu, "module must be"),
    ],
)
def test_unsuitable_modules(module, message):
    with pytest.raises(ValueError, match=message):
        DTNClassifier(module=module).fit(Xs, ys, X_target=Xt)


def test_lmmd_adds_up_over_the_adapted_layers():
    module = extractor()

    def first_lmmd(layers):
        model = DSANClassifier(module=module, adapt_layers=layers, **TINY | {"max_steps": 1})
        return model.fit(Xs, ys, X_target=Xt).history_[0, "lmmd"]

    assert first_lmmd(["1", ""]) == pytest.approx(first_lmmd("1") + first_lmmd(None))
    assert first_lmmd("1") != first_lmmd("2")
    with pytest.raises(ValueError, match=r"adapt_layers names \['fc'\]; the module has \['0'"):
        first_lmmd("fc")


def test_dtn_history():
    model = DTNClassifier(lam=2, mu=3, max_rounds=4, **TINY).fit(Xs, ys, X_target=Xt)
    history = model.history_
    assert history[:, "step"] == [8, 16, 24, 32, 40]
    assert history[0, "n_changed"] == 50 and history[-1, "n_changed"] == 0
    assert_allclose(history[:, "n_admitted"], [0, 12.5, 25, 37.5, 50], atol=3)
    terms = np.array([history[:, name] for name in ("likelihood", "marginal", "conditional")])
    assert_allclose(history[:, "train_loss"], [1, 2, 3] @ terms / 24, rtol=1e-5)


def test_the_papers_algorithm_admits_all_and_stops_when_labels_settle():
    model = DTNClassifier(pseudo_labels="all", target_shares="source", **TINY).fit(
        Xs, ys, X_target=Xt
    )
    assert model.history_[1, "n_admitted"] == 50
    assert model.history_[-1, "n_changed"] == 0 and model.n_steps_ < 40


@pytest.mark.parametrize("steps", [1, 2, 7, 45])
def test_max_steps_counts_every_step(estimator, steps):
    assert estimator.set_params(max_steps=steps).fit(Xs, ys, X_target=Xt).n_steps_ == steps


def test_the_baseline_is_the_same_fit_without_the_penalty():
    params = TINY | {"input_noise": 0}
    baseline = SourceOnlyClassifier(**params).fit(Xs, ys, X_target=Xt)
    unweighted = DSANClassifier(lam=0, target_shares="source", fallback=False, **params).fit(
        Xs, ys, X_target=Xt
    )
    assert_allclose(unweighted.predict_proba(Xt), baseline.predict_proba(Xt), atol=1e-4)
    with pytest.warns(NoTargetWarning):
        alone = DTNClassifier(**params).fit(Xs, ys)
    assert_array_equal(alone.predict_proba(Xt), baseline.fit(Xs, ys).predict_proba(Xt))


@pytest.mark.slow
def test_labelled_target_rows_teach_what_the_source_cannot(estimator):
    source, target = np.c_[Xs, 0 * Xs], np.c_[0 * Xt, Xt]
    estimator.set_params(max_steps=100)
    for truth in yt, (yt + 1) % 3:
        estimator.fit(source, ys, target, X_target_labeled=target[:9], y_target_labeled=truth[:9])
        assert estimator.score(target[9:], truth[9:]) > 0.9


@pytest.mark.parametrize(
    "labeled, message",
    [
        ({"X_target_labeled": Xt}, "must be given together"),
        ({"X_target_labeled": Xt, "y_target_labeled": yt + 1}, r"y does not have: \[3\]"),
        ({"X_target_labeled": Xt, "y_target_labeled": yt[1:]}, "y_target_labeled.*49 labels"),
    ],
)
def test_bad_labelled_target_rows(labeled, message):
    with pytest.raises(ValueError, match=message):
        DTNClassifier().fit(Xs, ys, Xt, **labeled)


def test_streaming_equals_resident_rows(estimator, monkeypatch):
    resident = clone(estimator).fit(Xs, ys, X_target=Xt).predict_proba(Xt)
    monkeypatch.setattr(_rows, "_MAX_RESIDENT_BYTES", 0)
    assert_array_equal(estimator.fit(Xs, ys, X_target=Xt).predict_proba(Xt), resident)


def test_a_diverging_fit_names_the_step_and_the_rate(estimator):
    estimator.set_params(lr=1e30, optimizer="sgd", activation="relu")
    with pytest.raises(ValueError, match=r"NaN or infinite at step \d, with lr=1e\+30"):
        estimator.fit(Xs, ys, X_target=Xt)
    with pytest.raises(NotFittedError):
        estimator.predict(Xt)


class Interrupt(Callback):
    def on_epoch_begin(self, net, **kwargs):
        if len(net.history) == 3:
            raise KeyboardInterrupt


def test_an_interrupted_fit_leaves_no_model_and_resumes_exactly(estimator, tmp_path):
    estimator.set_params(module=extractor(), input_dropout=0.2)
    expected = clone(estimator).fit(Xs, ys, X_target=Xt)
    checkpoint = Checkpoint(monitor=None, dirname=tmp_path)
    resuming = [checkpoint, LoadInitState(checkpoint)]
    with pytest.raises(KeyboardInterrupt):
        estimator.set_params(callbacks=[*resuming, Interrupt()]).fit(Xs, ys, X_target=Xt)
    with pytest.raises(NotFittedError):
        estimator.predict(Xt)

    recorder = Recorder()
    estimator.set_params(callbacks=[*resuming, recorder]).fit(Xs, ys, X_target=Xt)
    assert len(recorder.rates) == 40 - expected.history_[1, "step"]
    assert_array_equal(estimator.predict_proba(Xt), expected.predict_proba(Xt))
    assert estimator.history_[:, "train_loss"] == expected.history_[:, "train_loss"]
    with pytest.raises(ValueError, match="checkpoint of a fit with other data or parameters"):
        estimator.fit(Xs, ys, X_target=Xt + 1)


class Recorder(Callback):
    def initialize(self):
        self.rates, self.norms = [], []
        return self

    def on_grad_computed(self, net, named_parameters, **kwargs):
        self.rates.append(net.optimizer_.param_groups[0]["lr"])
        trained = [(name, p) for name, p in named_parameters if p.requires_grad]
        self.norms.append(float(nn.utils.get_total_norm([p.grad for _, p in trained])))


def test_stock_callbacks():
    recorder = Recorder()
    callbacks = [
        GradientNormClipping(0.01),
        LRScheduler("ExponentialLR", gamma=0.5),
        EarlyStopping("train_loss", patience=2, threshold=0.99),
        recorder,
    ]
    model = DSANClassifier(callbacks=callbacks, **TINY).fit(Xs, ys, X_target=Xt)
    assert recorder.rates == [0.02, 0.02, 0.01, 0.01, 0.005, 0.005]
    assert max(recorder.norms) < 0.0101
    assert model.n_steps_ == 6 and len(model.callbacks) == 4


@pytest.mark.parametrize(
    "optimizer, factor",
    [("sgd", lambda p: (1 + 10 * p) ** -0.75), (torch.optim.RMSprop, lambda p: min(1, 2 - 2 * p))],
)
def test_schedules(optimizer, factor):
    recorder = Recorder()
    DSANClassifier(optimizer=optimizer, callbacks=[recorder], **TINY).fit(Xs, ys, X_target=Xt)
    assert_allclose(recorder.rates, [0.02 * factor(step / 40) for step in range(40)])


def test_a_fitted_model_holds_neither_rows_nor_optimiser_state(estimator):
    Xs, ys, Xt, _ = blobs(3000, 3000, n_features=100)
    estimator.set_params(hidden_layer_sizes=500, max_steps=4).fit(Xs, ys, X_target=Xt)
    weights = 4 * sum(p.numel() for p in estimator.net_.module_.parameters())
    # The rest is statistics of the columns. One domain's rows would take 2.4 MB.
    assert len(pickle.dumps(estimator)) < weights + 45_000
    assert isinstance(estimator.net_, NeuralNet) and not isinstance(estimator, NeuralNet)


@pytest.mark.slow
def test_no_step_reads_a_tensor_back(estimator):
    """On a GPU, each such read would make the host wait."""

    def reads(steps):
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
            estimator.set_params(max_steps=steps, input_dropout=0.2).fit(Xs, ys, X_target=Xt)
        syncing = ("aten::item", "aten::nonzero")
        return sum(
            event.name in syncing and not inside(event, "Optimizer") for event in profile.events()
        )

    def inside(event, name):
        return event is not None and (name in event.name or inside(event.cpu_parent, name))

    assert reads(32) == reads(25)


@pytest.mark.parametrize("native", [False, True])
def test_bfloat16_is_chosen_only_where_it_is_native(native, monkeypatch):
    monkeypatch.setattr(
        torch.cpu, "get_capabilities", lambda: {"avx512_bf16": native}, raising=False
    )
    assert hardware.has_bfloat16(torch.device("cpu")) == native
    auto, full, half = (
        DTNClassifier(**TINY | {"precision": p}, device="cpu").fit(Xs, ys, Xt).predict_proba(Xt)
        for p in ("auto", "float32", "bfloat16")
    )
    assert_array_equal(auto, half if native else full)
    assert not np.array_equal(full, half)


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_without_a_gpu(estimator):
    expected = estimator.fit(Xs, ys, X_target=Xt).predict(Xt)
    assert_array_equal(estimator.set_params(device="cuda").predict(Xt), expected)
    with pytest.raises(ValueError, match="device='cuda', but torch finds no CUDA GPU"):
        estimator.fit(Xs, ys, X_target=Xt)


def test_verbose_shows_progress(capsys):
    DSANClassifier(verbose=True, **TINY).fit(Xs, ys, X_target=Xt)
    assert "40/40" in capsys.readouterr().err


@pytest.mark.slow
def test_images_get_a_convolutional_network(estimator):
    Xs, ys, Xt, _ = load_shifted_digits(as_images=True, return_X_y=True)
    estimator.set_params(max_steps=120, lr=0.003, hidden_layer_sizes=64)
    estimator.fit((15 * Xs).astype(np.uint8), ys, X_target=(15 * Xt).astype(np.uint8))
    assert estimator.net_.module_.features.conv2[0].out_channels == 50
    assert estimator.score(15 * Xs, ys) > 0.7
    with pytest.raises(ValueError, match=r"rows of shape \(1, 8, 4\); fit had \(1, 8, 8\)"):
        estimator.predict(Xt[..., :4])
    with pytest.raises(ValueError, match="built-in networks take"):
        estimator.fit(Xs[:, None], ys, X_target=Xt[:, None])


@pytest.mark.parametrize("container", [np.asarray, np.asfortranarray, sparse.csr_matrix])
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int16])
def test_the_scaler_has_the_weighted_moments_of_the_clipped_rows(container, dtype):
    X, X_target = (np.c_[100 * A + 1000, np.full(len(A), 7)].astype(dtype) for A in (Xs, Xt))
    X[0, 0] = -9999
    weight = 1 + np.arange(len(X)) % 4
    model = SourceOnlyClassifier(**TINY).fit(
        container(X), ys, container(X_target), sample_weight=weight
    )
    scaler = model.scaler_
    repeated = X.astype(float).repeat(weight, axis=0).clip(*scaler.bounds_)
    deviation = np.r_[repeated, X_target].std(axis=0)
    assert scaler.bounds_[0, 0] > -9999 and scaler.factor_[-1] == 0
    assert_allclose(scaler.mean_, repeated.mean(axis=0), rtol=1e-6)
    assert_allclose(1 / scaler.factor_[:-1], deviation[:-1], rtol=1e-6)

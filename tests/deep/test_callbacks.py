"""Every stock callback of skorch works, or says why not."""

import pickle
import sys
from numbers import Real
from pathlib import Path
from unittest.mock import MagicMock

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal
from sklearn.base import clone
from skorch import callbacks as stock

from skda import DSANClassifier, DTNClassifier, SourceOnlyClassifier, SourceOnlyRegressor
from tests.deep.test_training import Interrupt, Recorder
from tests.support import TINY, blobs

Xs, ys, Xt, yt = blobs()
FIRST = "features.hidden1.0.weight"


def fit(*callbacks, **params):
    return DSANClassifier(callbacks=list(callbacks), **TINY | params).fit(Xs, ys, X_target=Xt)


def first_layer(model):
    return model.net_.module_.state_dict()[FIRST]


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_no_stock_callback_is_left_out():
    text = Path(__file__).read_text("utf-8")
    assert [name for name in stock.__all__ if name not in text] == []


@pytest.mark.parametrize("kind", [stock.EpochScoring, stock.BatchScoring])
@pytest.mark.parametrize("on_train", [False, True])
def test_scoring(kind, on_train):
    scorers = [
        kind(name, lower_is_better=False, on_train=on_train, name=name)
        for name in ("accuracy", "neg_log_loss")
    ]
    last = fit(*scorers, input_noise=0).history_[-1]
    assert last["accuracy"] == 1
    assert -last["neg_log_loss"] == pytest.approx(
        last["cross_entropy" if on_train else "valid_loss"], rel=1e-3
    )


def test_scoring_a_regressor():
    model = SourceOnlyRegressor(callbacks=[stock.EpochScoring("neg_mean_squared_error")], **TINY)
    last = model.fit(Xs, Xs[:, 0]).history_[-1]
    assert -last["neg_mean_squared_error"] == pytest.approx(last["valid_loss"], rel=1e-4)


def test_held_out_rows_are_not_trained_on_and_default_early_stopping_sees_overfitting():
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((200, 100)), rng.integers(2, size=200)
    model = SourceOnlyClassifier(**TINY | {"max_steps": 200, "input_dropout": 0})
    assert model.set_params(validation_fraction=0.5).fit(X, y).score(X, y) == pytest.approx(
        0.75, abs=0.07
    )
    assert model.history_[-1, "valid_loss"] > 1 > 20 * model.history_[-1, "train_loss"]
    model.set_params(validation_fraction="auto", callbacks=[stock.EarlyStopping(load_best=True)])
    assert model.fit(X, y).n_steps_ < 100
    assert model.callbacks[0].best_model_weights_ is None


@pytest.mark.parametrize(
    "kind, file",
    [(stock.Checkpoint, "params.pt"), (stock.TrainEndCheckpoint, "train_end_params.pt")],
)
def test_default_checkpoints(kind, file):
    assert first_layer(fit(kind())).shape == torch.load(file)[FIRST].shape


@pytest.mark.parametrize("shape", [(6,), (1, 2, 3)])
def test_safetensors(shape):
    checkpoint = stock.Checkpoint(monitor=None, f_optimizer=None, use_safetensors=True)
    resuming = [checkpoint, stock.LoadInitState(checkpoint, use_safetensors=True)]
    model, (X, X_target) = (
        DTNClassifier(callbacks=resuming, **TINY),
        (A.reshape(-1, *shape) for A in (Xs, Xt)),
    )
    expected, recorder = clone(model).fit(X, ys, X_target).predict_proba(X_target), Recorder()
    model.set_params(callbacks=[*resuming, recorder]).fit(X, ys, X_target)
    assert_array_equal(model.predict_proba(X_target), expected)
    assert not recorder.rates


@pytest.mark.parametrize("position", [0, 1, 2])
@pytest.mark.parametrize(
    "options",
    [
        {"policy": "ExponentialLR", "gamma": 0.8},
        {"policy": stock.WarmRestartLR},
        {"policy": "StepLR", "step_size": 3, "step_every": "batch"},
    ],
    ids=["exponential", "restarts", "by batch"],
)
def test_a_resumed_fit_keeps_its_rate_in_any_order(position, options):
    expected, checkpoint = fit(stock.LRScheduler(**options)), stock.Checkpoint(monitor=None)
    callbacks = [checkpoint, stock.LoadInitState(checkpoint)]
    callbacks.insert(position, stock.LRScheduler(**options))
    with pytest.raises(KeyboardInterrupt):
        fit(*callbacks, Interrupt())
    model = fit(*callbacks)
    assert_array_equal(first_layer(model), first_layer(expected))
    assert b"torch.optim.adamw" not in pickle.dumps(model)


@pytest.mark.parametrize("optimizer", ["sgd", "adamw"])
def test_freezing_and_initialising(optimizer):
    ones = stock.Initializer(FIRST, torch.nn.init.ones_)
    frozen = fit(ones, stock.Freezer(FIRST), optimizer=optimizer)
    thawed = fit(ones, stock.Freezer(FIRST), stock.Unfreezer(FIRST, at=5), optimizer=optimizer)
    assert (first_layer(frozen) == 1).all() and (first_layer(thawed) != 1).any()
    mapped = fit(stock.ParamMapper(FIRST, lambda p: p.requires_grad_(False).zero_()))
    assert not first_layer(mapped).any()


def test_the_progress_bar_ends_at_its_total():
    counts = []

    class Bar(stock.ProgressBar):
        def on_epoch_end(self, net, **kwargs):
            counts.append((self.pbar_.n, self.pbar_.total))
            super().on_epoch_end(net, **kwargs)

    DTNClassifier(callbacks=[Bar()], max_rounds=2, validation_fraction=0.2, **TINY).fit(Xs, ys, Xt)
    assert counts == [(9, 9), (17, 17), (17, 17)]


def test_plain_callbacks():
    lines = []
    callbacks = (
        stock.PrintLog(sink=lines.append),
        stock.PassthroughScoring("train_loss", on_train=True),
    )
    model = fit(
        *callbacks,
        stock.EpochTimer(),
        stock.GradientNormClipping(1),
        stock.Callback(),
        verbose=True,
    )
    assert "lmmd" in lines[0] and "fingerprint" not in lines[0] and len(lines) == 22
    assert all(isinstance(value, Real) for value in model.history_[-1].values())


def test_loggers_get_numbers_only():
    writer, sacred, wandb = (MagicMock() for _ in range(3))
    sacred_logger = stock.SacredLogger(sacred, log_on_batch_end=True)
    fit(stock.TensorBoard(writer), sacred_logger, stock.WandbLogger(wandb, save_model=False))
    logged = [
        [call.kwargs["scalar_value"] for call in writer.add_scalar.call_args_list],
        [call.args[1] for call in sacred.log_scalar.call_args_list],
        [value for call in wandb.log.call_args_list for value in call.args[0].values()],
    ]
    for values in logged:
        assert len(values) > 20 and all(isinstance(value, Real) for value in values)


@pytest.mark.parametrize(
    "logger, library", [("MlflowLogger", "mlflow"), ("NeptuneLogger", "neptune")]
)
def test_loggers_that_import_their_library(logger, library, monkeypatch):
    for name in (
        library,
        *(f"{library}.{part}" for part in ("tracking", "handler", "utils", "types")),
    ):
        monkeypatch.setitem(sys.modules, name, MagicMock(Handler=dict))
    run, client = MagicMock(), MagicMock()
    fit(
        getattr(stock, logger)(
            run, **{"client": client, "create_artifact": False} if library == "mlflow" else {}
        )
    )
    calls = [
        call
        for call in run.mock_calls + client.mock_calls
        if call[0].endswith(("log_metric", ".append", ".log"))
    ]
    assert len(calls) > 20 and all(isinstance(call.args[-1], Real) for call in calls)


@pytest.mark.parametrize(
    "callback, params, message",
    [
        (stock.InputShapeSetter(), {}, "InputShapeSetter.*lazy layer"),
        (stock.EpochScoring("accuracy", use_caching=False), {}, "leave use_caching on"),
        (stock.EarlyStopping(), {"validation_fraction": 0}, "is 0, but EarlyStopping reads"),
    ],
)
def test_refusals(callback, params, message):
    with pytest.raises(ValueError, match=message):
        fit(callback, **params)

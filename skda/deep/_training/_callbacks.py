"""What skorch's stock callbacks need from a net that trains on two domains, in rounds."""

from collections.abc import Iterator, Sequence
from typing import Any

from skorch.callbacks import (
    BatchScoring,
    Callback,
    EarlyStopping,
    EpochScoring,
    GradientNormClipping,
    InputShapeSetter,
    LoadInitState,
    LRScheduler,
    ParamMapper,
)
from torch import Tensor
from torch.optim.lr_scheduler import ReduceLROnPlateau

from ..objectives import Batch


class CallbackBatch(Batch):
    """A batch that also unpacks as the ``X, y`` of its labelled rows."""

    def __iter__(self) -> Iterator[Tensor]:
        return iter((self.X[: self.n_labeled], self.y))


def _unnamed(callbacks: Sequence[Any] | None) -> list[Any]:
    return [item[1] if isinstance(item, tuple | list) else item for item in callbacks or ()]


def validation_readers(callbacks: Sequence[Any] | None) -> list[str]:
    """Return the names of the callbacks that read results on held-out rows."""
    return [
        type(callback).__name__
        for callback in _unnamed(callbacks)
        if str(getattr(callback, "monitor", "")).startswith("valid_loss")
        or not getattr(callback, "on_train", True)
    ]


def acting_on_weights(callbacks: Sequence[Any] | None) -> list[Any]:
    """Return the callbacks that initialise, freeze or clip weights, which must hold for every
    network of a fit.
    """
    return [cb for cb in _unnamed(callbacks) if isinstance(cb, ParamMapper | GradientNormClipping)]


def acting_on_batches(callbacks: Sequence[Any]) -> list[str]:
    """Return the names of the callbacks that must be told of each batch in training."""

    def acts(callback: Any) -> bool:
        kind = type(callback)
        if kind is LRScheduler:
            return callback.step_every == "batch"
        if kind in (BatchScoring, EpochScoring):
            return callback.on_train
        hooks = "on_batch_begin", "on_grad_computed", "on_batch_end"
        return any(getattr(kind, hook, None) is not getattr(Callback, hook) for hook in hooks)

    return [type(callback).__name__ for callback in callbacks if acts(callback)]


def check_callbacks(callbacks: Sequence[Any] | None) -> None:
    for callback in _unnamed(callbacks):
        if isinstance(callback, InputShapeSetter):
            raise ValueError(
                "callbacks has an InputShapeSetter, which would rebuild the network after skda has "
                "built it. Use a lazy layer, such as torch.nn.LazyLinear."
            )
        uncached = isinstance(callback, EpochScoring) and not callback.use_caching
        if uncached and isinstance(callback.scoring, str):
            raise ValueError(
                "callbacks has an EpochScoring with use_caching=False, which needs all rows as one "
                "array. skda reads them in batches, so leave use_caching on."
            )


def begin_training(net: Any, **arguments: Any) -> None:
    """Tell the callbacks, such that a fit resumes exactly whatever their order.

    Schedulers start afresh, then any checkpoint loads, and then they repeat its steps.
    """
    callbacks = [callback for _, callback in net.callbacks_]
    schedulers = [cb for cb in callbacks if isinstance(cb, LRScheduler)]
    loaders = [cb for cb in callbacks if isinstance(cb, LoadInitState)]
    for callback in schedulers:
        callback.on_train_begin(net, **arguments)
    first_rates = [group["lr"] for group in net.optimizer_.param_groups]
    for callback in loaders + [cb for cb in callbacks if cb not in schedulers + loaders]:
        callback.on_train_begin(net, **arguments)

    timed = [cb for cb in schedulers if not isinstance(cb.lr_scheduler_, ReduceLROnPlateau)]
    if timed and net.history:
        for group, rate in zip(net.optimizer_.param_groups, first_rates, strict=True):
            group["lr"] = rate
        net.optimizer_.step()  # It has no gradients, and a scheduler warns if it comes first.
        done = {"epoch": len(net.history), "batch": net.history[-1].get("step", 0)}
        for callback in timed:
            for _ in range(done[callback.step_every]):
                callback.lr_scheduler_.step()


def release_tensors(callbacks: Sequence[Any] | None) -> None:
    """Remove the tensors that callbacks kept of a fit.

    Callbacks are parameters, so what they keep of a fit would be saved with the model.
    """
    for callback in _unnamed(callbacks):
        if isinstance(callback, LRScheduler):
            callback.lr_scheduler_ = None
        elif isinstance(callback, EarlyStopping):
            callback.best_model_weights_ = None

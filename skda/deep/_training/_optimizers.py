"""The optimisers, their schedules, and rates that a replayed step can follow."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import SGD, Adam, AdamW, Optimizer

#: The factor on the learning rate, given the share of the steps that is done.
Schedule = Callable[[float], float]

#: Weights that start at zero may have a gradient of this length.
_LEAST_LENGTH = 0.1


def _hold_then_decay(progress: float) -> float:
    return min(1.0, 2 * (1 - progress))


def _inverse_decay(progress: float) -> float:
    return (1 + 10 * progress) ** -0.75


def _constant(progress: float) -> float:
    return 1.0


def optimizer_and_schedule(optimizer: Any) -> tuple[Any, Schedule]:
    if optimizer == "plain_sgd":
        return SGD, _constant
    if optimizer == "sgd":
        return partial(SGD, momentum=0.9, weight_decay=5e-4), _inverse_decay
    if optimizer == "adamw":
        return partial(AdamW, weight_decay=1e-2), _hold_then_decay
    return optimizer, _hold_then_decay


@torch.no_grad()
def clip_to_weights(parameters: Sequence[Tensor]) -> None:
    """Shorten each gradient to the length of its own weights, as Brock and others (2021) do.

    A vision transformer's first layer has small weights and huge gradients, so that a few steps of
    SGD can ruin it at a rate at which the other layers hardly move.
    """
    for parameter in parameters:
        if parameter.grad is not None:
            limit = parameter.norm().clamp_min(_LEAST_LENGTH)
            parameter.grad.mul_(limit / parameter.grad.norm().maximum(limit))


def can_fuse(optimizer: Optimizer, modules: Sequence[nn.Module]) -> bool:
    """Return whether one kernel can take the whole update.

    Only such a kernel reads its rate from a tensor without waiting for the GPU.
    """
    options = optimizer.defaults
    is_chosen = options.get("fused") is False or options.get("foreach") is not None
    if type(optimizer) not in (SGD, Adam, AdamW) or is_chosen or options.get("dampening"):
        return False
    layers = [layer for module in modules for layer in module.modules()]
    has_sparse_gradients = any(getattr(layer, "sparse", False) is True for layer in layers)
    parameters = [p for group in optimizer.param_groups for p in group["params"]]
    return not has_sparse_gradients and all(p.is_floating_point() for p in parameters)


def fuse(optimizer: Optimizer) -> None:
    """Use the fused kernel. A checkpoint or a callback may have undone that since the last call."""
    for group in optimizer.param_groups:
        group["fused"] = True
        # Fused SGD starts the momentum of all weights or of none, and a layer may thaw later.
        for parameter in group["params"] if group.get("momentum") else ():
            if parameter.requires_grad and "momentum_buffer" not in optimizer.state[parameter]:
                optimizer.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)


@contextmanager
def with_options(
    optimizer: Optimizer, name: str, values: Sequence[Tensor | bool]
) -> Iterator[None]:
    """Set an option of each group that has it, while the context lasts."""
    before = [group.get(name) for group in optimizer.param_groups]

    def assign(values: Sequence[Any]) -> None:
        for group, value in zip(optimizer.param_groups, values, strict=True):
            if name in group:
                group[name] = value

    assign(values)
    try:
        yield
    finally:
        assign(before)

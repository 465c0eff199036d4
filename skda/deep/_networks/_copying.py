"""Copying and saving a user's module, also where torch by itself refuses to."""

import copy
from collections import OrderedDict
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parameter import UninitializedBuffer, is_lazy
from torch.nn.utils import parametrize


def _computed(module: nn.Module) -> Iterator[tuple[nn.Module, str, Tensor]]:
    """Yield the weights that a hook computes from others, as pruning and ``weight_norm`` do."""
    for layer in module.modules():
        for name, value in list(vars(layer).items()):
            if isinstance(value, Tensor):
                yield layer, name, value


def detach_computed(module: nn.Module) -> None:
    """Free computed weights from the last step's graph, and put them where the others are."""
    device = next(module.parameters()).device
    for layer, name, value in _computed(module):
        setattr(layer, name, value.detach().to(device))


def copy_module(module: Any, shares_tensors: bool = False) -> Any:
    """Return a copy, also with computed weights or lazy buffers, which ``deepcopy`` refuses."""
    allow_pickling(module)
    memo: dict[int, Any] = {id(v): v.detach() for _, _, v in _computed(module) if not v.is_leaf}
    for buffer in filter(is_lazy, module.buffers()):
        memo[id(buffer)] = UninitializedBuffer()
    if shares_tensors:
        memo |= {id(tensor): tensor for tensor in (*module.parameters(), *module.buffers())}
    return copy.deepcopy(module, memo)


def restore_parametrized(kind: type[nn.Module], state: dict[str, Any]) -> nn.Module:
    """Return a layer with its parametrisations. Pickles name this function, so it must not move."""
    layer = kind.__new__(kind)
    vars(layer).update(state)
    saved = layer.parametrizations
    del layer.parametrizations
    # Registering gives the layer its computed attributes, which then read the saved originals.
    for name in saved:  # type: ignore[union-attr]
        layer.register_buffer(name, torch.empty(0))
        parametrize.register_parametrization(layer, name, nn.Identity())
    layer.parametrizations = saved
    allow_pickling(layer)
    return layer


def _reduce_parametrized(layer: nn.Module, protocol: int) -> tuple[Any, ...]:
    # weight_norm adds a local function, which only reads the checkpoints of its older form.
    state: dict[str, Any] = {
        k: OrderedDict() if "load_state_dict_pre" in k else v for k, v in vars(layer).items()
    }
    return restore_parametrized, (parametrize.type_before_parametrizations(layer), state)


def allow_pickling(module: nn.Module) -> None:
    """Let parametrised layers be pickled. Each has a class of its own, which copies share."""
    for layer in filter(parametrize.is_parametrized, module.modules()):
        type(layer).__reduce_ex__ = _reduce_parametrized  # type: ignore[assignment,method-assign]

"""Device, precision and torch's random state. Only ``deep`` and ``image`` import this."""

import copy
import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch

from .params import Rule
from .typing import Array

DEVICE = Rule("a string or torch.device", lambda v: isinstance(v, str | torch.device))

#: So many evenly spaced entries of each tensor show whether a network's copy is still true.
_COMPARED_ENTRIES = 256
#: Each network's working copy, and what it was made from. It is never pickled.
_uploaded: WeakKeyDictionary[torch.nn.Module, tuple[Any, torch.nn.Module]] = WeakKeyDictionary()


def resolve_device(device: str | torch.device) -> torch.device:
    if device == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        resolved = torch.device(device)
    except RuntimeError as error:
        raise ValueError(f'device must be "auto", "cpu" or "cuda[:n]"; got {device!r}.') from error
    if resolved.type not in ("cpu", "cuda"):
        raise ValueError(f'device must be "auto", "cpu" or "cuda[:n]"; got {device!r}.')
    if resolved.type == "cuda" and (resolved.index or 0) >= torch.cuda.device_count():
        raise ValueError(
            f"device={device!r}, but torch finds {torch.cuda.device_count() or 'no'} CUDA GPU(s). "
            'Use device="auto" or "cpu", or install a CUDA build of torch.'
        )
    return resolved


def prediction_device(device: str | torch.device) -> torch.device:
    """Return the device to predict on. It is the CPU if the model has moved away from its GPU."""
    try:
        return resolve_device(device)
    except ValueError:
        return torch.device("cpu")


def has_bfloat16(device: torch.device) -> bool:
    """Return whether bfloat16 products are native. Emulated, they are far slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return bool(_cpu_has("avx512_bf16") or _cpu_has("amx_bf16"))


def _cpu_has(capability: str) -> Any:
    # Before torch 2.13 there is no public way to ask, so those versions assume nothing.
    capabilities: dict[str, Any] = getattr(torch.cpu, "get_capabilities", dict)()
    return capabilities.get(capability)


def has_slow_products() -> bool:
    """Return whether the CPU is one of AMD's with AVX-512, which MKL does not use there."""
    return "AMD" in str(_cpu_has("cpu_name")) and bool(_cpu_has("avx512_f"))


def uses_bfloat16(precision: str, network: torch.nn.Module, device: torch.device) -> bool:
    """Return whether to train this network in bfloat16.

    Autocast may run cuDNN's recurrent layers in float16, whose gradients would underflow.
    """
    if device.type == "cuda" and any(isinstance(m, torch.nn.RNNBase) for m in network.modules()):
        return False
    return precision == "bfloat16" or (precision == "auto" and has_bfloat16(device))


def to_device(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    """Copy a host tensor without making the host wait for the GPU."""
    return tensor if device.type == "cpu" else tensor.pin_memory().to(device, non_blocking=True)


def large_empty(shape: Sequence[int], dtype: torch.dtype, device: torch.device) -> torch.Tensor:
    """Return an empty tensor. On a CPU NumPy allocates it, whose huge pages fill much sooner."""
    if device.type == "cuda":
        return torch.empty(shape, dtype=dtype, device=device)
    memory = np.empty(math.prod(shape) * dtype.itemsize, np.uint8)
    return torch.frombuffer(memory, dtype=dtype).view(shape)


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed the generators that a user's module draws from, and restore them afterwards."""
    on_gpu = device.type == "cuda"
    with torch.random.fork_rng([device] if on_gpu else [], device_type="cuda"):
        torch.default_generator.manual_seed(seed)
        if on_gpu:
            with torch.cuda.device(device):
                torch.cuda.manual_seed(seed)
        yield


def _restore(backend: Any, precision: str) -> None:
    """Set a backend's precision back, so that one which was inherited is inherited again."""
    backend.fp32_precision = "none"
    if backend.fp32_precision != precision:
        backend.fp32_precision = precision


@contextmanager
def own_defaults(device: torch.device) -> Iterator[None]:
    """Undo the user's settings of torch, while the context lasts.

    New tensors are made on the CPU, float32 products are exact, and autocast is off. Its cache is
    off too, since inside a user's autocast it would keep the first step's weights for a whole fit.
    """
    backends: Any = torch.backends
    library = backends.cudnn if device.type == "cuda" else backends.mkldnn
    products = backends.cuda.matmul, backends.mkldnn.matmul
    before = {backend: backend.fp32_precision for backend in (*products, library.conv, library.rnn)}
    with ExitStack() as stack:
        for kind in {"cpu", device.type}:
            stack.enter_context(torch.autocast(kind, enabled=False, cache_enabled=False))
        if torch.get_default_device().type != "cpu":
            stack.enter_context(torch.device("cpu"))
        rounding = [
            backend for backend, precision in before.items() if precision not in ("ieee", "none")
        ]
        for backend in before if rounding else ():
            stack.callback(_restore, backend, before[backend])
        # torch has older switches too, which raise when they are read if the two kinds disagree.
        with suppress(RuntimeError):
            if (older := torch.get_float32_matmul_precision()) != "highest":
                stack.callback(torch.set_float32_matmul_precision, older)
                torch.set_float32_matmul_precision("highest")
        with suppress(RuntimeError):
            if device.type == "cuda" and library.allow_tf32:
                stack.callback(setattr, library, "allow_tf32", True)
                library.allow_tf32 = False
        for backend in rounding:
            backend.fp32_precision = "ieee"
        yield


def on_device(rows: Array, device: torch.device, out: torch.Tensor | None = None) -> torch.Tensor:
    """Return the rows as a tensor on the device, which is ``out`` if that is given."""
    tensor = torch.from_numpy(rows)
    return to_device(tensor, device) if out is None else out.copy_(tensor)


def _mark(tensor: torch.Tensor) -> bytes:
    """Return what changes when a tensor is written to, in any way.

    Its sum shows a change of any entry, and some of its entries show a change of their order.
    """
    tensor = tensor.detach()
    stride = tensor.numel() // _COMPARED_ENTRIES | 1
    entries = tensor.take(torch.arange(0, tensor.numel(), stride))
    return torch.cat([entries, tensor.sum()[None]]).view(torch.uint8).numpy().tobytes()


def uploaded(
    network: torch.nn.Module, device: torch.device, dtype: torch.dtype | None = None
) -> torch.nn.Module:
    """Return a CPU network's copy on ``device``, with any other ``dtype``.

    It is copied once, and again if its weights change.
    """
    if device.type == "cpu" and dtype is None:
        return network
    state = device, dtype, [_mark(t) for t in (*network.parameters(), *network.buffers())]
    known, working = _uploaded.get(network, (None, network))
    if known != state:
        working = copy.deepcopy(network).to(device, dtype)
        _uploaded[network] = state, working
    return working


def on_cpu(value: Any) -> Any:
    """Return a CPU copy of a module that has tensors on a GPU, and any other value as it is."""
    if isinstance(value, torch.nn.Module) and any(
        t.is_cuda for t in (*value.parameters(), *value.buffers())
    ):
        return copy.deepcopy(value).cpu()
    return value

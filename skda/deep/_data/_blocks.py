"""Moving rows to a device, and how many of them to work on at once there."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from ..._core.hardware import to_device
from ..._core.numeric.blocks import slices
from ..._core.typing import Array, Matrix

#: Elementwise work is done on this many entries at once. On a CPU they stay in its cache.
_CPU_ENTRIES = 2**17
_GPU_ENTRIES = 2**24
#: A network takes this many entries of vectors at once, or of signals and images, whose
#: activations are far larger than they are.
_VECTOR_ENTRIES = 2**21
_IMAGE_ENTRIES = 2**17
_LEAST_IMAGES = 16
#: A GPU takes so many times as much. Less is known of the activations of a user's module.
_GPU_FACTOR = 16
_GPU_FACTOR_OF_A_MODULE = 4


def as_floats(rows: Array) -> Tensor:
    """Return the rows as a float tensor that holds them exactly. It may share their memory."""
    dtype = np.float32 if np.can_cast(rows.dtype, np.float32) else np.float64
    rows = np.require(rows, dtype, ["C", "W", "A", "E"])
    # NumPy takes a reversed axis of length one for contiguous, and torch does not.
    return torch.from_numpy(rows.copy() if min(rows.strides) < 0 else rows)


def float64_blocks(X: Matrix | Tensor, device: torch.device) -> Iterator[tuple[slice, Tensor]]:
    """Yield each block of dense rows as a float64 copy on the device, for work in place."""
    entries = _GPU_ENTRIES if device.type == "cuda" else _CPU_ENTRIES
    for rows in slices(X.shape[0], max(1, entries // math.prod(X.shape[1:]))):
        block = X[rows] if isinstance(X, Tensor) else to_device(as_floats(X[rows]), device)
        yield rows, block.to(torch.float64, copy=True)


def squashed(X: Tensor, low: Tensor, high: Tensor, below: Tensor, above: Tensor) -> Tensor:
    """Return what ``skda._stats.tails.squash`` does, for a tensor on any device."""
    inside = torch.minimum(torch.maximum(X, low), high)
    excess = X - inside
    widths = torch.where(excess < 0, below, above)
    ratio = excess.abs() / widths.clamp(min=torch.finfo(X.dtype).tiny)
    return inside + excess.sign() * widths * ratio.clamp(max=torch.finfo(X.dtype).max).log1p()


def rows_of_a_pass(shape: tuple[int, ...], device: torch.device, is_built_in: bool) -> int:
    """Return how many rows of this shape a network predicts at once. Paths have the shape ()."""
    if len(shape) == 1:
        size = max(1, _VECTOR_ENTRIES // max(shape[0], 1024))
    else:
        size = max(_LEAST_IMAGES, _IMAGE_ENTRIES // math.prod(shape) if shape else 0)
    if device.type == "cpu":
        return size
    if is_built_in:
        return _GPU_FACTOR * size
    # A vector may hold the tokens of a text, each of which becomes thousands of numbers.
    return size if len(shape) == 1 else _GPU_FACTOR_OF_A_MODULE * size

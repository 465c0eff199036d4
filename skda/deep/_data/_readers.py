"""Turning validated rows into the tensors that a network takes."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from ..._core.hardware import to_device
from ..._core.numeric.blocks import dense
from ..._core.saving import Saved
from ..._core.typing import Matrix
from ..._stats.scaling import Standardize
from ._blocks import float64_blocks


class Reader(Protocol):
    """Converts rows in two steps. A fit takes the first one once, and keeps the result."""

    #: How many random numbers ``inputs`` takes for each row in training.
    @property
    def n_draws(self) -> int: ...

    def stored(self, rows: Matrix, device: torch.device, out: Tensor | None = None) -> Tensor:
        """Return the rows on the device, in the form in which they are kept."""

    def inputs(self, stored: Tensor, draws: Tensor | None = None) -> Tensor:
        """Return the network's input. In training, ``draws`` has numbers from -1 to 1."""


class _KeepsInputs:
    """A reader whose rows are kept just as the network takes them."""

    n_draws = 0

    def inputs(self, stored: Tensor, draws: Tensor | None = None) -> Tensor:
        return stored


@dataclass
class Standardizer(_KeepsInputs, Saved):
    """Clips and scales numbers, in float64: float32 would lose values that are far from zero."""

    scaler: Standardize

    @classmethod
    def identity(cls, shape: tuple[int, ...]) -> "Standardizer":
        broadcast = shape[:1] + (1,) * (len(shape) - 1)
        return cls(Standardize.by(np.zeros(broadcast), np.ones(broadcast)))

    def stored(self, rows: Matrix, device: torch.device, out: Tensor | None = None) -> Tensor:
        scaler = self.scaler
        if sparse.issparse(rows):
            return to_device(torch.from_numpy(scaler.apply(rows, np.float32)), device)
        bounds = () if scaler.bounds_ is None else scaler.bounds_.reshape(2, *scaler.factor_.shape)
        terms = np.array([scaler.mean_, scaler.factor_, *bounds], np.float64)
        mean, factor, *ends = to_device(torch.from_numpy(terms), device)
        if out is None:
            out = torch.empty(rows.shape, dtype=torch.float32, device=device)
        for block_rows, block in float64_blocks(rows, device):
            if ends:
                block.clamp_(*ends)
            out[block_rows] = block.sub_(mean).mul_(factor)
        return out


class TokenReader(_KeepsInputs, Saved):
    """Integers, such as token ids, as they are."""

    def stored(self, rows: Matrix, device: torch.device, out: Tensor | None = None) -> Tensor:
        values = rows if isinstance(rows, np.ndarray) else dense(rows)
        ids = values.astype(np.int64)
        if (ids != values).any():
            raise ValueError("Invalid X: it holds fractions, and the module takes integers.")
        tensor = torch.from_numpy(ids)
        return to_device(tensor, device) if out is None else out.copy_(tensor)

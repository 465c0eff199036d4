"""Turning validated rows into the tensors that a network takes."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from ..._core.estimators import changed
from ..._core.hardware import on_device
from ..._core.numeric.blocks import dense
from ..._core.saving import Saved
from ..._core.typing import Matrix
from ..._stats.scaling import Standardize
from ..._stats.tails import squash
from ._blocks import float64_blocks, squashed
from ._sparse import SparseBatch, as_sparse_tensor


class Reader(Protocol):
    """Converts rows in two steps. A fit takes the first one once, and keeps the result."""

    #: How many random numbers ``inputs`` takes for each row in training.
    @property
    def n_draws(self) -> int: ...

    def stored(self, rows: Matrix, device: torch.device, out: Tensor | None = None) -> Tensor:
        """Return the rows on the device, in the form in which they are kept."""

    def inputs(self, stored: Tensor, draws: Tensor | None = None) -> Tensor:
        """Return the network's input. In training, ``draws`` has numbers from -1 to 1."""


@dataclass
class Standardizer(Saved):
    """Scales numbers, in float64: float32 would lose values that are far from zero."""

    scaler: Standardize
    #: Whether the network takes sparse tensors on a CPU.
    keeps_sparse: bool = False
    n_draws = 0

    @classmethod
    def identity(cls, shape: tuple[int, ...]) -> "Standardizer":
        broadcast = shape[:1] + (1,) * (len(shape) - 1)
        return cls(Standardize.by(np.zeros(broadcast), np.ones(broadcast)))

    def stored(self, rows: Matrix, device: torch.device, out: Tensor | None = None) -> Tensor:
        scaler = self.scaler
        if sparse.issparse(rows):
            if self.keeps_sparse and device.type == "cpu":
                return as_sparse_tensor(changed(scaler, mean_=None).apply(rows, np.float32))
            return on_device(scaler.apply(rows, np.float32), device)
        terms = [scaler.mean_, scaler.factor_]
        # On a CPU it is quicker to seek out the few values in the tails than to map them all.
        is_on_host = device.type == "cpu"
        if scaler.tails_ is not None and not is_on_host:
            terms += scaler.tails_.shaped(scaler.factor_.shape)
        mean, factor, *tails = on_device(np.array(terms, np.float64), device)
        if out is None:
            out = torch.empty(rows.shape, dtype=torch.float32, device=device)
        for block_rows, block in float64_blocks(rows, device):
            if tails:
                block = squashed(block, *tails)
            elif is_on_host:
                block = torch.from_numpy(squash(block.numpy(), scaler.tails_))
            out[block_rows] = block.sub_(mean).mul_(factor)
        return out

    def inputs(self, stored: Tensor, draws: Tensor | None = None) -> Any:
        if not stored.is_sparse:
            return stored
        center = torch.from_numpy(self.scaler.mean_ * self.scaler.factor_)  # type: ignore[operator]
        return SparseBatch(stored.coalesce(), center.float())


class TokenReader(Saved):
    """Integers, such as token ids, as they are."""

    n_draws = 0

    def inputs(self, stored: Tensor, draws: Tensor | None = None) -> Tensor:
        return stored

    def stored(self, rows: Matrix, device: torch.device, out: Tensor | None = None) -> Tensor:
        values = rows if isinstance(rows, np.ndarray) else dense(rows)
        ids = values.astype(np.int64)
        if (ids != values).any():
            raise ValueError("Invalid X: it holds fractions, and the module takes integers.")
        return on_device(ids, device, out)

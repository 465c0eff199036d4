"""A fitted network with its standardisation, as one plain module."""

import torch
from torch import Tensor, nn

from ..._core.saving import Saved
from ..._core.typing import Array
from .._data._blocks import squashed


class Rescale(Saved, nn.Module):
    """``(X - mean) * factor``, in float64: float32 would lose values that are far from zero."""

    mean: Tensor
    factor: Tensor
    like: Tensor

    def __init__(self, mean: Array, factor: Array, dtype: torch.dtype = torch.float64) -> None:
        super().__init__()
        # As a buffer, the type of the result follows ``float()``, ``double()`` and ``half()``.
        self.register_buffer("like", torch.zeros((), dtype=dtype, device="cpu"))
        self.register_buffer("mean", torch.tensor(mean, dtype=torch.float64, device="cpu"))
        self.register_buffer("factor", torch.tensor(factor, dtype=torch.float64, device="cpu"))

    def forward(self, X: Tensor) -> Tensor:
        return ((X.to(self.mean.dtype) - self.mean) * self.factor).to(self.like.dtype)


class Squash(Saved, nn.Module):
    """This draws in the values beyond each column's bounds, by a logarithm."""

    low: Tensor
    high: Tensor
    #: The widths of the lower and the upper tail.
    below: Tensor
    above: Tensor

    def __init__(self, low: Array, high: Array, below: Array, above: Array) -> None:
        super().__init__()
        self.register_buffer("low", torch.tensor(low, device="cpu"))
        self.register_buffer("high", torch.tensor(high, device="cpu"))
        self.register_buffer("below", torch.tensor(below, device="cpu"))
        self.register_buffer("above", torch.tensor(above, device="cpu"))

    def forward(self, X: Tensor) -> Tensor:
        return squashed(X.to(self.low.dtype), self.low, self.high, self.below, self.above)


class ByKeywords(Saved, nn.Module):
    """Hands the entries of one dict to a module as keyword arguments."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, inputs: dict[str, Tensor]) -> Tensor:
        return self.module(**inputs)

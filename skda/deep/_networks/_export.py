"""A fitted network with its standardisation, as one plain module."""

import torch
from torch import Tensor, nn

from ..._core.saving import Saved
from ..._core.typing import Array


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


class Clip(Saved, nn.Module):
    low: Tensor
    high: Tensor

    def __init__(self, low: Array, high: Array) -> None:
        super().__init__()
        self.register_buffer("low", torch.tensor(low, device="cpu"))
        self.register_buffer("high", torch.tensor(high, device="cpu"))

    def forward(self, X: Tensor) -> Tensor:
        X = X.to(self.low.dtype)
        return torch.minimum(torch.maximum(X, self.low), self.high)


class ByKeywords(Saved, nn.Module):
    """Hands the entries of one dict to a module as keyword arguments."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, inputs: dict[str, Tensor]) -> Tensor:
        return self.module(**inputs)

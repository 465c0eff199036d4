"""A dense layer whose float32 products are quick on AMD's processors too.

torch multiplies float32 matrices with MKL, which leaves AVX-512 unused on those. It convolves with
oneDNN, which uses it and is up to twice as fast. A product is a convolution with a 1 x 1 kernel.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..._core.hardware import has_slow_products
from ..._core.saving import Saved
from .._data._sparse import SparseBatch


def _by_convolution(convolve: Any, rows: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """Apply a convolution to the rows, as the pixels of one image with its channels last."""
    image = rows.contiguous()[None, :, None].permute(0, 3, 1, 2)
    result = convolve(image, weight[:, :, None, None], bias)
    return result.permute(0, 2, 3, 1).reshape(len(rows), -1)


class _Linear(torch.autograd.Function):
    """``F.linear``. The gradient is written out, since a convolution's own is the slower here."""

    @staticmethod
    def forward(ctx: Any, X: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        ctx.save_for_backward(X, weight)
        return _by_convolution(F.conv2d, X, weight, bias)

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor) -> tuple[Tensor | None, ...]:
        X, weight = ctx.saved_tensors
        (gradient,) = upstream
        needs_X, needs_weight, needs_bias = ctx.needs_input_grad
        return (
            _by_convolution(F.conv_transpose2d, gradient, weight, None) if needs_X else None,
            _by_convolution(F.conv_transpose2d, gradient.T, X, None) if needs_weight else None,
            gradient.sum(0) if needs_bias else None,
        )


class Dense(Saved, nn.Linear):
    """``nn.Linear``. It also takes sparse rows, and multiplies in its own way in training."""

    def forward(self, input: Tensor | SparseBatch) -> Tensor:
        if isinstance(input, SparseBatch):
            return input.linear(self.weight, self.bias)
        is_float32 = self.training and input.is_cpu and not torch.is_autocast_enabled("cpu")
        if is_float32 and input.ndim == 2 and has_slow_products():
            return _Linear.apply(input, self.weight, self.bias)
        return super().forward(input)

"""The random changes that training makes to a batch."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from .._core.hardware import to_device
from .._core.typing import Array


class Corruption:
    """Warps; and dropout and Gaussian noise, cut from pools that are drawn once a round.

    Drawing a fresh mask can cost as much as the layer it feeds. A window at a random offset
    into a pool gives each entry a fresh draw all the same, and costs nothing.
    """

    _SLACK = 2**14

    def __init__(
        self, rng: np.random.Generator, dropout: float, noise: float = 0.0, warp: float = 0.0
    ) -> None:
        self.rng, self.dropout, self.noise, self.warp = rng, dropout, noise, warp
        self._pools: dict[str, Tensor] = {}

    def _window(self, kind: str, like: Tensor) -> Tensor:
        if kind not in self._pools:
            size = like.numel() + self._SLACK
            if kind == "mask":
                kept = self.rng.random(size, dtype=np.float32) >= self.dropout
                pool: Array = kept / np.float32(1 - self.dropout)
            else:
                pool = self.rng.standard_normal(size, dtype=np.float32) * np.float32(self.noise)
            self._pools[kind] = to_device(torch.from_numpy(pool), like.device).to(like.dtype)
        offset = self.rng.integers(self._SLACK)
        return self._pools[kind][offset : offset + like.numel()].view(like.shape)

    def _warped(self, images: Tensor) -> Tensor:
        """Zoom each image by up to ``exp(warp)``; stretch, shear and shift it by up to half."""
        theta = self.rng.uniform(-self.warp / 2, self.warp / 2, (len(images), 2, 3))
        theta += np.eye(2, 3) * np.exp(self.rng.uniform(-self.warp, self.warp, (len(images), 1, 1)))
        affine = to_device(torch.from_numpy(theta).float(), images.device)
        grid = F.affine_grid(affine, list(images.shape), align_corners=False)
        return F.grid_sample(images, grid, padding_mode="border", align_corners=False)

    def _amplified(self, signals: Tensor) -> Tensor:
        """Give each channel of each signal a gain of up to ``exp(warp)``."""
        gains = np.exp(self.rng.uniform(-self.warp, self.warp, (*signals.shape[:2], 1)))
        return signals * to_device(torch.from_numpy(gains).float(), signals.device)

    def __call__(self, X: Tensor) -> Tensor:
        if self.warp:
            X = self._amplified(X) if X.ndim == 3 else self._warped(X)
        if self.noise:
            X = X + self._window("noise", X)
        return X * self._window("mask", X) if self.dropout else X

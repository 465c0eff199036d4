"""The random changes that training makes to a batch. They draw nothing while a step runs."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ..._core.typing import Array
from ._readers import Reader
from ._sparse import SparseBatch

#: A row's mask or noise is one of this many.
N_WINDOWS = 2**15
_DRAWS_OF_A_WARP = 7


class _Pool:
    """Random numbers that are drawn once. Each row takes a window of them, at a random offset.

    Drawing a fresh mask can cost as much as the layer that it feeds. The windows overlap, so the
    pool is hardly longer than one row.
    """

    def __init__(self, draw: Callable[[int], Array], width: int, device: torch.device) -> None:
        pool = torch.from_numpy(draw(width + N_WINDOWS)).to(device)
        self.windows = pool.unfold(0, width, 1)

    def like(self, X: Tensor, offsets: Tensor) -> Tensor:
        return self.windows.index_select(0, offsets).view(X.shape)


class Noise:
    """Warps, Gaussian noise and dropout, in that order, for rows of one shape."""

    def __init__(
        self,
        shape: tuple[int, ...],
        device: torch.device,
        rng: np.random.Generator,
        dropout: float,
        deviation: float = 0.0,
        warp: float = 0.0,
    ) -> None:
        def masks(size: int) -> Array:
            return (rng.random(size, np.float32) >= dropout) / np.float32(1 - dropout)

        def normals(size: int) -> Array:
            return rng.standard_normal(size, np.float32) * np.float32(deviation)

        self.masks = _Pool(masks, math.prod(shape), device) if dropout else None
        self.normals = _Pool(normals, math.prod(shape), device) if deviation else None
        self.warp = warp
        #: How many numbers from -1 to 1 a row takes.
        self.n_draws = 0 if not warp else shape[0] if len(shape) == 2 else _DRAWS_OF_A_WARP

    def _warped(self, images: Tensor, draws: Tensor) -> Tensor:
        """Zoom each image by up to ``exp(warp)``; stretch, shear and shift it by up to half."""
        zoom = torch.exp(self.warp * draws[:, 6:, None])
        theta = draws[:, :6].reshape(-1, 2, 3) * (self.warp / 2)
        theta += torch.eye(2, 3, dtype=theta.dtype, device=theta.device) * zoom
        grid = F.affine_grid(theta, list(images.shape), align_corners=False)
        return F.grid_sample(images, grid, padding_mode="border", align_corners=False)

    def __call__(self, X: Any, offsets: Tensor, draws: Tensor | None = None) -> Any:
        """Return changed rows, given an offset below ``N_WINDOWS`` and ``n_draws`` for each."""
        if self.warp and draws is not None:
            is_signal = X.ndim == 3
            X = X * torch.exp(self.warp * draws[..., None]) if is_signal else self._warped(X, draws)
        if self.normals is not None:
            X = X + self.normals.like(X, offsets)
        if self.masks is not None:
            if isinstance(X, SparseBatch):
                return X.masked(self.masks.windows, offsets)
            X = X * self.masks.like(X, offsets)
        return X


class Views:
    """The rows of one step under one noise after another.

    A step has one set of random numbers for each row. A further view gives each row another row's.
    """

    def __init__(
        self,
        noises: tuple[Noise, Noise],
        reader: Reader,
        stored: Tensor,
        offsets: Tensor,
        draws: Tensor | None,
    ) -> None:
        self.input_noise, self.hidden_noise = noises
        self.reader = reader
        self.stored = stored
        self.offsets = offsets
        self.draws = draws
        self.n_views = 0
        self.n_passes = 0
        #: The first view before its noise. Pictures are already cropped.
        self.cropped = self._crop(draws)

    def _crop(self, draws: Tensor | None) -> Any:
        crops = None if draws is None else draws[:, : self.reader.n_draws]
        return self.reader.inputs(self.stored, crops)

    def _noisy(self, X: Any, offsets: Tensor, draws: Tensor | None) -> Any:
        warps = None if draws is None else draws[:, self.reader.n_draws :]
        return self.input_noise(X, offsets, warps)

    def first(self) -> Any:
        return self._noisy(self.cropped, self.offsets, self.draws)

    def another(self, *, noise: bool = True) -> Any:
        # An objective may ask from under autocast, which would round the places of the pixels.
        with torch.autocast(self.stored.device.type, enabled=False):
            if not noise:
                return self.reader.inputs(self.stored)
            self.n_views += 1
            draws = None if self.draws is None else self.draws.roll(self.n_views, 0)
            return self._noisy(self._crop(draws), self.offsets.roll(self.n_views), draws)

    def dropped(self, features: Tensor) -> Tensor:
        """Return the features of one pass, over any number of rows, after their dropout."""
        offsets = self.offsets
        if self.hidden_noise.masks is not None and self.n_passes:
            # A step has one offset for each row of its batch. A later pass, which may have more
            # rows, moves those on by a prime, so that no two rows or passes share a mask.
            numbers = torch.arange(len(features), device=offsets.device)
            offsets = (offsets[numbers % len(offsets)] + 4999 * self.n_passes + numbers) % N_WINDOWS
        self.n_passes += 1
        return self.hidden_noise(features, offsets)

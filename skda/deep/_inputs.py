"""Turning validated rows into the float32 tensors that a network takes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
from scipy import sparse

from .._numeric.blocks import column_moments, spaced_rows
from .._typing import Array, Matrix

_MAX_IMAGES_MEASURED = 1000


class Reader(Protocol):
    """Converts a block of rows. Given ``rng``, it is for training and may augment them."""

    def __call__(self, rows: Matrix, rng: np.random.Generator | None = None) -> torch.Tensor: ...


@dataclass
class Standardizer:
    """One mean and scale for both domains: for each feature, or each channel of images."""

    mean: Array
    scale: Array

    @classmethod
    def identity(cls, shape: tuple[int, ...]) -> "Standardizer":
        broadcast = shape[:1] + (1,) * (len(shape) - 1)
        return cls(np.zeros(broadcast), np.ones(broadcast))

    @classmethod
    def fit(cls, parts: Sequence[Matrix]) -> "Standardizer":
        n_axes = len(parts[0].shape)
        if n_axes > 2:
            samples = (part[spaced_rows(part.shape[0], _MAX_IMAGES_MEASURED)] for part in parts)
            parts = [np.moveaxis(X, 1, -1).reshape(-1, X.shape[1]) for X in samples]
        mean, variance = column_moments(parts)
        # A column that never varied says nothing, whatever later rows hold in it.
        scale = np.where(variance > 0, np.sqrt(variance), np.inf)
        shape = (-1,) + (1,) * (n_axes - 2)
        return cls(mean.reshape(shape), scale.reshape(shape))

    def __call__(self, rows: Matrix, rng: np.random.Generator | None = None) -> torch.Tensor:
        # Centring comes before the cast: float32 would lose features that are far from zero.
        if not sparse.issparse(rows):
            centered = rows - self.mean
            centered /= self.scale
            return torch.from_numpy(np.ascontiguousarray(centered)).float()
        entries = rows.tocoo()
        entries.sum_duplicates()
        i, j = entries.row, entries.col
        result = torch.from_numpy(-self.mean / self.scale).float().repeat(rows.shape[0], 1)
        result[i, j] = torch.from_numpy((entries.data - self.mean[j]) / self.scale[j]).float()
        return result

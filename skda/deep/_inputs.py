"""Turning validated rows into the float32 tensors that a network takes."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import torch
from scipy import sparse
from sklearn.utils import gen_batches

from .._numeric.blocks import column_moments, spaced_rows
from .._typing import Array, Matrix
from ..image._reader import PictureReader, one_ahead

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


def choose_reader(parts: Sequence[Matrix], standardize: bool, module: Any) -> Reader:
    if len(parts[0].shape) == 1:
        return module._reader
    return Standardizer.fit(parts) if standardize else Standardizer.identity(parts[0].shape[1:])


def map_reader(reader: Reader) -> Callable[..., Iterator[Any]]:
    """``map``, or for pictures one that reads ahead.

    A ``Dataset`` is not read ahead: in a thread, its draws from torch's generator would race
    with the network's.
    """
    return one_ahead if isinstance(reader, PictureReader) else map


def inference_blocks(n_rows: int, shape: tuple[int, ...]) -> Iterator[slice]:
    """Slices of rows of this shape whose activations stay small. Paths have the shape ()."""
    entries = math.prod(shape) if shape else 2**17
    size = max(1, 2**21 // max(entries, 1024)) if len(shape) == 1 else max(16, 2**17 // entries)
    return gen_batches(n_rows, size)


def read_blocks(reader: Reader, X: Matrix) -> Iterator[tuple[slice, torch.Tensor]]:
    blocks = inference_blocks(X.shape[0], X.shape[1:])
    return map_reader(reader)(lambda rows: (rows, reader(X[rows])), blocks)

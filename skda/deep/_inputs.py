"""Turning validated rows into the tensors that a network takes."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import torch
from sklearn.utils import gen_batches

from .._core.domains import Domains
from .._core.numeric.blocks import dense, sample_rows
from .._core.saving import Saved
from .._core.typing import Matrix
from .._stats.robust import clipped_moments, robust_bounds
from .._stats.scaling import Standardize, channel_rows

_MAX_IMAGES_MEASURED = 1000


class Reader(Protocol):
    """Converts a block of rows. Given ``rng``, it is for training and may augment them."""

    #: ``map``, or one that reads ahead.
    map: Any

    def __call__(self, rows: Matrix, rng: np.random.Generator | None = None) -> torch.Tensor: ...


@dataclass
class Standardizer(Saved):
    """One pair of bounds, mean and scale for both domains: for each feature, or each channel."""

    scaler: Standardize

    #: A ``Dataset`` is not read ahead: in a thread, its draws from torch's generator would race
    #: with the network's.
    map = staticmethod(map)

    @classmethod
    def identity(cls, shape: tuple[int, ...]) -> "Standardizer":
        broadcast = shape[:1] + (1,) * (len(shape) - 1)
        return cls(Standardize.by(np.zeros(broadcast), np.ones(broadcast)))

    @classmethod
    def fit(cls, data: Domains) -> "Standardizer":
        parts, n_axes = data.parts, len(data.X.shape)
        if n_axes == 2 and data.target is None:
            return cls(Standardize.for_unseen_rows(parts, data.weights()))
        if n_axes == 2:
            scaler = Standardize.pooling(parts, data.weights(), robust_bounds(parts))
            if data.y.dtype.kind != "f":
                # About any other centre, the source's offset would serve a classifier as a bias,
                # and the target's offset has the opposite sign.
                scaler.mean_ = clipped_moments([data.X], scaler.bounds_, data.source.weight)[0]
            return cls(scaler)
        rng = np.random.default_rng(0)
        samples = [part[sample_rows(part.shape[0], _MAX_IMAGES_MEASURED, rng)] for part in parts]
        readings = [channel_rows(X) for X in samples]
        return cls(Standardize.pooling(readings, None, robust_bounds(samples)).by_channel(n_axes))

    def __call__(self, rows: Matrix, rng: np.random.Generator | None = None) -> torch.Tensor:
        return torch.from_numpy(self.scaler.apply(rows, np.float32))


class TokenReader(Saved):
    """Integers, such as token ids, as they are."""

    map = staticmethod(map)

    def __call__(self, rows: Matrix, rng: np.random.Generator | None = None) -> torch.Tensor:
        values = rows if isinstance(rows, np.ndarray) else dense(rows)
        ids = values.astype(np.int64)
        if (ids != values).any():
            raise ValueError("Invalid X: it holds fractions, and the module takes integers.")
        return torch.from_numpy(ids)


def choose_reader(data: Domains, standardize: bool, module: Any) -> Reader:
    if len(data.X.shape) == 1:
        return module._reader.fitted(data.parts)
    return Standardizer.fit(data) if standardize else Standardizer.identity(data.X.shape[1:])


def inference_blocks(n_rows: int, shape: tuple[int, ...]) -> Iterator[slice]:
    """Yield slices of rows of this shape whose activations stay small. Paths have the shape ()."""
    entries = math.prod(shape) if shape else 2**17
    size = max(1, 2**21 // max(entries, 1024)) if len(shape) == 1 else max(16, 2**17 // entries)
    return gen_batches(n_rows, size)


def read_blocks(reader: Reader, X: Matrix) -> Iterator[tuple[slice, torch.Tensor]]:
    blocks = inference_blocks(X.shape[0], X.shape[1:])
    return reader.map(lambda rows: (rows, reader(X[rows])), blocks)

"""Turning validated rows into the tensors that a network takes."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import torch
from sklearn.utils import gen_batches

from .._core.domains import Domains
from .._core.numeric.blocks import column_ranges, dense, spaced_rows
from .._core.saving import Saved
from .._core.scaling import Standardize, channel_rows
from .._core.typing import Array, Matrix

_MAX_IMAGES_MEASURED = 1000
#: Deviations beyond the source's range, for a classifier and for a regressor. A feature that goes
#: further barely varied in the source, and would drown the others.
_MARGINS = 2.0, 6.0


class Reader(Protocol):
    """Converts a block of rows. Given ``rng``, it is for training and may augment them."""

    #: ``map``, or one that reads ahead.
    map: Any

    def __call__(self, rows: Matrix, rng: np.random.Generator | None = None) -> torch.Tensor: ...


@dataclass
class Standardizer(Saved):
    """One mean and scale for both domains: for each feature, or each channel."""

    scaler: Standardize
    #: How far a standardised feature may go, if the fit had no target to show that.
    bounds: tuple[Array, Array] | None = None

    #: A ``Dataset`` is not read ahead: in a thread, its draws from torch's generator would race
    #: with the network's.
    map = staticmethod(map)

    @classmethod
    def identity(cls, shape: tuple[int, ...]) -> "Standardizer":
        broadcast = shape[:1] + (1,) * (len(shape) - 1)
        return cls(Standardize.by(np.zeros(broadcast), np.ones(broadcast)))

    @classmethod
    def fit(cls, data: Domains, extrapolates: bool) -> "Standardizer":
        parts, n_axes = data.parts, len(data.X.shape)
        if n_axes == 2 and data.target is not None:
            return cls(Standardize.pooling(parts, data.weights()))
        if n_axes == 2:
            scaler = Standardize.for_unseen_rows(parts, data.weights())
            low, high = (scaler.transform(end[None])[0] for end in column_ranges(parts))
            margin = _MARGINS[extrapolates]
            return cls(scaler, (np.float32(low - margin), np.float32(high + margin)))  # type: ignore[arg-type]
        samples = (part[spaced_rows(part.shape[0], _MAX_IMAGES_MEASURED)] for part in parts)
        return cls(Standardize.pooling([channel_rows(X) for X in samples]).by_channel(n_axes))

    def __call__(self, rows: Matrix, rng: np.random.Generator | None = None) -> torch.Tensor:
        Z = self.scaler.apply(rows, np.float32)
        return torch.from_numpy(Z if self.bounds is None else Z.clip(*self.bounds, out=Z))


class TokenReader(Saved):
    """Integers, such as token ids, as they are."""

    map = staticmethod(map)

    def __call__(self, rows: Matrix, rng: np.random.Generator | None = None) -> torch.Tensor:
        values = rows if isinstance(rows, np.ndarray) else dense(rows)
        ids = values.astype(np.int64)
        if (ids != values).any():
            raise ValueError("Invalid X: it holds fractions, and the module takes integers.")
        return torch.from_numpy(ids)


def choose_reader(data: Domains, standardize: bool, module: Any, extrapolates: bool) -> Reader:
    if len(data.X.shape) == 1:
        return module._reader.fitted(data.parts)
    return (
        Standardizer.fit(data, extrapolates)
        if standardize
        else Standardizer.identity(data.X.shape[1:])
    )


def inference_blocks(n_rows: int, shape: tuple[int, ...]) -> Iterator[slice]:
    """Slices of rows of this shape whose activations stay small. Paths have the shape ()."""
    entries = math.prod(shape) if shape else 2**17
    size = max(1, 2**21 // max(entries, 1024)) if len(shape) == 1 else max(16, 2**17 // entries)
    return gen_batches(n_rows, size)


def read_blocks(reader: Reader, X: Matrix) -> Iterator[tuple[slice, torch.Tensor]]:
    blocks = inference_blocks(X.shape[0], X.shape[1:])
    return reader.map(lambda rows: (rows, reader(X[rows])), blocks)

"""Batches of pictures, decoded ahead of the network."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, Self, TypeVar

import numpy as np
import torch

from .._core.saving import Saved
from .._core.typing import Array
from ._decode import crop_and_flip, open_picture, white_of

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def one_ahead(function: Callable[[_Item], _Result], items: Iterable[_Item]) -> Iterator[_Result]:
    """Yield ``function`` of each item.

    The next result is computed in a thread while the caller uses this one.
    """
    with ThreadPoolExecutor(1) as pool:
        pending = []
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) == 2:
                yield pending.pop(0).result()
        yield from (future.result() for future in pending)


@dataclass
class PictureReader(Saved):
    """Turns paths into a batch, by a pretrained model's own preprocessing."""

    processor: Any
    augment: bool = False
    #: As in ``open_picture``.
    whites: tuple[int, ...] = ()
    wide_colours: bool = True

    #: Decoding is slow, and draws from no generator that the network uses.
    map = staticmethod(one_ahead)

    def fitted(self, parts: Iterable[Array]) -> Self:
        """Return a copy with one scale for all these pictures."""
        return replace(self, whites=white_of(chain(*parts)), wide_colours=True)

    def __call__(self, rows: Array, rng: np.random.Generator | None = None) -> torch.Tensor:
        def read(path: str, own_rng: np.random.Generator | None) -> Array:
            image = open_picture(path, self.whites, self.wide_colours)
            image = image if own_rng is None else crop_and_flip(image, own_rng)
            return self.processor(images=image, return_tensors="np")["pixel_values"][0]

        streams = rng.spawn(len(rows)) if rng is not None and self.augment else [None] * len(rows)
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            batch = torch.from_numpy(np.stack(list(pool.map(read, rows, streams))))
        return batch.to(torch.float32, memory_format=torch.channels_last)

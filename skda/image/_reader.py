"""Pictures as bytes at a model's working size, and those bytes as its input."""

import math
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, Self, TypeVar

import numpy as np
import psutil
import torch
from torch import Tensor

from .._core.extras import require
from .._core.hardware import large_empty, on_device
from .._core.numeric.blocks import slices
from .._core.saving import Saved
from .._core.typing import Array
from ._crops import N_DRAWS, random_crops
from ._decode import open_picture, white_of

#: Decoded pictures stay in memory up to this part of what is free. More go to a temporary file.
_PART_OF_MEMORY = 0.25
_PICTURES_OF_A_JOB = 1024
_PICTURES_IN_CACHE = 8
_CPU = torch.device("cpu")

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


def _room_for(shape: tuple[int, ...]) -> Array:
    """Return an empty array of bytes, in memory or mapped from a file that goes when it does."""
    size = math.prod(shape)
    if size <= _PART_OF_MEMORY * psutil.virtual_memory().available:
        return np.empty(shape, np.uint8)
    folder = tempfile.gettempdir()
    if size > shutil.disk_usage(folder).free:
        raise MemoryError(
            f"The {shape[0]:,} decoded pictures need {size / 1e9:,.1f} GB, which fit neither in "
            f"memory nor in {folder}. Set TMPDIR to a larger disk."
        )
    with tempfile.TemporaryFile() as file:
        return np.memmap(file, np.uint8, "w+", shape=shape)


@dataclass
class PictureReader(Saved):
    """Turns paths into a batch, by a pretrained model's own preprocessing.

    The processor resizes a picture of bytes, and then rescales each channel. That last step is
    undone here, so that a picture can be kept in a quarter of the space, and is redone in torch.
    """

    processor: Any
    #: The processor's output for black and for white, of shape (2, n_channels).
    levels: Array
    augment: bool = False
    #: As in ``open_picture``.
    whites: tuple[int, ...] = ()
    wide_colours: bool = True

    @classmethod
    def of(cls, processor: Any, augment: bool = False) -> Self:
        reader = cls(processor, np.empty(0), augment)
        return replace(reader, levels=reader.measure_levels())

    def measure_levels(self) -> Array:
        new = require("PIL.Image", "image").new
        plain = np.array([self._processed(new("RGB", (64, 64), c)) for c in ("black", "white")])
        return plain[:, :, plain.shape[2] // 2, plain.shape[3] // 2]

    def fitted(self, parts: Iterable[Array]) -> Self:
        """Return a copy with one scale for all these pictures."""
        return replace(self, whites=white_of(chain(*parts)), wide_colours=True)

    def _processed(self, image: Any) -> Array:
        pixels = self.processor(images=image, return_tensors="pt")["pixel_values"]
        return pixels[0].float().cpu().numpy()

    def _decode_one(self, path: str) -> Array:
        black, white = self.levels[:, :, None, None]
        values = self._processed(open_picture(path, self.whites, self.wide_colours)) - black
        values *= 255 / (white - black)
        return np.rint(values, out=values).clip(0, 255, out=values).astype(np.uint8)

    def decode(self, paths: Array) -> Array:
        """Return the pictures as bytes of shape (n, channels, height, width), using all cores."""
        pictures = np.empty(0)
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            for job in slices(len(paths), _PICTURES_OF_A_JOB):
                for row, picture in enumerate(pool.map(self._decode_one, paths[job]), job.start):
                    if row == 0:
                        pictures = _room_for((len(paths), *picture.shape))
                    if picture.shape != pictures.shape[1:]:
                        raise ValueError(
                            f"The model's processor gives {paths[row]} another size than "
                            f"{paths[0]}. Crop the pictures to one aspect ratio."
                        )
                    pictures[row] = picture
        return pictures

    def decode_ahead(self, blocks: Iterable[Array]) -> Iterator[Array]:
        """Yield each block of paths decoded. The next is decoded while the caller uses this one."""
        return one_ahead(self.decode, blocks)

    def stored(self, pictures: Array, device: torch.device, out: Tensor | None = None) -> Tensor:
        """Return decoded pictures on the device."""
        return on_device(pictures, device, out)

    @property
    def n_draws(self) -> int:
        return N_DRAWS if self.augment else 0

    def inputs(self, stored: Tensor, draws: Tensor | None = None) -> Tensor:
        """Return the model's input for stored pictures. Any ``draws`` crop and mirror them."""
        pixels = large_empty(stored.shape, torch.float32, stored.device)
        for block in slices(len(stored), len(stored) if stored.is_cuda else _PICTURES_IN_CACHE):
            if self.augment and draws is not None:
                pixels[block] = random_crops(stored[block], draws[block])
            else:
                pixels[block] = stored[block]
            # The levels are scalars, since a CUDA graph cannot read the host's memory.
            for channel, (black, white) in enumerate(self.levels.T.tolist()):
                pixels[block, channel].mul_((white - black) / 255).add_(black)
        return pixels

    def __call__(self, paths: Array, device: torch.device = _CPU) -> Tensor:
        return self.inputs(self.stored(self.decode(paths), device))

"""Decoding a picture file into what a person sees when they open it."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from .._core.extras import require
from .._core.typing import Array

MAX_PIXELS = 80_000_000
#: Scaling a thin strip up to a network's size would take gigabytes, so its ends are cut off.
_MAX_ASPECT = 20
#: Cameras and scanners write values of fewer bits into files of 16.
_WHITES = (255, 1023, 4095, 16383, 65535)


@contextmanager
def _opened(path: str) -> Iterator[Any]:
    Image = require("PIL.Image", "image")
    try:
        with Image.open(path) as file:
            if file.width * file.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            yield file
    except Image.DecompressionBombError as error:
        raise ValueError(f"{path} has more than {MAX_PIXELS:,} pixels. Scale it down.") from error
    except (OSError, SyntaxError, ValueError, EOFError, RuntimeError) as error:
        raise ValueError(f"{path} cannot be decoded as a picture: {error}") from error


def _wide_colours(file: Any) -> Array | None:
    """Return the values of a colour picture of 16 bits, of which Pillow would keep the upper 8."""
    if file.mode[0] == "I" or not any(";16" in str(tile.args) for tile in file.tile):
        return None
    if file.format not in ("PNG", "TIFF"):
        return None
    return require("imagecodecs", "image").imread(file.filename, file.format.lower())


def white_of(paths: Iterable[str]) -> tuple[int, ...]:
    """Return the one value of white in those of these pictures that have over 8 bits,
    if any has.
    """
    most = -1
    for path in paths:
        with _opened(path) as file:
            values = np.asarray(file) if file.mode[0] == "I" else _wide_colours(file)
            if values is not None:
                most = max(most, (values[..., :3] if values.ndim == 3 else values).max())
    return () if most < 0 else (next((w for w in _WHITES if most <= w), _WHITES[-1]),)


def open_picture(path: str, whites: Sequence[int] = (), wide_colours: bool = True) -> Any:
    """Read a picture as an upright 8-bit RGB image, whose transparent parts are white.

    In a picture of wider integers, white is the first of ``whites`` that no value exceeds. With
    none, the picture must need all 16 bits.
    """
    Image = require("PIL.Image", "image")
    ImageOps = require("PIL.ImageOps", "image")
    with _opened(path) as file:
        if wide_colours and (values := _wide_colours(file)) is not None:
            eight = _to_8_bits(values[..., :3] if values.shape[2] > 2 else values[..., 0], whites)
            colours = Image.fromarray(eight).convert("RGB")
            if file.has_transparency_data:
                colours.putalpha(file.convert("RGBA").getchannel("A"))
            colours.info, file = file.info, colours
        image = ImageOps.exif_transpose(file)
        if image.mode[0] in "IF":
            # Pillow's own conversion would clip everything above 255 to white.
            image = Image.fromarray(
                _to_8_bits(np.asarray(image), (1,) if image.mode == "F" else whites)
            )
        if image.has_transparency_data:
            white = Image.new("RGBA", image.size, "white")
            image = Image.alpha_composite(white, image.convert("RGBA"))
        image = image.convert("RGB")
    size = tuple(min(side, _MAX_ASPECT * min(image.size)) for side in image.size)
    return image if size == image.size else ImageOps.fit(image, size)


def _to_8_bits(values: Array, whites: Sequence[int]) -> Array:
    values = values.astype(np.float32)
    advice = "Pass white to ImageFeatures, or fit on such pictures too"
    if not whites and 0 < values.max() <= _WHITES[-2]:
        raise ValueError(f"it has over 8 bits, and fit had no such picture to scale by. {advice}")
    white = next((w for w in whites if values.max() <= w), max(whites, default=_WHITES[-1]))
    if not (values.min() >= 0 and values.max() <= white):
        raise ValueError(f"its values do not lie between 0 and {white}. {advice}")
    return np.round(values * (255 / white)).astype(np.uint8)

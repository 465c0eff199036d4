"""Decoding a picture file into what a person sees when they open it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._core.extras import require

MAX_PIXELS = 80_000_000
#: Scaling a thin strip up to a network's size would take gigabytes, so its ends are cut off.
_MAX_ASPECT = 20
#: Microscopes and scanners write values of 8 or 12 bits into files of 16.
WHITES = (255, 4095, 65535)


def open_picture(path: str, whites: Sequence[int] = WHITES) -> Any:
    """An upright 8-bit RGB image; transparent parts are white.

    In a picture of wider integers, white is the first of ``whites`` that no value exceeds.
    """
    Image, ImageOps = require("PIL.Image", "image"), require("PIL.ImageOps", "image")
    try:
        with Image.open(path) as file:
            if file.width * file.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            image = _to_rgb(ImageOps.exif_transpose(file), Image, whites)
    except Image.DecompressionBombError as error:
        raise ValueError(f"{path} has more than {MAX_PIXELS:,} pixels. Scale it down.") from error
    except (OSError, SyntaxError, ValueError, EOFError) as error:
        raise ValueError(f"{path} cannot be decoded as a picture: {error}") from error
    size = tuple(min(side, _MAX_ASPECT * min(image.size)) for side in image.size)
    return image if size == image.size else ImageOps.fit(image, size)


def _to_rgb(image: Any, Image: Any, whites: Sequence[int]) -> Any:
    if image.mode.startswith("I") or image.mode == "F":
        # Pillow's own conversion would clip everything above 255 to white.
        values = np.asarray(image, dtype=np.float32)
        white = 1 if image.mode == "F" else next((w for w in whites if values.max() <= w), 65535)
        if not (values.min() >= 0 and values.max() <= white):
            raise ValueError(f"its values do not lie between 0 and {white}")
        image = Image.fromarray(np.round(values * (255 / white)).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def crop_and_flip(image: Any, rng: np.random.Generator) -> Any:
    """A random window of 80 to 100% of each side, mirrored half of the time."""
    size = np.ceil(rng.uniform(0.8, 1.0, 2) * image.size).astype(int)
    corner = rng.integers(0, image.size - size + 1)
    image = image.crop((*corner.tolist(), *(corner + size).tolist()))
    return require("PIL.ImageOps", "image").mirror(image) if rng.random() < 0.5 else image

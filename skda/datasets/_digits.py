"""The USPS and MNIST handwritten digits."""

import gzip
from typing import Any

import numpy as np
from sklearn.utils import Bunch

from .._core.extras import require
from .._core.params import NONE, integer, one_of
from .._core.typing import Array
from ._cache import PathLike, cached_file


def _splits(subset: str, size: int | None) -> list[str]:
    one_of("train", "test", "all").check("subset", subset)
    (integer(1) | NONE).check("size", size)
    return ["train", "test"] if subset == "all" else [subset]


def _package(
    splits: list[tuple[Array, Array]], size: int | None, as_images: bool, return_X_y: bool
) -> Any:
    images, y = (np.concatenate(arrays) for arrays in zip(*splits, strict=True))
    if size not in (None, images.shape[1]):
        Image = require("PIL.Image", "datasets")
        resized = (Image.fromarray(i).resize((size, size), Image.BILINEAR) for i in images)
        images = np.fromiter(map(np.asarray, resized), (np.float32, (size, size)), len(images))
    X = images[:, None] if as_images else images.reshape(len(images), -1)
    y = y.astype(np.int64)
    return (X, y) if return_X_y else Bunch(X=X, y=y)


def fetch_usps(
    *,
    subset: str = "all",
    size: int | None = None,
    as_images: bool = False,
    data_home: PathLike | None = None,
    download_if_missing: bool = True,
    return_X_y: bool = False,
) -> Any:
    """Load the USPS digits, of 16 x 16 pixels. It needs the ``datasets`` extra.

    Parameters
    ----------
    subset : {"all", "train", "test"}, default="all"
        7,291 training pictures, followed by 2,007 test pictures.
    size : int, default=None
        Resize bilinearly to this side.
    as_images : bool, default=False
        Give ``X`` the shape (n, 1, size, size), not (n, size * size).
    data_home, download_if_missing
        As in ``fetch_office_caltech``.
    return_X_y : bool, default=False
        Return the tuple ``X, y``.

    Returns
    -------
    data : Bunch
        ``X``, float32 from 0 (paper) to 1 (ink), and the digits ``y``.

    See Also
    --------
    skda.datasets.fetch_mnist : The other digits.

    References
    ----------
    Hull. A database for handwritten text recognition research. 1994.
    """
    names = _splits(subset, size)
    h5py = require("h5py", "datasets")
    with h5py.File(cached_file("usps/usps.h5", data_home, download_if_missing), "r") as file:
        splits = [(file[n]["data"][:].reshape(-1, 16, 16), file[n]["target"][:]) for n in names]
    return _package(splits, size, as_images, return_X_y)


def fetch_mnist(
    *,
    subset: str = "all",
    size: int | None = None,
    as_images: bool = False,
    data_home: PathLike | None = None,
    download_if_missing: bool = True,
    return_X_y: bool = False,
) -> Any:
    """Load the MNIST digits, of 28 x 28 pixels: 60,000 for training, and then 10,000 for testing.

    Arguments and result are those of ``fetch_usps``. ``size=16`` matches USPS, and needs the
    ``datasets`` extra.

    See Also
    --------
    skda.datasets.fetch_usps : The other digits.

    References
    ----------
    LeCun, Cortes, Burges. The MNIST database of handwritten digits.
    """

    def read(name: str, header: int) -> Array:
        path = cached_file(f"mnist/{name}-ubyte.gz", data_home, download_if_missing)
        return np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=header)

    splits = [
        (
            read(f"{prefix}-images-idx3", 16).reshape(-1, 28, 28) / np.float32(255),
            read(f"{prefix}-labels-idx1", 8),
        )
        for prefix in (name.replace("test", "t10k") for name in _splits(subset, size))
    ]
    return _package(splits, size, as_images, return_X_y)

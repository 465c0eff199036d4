"""Rows that are paths of pictures."""

import os

import numpy as np

from .typing import Array, Data


def holds_paths(X: Data) -> bool:
    if getattr(X, "ndim", 1) != 1 or not hasattr(X, "__len__"):
        return False
    return isinstance(next(iter(X), None), str | os.PathLike)


def check_paths(X: Data, name: str) -> Array:
    """``X`` as a vector of the absolute paths of existing files."""
    paths = np.asarray(X, dtype=object)
    paths = paths[:, 0] if paths.shape[1:] == (1,) else paths
    if (
        paths.ndim != 1
        or not len(paths)
        or not all(isinstance(p, str | os.PathLike) for p in paths)
    ):
        raise ValueError(
            f"{name} must be a non-empty list of paths of pictures, such as load_image_folder "
            "returns. For a folder without classes, call it with labeled=False."
        )
    if missing := [path for path in paths if not os.path.isfile(path)]:
        raise FileNotFoundError(
            f"{name} names {len(missing)} missing file(s), such as {missing[0]}."
        )
    return np.array([os.path.abspath(path) for path in paths], dtype=object)

"""Listing the pictures in a folder."""

import os
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from .._core.validation import PICTURE_SUFFIXES, is_picture_name

_SYSTEM_FOLDERS = ("__MACOSX", "@eaDir")


def _pictures(folder: Path, parents: frozenset[Path] = frozenset()) -> Iterator[Path]:
    if folder.resolve() in parents:  # A link back to a folder that is being listed.
        return
    for entry in sorted(folder.iterdir()):
        if entry.name.startswith(".") or entry.name in _SYSTEM_FOLDERS:
            continue
        if entry.is_dir():
            yield from _pictures(entry, parents | {folder.resolve()})
        elif is_picture_name(entry):
            yield entry


def load_image_folder(path: str | os.PathLike[str], *, labeled: bool = True) -> Any:
    """List the pictures under a folder. Nothing is decoded until a network needs it.

    Hidden files and files that are not named like pictures are passed over.

    Parameters
    ----------
    path : path
        The folder. Subfolders are searched to any depth.
    labeled : bool, default=True
        Whether the subfolders directly under ``path`` name the classes.

    Returns
    -------
    X : ndarray of str, of shape (n_pictures,)
        Absolute paths, sorted.
    y : ndarray of str, of shape (n_pictures,)
        The class of each picture. Only if ``labeled``; otherwise ``X`` is returned alone.

    See Also
    --------
    skda.ImageFeatures : Features of a frozen, pretrained network.
    skda.PretrainedBackbone : Fine-tunes a pretrained network.
    """
    root = Path(path).expanduser().absolute()
    if not root.is_dir():
        raise FileNotFoundError(f"path must be a folder; {root} is not one.")
    files = list(_pictures(root))
    if not files:
        raise ValueError(f"{root} holds no pictures ({', '.join(sorted(PICTURE_SUFFIXES))}).")
    X = np.array([str(file) for file in files], dtype=object)
    if not labeled:
        return X
    if loose := [file for file in files if file.parent == root]:
        raise ValueError(
            f"{loose[0]} is in no class's folder. Move it into one, or pass labeled=False."
        )
    # macOS spells accented names differently from other systems.
    return X, np.array([unicodedata.normalize("NFC", f.relative_to(root).parts[0]) for f in files])

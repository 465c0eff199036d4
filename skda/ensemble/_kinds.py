"""Telling tables, signals, texts and pictures apart, and choosing the features of each."""

import os
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import clone

from .. import image
from .._core.params import MODEL, NONE, TRANSFORMER
from .._core.typing import Data
from .._core.validation import (
    MAX_COLOURS,
    check_paths,
    check_rows,
    check_signals,
    check_texts,
    column_names,
    holds_paths,
    indexable,
    is_picture_name,
    naming,
)
from .._tables.column_types import Words, kind_of_objects
from .._tables.reader import check_table, is_categorical
from ..signal import SignalFeatures
from ..text import TextFeatures

ENCODER = MODEL | TRANSFORMER | NONE


def _as_given(X: Data, name: str) -> Data:
    with naming(name):
        X = indexable(X)
    return X if hasattr(X, "shape") else np.asarray(X, dtype=object if holds_paths(X) else None)


#: How each kind of rows is checked.
CHECKS: dict[str, Callable[[Data, str], Any]] = {
    "table": check_table,
    "signals": check_signals,
    "texts": check_texts,
    "pictures": check_paths,
    "pixels": lambda X, name: (rows := check_rows(X, name, allow_nd=True)).reshape(len(rows), -1),
    "other": _as_given,
}


def _kind_of(X: Data) -> str:
    if (names := column_names(X)) is not None:
        is_text = len(names) == 1 and (values := np.asarray(X)[:, 0]).dtype.kind in "OU"
        return (
            "texts"
            if is_text and isinstance(kind_of_objects(values, is_categorical(X, 0)), Words)
            else "table"
        )
    if isinstance(X, list | tuple) and X:
        n_axes = 1 + np.ndim(X[0])
    else:
        n_axes = len(getattr(X, "shape", ()))
    if n_axes == 3 and (shape := np.shape(X[0]))[1] <= MAX_COLOURS < shape[0]:
        raise ValueError(
            f"X has windows of shape {tuple(shape)}, whose axes are ambiguous: signals are read as "
            "(channels, time). For (time, channels), pass X.transpose(0, 2, 1); for so many "
            "channels, X[:, :, None]."
        )
    if n_axes > 2:
        return "signals" if n_axes == 3 or np.shape(X[0])[1] == 1 else "pixels"
    if n_axes != 1:
        return "table"
    first = next((cell for cell in X if isinstance(cell, str | os.PathLike)), None)
    if first is None:
        return "table"
    is_path = isinstance(first, os.PathLike) or (
        is_picture_name(first) and (os.path.isfile(first) or " " not in first)
    )
    return "pictures" if is_path else "texts"


def choose_features(X: Data, encoder: Any, preset: Any, **options: Any) -> tuple[str, Any]:
    """Return the kind of the rows, and the transformer that makes a table of them, if any."""
    kind = _kind_of(X)
    model = {} if encoder is None else {"model": encoder}
    if isinstance(encoder, TextFeatures):
        return kind, clone(encoder) if kind == "texts" else None
    if hasattr(encoder, "transform"):
        return "other" if kind in ("table", "pixels") else kind, clone(encoder)
    if kind == "texts":
        options["characters"] = True
        downloads = encoder is not None or (preset == "best" and column_names(X) is None)
        return kind, TextFeatures(**model, **options) if downloads else TextFeatures(
            None, characters=True
        )
    if kind == "pictures":
        downloads = encoder is not None or preset == "best"
        return kind, image.ImageFeatures(**model, **options) if downloads else image.Thumbnails()
    if kind == "signals" and encoder is not None:
        raise ValueError("encoder names a model of texts or pictures, but X holds signals.")
    return kind, SignalFeatures() if kind == "signals" else None


def make_encoder(X: Data, encoder: Any = None, *, preset: str | None = "best") -> Any:
    """Return the unfitted transformer that the ``AutoAdapt`` estimators put before their members.

    Parameters
    ----------
    X : array-like
        Signals, texts, or paths of pictures. A table gives None, as they read it themselves.
    encoder, preset
        As in ``AutoAdaptClassifier``.

    See Also
    --------
    skda.SignalFeatures, skda.TextFeatures, skda.ImageFeatures : The transformers.

    Examples
    --------
    >>> make_encoder(["good film", "bad film"], preset="fast")
    TextFeatures(characters=True, model=None)
    """
    return choose_features(X, encoder, preset)[1]


def text_features(encoder: Any, **options: Any) -> Any:
    """Return the transformer for the text columns of a table."""
    if isinstance(encoder, TextFeatures):
        return encoder
    return TextFeatures(encoder if MODEL.accepts(encoder) else None, **options)

"""Which axes of a row are channels, time, height and width, for the built-in networks."""

from typing import Any

import numpy as np
import torch
from torch import nn

from .._core.numeric.blocks import spaced_rows
from .._core.saving import Saved
from .._core.typing import Matrix

_MAX_COLOURS = 4


class ChannelsLast(Saved, nn.Module):
    """From (rows, height, width, channels), for an array or a tensor."""

    def forward(self, X: Any) -> Any:
        return (torch.movedim if isinstance(X, torch.Tensor) else np.moveaxis)(X, 3, 1)


class OneLine(Saved, nn.Module):
    """From (rows, channels, 1, time)."""

    def forward(self, X: Any) -> Any:
        return X[:, :, 0]


def _may_be_pictures(X: Matrix) -> bool:
    """Whether the rows are nearly square, and smooth across what would be their channels."""
    if X.shape[1] < 2 * _MAX_COLOURS or X.shape[2] >= 2 * X.shape[1]:
        return False
    rows = np.asarray(X[spaced_rows(X.shape[0], 100)], dtype=np.float64)
    rows = rows - rows.mean(axis=0)
    return bool(np.mean(rows[:, 1:] * rows[:, :-1]) > np.mean(rows**2) / 3)


def choose_layout(X: Matrix) -> nn.Module | None:
    """What puts the channels first, if they are not. Refuses axes that could be read two ways."""
    shape = X.shape
    if X.ndim == 3 and (shape[1] >= max(shape[2], _MAX_COLOURS + 1) or _may_be_pictures(X)):
        raise ValueError(
            f"X has shape {shape}, whose axes are ambiguous. For pictures pass X[:, None]; for "
            "signals of (time, channels), X.transpose(0, 2, 1); and for signals of (channels, "
            "time), X[:, :, None]."
        )
    if X.ndim == 4 and shape[2] == 1 and isinstance(X, np.ndarray):
        return OneLine()
    if X.ndim != 4 or not shape[3] <= _MAX_COLOURS < shape[1]:
        return None
    if not isinstance(X, np.ndarray):
        raise ValueError(f"X has shape {shape}. A Dataset must give (channels, height, width).")
    return ChannelsLast()

"""Which axes of a row are channels, time, height and width, for the built-in networks."""

from typing import Any

import numpy as np
import torch
from torch import nn

from ..._core.saving import Saved
from ..._core.typing import Matrix
from ..._core.validation import MAX_COLOURS


class ChannelsLast(Saved, nn.Module):
    """This moves the channels of (rows, height, width, channels) first, in an array or a tensor."""

    def forward(self, X: Any) -> Any:
        return (torch.movedim if isinstance(X, torch.Tensor) else np.moveaxis)(X, 3, 1)


class OneLine(Saved, nn.Module):
    """This turns (rows, channels, 1, time) into (rows, channels, time)."""

    def forward(self, X: Any) -> Any:
        return X[:, :, 0]


def choose_layout(X: Matrix) -> nn.Module | None:
    """Return the module that puts the channels first, or None if they are.

    Raise an error for axes that could be read in two ways.
    """
    shape = X.shape
    if X.ndim == 3 and shape[1] > MAX_COLOURS and shape[1] >= shape[2]:
        raise ValueError(
            f"X has shape {shape}, whose axes are ambiguous. For pictures pass X[:, None]; for "
            "signals of (time, channels), X.transpose(0, 2, 1); and for signals of (channels, "
            "time), X[:, :, None]."
        )
    if X.ndim == 4 and shape[2] == 1 and isinstance(X, np.ndarray):
        return OneLine()
    if X.ndim != 4 or not shape[3] <= MAX_COLOURS < shape[1]:
        return None
    if not isinstance(X, np.ndarray):
        raise ValueError(f"X has shape {shape}. A Dataset must give (channels, height, width).")
    return ChannelsLast()

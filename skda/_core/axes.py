"""Axes for the displays."""

from typing import Any

import numpy as np

from .extras import require


def make_axes(ax: Any, count: int, width: float, height: float, columns: int = 3) -> list[Any]:
    """The user's axes, or ``count`` new ones of this size in inches."""
    if ax is not None:
        axes = list(np.ravel(ax))
        if len(axes) != count:
            raise ValueError(f"ax must hold {count} axes; got {len(axes)}.")
        return axes
    columns = min(count, columns)
    rows = -(-count // columns)
    figure = require("matplotlib.pyplot", "plot").figure(
        figsize=(width * columns, height * rows), layout="constrained"
    )
    return [figure.add_subplot(rows, columns, i + 1) for i in range(count)]


def as_text(value: object) -> str:
    """A label that matplotlib will not read as a formula."""
    return str(value).replace("$", r"\$")

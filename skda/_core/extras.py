"""Optional dependencies, and the axes that the displays draw on."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np


def require(module: str, extra: str) -> Any:
    """Import ``module``, or say how to install the extra that brings it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ImportError(
            f'This needs {module}. In your clone of skda, run: pip install ".[{extra}]"'
        ) from error


def make_axes(ax: Any, count: int, width: float, height: float, columns: int = 3) -> list[Any]:
    """Return the user's axes, or ``count`` new ones of this size in inches."""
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
    """Return a label that matplotlib will not read as a formula."""
    return str(value).replace("$", r"\$")


@contextmanager
def quiet_transformers() -> Iterator[None]:
    logging = importlib.import_module("transformers.utils.logging")
    level = logging.get_verbosity()
    had_bars = logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(level)
        if had_bars:
            logging.enable_progress_bar()

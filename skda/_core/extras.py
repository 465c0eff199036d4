"""Importing optional dependencies."""

import importlib
from typing import Any


def require(module: str, extra: str) -> Any:
    """Import ``module``, or say how to install the extra that brings it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ImportError(
            f'This needs {module}. In your clone of skda, run: pip install ".[{extra}]"'
        ) from error

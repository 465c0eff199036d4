"""The two options that every question has: where the data lie, and whether it runs at a toy size.

Both are kept in the environment, which worker processes inherit. At a toy size a question also gets
the arguments in its own ``TOY``.
"""

import os
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pooch

TOY = "SKDA_BENCHMARK_TOY"
_Value = TypeVar("_Value")


def data_folder() -> Path:
    """Return the folder that holds skda's downloads, and beside them any of the other data."""
    return Path(os.environ.get("SKDA_DATA") or pooch.os_cache("skda")).expanduser()


def is_toy() -> bool:
    return bool(os.environ.get(TOY))


def sized(full: _Value, toy: _Value) -> _Value:
    """Return the first value, or the second in a run at a toy size."""
    return toy if is_toy() else full


def few(tasks: Iterable[_Value], n_toy: int = 1) -> list[_Value]:
    """Return all the tasks, or the first of them in a run at a toy size."""
    return list(islice(tasks, sized(None, n_toy)))


def trimmed(X: Any, y: Any) -> tuple[Any, Any]:
    """Return all the rows, or 200 random ones in a run at a toy size."""
    if not is_toy():
        return X, y
    rows = np.random.default_rng(0).permutation(X.shape[0])[:200]
    return X[rows], None if y is None else y[rows]


def shortened(model: Any) -> Any:
    """Return the model. In a run at a toy size, its networks take four steps."""
    names = [name for name in model.get_params() if name.endswith("max_steps")]
    return model.set_params(**dict.fromkeys(sized([], names), 4))

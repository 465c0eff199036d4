"""torch's datasets, and dicts of arrays, as rows. Nothing here imports torch."""

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse

from .typing import Array, Data

#: In a dict, an entry of one of these names is the label, and never an input.
LABEL_KEYS = ("labels", "label", "y")


def from_tensor(data: Data) -> Data:
    """Convert a torch tensor to a NumPy array, without importing torch.

    Return other data as they are.
    """
    if not hasattr(data, "detach"):
        return data
    data = data.detach().cpu()
    # numpy has no bfloat16.
    return (data.float() if data.is_floating_point() and data.itemsize < 4 else data).numpy()


def is_dict(X: Data) -> bool:
    # One of SciPy's sparse formats is a dict too.
    return isinstance(X, Mapping) and not sparse.issparse(X)


def is_dataset(X: Data) -> bool:
    # If torch has not been imported, nothing can be one of its datasets.
    return "torch" in sys.modules and isinstance(X, sys.modules["torch"].utils.data.Dataset)


def subset(dataset: Any, index: Array) -> Any:
    """Return the items at these positions, without reading them."""
    return sys.modules["torch"].utils.data.Subset(dataset, index.tolist())


def input_of(item: Any) -> Any:
    """Return the input of a dataset's item, without any label."""
    if not isinstance(item, tuple | list):
        return item
    if len(item) > 2:
        raise ValueError(
            f"the Dataset's items have {len(item)} parts, so it is unclear which are inputs. Give "
            "an input or an (input, label) pair. Several inputs go in a dict, whose entries reach "
            "your module as keyword arguments."
        )
    if isinstance(item[0], tuple | list) and len(set(map(np.shape, item[0]))) > 1:
        raise ValueError(
            "the Dataset's input is a tuple of several. Put them in a dict, whose entries reach "
            "your module as keyword arguments."
        )
    return item[0]


def one_row(item: Mapping[str, Any]) -> dict[str, Array]:
    """Return an item of several inputs as a dict of arrays that have one row."""
    return {key: np.asarray(from_tensor(value))[None] for key, value in item.items()}


def named_arrays(X: Mapping[str, Any]) -> dict[str, Array]:
    """Check a dict of inputs, and return them as arrays that each have an entry for each row."""
    try:
        arrays = {k: np.asarray(from_tensor(v)) for k, v in X.items() if k not in LABEL_KEYS}
    except ValueError as error:
        raise ValueError("its rows differ in length. Tokenize with padding=True.") from error
    if len({values.shape[:1] for values in arrays.values()}) != 1 or not all(
        values.ndim for values in arrays.values()
    ):
        raise ValueError("a dict must hold arrays that each have an entry for each row.")
    if odd := [key for key, values in arrays.items() if values.dtype.kind not in "biuf"]:
        raise ValueError(f"its entry {odd[0]!r} is not numbers. Encode it, or leave it out.")
    return arrays


def _label_of(item: Any) -> Any:
    if isinstance(item, Mapping) and (keys := [key for key in LABEL_KEYS if key in item]):
        return item[keys[0]]
    input_of(item)
    if isinstance(item, tuple | list) and len(item) == 2:
        return item[1]
    raise ValueError(
        "y is None, and the items of X are not (input, label) pairs, nor dicts with one of the "
        f"entries {LABEL_KEYS}."
    )


def labels_in(X: Data) -> Array | None:
    """Return the labels that a dataset or a dict carries, or None for other kinds of rows."""
    if is_dict(X):
        return np.asarray(from_tensor(_label_of(X)))
    if not (is_dataset(X) and hasattr(X, "__len__")):
        return None
    labels = (np.asarray(from_tensor(_label_of(X[position]))) for position in range(len(X)))
    return np.array([label.item() if label.size == 1 else label for label in labels])


def as_array(X: Data) -> Data:
    """Return a dataset's inputs as one array, with those of a dict side by side.

    Other kinds of rows are returned as they are.
    """
    if is_dict(X):
        return np.hstack([values.reshape(len(values), -1) for values in named_arrays(X).values()])
    if not is_dataset(X):
        return X
    inputs = (input_of(X[position]) for position in range(len(X)))
    rows = [as_array(one_row(x))[0] if isinstance(x, Mapping) else from_tensor(x) for x in inputs]
    return np.stack(rows)

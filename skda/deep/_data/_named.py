"""Dicts of arrays, which reach a user's module as keyword arguments.

Each row is laid out flat, so that such rows are stored, drawn and replayed as any others are.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset, IterableDataset

from ..._core.datasets import input_of, is_dict, named_arrays, one_row
from ..._core.hardware import on_device
from ..._core.saving import Saved
from ..._core.typing import Array, Data, Matrix
from ..._core.validation import naming

#: Rows that have this entry are padded texts, and so may be padded further.
_MASK = "attention_mask"


class NamedBatch(dict[str, Tensor]):
    """A batch of several inputs. It can be sliced by rows, as one tensor can."""

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str):
            return super().__getitem__(key)
        return NamedBatch({name: values[key] for name, values in self.items()})

    @property
    def shape(self) -> tuple[int]:
        return (len(next(iter(self.values()))),)


def _example(X: Data) -> Mapping[str, Any] | None:
    """Return a dict's arrays or a ``Dataset``'s first dict, or None for other kinds of rows."""
    if is_dict(X):
        return X
    if isinstance(X, IterableDataset) or not (isinstance(X, Dataset) and hasattr(X, "__len__")):
        return None
    first = input_of(X[0]) if len(X) else None  # type: ignore[arg-type]
    return one_row(first) if isinstance(first, Mapping) else None


def is_named(X: Data) -> bool:
    with naming("X"):
        return _example(X) is not None


class _FlatDataset(Dataset):
    def __init__(self, dataset: Any, reader: "NamedReader") -> None:
        self.dataset = dataset
        self.reader = reader

    def __len__(self) -> int:
        return len(self.dataset)

    def __getitem__(self, position: int) -> Array:
        return self.reader.flat_rows(one_row(input_of(self.dataset[position])))[0]


@dataclass(frozen=True)
class NamedReader(Saved):
    """Hands each entry to the module as it is: as float32, int64 or booleans."""

    #: The shape of each entry in one row, and the kind of its numbers, as NumPy's letter for it.
    shapes: dict[str, tuple[int, ...]]
    kinds: dict[str, str]

    n_draws = 0

    @classmethod
    def of(cls, arguments: Mapping[str, Data], keys: Sequence[str] | None = None) -> Self:
        """Return the reader for these arguments, all of which must have the same ``keys``."""
        shapes: dict[str, tuple[int, ...]] = {}
        kinds: dict[str, str] = {}
        for name, X in arguments.items():
            with naming(name):
                if (example := _example(X)) is None:
                    raise ValueError(f"it must be a dict of {keys}, or a Dataset of such dicts.")
                arrays = named_arrays(example)
                keys = list(arrays) if keys is None else keys
                if set(keys) != set(arrays):
                    raise ValueError(f"it has the entries {list(arrays)}, but X had {keys}.")
            for key in keys:
                kinds.setdefault(key, arrays[key].dtype.kind)
                shapes[key] = max(shapes.get(key, ()), arrays[key].shape[1:])
        return cls(shapes, kinds)

    def for_later(self, X: Data, name: str) -> "NamedReader":
        """Return the reader for rows after the fit. Only padded texts may have another length."""
        shapes = self.of({name: X}, list(self.shapes)).shapes
        return NamedReader(shapes if _MASK in shapes else self.shapes, self.kinds)

    def flat_rows(self, X: Mapping[str, Any]) -> Array:
        arrays = named_arrays(X)
        columns = []
        for key, shape in self.shapes.items():
            values = arrays[key]
            is_short = _MASK in arrays and values.ndim == 2 and values.shape[1:] < shape
            if is_short and len(shape) == 1:
                values = np.pad(values, ((0, 0), (0, shape[0] - values.shape[1])))
            if values.shape[1:] != shape:
                raise ValueError(f"its {key!r} has rows of shape {values.shape[1:]}, not {shape}.")
            if self.kinds[key] != "f" and values.dtype.kind == "f" and (values % 1).any():
                raise ValueError(f"its {key!r} holds fractions, where X held whole numbers.")
            columns.append(values.reshape(len(values), -1))
        return np.concatenate(columns, axis=1, dtype=self._dtype)

    def flat(self, X: Data, name: str) -> Data:
        """Return the rows laid out flat, as an array or as a ``Dataset``."""
        with naming(name):
            return self.flat_rows(X) if is_dict(X) else _FlatDataset(X, self)

    @property
    def _dtype(self) -> type:
        """float32 would round ids of over 24 bits."""
        return np.float64 if {"i", "u"} & set(self.kinds.values()) else np.float32

    def stored(self, rows: Matrix, device: torch.device, out: Tensor | None = None) -> Tensor:
        return on_device(rows, device, out)

    def inputs(self, stored: Tensor, draws: Tensor | None = None) -> Any:
        dtypes = {"f": torch.float32, "b": torch.bool}
        entries = stored.split(list(map(math.prod, self.shapes.values())), dim=1)
        batch = NamedBatch()
        for (key, shape), values in zip(self.shapes.items(), entries, strict=True):
            values = values.to(dtypes.get(self.kinds[key], torch.long)).contiguous()
            batch[key] = values.view(len(values), *shape)
        return batch

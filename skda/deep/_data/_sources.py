"""The kinds of input that only the deep estimators take: pictures, tokens and torch datasets."""

from typing import Any

import numpy as np
import torch
from sklearn.utils import assert_all_finite
from torch import nn
from torch.utils.data import Dataset, IterableDataset, Subset

from ..._core.datasets import input_of, is_dict
from ..._core.typing import Array, Data, Matrix
from ..._core.validation import (
    check_paths,
    check_rows,
    from_tensor,
    holds_paths,
    naming,
    refuse_streams,
)
from ...image import PretrainedBackbone
from .._networks._copying import copy_module


class DatasetRows:
    """A map-style ``Dataset`` of inputs or ``(input, label)`` pairs, indexed like an array."""

    def __init__(self, dataset: Any, name: str) -> None:
        if isinstance(dataset, IterableDataset) or not hasattr(dataset, "__len__"):
            raise TypeError(f"{name} must be a Dataset with __len__ and __getitem__.")
        if not len(dataset):
            raise ValueError(f"{name} is an empty Dataset.")
        self.dataset = dataset
        self.name = name
        with naming(name):
            self.shape = (len(dataset), *self._input(0).shape)
        self.ndim = len(self.shape)

    def __len__(self) -> int:
        return self.shape[0]

    def subset(self, index: Array) -> "DatasetRows":
        """Return the rows at these positions, without reading them."""
        return DatasetRows(Subset(self.dataset, index.tolist()), self.name)

    def _input(self, position: int) -> Array:
        return np.asarray(from_tensor(input_of(self.dataset[position])))

    def __getitem__(self, index: slice | Array) -> Array:
        positions = range(len(self))[index] if isinstance(index, slice) else index.tolist()
        with naming(self.name):
            rows = np.stack([self._input(position) for position in positions])
            if rows.dtype.kind not in "biuf":
                raise ValueError("the Dataset's items must be tensors or numeric arrays.")
            assert_all_finite(rows, input_name=self.name)
        return rows


def check_source(X: Data, name: str, module: nn.Module | None) -> Matrix:
    """Validate rows of any kind that a network with this extractor takes."""
    with naming(name):
        refuse_streams(X)
    if is_dict(X):
        raise ValueError(
            f"{name} is a dict. Its entries would go to a module of your own as keyword arguments, "
            "so pass module=, and a dict for X too. For several sources, stack them and pass "
            "source_domain."
        )
    if isinstance(X, Dataset):
        X = DatasetRows(X, name)
    elif holds_paths(X) or (
        isinstance(X, tuple) and X and holds_paths(X[0]) and module is not None
    ):
        if not isinstance(module, PretrainedBackbone):
            raise ValueError(
                f"{name} holds strings. For paths of pictures, pass module=PretrainedBackbone(...) "
                "or put ImageFeatures first in a pipeline; for texts, TextFeatures; for your own "
                "module, use a Dataset."
            )
        return check_paths(X, name)
    else:
        X = check_rows(X, name, allow_nd=True)
    if module is None and X.ndim not in (2, 3, 4):
        raise ValueError(
            f"{name} has shape {X.shape}. The built-in networks take (rows, features), "
            "(rows, channels, time) or (rows, channels, height, width)."
        )
    return X


def looks_up_ids(module: nn.Module | None) -> bool:
    """Return whether a user's module has a table of embeddings, whose ids scaling or noise would
    spoil.
    """
    is_users = module is not None and not isinstance(module, PretrainedBackbone)
    return is_users and any(isinstance(m, nn.Embedding | nn.EmbeddingBag) for m in module.modules())  # type: ignore[union-attr]


def takes_integers(module: nn.Module | None, X: Matrix) -> bool:
    """Return whether the rows are integers, and the module makes features of them as they are."""
    rows = X[:2]
    if module is None or not isinstance(rows, np.ndarray) or rows.dtype.kind not in "iu":
        return False
    try:
        with torch.no_grad():
            out = copy_module(module).cpu().float().eval()(torch.from_numpy(rows.astype(np.int64)))
    except (RuntimeError, TypeError, ValueError):  # Counts or pixels, for layers that take floats.
        return False
    except IndexError:  # An id beyond the table, which building the network reports.
        return True
    return not isinstance(out, torch.Tensor) or out.is_floating_point()

"""Running a network on many rows, a block at a time."""

from collections.abc import Callable, Iterable

import numpy as np
import torch
from torch import Tensor

from ..._core.typing import Array
from ._network import Network

#: What is wanted of a network, for one batch.
Output = Callable[[Network, Tensor], Tensor]


def features_of(network: Network, batch: Tensor) -> Tensor:
    return network.extract(batch).float()


def scores_of(network: Network, batch: Tensor) -> Tensor:
    return network(batch).double()


def infer(network: Network, batches: Iterable[Tensor], n_rows: int, output: Output) -> Array:
    """Return the ``output`` for all batches as one array. They have ``n_rows`` rows in all."""
    result = np.empty(0)
    start = 0
    with torch.no_grad():
        for batch in batches:
            block = output(network, batch).cpu().numpy()
            if start == 0:
                result = np.empty((n_rows, *block.shape[1:]), block.dtype)
            result[start : start + len(block)] = block
            start += len(block)
    return result

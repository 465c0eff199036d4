"""All the rows of a fit, numbered, and kept on the device if they fit there."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from ..._core.hardware import large_empty, to_device
from ..._core.numeric.blocks import draw_by_weight, slices
from ..._core.typing import Array, Matrix
from ._blocks import as_floats
from ._readers import Reader

#: Rows are held whole up to this size on a CPU, or up to a quarter of a GPU's free memory.
_MAX_RESIDENT_BYTES = 2**29


def _fit_on(device: torch.device, parts: Sequence[Matrix], itemsize: int) -> bool:
    """Return whether these are arrays that can stay on the device, at so many bytes an entry."""
    if not all(isinstance(X, np.ndarray | Tensor) for X in parts):
        return False
    on_gpu = device.type == "cuda"
    budget = torch.cuda.mem_get_info(device)[0] // 4 if on_gpu else _MAX_RESIDENT_BYTES
    return itemsize * sum(math.prod(X.shape) for X in parts) <= budget


def upload(parts: Sequence[Matrix], device: torch.device) -> list[Matrix | Tensor]:
    """Return the raw rows on a GPU that has room for them. Any others are returned as they are."""
    if device.type == "cpu" or not _fit_on(device, parts, itemsize=8):
        return list(parts)
    return [as_floats(X).to(device) for X in parts]


class RowStore:
    """The rows of all ``parts``, numbered in that order, as a network's input.

    Arrays that fit are converted once, into ``resident``. Other rows are read when they are asked
    for. A pass over many rows takes ``pass_size`` at a time.
    """

    def __init__(
        self, parts: Sequence[Matrix], reader: Reader, device: torch.device, pass_size: int
    ) -> None:
        self.reader = reader
        self.device = device
        self.pass_size = pass_size
        self.starts = np.cumsum([0, *(X.shape[0] for X in parts)])
        first = reader.stored(parts[0][:2], device)
        self.sample = reader.inputs(first)
        self.resident: Tensor | None = None
        self._parts: Sequence[Matrix] = parts
        if _fit_on(device, parts, first.itemsize):
            self.resident = large_empty((self.starts[-1], *first.shape[1:]), first.dtype, device)
            for X, start in zip(parts, self.starts, strict=False):
                reader.stored(X, device, out=self.resident[start : start + X.shape[0]])
            self._parts = ()

    def read(self, index: Array) -> Tensor:
        """Return these rows in their stored form. Those of an earlier part must come first."""
        if self.resident is not None:
            return self.resident.index_select(0, to_device(torch.from_numpy(index), self.device))
        pieces = []
        for X, start in zip(self._parts, self.starts, strict=False):
            positions = index[(start <= index) & (index < start + X.shape[0])] - start
            if len(positions):
                pieces.append(self.reader.stored(X[positions], self.device))
        return torch.cat(pieces)

    def batches(self, index: Array) -> Iterator[Tensor]:
        """Yield the network's input for these rows, with no noise."""
        for block in slices(len(index), self.pass_size):
            yield self.reader.inputs(self.read(index[block]))


def _draw(
    n_rows: int, weight: Array | None, n_steps: int, size: int, rng: np.random.Generator
) -> Array:
    """Draw the positions of each step's rows.

    Without weights, no row comes again before all have come.
    """
    if weight is not None:
        return rng.permutation(draw_by_weight(n_steps * size, weight, rng)).reshape(n_steps, size)
    passes, rest = divmod(n_steps * size, n_rows)
    whole = rng.permuted(np.tile(np.arange(n_rows), (passes, 1)), axis=1).ravel()
    return np.concatenate([whole, rng.choice(n_rows, rest, replace=False)]).reshape(n_steps, size)


@dataclass(frozen=True, eq=False)
class TrainingRows(torch.utils.data.Dataset):
    """What a network trains on: any source, then any labelled target rows, then unlabelled ones."""

    store: RowStore
    #: These belong to the leading rows. They are positions among the classes, or values.
    labels: Array
    n_source: int
    n_unlabeled: int
    #: The cost of an error on each class.
    class_costs: Array | None = None
    #: Source rows are drawn in proportion to it, which reaches every term of every objective.
    weight: Array | None = None
    #: Each source row's domain, as a number from 0.
    site: Array | None = None

    def __len__(self) -> int:
        return self.n_labeled + self.n_unlabeled

    @property
    def device(self) -> torch.device:
        return self.store.device

    @property
    def n_labeled(self) -> int:
        return len(self.labels)

    @property
    def numbers(self) -> Array:
        return np.arange(len(self))

    @property
    def unlabeled(self) -> Array:
        """The numbers of the unlabelled rows."""
        return np.arange(self.n_labeled, len(self))

    @property
    def domains(self) -> Array:
        """Each row's source domain, or -1 for a row of the target."""
        domains = np.full(len(self), -1, np.int64)
        domains[: self.n_source] = 0 if self.site is None else self.site
        return domains

    def without_target(self) -> Self:
        return replace(self, n_unlabeled=0)

    def with_class_weights(self, factors: Array) -> Self:
        """Return the rows with each class of the source drawn so many times as often."""
        if np.allclose(factors, 1):
            return self
        weight = factors[self.labels[: self.n_source]]
        return replace(self, weight=weight if self.weight is None else weight * self.weight)

    def supervision(self) -> tuple[Tensor, Tensor]:
        """Return the labels on the device, and each one's cost, whose mean on the source is 1."""
        costs = np.ones(self.n_labeled)
        if self.class_costs is not None:
            costs = self.class_costs[self.labels]
            costs /= np.average(costs[: self.n_source], weights=self.weight)
        labels = torch.as_tensor(self.labels, device=self.device)
        return labels, torch.as_tensor(costs, dtype=torch.float32, device=self.device)

    def batch_sizes(self, batch_size: int, with_unlabeled: bool) -> tuple[int, int, int]:
        """Return a batch's source rows, labelled target rows and unlabelled rows.

        Half of it is source rows, and up to an eighth is labelled target rows.
        """
        n_source = batch_size // 2 if self.n_source else 0
        n_known = min(max(1, batch_size // 8), self.n_labeled - self.n_source)
        n_unlabeled = max(1, batch_size - n_source - n_known) if with_unlabeled else 0
        return n_source, n_known, n_unlabeled

    def draw(self, n_steps: int, sizes: Sequence[int], rng: np.random.Generator) -> Array:
        """Return the numbers of each step's rows, for batches of these ``batch_sizes``."""
        starts = 0, self.n_source, self.n_labeled, len(self)
        weights = self.weight, None, None
        # Each part has its own stream, so a baseline sees the same source rows as its method.
        streams = rng.spawn(3)
        each = [
            starts[i] + _draw(starts[i + 1] - starts[i], weights[i], n_steps, size, streams[i])
            for i, size in enumerate(sizes)
            if size
        ]
        return np.hstack(each)

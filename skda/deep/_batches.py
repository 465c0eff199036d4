"""Training batches: index slices of rows that stay on the device when they fit."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from sklearn.utils import gen_batches
from torch import Tensor

from .._core.hardware import to_device
from .._core.numeric.blocks import draw_by_weight
from .._core.typing import Array, Matrix
from ._inputs import Reader, inference_blocks, read_blocks
from ._objective import Batch

#: Standardised rows are held whole up to 512 MB on a CPU, or a quarter of a GPU's free memory.
_MAX_RESIDENT_BYTES = 2**29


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


class TrainingRows(torch.utils.data.Dataset):
    """Rows in ``parts``: any source, then any labelled target rows, then any unlabelled ones.

    ``labels`` and ``costs`` are those of the leading rows, and ``weight`` is the source's.
    """

    def __init__(
        self,
        parts: list[Matrix],
        labels: Array,
        costs: Array,
        weight: Array | None,
        reader: Reader,
        device: torch.device,
    ) -> None:
        self.parts, self.reader, self.device = parts, reader, device
        self.starts = np.cumsum([0, *(part.shape[0] for part in parts)])
        self.n_labeled = len(labels)
        self.n_unlabeled = len(self) - self.n_labeled
        self.labels = torch.as_tensor(labels, device=device)
        self.costs = torch.as_tensor(costs, dtype=torch.float32, device=device)
        # Drawing rows by their weight reaches every term of every objective.
        self.weights = [weight, None, None]
        self.sample = to_device(reader(parts[0][:2]), device)
        self.shape = tuple(self.sample.shape[1:])

        self.resident: Tensor | None = None
        on_gpu = device.type == "cuda"
        budget = torch.cuda.mem_get_info(device)[0] // 4 if on_gpu else _MAX_RESIDENT_BYTES
        plain = all(isinstance(part, np.ndarray) and part.ndim > 1 for part in self.parts)
        if plain and self.sample.itemsize * len(self) * math.prod(self.shape) <= budget:
            resident = torch.empty(len(self), *self.shape, dtype=self.sample.dtype, device=device)
            for part, start in zip(self.parts, self.starts, strict=False):
                for rows, block in read_blocks(reader, part):
                    resident[start + rows.start : start + rows.stop] = block
            self.resident = resident

    def __len__(self) -> int:
        return int(self.starts[-1])

    def unlabeled_blocks(self) -> Iterator[Tensor]:
        if self.resident is None:
            for _, block in read_blocks(self.reader, self.parts[-1]):
                yield to_device(block, self.device)
        else:
            for rows in inference_blocks(self.n_unlabeled, self.shape):
                yield self.resident[self.n_labeled :][rows]

    def batches(
        self, n_steps: int, batch_size: int, with_unlabeled: bool, rng: np.random.Generator
    ) -> Iterator[Batch]:
        """Yield the batches of a round.

        Half of each is source rows, and up to an eighth is labelled target rows.
        """
        n_source = batch_size // 2 if self.n_labeled else 0
        sizes = [n_source] if n_source else []
        if self.n_labeled > self.starts[1]:
            sizes.append(min(max(1, batch_size // 8), int(self.n_labeled - self.starts[1])))
        n_labeled = sum(sizes)
        if with_unlabeled:
            sizes.append(max(1, batch_size - n_labeled))
        counts = np.diff(self.starts)
        # Each part has its own stream, so a baseline sees the same source rows as its method.
        streams = rng.spawn(4)
        local = [
            _draw(counts[i], self.weights[i], n_steps, size, streams[i])
            for i, size in enumerate(sizes)
        ]
        stacked = np.hstack([rows + start for rows, start in zip(local, self.starts, strict=False)])
        index = to_device(torch.from_numpy(stacked), self.device)
        if self.resident is None:
            inputs = self._stream(local, streams[3])
        else:
            inputs = (self.resident.index_select(0, rows) for rows in index)
        known = index[:, :n_labeled]
        for X, y, cost, rows in zip(
            inputs, self.labels[known], self.costs[known], index, strict=True
        ):
            yield Batch(X, y, cost, rows, n_source, n_labeled, 0.0)

    def labeled_batches(self, batch_size: int) -> Iterator[Batch]:
        """Yield the rows of the first part in batches, once and in order."""
        for block in gen_batches(self.n_labeled, batch_size):
            X = to_device(self.reader(self.parts[0][block]), self.device)
            rows = torch.arange(block.start, block.stop, device=self.device)
            yield Batch(X, self.labels[block], self.costs[block], rows, len(X), len(X), 1.0)

    def _stream(self, local: list[Array], rng: np.random.Generator) -> Iterator[Tensor]:
        def read(step: int) -> Tensor:
            pairs: Iterator[tuple[Matrix, Array]] = zip(self.parts, local, strict=False)
            return torch.cat([self.reader(part[rows[step]], rng) for part, rows in pairs])

        for batch in self.reader.map(read, range(len(local[0]))):
            yield to_device(batch, self.device)

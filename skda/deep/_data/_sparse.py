"""A batch of word counts, which is centred and yet stays sparse."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from ..._core.typing import Matrix


def as_sparse_tensor(X: Matrix) -> Tensor:
    entries = X.tocoo()
    places = torch.from_numpy(np.array([entries.row, entries.col], np.int64))
    values = torch.from_numpy(entries.data)
    return torch.sparse_coo_tensor(places, values, X.shape, check_invariants=False)


class _SparseLinear(torch.autograd.Function):
    """``(entries - center) @ weight.T``, on the columns that the batch uses.

    torch's own gradient would make three arrays of the weights' size, and this makes one.
    """

    @staticmethod
    def forward(ctx: Any, weight: Tensor, entries: Tensor, center: Tensor) -> Tensor:
        rows, columns = entries.indices()
        used, renumbered = columns.unique(return_inverse=True)
        compact = torch.sparse_coo_tensor(
            torch.stack([rows, renumbered]),
            entries.values(),
            (len(entries), len(used)),
            check_invariants=False,
        )
        ctx.save_for_backward(compact, used, center)
        return compact @ weight.index_select(1, used).T - weight @ center

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor) -> tuple[Tensor | None, ...]:
        compact, used, center = ctx.saved_tensors
        (gradient,) = upstream
        of_center = torch.outer(-gradient.sum(0), center)
        return of_center.index_add_(1, used, (compact.t() @ gradient).T), None, None


@dataclass(frozen=True)
class SparseBatch:
    """The rows ``entries - center``. Only the built-in network's first layer takes it."""

    entries: Tensor
    center: Tensor

    @property
    def shape(self) -> torch.Size:
        return self.entries.shape

    def __getitem__(self, rows: slice) -> Self:
        positions = torch.arange(self.shape[0])[rows]
        return replace(self, entries=self.entries.index_select(0, positions).coalesce())

    def double(self) -> Self:
        return replace(self, entries=self.entries.double(), center=self.center.double())

    def masked(self, masks: Tensor, choice: Tensor) -> Self:
        """Return the rows with each one's stored entries times the mask that ``choice`` picks."""
        entries = self.entries.clone()
        rows, columns = entries.indices()
        entries.values().mul_(masks[choice[rows], columns])
        return replace(self, entries=entries)

    def linear(self, weight: Tensor, bias: Tensor) -> Tensor:
        """Return ``F.linear`` of the rows."""
        with torch.autocast("cpu", enabled=False):
            return _SparseLinear.apply(weight, self.entries, self.center) + bias

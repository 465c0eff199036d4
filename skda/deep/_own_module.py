"""A user's trained torch module, adapted with no source and whatever the class proportions.

New batch statistics mend a drift (AdaBN; Li et al. 2016), but under label shift they split the
common class among the others. So they are only candidates, and the target's clusters choose.
"""

import copy
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from scipy import sparse
from scipy.special import softmax
from torch import Tensor, nn

from .._core.calibration import match_confidence
from .._core.hardware import own_defaults, prediction_device, to_device, uploaded
from .._core.partitions import PULL, best_partition
from .._core.saving import Saved
from .._core.scaling import MIN_ROWS_TO_ALIGN
from .._core.typing import Array, Data, Matrix
from .._core.validation import check_rows
from ._inputs import inference_blocks
from ._sources import DatasetRows, looks_up_ids

_NORMS = nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d, nn.SyncBatchNorm
_MAX_ROWS = 2000
#: The mean square of most channels, in their own deviations, that no label shift would give.
_PLAIN_DRIFT = 4.0


def _norms(module: nn.Module) -> list[Any]:
    return [m for m in module.modules() if isinstance(m, _NORMS) and m.track_running_stats]


def _logits(out: Any, n_rows: int) -> Tensor:
    out = getattr(out, "logits", out)
    if not isinstance(out, Tensor) or out.ndim not in (1, 2) or len(out) != n_rows:
        found = tuple(out.shape) if isinstance(out, Tensor) else type(out).__name__
        raise ValueError(f"model must give logits of shape (rows, classes); it gave {found}.")
    out = out.reshape(n_rows, -1)
    return out if out.shape[1] > 1 else torch.cat([0 * out, out], 1)


@dataclass(frozen=True)
class OwnModule(Saved):
    """A copy of the module, on the CPU, and what one target made of it."""

    module: nn.Module
    device: Any
    #: With other batch statistics. The logits are its own times ``factor``, plus any linear
    #: function of what the first module's last layer sees.
    renormalized: nn.Module | None = None
    factor: float = 1.0
    head: tuple[Array, Array] | None = None

    @classmethod
    def of(cls, module: nn.Module, device: Any) -> Self:
        own = copy.deepcopy(module).cpu().eval()
        own.zero_grad()
        return cls(own, device)

    @staticmethod
    def check(X: Data) -> Matrix:
        if isinstance(X, torch.utils.data.Dataset):
            return DatasetRows(X, "X")
        return check_rows(X, "X", allow_nd=True)

    def _batches(self, X: Matrix, blocks: Any, device: torch.device) -> Iterator[Tensor]:
        dtype = next((p.dtype for p in self.module.parameters()), torch.float32)
        for block in blocks:
            batch = torch.from_numpy(X[block].toarray() if sparse.issparse(X) else X[block].copy())
            are_ids = looks_up_ids(self.module) and not batch.is_floating_point()
            yield to_device(batch.long() if are_ids else batch.to(dtype), device)

    def _run(self, module: nn.Module, X: Matrix) -> tuple[Array, Array]:
        """The logits, and what the last linear layer saw; if there is none, the logits again."""
        device, seen, results = prediction_device(self.device), list[Tensor](), []
        module = uploaded(module, device)
        layers = [m for m in module.modules() if isinstance(m, nn.Linear)]
        hooks = [m.register_forward_pre_hook(lambda _, args: seen.append(args[0])) for m in layers]
        try:
            with own_defaults(device), torch.no_grad():
                for batch in self._batches(X, inference_blocks(X.shape[0], X.shape[1:]), device):
                    logits = _logits(module(batch), len(batch))
                    last = seen[-1] if seen and seen[-1].shape[:-1] == (len(batch),) else logits
                    results.append([part.cpu().double() for part in (logits, last)])
                    seen.clear()
        except torch.OutOfMemoryError:
            raise
        except (IndexError, RuntimeError) as error:
            raise ValueError(f"model cannot take rows of shape {X.shape[1:]}: {error}") from error
        finally:
            for hook in hooks:
                hook.remove()
        scores, features = (torch.cat(parts).numpy() for parts in zip(*results, strict=True))
        return scores, features

    def _with_statistics_of(self, X: Matrix) -> nn.Module:
        device = prediction_device(self.device)
        module = copy.deepcopy(self.module).to(device)
        for norm in _norms(module):
            norm.train().reset_running_stats()
            norm.momentum = None
        n_blocks = len(list(inference_blocks(X.shape[0], X.shape[1:])))
        blocks = np.array_split(np.random.default_rng(0).permutation(X.shape[0]), n_blocks)
        with own_defaults(device), torch.no_grad():
            for batch in self._batches(X, blocks, device):
                module(batch)
        return module.cpu().eval()

    def _candidates(self, X: Matrix) -> list[nn.Module]:
        """With the source's statistics, the target's, and half way; the likeliest comes first."""
        if not _norms(self.module):
            return [self.module]
        moved, half = self._with_statistics_of(X), copy.deepcopy(self.module)
        for ours, theirs in zip(_norms(half), _norms(moved), strict=True):
            ours.running_mean.lerp_(theirs.running_mean, 0.5)
            ours.running_var.lerp_(theirs.running_var, 0.5)
        old, new = _norms(self.module)[0], _norms(moved)[0]
        squares = new.running_var + (new.running_mean - old.running_mean) ** 2
        if (squares / (old.running_var + old.eps)).median() > _PLAIN_DRIFT:
            return [moved, half]
        return [self.module, half, moved]

    def adapt(self, X: Matrix) -> Self:
        """For these checked rows, starting again from the user's module."""
        fresh = type(self)(self.module, self.device)
        if X.shape[0] < MIN_ROWS_TO_ALIGN:
            return fresh
        X = X[np.sort(np.random.default_rng(0).permutation(X.shape[0])[:_MAX_ROWS])]
        as_it_is, features = self._run(self.module, X)
        modules = self._candidates(X)
        logits = [as_it_is if m is self.module else self._run(m, X)[0] for m in modules]
        best = best_partition(features, logits)
        chosen = modules[0 if best is None else best.candidate]
        fresh = replace(fresh, renormalized=None if chosen is self.module else chosen)
        if best is None:
            return fresh
        # Clusters are sure of every row, right or not.
        refined = features @ best.slopes + best.intercepts + PULL * logits[best.candidate]
        factor = match_confidence(refined, softmax(logits[0], axis=1).max(axis=1).mean())
        head = factor * best.slopes, factor * best.intercepts
        return replace(fresh, factor=factor * PULL, head=head)

    @property
    def notes(self) -> list[str]:
        return ["The module's batch statistics were moved to the target's."] * (
            self.renormalized is not None
        ) + [
            "Nothing shows clusters that the module's classes miss, so its last layer is kept."
            if self.head is None
            else "The module's last layer was fitted to the target's clusters."
        ]

    def predict_proba(self, X: Matrix) -> Array:
        logits, features = self._run(self.module, X)
        if self.renormalized is not None:
            logits = self._run(self.renormalized, X)[0]
        if self.head is not None:
            logits = self.factor * logits + features @ self.head[0] + self.head[1]
        return softmax(logits, axis=1)

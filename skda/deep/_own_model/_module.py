"""A user's trained torch module, adapted with no source and whatever the class proportions.

New batch statistics mend a drift (AdaBN; Li et al. 2016), but under label shift they split the
common class among the others. So they are only candidates, and the target's clusters choose.
"""

import math
import sys
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from scipy import sparse
from scipy.special import softmax
from torch import Tensor, nn

from ..._core.hardware import own_defaults, prediction_device, to_device, uploaded
from ..._core.numeric.blocks import slices
from ..._core.saving import Saved
from ..._core.typing import Array, Data, Matrix
from ..._core.validation import check_rows, from_tensor
from ..._stats.calibration import match_confidence
from ..._stats.scaling import MIN_ROWS_TO_ALIGN
from .._data._blocks import rows_of_a_pass
from .._data._sources import DatasetRows, looks_up_ids
from .._networks._copying import copy_module
from ._partitions import PRIOR_WEIGHT, best_partition

_NORMS = nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d, nn.SyncBatchNorm
_MAX_ROWS = 2000
_PROBED_ROWS = 64
#: A transformer's activations are thousands of numbers for each token of a batch.
_TOKENS_OF_A_BATCH = 4096
#: The mean square of most channels, in their own deviations, that no label shift would give.
_PLAIN_DRIFT = 4.0


def _norms(module: nn.Module) -> list[Any]:
    return [m for m in module.modules() if isinstance(m, _NORMS) and m.track_running_stats]


def _hugging_face_config(module: nn.Module) -> Any:
    """Return the configuration of a Hugging Face model, also inside PEFT, or else None."""
    transformers = sys.modules.get("transformers")
    module = module.get_base_model() if hasattr(module, "get_base_model") else module  # type: ignore[operator]
    is_theirs = transformers is not None and isinstance(module, transformers.PreTrainedModel)
    return module.config if is_theirs else None


def _outputs(out: Any, n_rows: int) -> Tensor:
    out = getattr(out, "logits", out)
    if not isinstance(out, Tensor) or out.ndim not in (1, 2) or len(out) != n_rows:
        described = tuple(out.shape) if isinstance(out, Tensor) else type(out).__name__
        raise ValueError(f"model must give logits of shape (rows, classes); it gave {described}.")
    return out.reshape(n_rows, -1)


class NamedRows:
    """A tokenizer's dict of arrays, each with an entry for each row."""

    def __init__(self, arrays: Mapping[str, Any]) -> None:
        try:
            self.arrays = {name: np.asarray(from_tensor(A)) for name, A in arrays.items()}
        except ValueError as error:
            raise ValueError("its rows differ in length. Tokenize with padding=True.") from error
        if len({A.shape[:1] for A in self.arrays.values()} - {()}) != 1:
            raise ValueError("a dict must hold arrays that each have an entry for each row.")
        self.shape = next(iter(self.arrays.values())).shape

    def subset(self, index: Array | slice) -> "NamedRows":
        return NamedRows({name: A[index] for name, A in self.arrays.items()})

    __getitem__ = subset


@dataclass(frozen=True)
class OwnModule(Saved):
    """A copy of the module, on the CPU, and what one target made of it."""

    module: nn.Module
    device: Any
    #: This is the module with other batch statistics. The logits are its own times ``factor``, plus
    #: any linear function of what the first module's last layer sees.
    renormalized: nn.Module | None = None
    factor: float = 1.0
    head: tuple[Array, Array] | None = None
    #: Whether the module ends in a sigmoid or a softmax.
    gives_probabilities: bool = False

    @classmethod
    def of(cls, module: nn.Module, device: Any) -> Self:
        config = _hugging_face_config(module)
        problem = getattr(config, "problem_type", None)
        has_many_labels = problem == "multi_label_classification" and config.num_labels > 1
        if problem == "regression" or has_many_labels:
            raise ValueError(
                f"model has problem_type={problem!r}, but a module must give one class for a row."
            )
        copy = copy_module(module).cpu().eval()
        copy.zero_grad()
        return cls(copy, device)

    @staticmethod
    def check(X: Data) -> Matrix:
        if isinstance(X, torch.utils.data.Dataset):
            return DatasetRows(X, "X")
        if isinstance(X, Mapping | NamedRows):
            return X if isinstance(X, NamedRows) else NamedRows(X)
        return check_rows(X, "X", allow_nd=True)

    @property
    def reads_tokens(self) -> bool:
        return looks_up_ids(self.module)

    def for_rows(self, X: Matrix) -> Self:
        """Return a copy that knows from these rows whether the outputs are probabilities.

        Logits soon leave the range from 0 to 1. On a few rows they may not, and then the outputs
        must also sum to one, or the module must end in a sigmoid.
        """
        if _hugging_face_config(self.module) is not None:  # Such a model always gives logits.
            return self
        out = self._forward(self.module, X[: min(X.shape[0], _PROBED_ROWS)])[0]
        is_sure = out.size >= MIN_ROWS_TO_ALIGN or np.allclose(out.sum(axis=1), 1, atol=1e-3)
        is_sure |= isinstance([*self.module.modules()][-1], nn.Sigmoid)
        return replace(self, gives_probabilities=bool(is_sure and 0 <= out.min() <= out.max() <= 1))

    def _call(self, module: nn.Module, rows: Any, device: torch.device) -> Tensor:
        dtype = next((p.dtype for p in self.module.parameters()), torch.float32)

        def tensor(A: Matrix) -> Tensor:
            batch = torch.from_numpy(A.toarray() if sparse.issparse(A) else A.copy())
            are_ids = self.reads_tokens and not batch.is_floating_point()
            return to_device(batch.long() if are_ids else batch.to(dtype), device)

        padding = getattr(_hugging_face_config(module), "pad_token_id", None)
        if isinstance(rows, NamedRows):
            out = module(**{name: tensor(A) for name, A in rows.arrays.items()})
        elif padding is not None and self.reads_tokens and rows.dtype.kind in "iu":
            out = module(tensor(rows), attention_mask=tensor(rows != padding))
        else:
            out = module(tensor(rows))
        return _outputs(out, rows.shape[0])

    def _forward(self, module: nn.Module, X: Matrix) -> tuple[Array, Array | None]:
        """Return the module's outputs, and what its last linear layer saw, if that is a vector."""
        device = prediction_device(self.device)
        seen = dict[str, Tensor]()
        results = []
        # The hooks go on a copy that shares the weights, so that threads do not meet in them.
        module = copy_module(uploaded(module, device), shares_tensors=True)
        for layer in (m for m in module.modules() if isinstance(m, nn.Linear)):
            layer.register_forward_pre_hook(lambda _, args: seen.update(last=args[0]))
        blocks = slices(X.shape[0], rows_of_a_pass(X.shape[1:], device, is_built_in=False))
        if self.reads_tokens:
            blocks = slices(X.shape[0], max(1, _TOKENS_OF_A_BATCH // math.prod(X.shape[1:])))
        try:
            with own_defaults(device), torch.no_grad():
                for block in blocks:
                    out = self._call(module, X[block], device)
                    last = seen.pop("last", None)
                    parts = [out] if last is None or last.shape[:-1] != (len(out),) else [out, last]
                    results.append([values.to("cpu", torch.float64, copy=True) for values in parts])
        except torch.OutOfMemoryError:
            raise
        except (IndexError, RuntimeError) as error:
            raise ValueError(f"model cannot take rows of shape {X.shape[1:]}: {error}") from error
        outputs, *features = (torch.cat(parts).numpy() for parts in zip(*results, strict=True))
        return outputs, features[0] if features else None

    def _run(self, module: nn.Module, X: Matrix) -> tuple[Array, Array]:
        """Return the logits, and what the last linear layer saw, or else the logits again."""
        out, features = self._forward(module, X)
        if self.gives_probabilities:
            out = np.log((out if out.shape[1] > 1 else np.c_[1 - out, out]).clip(1e-12))
            out -= out.mean(axis=1, keepdims=True)
        logits = out if out.shape[1] > 1 else np.c_[0 * out, out]
        return logits, logits if features is None else features

    def _with_statistics_of(self, X: Matrix) -> nn.Module:
        device = prediction_device(self.device)
        module = copy_module(self.module).to(device)
        for norm in _norms(module):
            norm.train().reset_running_stats()
            norm.momentum = None
        n_blocks = math.ceil(X.shape[0] / rows_of_a_pass(X.shape[1:], device, is_built_in=False))
        blocks = np.array_split(np.random.default_rng(0).permutation(X.shape[0]), n_blocks)
        with own_defaults(device), torch.no_grad():
            for block in blocks:
                self._call(module, X[block], device)
        return module.cpu().eval()

    def _candidates(self, X: Matrix) -> list[nn.Module]:
        """Return the module with the source's batch statistics, with the target's, and with their
        mean.

        The likeliest comes first.
        """
        if not _norms(self.module):
            return [self.module]
        moved = self._with_statistics_of(X)
        half = copy_module(self.module)
        for half_norm, moved_norm in zip(_norms(half), _norms(moved), strict=True):
            half_norm.running_mean.lerp_(moved_norm.running_mean, 0.5)
            half_norm.running_var.lerp_(moved_norm.running_var, 0.5)
        old = _norms(self.module)[0]
        new = _norms(moved)[0]
        squares = new.running_var + (new.running_mean - old.running_mean) ** 2
        if (squares / (old.running_var + old.eps)).median() > _PLAIN_DRIFT:
            return [moved, half]
        return [self.module, half, moved]

    def adapt(self, X: Matrix) -> Self:
        """Return a copy that is adapted to these checked rows.

        It starts again from the user's module.
        """
        fresh = replace(self, renormalized=None, factor=1.0, head=None)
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
        refined = features @ best.slopes + best.intercepts + PRIOR_WEIGHT * logits[best.candidate]
        factor = match_confidence(refined, softmax(logits[0], axis=1).max(axis=1).mean())
        head = factor * best.slopes, factor * best.intercepts
        return replace(fresh, factor=factor * PRIOR_WEIGHT, head=head)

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

"""The network that puts a last layer on any feature extractor."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import torch
from torch import Tensor, nn

from ..._core.saving import Saved

_NORMS = nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d, nn.SyncBatchNorm
_LAZY_NORMS = nn.LazyBatchNorm1d, nn.LazyBatchNorm2d, nn.LazyBatchNorm3d


def _call(extractor: nn.Module, X: Any) -> Any:
    return extractor(**X) if isinstance(X, Mapping) else extractor(X)


def _is_frozen(module: nn.Module) -> bool:
    trained = [parameter.requires_grad for parameter in module.parameters()]
    return bool(trained) and not any(trained)


def norms_in_evaluation_mode(extractor: nn.Module) -> list[str]:
    """Return the names of the batch normalisations that the user has put in evaluation mode.

    A whole module is often in that mode by chance, so there it counts only if all is frozen.
    """
    if not (extractor.training or _is_frozen(extractor)):
        return []
    layers = extractor.named_modules()
    return [name for name, m in layers if isinstance(m, _NORMS + _LAZY_NORMS) and not m.training]


def probe(extractor: nn.Module, batch: Any) -> int:
    """Run a batch through the extractor, which also builds lazy layers; return its width."""
    try:
        with torch.no_grad():
            features = _call(extractor.eval(), batch)
    except (IndexError, RuntimeError, TypeError, ValueError) as error:
        if isinstance(batch, Mapping):
            raise ValueError(f"module cannot take the inputs {list(batch)}: {error}") from error
        raise ValueError(
            f"module cannot take a batch of shape {tuple(batch.shape)} and type {batch.dtype}: "
            f"{error} (Integers stay integers unless standardize or an input_ parameter is set.)"
        ) from error
    if isinstance(features, tuple | list | Mapping):
        raise ValueError(
            f"module must map a batch to one tensor of shape (rows, features); it returned a "
            f"{type(features).__name__}. Wrap it in a module whose forward picks the features: "
            "for nn.LSTM(batch_first=True), return self.lstm(X)[0][:, -1]."
        )
    n_rows = batch.shape[0]
    if not isinstance(features, Tensor) or features.ndim != 2 or len(features) != n_rows:
        described = (
            tuple(features.shape) if isinstance(features, Tensor) else type(features).__name__
        )
        raise ValueError(
            f"module must map a batch to a tensor of shape (rows, features); for {n_rows} "
            f"rows it returned {described}. End it with torch.nn.Flatten()."
        )
    return features.shape[1]


class Network(Saved, nn.Module):
    """A feature extractor followed by a linear layer."""

    held_norms: Sequence[str] = ()

    def __init__(
        self, features: nn.Module, head: nn.Linear, held_norms: Sequence[str] = ()
    ) -> None:
        super().__init__()
        self.features = features
        self.head = head
        self.held_norms = held_norms

    def train(self, mode: bool = True) -> Self:
        """Set the mode as torch does, but let frozen batch normalisation keep its statistics."""
        super().train(mode)
        for name, layer in self.features.named_modules():
            if isinstance(layer, _NORMS) and (name in self.held_norms or _is_frozen(layer)):
                layer.eval()
        return self

    def extract(self, X: Any) -> Tensor:
        """Return the features. A dict's entries go to the extractor as keyword arguments."""
        return _call(self.features, X)

    def forward(self, X: Any) -> Tensor:
        return self.head(self.extract(X))

    def add_to_logits(self, offsets: Any) -> Self:
        with torch.no_grad():
            self.head.bias.add_(torch.as_tensor(offsets).to(self.head.bias))
        return self

    def trace(self, X: Tensor, names: Sequence[str]) -> tuple[Tensor, list[Tensor]]:
        """Return the features, and the outputs of the named layers, from one pass."""
        seen: dict[str, Tensor] = {}

        def keep(name: str) -> Any:
            # The copy outlives an in-place activation that may follow.
            return lambda _, __, out: seen.update({name: _first(out).clone()})

        hooks = [self.features.get_submodule(n).register_forward_hook(keep(n)) for n in names]
        try:
            features = self.extract(X)
        finally:
            for hook in hooks:
                hook.remove()
        if unused := [name for name in names if name not in seen]:
            raise ValueError(f"adapt_layers names {unused}, which the module never calls.")
        return features, [seen[name] for name in names] or [features]

    def widths_of(self, sample: Tensor, names: Sequence[str]) -> list[int]:
        """Return the number of outputs that ``trace`` gives for one row, in each layer."""
        self.check_layers(names)
        with torch.no_grad():
            return [layer[0].numel() for layer in self.trace(sample, names)[1]]

    def check_layers(self, names: Sequence[str]) -> None:
        known = [name for name, _ in self.features.named_modules()]
        if unknown := [name for name in names if name not in known]:
            shallowest = sorted(filter(None, known), key=lambda name: name.count("."))[:20]
            raise ValueError(f"adapt_layers names {unknown}; the module has {shallowest}.")


def _first(output: Any) -> Tensor:
    return output if isinstance(output, Tensor) else output[0]

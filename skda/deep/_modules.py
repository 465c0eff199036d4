"""The built-in feature extractors, and the network that puts a classifier on any extractor."""

from collections import OrderedDict
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

ACTIVATIONS = {"tanh": nn.Tanh, "relu": nn.ReLU, "gelu": nn.GELU, "logistic": nn.Sigmoid}

#: Larger feature maps are pooled down to this side before the first dense layer.
_MAX_MAP_SIDE = 8


def mlp(width: int, sizes: Sequence[int], activation: str) -> nn.Sequential:
    """Dense layers named ``hidden1``, ``hidden2``, ..."""
    layers: OrderedDict[str, nn.Module] = OrderedDict()
    for i, (n_in, n_out) in enumerate(zip([width, *sizes], sizes, strict=False), start=1):
        layers[f"hidden{i}"] = nn.Sequential(nn.Linear(n_in, n_out), ACTIVATIONS[activation]())
    return nn.Sequential(layers)


def lenet(shape: Sequence[int], sizes: Sequence[int], activation: str) -> nn.Sequential:
    """The DTN paper's network for images: ``conv1`` and ``conv2``, then the dense layers."""
    layers: OrderedDict[str, nn.Module] = OrderedDict()
    for name, n_in, n_out in [("conv1", shape[0], 20), ("conv2", 20, 50)]:
        layers[name] = nn.Sequential(
            nn.Conv2d(n_in, n_out, 3, padding=1), nn.MaxPool2d(2, ceil_mode=True), nn.ReLU()
        )
    height, width = (min(-(-side // 4), _MAX_MAP_SIDE) for side in shape[1:])
    if max(shape[1:]) > 4 * _MAX_MAP_SIDE:
        layers["pool"] = nn.AdaptiveAvgPool2d((height, width))
    layers["flatten"] = nn.Flatten()
    layers.update(mlp(50 * height * width, sizes, activation).named_children())
    # Convolution and pooling are several times faster with the channels innermost.
    return nn.Sequential(layers).to(memory_format=torch.channels_last)  # type: ignore[call-overload]


def initialize(module: nn.Module, generator: torch.Generator) -> None:
    """torch's usual initial weights, from a generator that no other thread draws from."""
    for layer in module.modules():
        if isinstance(layer, nn.Linear | nn.Conv2d):
            bound = layer.weight[0].numel() ** -0.5
            for parameter in layer.parameters():
                nn.init.uniform_(parameter, -bound, bound, generator)


def probe(extractor: nn.Module, batch: Tensor) -> int:
    """Run a batch through the extractor, which also builds lazy layers; return its width."""
    try:
        with torch.no_grad():
            features = extractor.eval()(batch)
    except (RuntimeError, TypeError, ValueError) as error:
        raise ValueError(
            f"module cannot take a batch of shape {tuple(batch.shape)}: {error}"
        ) from error
    if not isinstance(features, Tensor) or features.ndim != 2 or len(features) != len(batch):
        found = tuple(features.shape) if isinstance(features, Tensor) else type(features).__name__
        raise ValueError(
            f"module must map a batch to a tensor of shape (rows, features); for {len(batch)} "
            f"rows it returned {found}. End it with torch.nn.Flatten()."
        )
    return features.shape[1]


class Network(nn.Module):
    """A feature extractor followed by a linear classification layer."""

    def __init__(self, features: nn.Module, head: nn.Linear) -> None:
        super().__init__()
        self.features, self.head = features, head

    def forward(self, X: Tensor) -> Tensor:
        return self.head(self.features(X))

    def trace(self, X: Tensor, names: Sequence[str]) -> tuple[Tensor, list[Tensor]]:
        """The features, and the outputs of the named layers, from one pass."""
        seen: dict[str, Tensor] = {}

        def keep(name: str) -> Any:
            # The copy outlives an in-place activation that may follow.
            return lambda _, __, out: seen.update({name: _first(out).clone()})

        hooks = [self.features.get_submodule(n).register_forward_hook(keep(n)) for n in names]
        try:
            features = self.features(X)
        finally:
            for hook in hooks:
                hook.remove()
        if unused := [name for name in names if name not in seen]:
            raise ValueError(f"adapt_layers names {unused}, which the module never calls.")
        return features, [seen[name] for name in names] or [features]

    def widths_of(self, sample: Tensor, names: Sequence[str]) -> list[int]:
        """The number of outputs that ``trace`` gives for one row, in each layer."""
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

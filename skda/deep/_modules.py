"""The built-in feature extractors, and the network that puts a last layer on any extractor."""

from collections import OrderedDict
from collections.abc import Mapping, Sequence
from typing import Any, Self

import torch
from torch import Tensor, nn

from .._core.saving import Saved

ACTIVATIONS = {"tanh": nn.Tanh, "relu": nn.ReLU, "gelu": nn.GELU, "logistic": nn.Sigmoid}

#: Larger feature maps are pooled down to this side before the first dense layer.
_MAX_MAP_SIDE = 8
#: A signal's features are averaged over at most this many stretches of time.
_STRETCHES = 2
_SIGNAL_CHANNELS = (32, 32)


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


def signal_net(shape: Sequence[int], sizes: Sequence[int], activation: str) -> nn.Sequential:
    """For (channels, time): ``conv1`` and ``conv2``, a mean over time, then the dense layers."""
    layers: OrderedDict[str, nn.Module] = OrderedDict()
    n_in, length = shape
    # A long signal is shortened more, so that the second layer sees a good part of it.
    step = min(8, max(2, round(length**0.5 / 4)))
    for name, n_out in zip(("conv1", "conv2"), _SIGNAL_CHANNELS, strict=True):
        layers[name] = nn.Sequential(
            nn.Conv1d(n_in, n_out, 2 * step + 1, stride=step, padding=step, bias=False),
            nn.BatchNorm1d(n_out),
            nn.ReLU(),
        )
        n_in, length = n_out, -(-length // step)
    window = -(-length // _STRETCHES)
    layers["pool"], layers["flatten"] = nn.AvgPool1d(window, ceil_mode=True), nn.Flatten()
    layers.update(mlp(n_in * -(-length // window), sizes, activation).named_children())
    return nn.Sequential(layers)


def built_in(shape: Sequence[int], sizes: Sequence[int], activation: str) -> nn.Sequential:
    """The extractor for vectors, signals or images of this shape."""
    if len(shape) == 1:
        return mlp(shape[0], sizes, activation)
    return (signal_net if len(shape) == 2 else lenet)(shape, sizes, activation)


def initialize(module: nn.Module, generator: torch.Generator) -> None:
    """torch's usual initial weights, from a generator that no other thread draws from."""
    for layer in module.modules():
        if isinstance(layer, nn.Linear | nn.Conv1d | nn.Conv2d):
            bound = layer.weight[0].numel() ** -0.5
            for parameter in layer.parameters():
                nn.init.uniform_(parameter, -bound, bound, generator)


def probe(extractor: nn.Module, batch: Tensor) -> int:
    """Run a batch through the extractor, which also builds lazy layers; return its width."""
    try:
        with torch.no_grad():
            features = extractor.eval()(batch)
    except (IndexError, RuntimeError, TypeError, ValueError) as error:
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
    if not isinstance(features, Tensor) or features.ndim != 2 or len(features) != len(batch):
        found = tuple(features.shape) if isinstance(features, Tensor) else type(features).__name__
        raise ValueError(
            f"module must map a batch to a tensor of shape (rows, features); for {len(batch)} "
            f"rows it returned {found}. End it with torch.nn.Flatten()."
        )
    return features.shape[1]


class Network(Saved, nn.Module):
    """A feature extractor followed by a linear layer."""

    def __init__(self, features: nn.Module, head: nn.Linear) -> None:
        super().__init__()
        self.features, self.head = features, head

    def forward(self, X: Tensor) -> Tensor:
        return self.head(self.features(X))

    def add_to_logits(self, offsets: Any) -> Self:
        with torch.no_grad():
            self.head.bias.add_(torch.as_tensor(offsets).to(self.head.bias))
        return self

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

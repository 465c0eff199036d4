"""The built-in feature extractors, and their initial weights."""

from collections import OrderedDict
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ..._core.numeric.spectra import band_matrix
from ..._core.saving import Saved
from ._dense import Dense

ACTIVATIONS = {"tanh": nn.Tanh, "relu": nn.ReLU, "gelu": nn.GELU, "logistic": nn.Sigmoid}

#: Larger feature maps are pooled down to this side before the first dense layer.
_MAX_MAP_SIDE = 8
#: A signal's features are averaged over at most this many stretches of time.
_STRETCHES = 2
_SIGNAL_CHANNELS = (32, 32)
LONG = 256
_MAX_FRAME = 256
_N_BANDS = 24
_FLOOR = 1e-4


def mlp(width: int, sizes: Sequence[int], activation: str) -> nn.Sequential:
    """Return dense layers with no weights yet, named ``hidden1``, ``hidden2`` and so on."""
    layers: OrderedDict[str, nn.Module] = OrderedDict()
    for i, (n_in, n_out) in enumerate(zip([width, *sizes], sizes, strict=False), start=1):
        dense = nn.utils.skip_init(Dense, n_in, n_out)
        layers[f"hidden{i}"] = nn.Sequential(dense, ACTIVATIONS[activation]())
    return nn.Sequential(layers)


def lenet(shape: Sequence[int], sizes: Sequence[int], activation: str) -> nn.Sequential:
    """Return the network for images: ``conv1`` and ``conv2``, then the dense layers."""
    layers: OrderedDict[str, nn.Module] = OrderedDict()
    for name, n_in, n_out in [("conv1", shape[0], 20), ("conv2", 20, 50)]:
        layers[name] = nn.Sequential(
            nn.Conv2d(n_in, n_out, 3, padding=1), nn.MaxPool2d(2, ceil_mode=True), nn.ReLU()
        )
    return _with_dense_layers(layers, [-(-side // 4) for side in shape[1:]], sizes, activation)


def dtn_lenet(shape: Sequence[int], sizes: Sequence[int], activation: str) -> nn.Sequential:
    """Return the DTN authors' network.

    It has one activation throughout, and no padding unless the pictures are tiny.
    """
    sides = [((side - 2) // 2 - 2) // 2 for side in shape[1:]]
    if min(sides) < 1:
        return lenet(shape, sizes, activation)
    layers: OrderedDict[str, nn.Module] = OrderedDict()
    for name, n_in, n_out in [("conv1", shape[0], 20), ("conv2", 20, 50)]:
        layers[name] = nn.Sequential(
            nn.Conv2d(n_in, n_out, 3), nn.MaxPool2d(2), ACTIVATIONS[activation]()
        )
    return _with_dense_layers(layers, sides, sizes, activation)


def _with_dense_layers(
    layers: OrderedDict[str, nn.Module], sides: list[int], sizes: Sequence[int], activation: str
) -> nn.Sequential:
    """Add the dense layers to convolutions that give 50 maps with these sides."""
    height, width = (min(side, _MAX_MAP_SIDE) for side in sides)
    if max(sides) > _MAX_MAP_SIDE:
        layers["pool"] = nn.AdaptiveAvgPool2d((height, width))
    layers["flatten"] = nn.Flatten()
    layers.update(mlp(50 * height * width, sizes, activation).named_children())
    # Convolution and pooling are several times faster with the channels innermost.
    return nn.Sequential(layers).to(memory_format=torch.channels_last)  # type: ignore[call-overload]


class Spectrogram(Saved, nn.Module):
    """This turns (channels, time) into standardised log power of (channels x bands, frames)."""

    window: Tensor
    bands: Tensor

    def __init__(self, n_channels: int, frame: int) -> None:
        super().__init__()
        self.register_buffer("window", torch.hann_window(2 * (frame // 2)))
        self.register_buffer("bands", torch.tensor(band_matrix(frame // 2, _N_BANDS)).float())
        self.floor = _FLOOR
        self.norm = nn.BatchNorm1d(n_channels * (len(self.bands) + 1), affine=False)

    def forward(self, X: Tensor) -> Tensor:
        frames = X.unfold(2, len(self.window), len(self.window) // 2) * self.window
        parts = torch.view_as_real(torch.fft.rfft(frames.float()))[..., 1:, :]
        power = (parts[..., 0] ** 2 + parts[..., 1] ** 2).to(X.dtype) @ self.bands.T
        # The window's level is a band of its own, so that a gain moves only that one.
        level = power.mean((2, 3), keepdim=True) + 1e-12
        logs = torch.cat([power / level + self.floor, level.expand(*power.shape[:3], 1)], 3).log()
        return self.norm(logs.transpose(2, 3).flatten(1, 2))


def signal_net(shape: Sequence[int], sizes: Sequence[int], activation: str) -> nn.Sequential:
    """Return the network for signals: ``conv1`` and ``conv2``, a mean over time, and then the dense
    layers.

    A long signal first becomes a ``spectrogram``, which is shorter, and blind to the phase.
    """
    layers: OrderedDict[str, nn.Module] = OrderedDict()
    n_in, length = shape
    if length >= LONG:
        layers["spectrogram"] = front = Spectrogram(n_in, min(_MAX_FRAME, length // 4))
        n_in = front.norm.num_features
        length = 2 * length // len(front.window) - 1
    # A longer signal is shortened more, so that the second layer sees a good part of it.
    step = max(2, round(length**0.5 / 4))
    for name, n_out in zip(("conv1", "conv2"), _SIGNAL_CHANNELS, strict=True):
        layers[name] = nn.Sequential(
            nn.Conv1d(n_in, n_out, 2 * step + 1, stride=step, padding=step, bias=False),
            nn.BatchNorm1d(n_out),
            nn.ReLU(),
        )
        n_in = n_out
        length = -(-length // step)
    window = -(-length // _STRETCHES)
    layers["pool"] = nn.AvgPool1d(window, ceil_mode=True)
    layers["flatten"] = nn.Flatten()
    if "spectrogram" in layers:
        # An event may fill any part of a long window, which would change a mean.
        layers["pool"] = nn.MaxPool1d(length)
        window = length
    layers.update(mlp(n_in * -(-length // window), sizes, activation).named_children())
    return nn.Sequential(layers)


def built_in(shape: Sequence[int], sizes: Sequence[int], activation: str) -> nn.Sequential:
    """Return the extractor for vectors, signals or images of this shape."""
    if len(shape) == 1:
        return mlp(shape[0], sizes, activation)
    return (signal_net if len(shape) == 2 else lenet)(shape, sizes, activation)


def initialize(module: nn.Module, generator: torch.Generator) -> None:
    """Give a module torch's usual initial weights, from a generator that no other thread draws
    from.
    """
    for layer in module.modules():
        if isinstance(layer, nn.Linear | nn.Conv1d | nn.Conv2d):
            bound = layer.weight[0].numel() ** -0.5
            for parameter in layer.parameters():
                nn.init.uniform_(parameter, -bound, bound, generator)


def initialize_glorot(module: nn.Module, generator: torch.Generator) -> None:
    """Give a module Glorot and Bengio's uniform weights, and biases of zero."""
    for layer in module.modules():
        if isinstance(layer, nn.Linear | nn.Conv1d | nn.Conv2d):
            nn.init.xavier_uniform_(layer.weight, generator=generator)
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)

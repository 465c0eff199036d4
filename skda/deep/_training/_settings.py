"""The settings that all the networks of one fit are trained with."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Settings:
    """The values of an estimator's parameters of the same names, with every "auto" resolved."""

    max_steps: int
    hidden_layer_sizes: tuple[int, ...] = (500,)
    activation: str = "tanh"
    batch_size: int = 200
    optimizer: Any = "adamw"
    lr: float = 1e-3
    input_dropout: float = 0.0
    input_noise: float = 0.0
    input_warp: float = 0.0
    standardize: bool = True

    # No parameter sets the rest.

    #: The share of the features that is dropped before the last layer.
    hidden_dropout: float = 0.0
    #: Whether images get the DTN authors' layers and initial weights.
    dtn_network: bool = False
    #: The rate of layers that are pretrained, if it is not ``lr``.
    pretrained_lr: float | None = None
    #: Whether the gradients of those layers are limited to the length of their weights.
    clips_pretrained: bool = False

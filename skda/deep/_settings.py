"""The rules behind every "auto" of the deep estimators."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch

from ..image import PretrainedBackbone

#: Vectors with fewer features get a smaller network, and noise in place of dropout.
_NARROW = 16


@dataclass(frozen=True)
class Settings:
    """Values of the estimator's parameters of the same names."""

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


def resolve_settings(estimator: Any, shape: tuple[int, ...], n_rows: int) -> Settings:
    """Fill in what the user left at "auto", for rows of this shape."""
    built_in = estimator.module is None
    pretrained = isinstance(estimator.module, PretrainedBackbone)
    settings = Settings(max_steps=max(500, round(5 * math.sqrt(n_rows))))
    if pretrained:
        settings = Settings(
            4 * settings.max_steps, batch_size=64, optimizer="sgd", standardize=False
        )
    elif len(shape) > 1:
        settings = replace(
            settings,
            activation="relu",
            max_steps=2 * settings.max_steps,
            standardize=built_in,
            input_warp=0.25 if built_in else 0.0,
        )
    elif shape[0] < _NARROW:
        settings = replace(settings, hidden_layer_sizes=(128,), input_noise=0.2)
    else:
        width = shape[0]
        rate = min(0.8, max(1 - 160 / width, min(0.2, width / 320)))
        settings = replace(settings, input_dropout=rate)
    if built_in and len(shape) == 1:
        # Adam moves each weight by about lr, and a narrow layer starts from larger weights.
        settings = replace(settings, lr=settings.lr * max(1, 64 / shape[0]))
    if (settings.optimizer if estimator.optimizer == "auto" else estimator.optimizer) == "sgd":
        settings = replace(settings, lr=5e-2 if pretrained else 1e-2)

    chosen = {name: getattr(estimator, name) for name in Settings.__dataclass_fields__}
    chosen = {k: v for k, v in chosen.items() if not (isinstance(v, str) and v == "auto")}
    if isinstance(chosen.get("hidden_layer_sizes"), int):
        chosen["hidden_layer_sizes"] = (chosen["hidden_layer_sizes"],)
    if chosen.get("input_warp") and len(shape) not in (0, 3):
        raise ValueError(f"input_warp needs images; X has rows of shape {shape}.")
    return replace(settings, **chosen)


def _hold_then_decay(progress: float) -> float:
    return min(1.0, 2 * (1 - progress))


def _inverse_decay(progress: float) -> float:
    return (1 + 10 * progress) ** -0.75


def optimizer_and_schedule(optimizer: Any) -> tuple[Any, Callable[[float], float]]:
    if optimizer == "sgd":
        return partial(torch.optim.SGD, momentum=0.9, weight_decay=5e-4, fused=True), _inverse_decay
    if optimizer == "adamw":
        return partial(torch.optim.AdamW, weight_decay=1e-2, fused=True), _hold_then_decay
    return optimizer, _hold_then_decay

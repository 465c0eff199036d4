"""The rules behind every "auto" of the deep estimators."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import Any

import torch

from .._core.params import one_of
from .._core.task import predicts_numbers
from ..image import PretrainedBackbone
from ._modules import LONG

#: Vectors with fewer features get a smaller network, and noise in place of dropout.
_NARROW = 16
_HEAVY_DROPOUT = 0.5
#: What both papers have in common.
_PLAIN: dict[str, Any] = {"optimizer": "sgd", "lr": 1e-2, "standardize": False}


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


PRESET = one_of("default", "paper")


def _for_vectors(settings: Settings, width: int, built_in: bool) -> Settings:
    """Return the settings for vectors.

    ``width`` counts the columns that vary in the source, as the others teach nothing.
    """
    if built_in:
        # Adam moves each weight by about lr, and a narrow layer starts from larger weights.
        settings = replace(settings, lr=settings.lr * max(1, 64 / width))
    if width < _NARROW:
        return replace(settings, hidden_layer_sizes=(128,), input_noise=0.2)
    dropout = min(0.8, max(1 - 160 / width, min(0.2, width / 320)))
    return replace(settings, activation="relu", input_dropout=dropout)


def _defaults(module: Any, shape: tuple[int, ...], n_rows: int, n_varying: int) -> Settings:
    steps = max(500, round(5 * math.sqrt(n_rows)))
    if isinstance(module, PretrainedBackbone):
        return Settings(4 * steps, batch_size=64, optimizer="sgd", standardize=False)
    if len(shape) == 1:
        return _for_vectors(Settings(steps), n_varying or shape[0], module is None)
    if module is not None:
        return Settings(2 * steps, standardize=False)
    if len(shape) == 2:
        # Noise would hide the faint bands of a long signal's spectrogram.
        noise = 0.1 * (shape[1] < LONG)
        return Settings(steps, (128,), lr=6e-3, input_noise=noise, input_warp=0.5)
    return Settings(2 * steps, activation="relu", input_warp=0.25)


def chosen_settings(estimator: Any) -> dict[str, Any]:
    """Return the settings that the user did not leave at "auto"."""
    chosen = {name: getattr(estimator, name) for name in Settings.__dataclass_fields__}
    return {k: v for k, v in chosen.items() if not (isinstance(v, str) and v == "auto")}


def is_published(estimator: Any) -> bool:
    return getattr(estimator, "preset", None) == "paper"


def resolve_settings(
    estimator: Any, shape: tuple[int, ...], n_rows: int, has_ids: bool, has_source: bool = True
) -> Settings:
    """Fill in what the user left at "auto", for rows of this shape."""
    settings, chosen = (
        _defaults(estimator.module, shape, n_rows, estimator._n_varying_),
        chosen_settings(estimator),
    )
    if published := has_source and is_published(estimator):
        settings = estimator._published(Settings(settings.max_steps, **_PLAIN), shape)
    free = has_source and estimator.module is None and not {"batch_size", "max_steps"} & set(chosen)
    if predicts_numbers(estimator):
        # Noise on the inputs flattens a regression, and tanh cannot go on beyond the source.
        settings = replace(
            settings, activation="relu", input_dropout=0, input_noise=0, input_warp=0
        )
    if settings.input_dropout >= _HEAVY_DROPOUT and free:
        # Under such noise, fewer and larger steps are more accurate, and quicker. Not so in adapt.
        settings = replace(
            settings, batch_size=2 * settings.batch_size, max_steps=settings.max_steps // 2
        )
    if has_ids:
        settings = replace(settings, standardize=False, input_dropout=0, input_noise=0)
    optimizer = chosen.get("optimizer", settings.optimizer)
    if optimizer == "plain_sgd":
        settings = replace(settings, lr=0.1)
    elif published and optimizer != settings.optimizer:
        settings = replace(settings, lr=_PLAIN["lr"])
    elif optimizer == "sgd" and not published:
        tuned = settings.optimizer == "sgd" and not is_published(estimator)
        settings = replace(settings, lr=5e-2 if tuned else 1e-2)
    if isinstance(chosen.get("hidden_layer_sizes"), Integral):
        chosen["hidden_layer_sizes"] = (chosen["hidden_layer_sizes"],)
    if chosen.get("input_warp") and len(shape) not in (0, 2, 3):
        raise ValueError(f"input_warp needs signals or images; X has rows of shape {shape}.")
    return replace(settings, **chosen)


def _hold_then_decay(progress: float) -> float:
    return min(1.0, 2 * (1 - progress))


def _inverse_decay(progress: float) -> float:
    return (1 + 10 * progress) ** -0.75


def _constant(progress: float) -> float:
    return 1.0


def optimizer_and_schedule(optimizer: Any) -> tuple[Any, Callable[[float], float]]:
    if optimizer == "plain_sgd":
        return torch.optim.SGD, _constant
    if optimizer == "sgd":
        # Fused SGD fails on a layer that is unfrozen during the fit.
        return partial(torch.optim.SGD, momentum=0.9, weight_decay=5e-4), _inverse_decay
    if optimizer == "adamw":
        return partial(torch.optim.AdamW, weight_decay=1e-2, fused=True), _hold_then_decay
    return optimizer, _hold_then_decay

"""The rules behind every "auto" of the deep estimators."""

import math
from dataclasses import fields, replace
from numbers import Integral
from typing import Any

from ..._core.params import one_of
from ..._core.task import predicts_numbers
from ...image import PretrainedBackbone
from .._networks._modules import LONG
from .._networks._pretrained import pretrained_layers
from .._training._settings import Settings

#: Vectors with fewer features get a smaller network, and noise in place of dropout.
_NARROW = 16
_HEAVY_DROPOUT = 0.5
#: What both papers have in common.
_PLAIN: dict[str, Any] = {"optimizer": "sgd", "lr": 1e-2, "standardize": False}
#: The rates of pretrained layers. A backbone like a ResNet does best at the first, by SGD.
#: That one destroys a transformer, so all others get the second.
_CONVOLUTIONAL_LR = 2e-4
_GENTLE_LR = 2e-5

#: Over so many columns, as in a vocabulary, the time goes into updating the first layer's weights.
_VERY_WIDE = 4096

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
    if width > _VERY_WIDE:
        settings = replace(settings, hidden_layer_sizes=(128,))
    return replace(settings, activation="relu", input_dropout=dropout)


def _usual_steps(n_rows: int) -> int:
    return max(500, round(5 * math.sqrt(n_rows)))


def _pretrained_lr(module: Any, automatic: Settings, chosen: dict[str, Any]) -> float | None:
    """Return the rate of the module's pretrained layers, or None if they have no rate of their own.

    A backbone's rate is a part of ``lr``, and follows it. In a user's module, any ``lr`` that the
    user set holds for all layers.
    """
    if not isinstance(module, PretrainedBackbone):
        has_some = module is not None and "lr" not in chosen and pretrained_layers(module)
        return _GENTLE_LR if has_some else None
    lr = chosen.get("lr", automatic.lr)
    if not isinstance(module.lr_factor, str):
        return lr * module.lr_factor
    is_sgd = chosen.get("optimizer", automatic.optimizer) == "sgd"
    best = _CONVOLUTIONAL_LR if is_sgd and module.is_convolutional else _GENTLE_LR
    return best * (lr / automatic.lr)


def _clips_pretrained(module: Any, settings: Settings) -> bool:
    """Return whether SGD trains a backbone that is no ResNet, at a rate that skda chose."""
    is_chosen = isinstance(module, PretrainedBackbone) and isinstance(module.lr_factor, str)
    return is_chosen and not module.is_convolutional and settings.optimizer in ("sgd", "plain_sgd")


def _defaults(module: Any, shape: tuple[int, ...], n_rows: int, n_varying: int) -> Settings:
    steps = _usual_steps(n_rows)
    if isinstance(module, PretrainedBackbone):
        return Settings(round(1.2 * steps), batch_size=64, optimizer="sgd", standardize=False)
    if len(shape) == 1:
        return _for_vectors(Settings(steps), n_varying or shape[0], module is None)
    if module is not None:
        return Settings(2 * steps, standardize=False)
    if len(shape) == 2:
        # Noise would hide the faint bands of a long signal's spectrogram.
        noise = 0.1 * (shape[1] < LONG)
        return Settings(steps, (128,), lr=6e-3, input_noise=noise, input_warp=0.5)
    return Settings(2 * steps, activation="relu", input_warp=0.25, hidden_dropout=0.5)


def parameter_names(estimator: Any) -> list[str]:
    """Return the names of the settings that are parameters of the estimator."""
    return [field.name for field in fields(Settings) if hasattr(estimator, field.name)]


def chosen_settings(estimator: Any) -> dict[str, Any]:
    """Return the settings that the user did not leave at "auto"."""
    chosen = {name: getattr(estimator, name) for name in parameter_names(estimator)}
    return {k: v for k, v in chosen.items() if not (isinstance(v, str) and v == "auto")}


def is_published(estimator: Any) -> bool:
    return getattr(estimator, "preset", None) == "paper"


def resolve_settings(
    estimator: Any, shape: tuple[int, ...], n_rows: int, has_ids: bool, has_source: bool = True
) -> Settings:
    """Fill in what the user left at "auto", for rows of this shape."""
    module = estimator._module
    settings = _defaults(module, shape, n_rows, estimator._n_varying_)
    chosen = chosen_settings(estimator)
    if published := has_source and is_published(estimator):
        # A backbone starts from new layers that know nothing, and has no base classifier.
        is_backbone = isinstance(module, PretrainedBackbone)
        steps = 4 * _usual_steps(n_rows) if is_backbone else settings.max_steps
        settings = estimator._published(Settings(steps, **_PLAIN), shape)
    free = (
        has_source and estimator._module is None and not {"batch_size", "max_steps"} & set(chosen)
    )
    if predicts_numbers(estimator):
        # Noise on the inputs flattens a regression, and tanh cannot go on beyond the source.
        settings = replace(settings, input_dropout=0, input_noise=0, input_warp=0)
        # The squared error has no bound on its gradient, so a backbone's SGD would diverge.
        settings = replace(settings, activation="relu", optimizer="adamw")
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
    settings = replace(settings, **chosen, pretrained_lr=_pretrained_lr(module, settings, chosen))
    return replace(settings, clips_pretrained=_clips_pretrained(module, settings))

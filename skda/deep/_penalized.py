"""The methods that add one weighted distance to the cross-entropy."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from .._core.params import NON_NEGATIVE, NONE, Rule
from ._base import BaseDeepClassifier
from ._objective import Batch, Objective, Outputs

_NAMES = Rule(
    "a layer's name, or a list of names",
    lambda v: isinstance(v, str | list | tuple) and all(isinstance(name, str) for name in v),
)


class PenalizedObjective(Objective):
    """Cross-entropy plus ``lam`` times a distance between the domains, phased in."""

    #: The distance's key in the history.
    term: str

    def __init__(self, lam: float, layers: Sequence[str] = ()) -> None:
        super().__init__()
        self.lam, self.layers = lam, layers

    def distance(self, out: Outputs, batch: Batch) -> tuple[Tensor, Tensor]:
        """The term to minimise, and the figure to record for it."""
        raise NotImplementedError

    def forward(self, out: Outputs, batch: Batch) -> dict[str, Tensor]:
        cross_entropy, (term, figure) = self.supervised_loss(out, batch), self.distance(out, batch)
        # This is lam (2 / (1 + exp(-10 p)) - 1): early features are not yet worth matching.
        loss = cross_entropy.add(term, alpha=self.lam * math.tanh(5 * batch.progress))
        return {"loss": loss, "cross_entropy": cross_entropy, self.term: figure}


class BasePenalizedClassifier(BaseDeepClassifier):
    """Adds ``lam`` and ``adapt_layers`` to the shared parameters."""

    _rules = {"lam": NON_NEGATIVE, "adapt_layers": _NAMES | NONE}

    def __init__(
        self,
        *,
        lam: float = 1.0,
        adapt_layers: Sequence[str] | None = None,
        hidden_layer_sizes: tuple[int, ...] | int | str = "auto",
        activation: str = "auto",
        module: nn.Module | None = None,
        batch_size: int | str = "auto",
        max_steps: int | str = "auto",
        lr: float | str = "auto",
        optimizer: Any = "auto",
        input_dropout: float | str = "auto",
        input_noise: float | str = "auto",
        input_warp: float | str = "auto",
        standardize: bool | str = "auto",
        precision: str = "auto",
        device: str | torch.device = "auto",
        callbacks: list[Any] | None = None,
        class_weight: Any = None,
        random_state: Any = None,
        verbose: bool | int = False,
    ) -> None:
        super().__init__(
            hidden_layer_sizes=hidden_layer_sizes,
            activation=activation,
            module=module,
            batch_size=batch_size,
            max_steps=max_steps,
            lr=lr,
            optimizer=optimizer,
            input_dropout=input_dropout,
            input_noise=input_noise,
            input_warp=input_warp,
            standardize=standardize,
            precision=precision,
            device=device,
            callbacks=callbacks,
            class_weight=class_weight,
            random_state=random_state,
            verbose=verbose,
        )
        self.lam = lam
        self.adapt_layers = adapt_layers

    @property
    def _layers(self) -> list[str]:
        names = self.adapt_layers
        return [names] if isinstance(names, str) else list(names or ())

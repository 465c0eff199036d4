"""The deep classifier for a user's own objective."""

import copy
from typing import Any

import joblib
import torch
from torch import nn

from .._core.params import NONE, Rule
from ..base import Domains
from ._base import BaseDeepClassifier
from ._objective import Objective

_OBJECTIVE = Rule("an instance of skda.deep.Objective", lambda v: isinstance(v, Objective))


class DeepAdaptClassifier(BaseDeepClassifier):
    """The deep methods' network and training loop, on a loss of your own.

    Parameters
    ----------
    objective : skda.deep.Objective, default=None
        A copy is trained. With None, or with no ``X_target``, the loss is the cross-entropy.
    {parameters}

    Attributes
    ----------
    {attributes}
    history_ : skorch.history.History
        One dict a round, with the means of ``train_loss`` and of the objective's other terms.

    Examples
    --------
    >>> from skda.datasets import make_shift
    >>> from skda.deep import DeepAdaptClassifier, Objective
    >>> from skda.deep.losses import mmd_loss
    >>> class Matching(Objective):
    ...     def forward(self, out, batch):
    ...         return self.supervised_loss(out, batch) + mmd_loss(*batch.split(out.features))
    >>> Xs, ys, Xt, yt = make_shift(random_state=0)
    >>> model = DeepAdaptClassifier(Matching(), random_state=0).fit(Xs, ys, X_target=Xt)
    >>> model.score(Xt, yt) > 0.85
    True
    """

    _rules = {"objective": _OBJECTIVE | NONE}

    def __init__(
        self,
        objective: Objective | None = None,
        *,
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
        self.objective = objective

    def _objective(self) -> Objective:
        return super()._objective() if self.objective is None else copy.deepcopy(self.objective)

    def _fingerprint(self, data: Domains) -> str:
        state = vars(self._objective()).items()
        settings = {key: value for key, value in state if isinstance(value, str | int | float)}
        return str(joblib.hash((super()._fingerprint(data), repr(self.objective), settings)))

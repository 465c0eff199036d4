"""What a deep method gives the shared loop."""

import copy
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..._core.saving import Saved
from ._arguments import Batch, Outputs, Problem

_ROUNDS = 20
#: The part of a fit's steps after which the source alone gives useful pseudo-labels.
WARMUP_SHARE = 0.2


def split_evenly(n_steps: int, n_rounds: int) -> list[int]:
    """Return the number of steps of each round. There are fewer rounds if there are fewer steps."""
    edges = np.linspace(0, n_steps, min(n_rounds, n_steps) + 1).round().astype(int)
    return np.diff(edges).tolist()


class Objective(Saved, nn.Module):
    """The loss of a deep method. Subclass it; only ``forward`` has to be written.

    Pass an instance to ``DeepAdaptClassifier`` or ``DeepAdaptRegressor``. Its own parameters are
    trained with the network's, its buffers go into checkpoints, and both are dropped after the fit.

    As in an estimator, the arguments of ``__init__`` that it stores under their own names are its
    parameters, so ``"objective__margin"`` works in a grid. Objectives can be added with ``+``.

    Attributes
    ----------
    layers : sequence of str
        Inner layers whose outputs it needs, as the extractor's ``named_modules()`` names them.
    mixed_precision : bool, default=False
        Whether it takes bfloat16 features, and runs under autocast, in a fit that uses bfloat16.
    needs_classes : bool, default=False
        Whether it reads the scores as logits, so that a regressor refuses it.
    replayable : bool, default=True
        Set it to False if ``forward`` can never be part of a CUDA graph.

    See Also
    --------
    skda.DeepAdaptClassifier : Trains with your own loss.
    skda.DeepAdaptRegressor : Trains with your own loss, for numbers.
    """

    layers: Sequence[str] = ()
    mixed_precision = False
    needs_classes = False
    replayable = True

    def _argument_names(self) -> list[str]:
        arguments = list(inspect.signature(type(self).__init__).parameters.values())[1:]
        return [a.name for a in arguments if a.kind not in (a.VAR_POSITIONAL, a.VAR_KEYWORD)]

    def _own_params(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._argument_names() if hasattr(self, name)}

    def _set_own_params(self, params: dict[str, Any]) -> None:
        current = self._own_params()
        if len(current) == len(self._argument_names()):
            # Whatever __init__ derives from its arguments follows them.
            type(self).__init__(self, **current | params)
        else:
            for name, value in params.items():
                setattr(self, name, value)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters. With ``deep``, those of any inner objectives are among them."""
        params = self._own_params()
        for name, value in list(params.items()) if deep else ():
            if isinstance(value, Objective):
                params |= {f"{name}__{key}": inner for key, inner in value.get_params().items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """Set parameters, as an estimator's ``set_params`` does."""
        known = self._own_params()
        if unknown := [key for key in params if key.partition("__")[0] not in known]:
            raise ValueError(
                f"Invalid parameter {unknown[0]!r} for {self!r}, which has {list(known)}. An "
                "objective must store each argument of __init__ under the same name."
            )
        if direct := {key: value for key, value in params.items() if key in known}:
            self._set_own_params(direct)
        for key in params.keys() - known.keys():
            name, _, inner = key.partition("__")
            self._own_params()[name].set_params(**{inner: params[key]})
        return self

    def __sklearn_clone__(self) -> Self:
        return copy.deepcopy(self)

    def __repr__(self) -> str:
        arguments = ", ".join(f"{name}={value!r}" for name, value in self._own_params().items())
        return f"{type(self).__name__}({arguments})"

    def __add__(self, other: "Objective") -> "Objective":
        from ._sum import Sum

        return Sum(self, other) if isinstance(other, Objective) else NotImplemented

    def setup(self, problem: Problem) -> None:
        """Build the layers and buffers whose sizes depend on the data. Called once, seeded."""

    def forward(self, out: Outputs, batch: Batch) -> Tensor | Mapping[str, Tensor]:
        """Return the scalar to minimise.

        It may also be a dict with that under "loss", beside terms for ``history_``.
        """
        raise NotImplementedError(f"{type(self).__name__} must define forward(out, batch).")

    def supervised_loss(self, out: Outputs, batch: Batch) -> Tensor:
        """Return the labelled rows' mean cross-entropy, with each row's times its cost; or for a
        regressor their mean squared error.
        """
        scores = out.scores[: batch.n_labeled]
        if batch.y.is_floating_point():
            return F.mse_loss(scores, batch.y)
        return (batch.cost * F.cross_entropy(scores, batch.y, reduction="none")).mean()

    def plan(self, n_steps: int) -> list[int]:
        """Return the number of steps of each round. By default there are 20 equal rounds."""
        return split_evenly(n_steps, _ROUNDS)

    def needs_target(self, round_index: int) -> bool:
        """Return whether this round's batches have unlabelled rows. By default all do."""
        return True

    def end_round(
        self, round_index: int, target_scores: Callable[[], Tensor]
    ) -> Mapping[str, float]:
        """Finish a round, and return further entries for ``history_``.

        ``"converged": True`` ends the fit.

        ``target_scores()`` runs the network on every unlabelled row, without noise.
        """
        return {}


def progress_of(batch: Batch) -> Tensor:
    """Return the batch's progress as a float64 tensor, whether or not the step is replayed.

    So the same operations make a weight from it in both cases, and give the same bits.

    See Also
    --------
    skda.deep.Batch : The rows of one step.
    """
    if isinstance(batch.progress, Tensor):
        return batch.progress.double()
    return torch.tensor(batch.progress, dtype=torch.float64)


def named_terms(result: Any) -> dict[str, Tensor]:
    """Return what an objective's ``forward`` gave as a checked dict, with "loss" first."""
    terms = dict(result) if isinstance(result, Mapping) else {"loss": result}
    if "loss" not in terms or not all(isinstance(v, Tensor) and not v.ndim for v in terms.values()):
        described = {
            k: tuple(v.shape) if isinstance(v, Tensor) else type(v) for k, v in terms.items()
        }
        raise ValueError(
            'objective must return a scalar tensor, or a dict of them with the key "loss"; '
            f"got {described}."
        )
    return {"loss": terms.pop("loss"), **terms}


def supervised_term(batch: Batch) -> str:
    """Return the history's key for ``Objective.supervised_loss``."""
    return "squared_error" if batch.y.is_floating_point() else "cross_entropy"


class SourceOnlyObjective(Objective):
    """The supervised loss alone."""

    mixed_precision = True

    def needs_target(self, round_index: int) -> bool:
        return False

    def forward(self, out: Outputs, batch: Batch) -> dict[str, Tensor]:
        loss = self.supervised_loss(out, batch)
        return {"loss": loss, supervised_term(batch): loss}

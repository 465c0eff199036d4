"""The methods that add one weighted distance to the supervised loss."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor

from .._core.params import NON_NEGATIVE, NONE, Rule
from ._base import BaseDeep
from ._objective import Batch, Objective, Outputs, supervised_term

_NAMES = Rule(
    "a layer's name, or a list of names",
    lambda v: isinstance(v, str | list | tuple) and all(isinstance(name, str) for name in v),
)


class PenalizedObjective(Objective):
    """The supervised loss plus ``lam`` times a distance between the domains, phased in."""

    #: The distance's key in the history.
    term: str

    def __init__(self, lam: float, layers: Sequence[str] = ()) -> None:
        super().__init__()
        self.lam, self.layers = lam, layers

    def distance(self, out: Outputs, batch: Batch) -> tuple[Tensor, Tensor]:
        """Return the term to minimise, and the figure to record for it."""
        raise NotImplementedError

    def forward(self, out: Outputs, batch: Batch) -> dict[str, Tensor]:
        supervised, (term, figure) = self.supervised_loss(out, batch), self.distance(out, batch)
        # This is lam (2 / (1 + exp(-10 p)) - 1): early features are not yet worth matching.
        loss = supervised.add(term, alpha=self.lam * math.tanh(5 * batch.progress))
        return {"loss": loss, supervised_term(batch): supervised, self.term: figure}


@dataclass(kw_only=True, eq=False, repr=False)
class BasePenalized(BaseDeep):
    """Adds ``lam`` and ``adapt_layers`` to the shared parameters."""

    lam: float = 1.0
    adapt_layers: Sequence[str] | None = None

    _rules = {"lam": NON_NEGATIVE, "adapt_layers": _NAMES | NONE}

    @property
    def _layers(self) -> list[str]:
        names = self.adapt_layers
        return [names] if isinstance(names, str) else list(names or ())

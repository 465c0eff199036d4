"""The methods that add one weighted distance to the supervised loss."""

from collections.abc import Sequence

from ..._core.params import NON_NEGATIVE, NONE, Rule
from ._base import BaseDeep
from ._prefixed import with_parameters

_NAMES = Rule(
    "a layer's name, or a list of names",
    lambda v: isinstance(v, str | list | tuple) and all(isinstance(name, str) for name in v),
)


@with_parameters
class BasePenalized(BaseDeep):
    """Adds ``lam`` and ``adapt_layers`` to the shared parameters."""

    lam: float = 1.0
    adapt_layers: Sequence[str] | None = None

    _rules = {"lam": NON_NEGATIVE, "adapt_layers": _NAMES | NONE}

    @property
    def _layers(self) -> list[str]:
        names = self.adapt_layers
        return [names] if isinstance(names, str) else list(names or ())

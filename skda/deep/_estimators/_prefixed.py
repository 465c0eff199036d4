"""skorch's way of passing arguments on: ``module__width`` and ``optimizer__weight_decay``."""

import functools
from dataclasses import dataclass
from typing import Any, Self, TypeVar, dataclass_transform

_PREFIXES = ("module__", "optimizer__")
_Class = TypeVar("_Class", bound=type)


def _split(params: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the ordinary parameters, and those that are passed on."""
    prefixed = {name: value for name, value in params.items() if name.startswith(_PREFIXES)}
    return {name: value for name, value in params.items() if name not in prefixed}, prefixed


@dataclass_transform(kw_only_default=True, eq_default=False)
def with_parameters(cls: _Class) -> _Class:
    """Make the class's fields its keyword parameters, and let it take prefixed ones too.

    scikit-learn reads the fields from the generated ``__init__``.
    """
    generated = dataclass(kw_only=True, eq=False, repr=False)(cls).__init__  # type: ignore[misc]

    @functools.wraps(generated)
    def initialize(self: Any, *args: Any, **params: Any) -> None:
        direct, prefixed = _split(params)
        generated(self, *args, **direct)
        vars(self).update(prefixed)

    cls.__init__ = initialize  # type: ignore[misc]
    return cls


class PrefixedMixin:
    """Keeps prefixed parameters as attributes, so that they are cloned, searched and printed."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters, with any of the module's and the optimiser's that were set."""
        return super().get_params(deep) | _split(vars(self))[1]  # type: ignore[misc]

    def set_params(self, **params: Any) -> Self:
        """Set parameters. ``module__width`` and the like are passed on when the model is fitted."""
        direct, prefixed = _split(params)
        vars(self).update(prefixed)
        return super().set_params(**direct)  # type: ignore[misc]

    def _arguments_for(self, name: str) -> dict[str, Any]:
        prefix = f"{name}__"
        return {k.removeprefix(prefix): v for k, v in vars(self).items() if k.startswith(prefix)}

"""How skda's objects are pickled: by a name that survives a move, and with a format stamp."""

import importlib
import pkgutil
from collections.abc import Callable
from typing import Any

#: Raise it in a release that changes any saved state, and add a step to ``skda._migrations``.
FORMAT = 6
_STAMP = "_skda_format"
_CLASSES: dict[str, type] = {}
#: The package fills these when it is imported: the class or the name that now stands for each
#: subpackage and name that is gone, and the functions that bring an object of an older format up to
#: date.
RENAMED: dict[tuple[str, str], Any] = {}
MIGRATIONS: list[Callable[[Any, int], None]] = []


def restore(subpackage: str, name: str) -> Any:
    """Return an empty instance of a saved class.

    Pickles name this function, so it must not move.
    """
    successor = RENAMED.get((subpackage, name), name)
    if isinstance(successor, type):
        return successor.__new__(successor)  # type: ignore[call-overload]
    name = successor
    module = importlib.import_module(f"skda.{subpackage}")
    for submodule in (
        () if name in _CLASSES else pkgutil.iter_modules(getattr(module, "__path__", []))
    ):
        importlib.import_module(f"skda.{subpackage}.{submodule.name}")  # Those that need torch.
    if name not in _CLASSES:
        raise ValueError(f"This model holds a {name} of a later release of skda. Upgrade skda.")
    return object.__new__(_CLASSES[name])


def migrate(value: Any, saved: int = 1) -> None:
    """Bring ``value``, of format ``saved`` or later, up to date in place."""
    for migration in MIGRATIONS:
        migration(value, saved)


class Saved:
    """A base of every class that a pickle may hold. Its name must be unique within skda."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if cls.__module__.startswith("skda."):
            _CLASSES[cls.__name__] = cls

    def __reduce_ex__(self, protocol: Any) -> Any:
        cls = type(self)
        if _CLASSES.get(cls.__name__) is not cls:
            return super().__reduce_ex__(protocol)
        return restore, (cls.__module__.split(".")[1], cls.__name__), self.__getstate__()

    def __getstate__(self) -> dict[str, Any]:
        return {**(super().__getstate__() or {}), _STAMP: FORMAT}  # type: ignore[dict-item]

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        saved = state.pop(_STAMP, 1)
        if saved > FORMAT:
            raise ValueError(
                f"This {type(self).__name__} was saved in format {saved} by a later release of "
                f"skda, and this one reads up to format {FORMAT}. Upgrade skda."
            )
        getattr(super(), "__setstate__", vars(self).update)(state)
        if saved < FORMAT:
            migrate(self, saved)

"""The format of saved models, and reading those of earlier releases."""

import importlib
import inspect
import sys
from types import ModuleType
from typing import Any

from sklearn.base import BaseEstimator

#: Raise it in a release that changes an estimator's state or parameters. Format 1 has no stamp.
FORMAT = 3
_STAMP = "_skda_format"

#: Modules that saved models name, and where their classes are now.
_MOVED = {
    "skda._numeric": "skda._core.numeric",
    "skda._numeric.maps": "skda._core.numeric.maps",
    "skda.preprocessing._standardize": "skda._core.scaling",
    "skda.preprocessing._views": "skda._core.views",
}


def register_old_paths() -> None:
    """Let pickle find the classes that have moved."""
    for old, new in _MOVED.items():
        alias = sys.modules[old] = ModuleType(old)
        public = vars(importlib.import_module(new)).items()
        vars(alias).update({name: value for name, value in public if not name.startswith("_")})


class Versioned(BaseEstimator):
    """An estimator that stamps its pickles, and brings earlier ones up to date."""

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), _STAMP: FORMAT}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        saved = state.pop(_STAMP, 1)
        if saved > FORMAT:
            raise ValueError(
                f"This {type(self).__name__} was saved in format {saved} by a later release of "
                f"skda, and this one reads up to format {FORMAT}. Upgrade skda."
            )
        super().__setstate__(state)
        if saved < FORMAT:
            self._add_new_parameters()
            self._upgrade(saved)

    def _add_new_parameters(self) -> None:
        for cls in type(self).__mro__:
            if cls.__module__.startswith("skda.") and "__init__" in vars(cls):
                for name, parameter in inspect.signature(cls).parameters.items():
                    if parameter.default is not parameter.empty:
                        self.__dict__.setdefault(name, parameter.default)

    def _upgrade(self, saved: int) -> None:
        """Convert fitted state of format ``saved``. The estimator may not be fitted at all."""

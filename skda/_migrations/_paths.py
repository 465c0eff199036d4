"""Where the classes of earlier releases are now. Formats 1 to 3 name each by its path."""

import importlib
import sys
from functools import partial
from types import ModuleType, SimpleNamespace
from typing import Any


class Record(SimpleNamespace):
    """The state of a class that is gone. A step builds today's objects from it."""


_MAPS = {name: f"_core.numeric.maps.{name}" for name in ("CenteredSparse", "FeatureMap", "Scaling")}
_COLUMNS = ("Categories", "Dates", "Ignored", "Numbers", "Words")
_VIEWS = {"View": None, "Reduction": None}

#: For each old module, where its classes are now; None for a ``Record``.
MOVED: dict[str, Any] = {
    "_numeric": {},
    "_numeric.maps": _MAPS,
    "preprocessing._standardize": {"Standardize": "_stats.scaling.Standardize"},
    "preprocessing._views": _VIEWS,
    "_core.views": _VIEWS,
    "_core.columns": {name: f"_tables.column_types.{name}" for name in _COLUMNS},
    "_core.scaling": {"Standardize": "_stats.scaling.Standardize"},
    "_core.table": {"TableEncoder": "_tables.reader.TableReader"},
    "_core.two_maps": {"Witness": "_stats.two_maps.DomainClassifier"},
    "deep._outlook": {"Outlook": "deep._shift.ShiftEstimate"},
    "ensemble._members": {"Member": None},
    "ensemble._report": {"AdaptationReport": "service.AdaptationReport"},
    "ensemble._correction": {"Clues": None, "Correction": None},
    "ensemble._labels": {"Labels": None},
    "ensemble._ledger": {"Labels": None, "Ledger": None},
    "ensemble._mixture": {"Mixture": None},
    "ensemble._plain": {"PlainVote": None},
    "ensemble._taming": {"Alignment": None, "Tamer": None},
    "ensemble._vote": {"Vote": None},
    "ensemble._regression": {},
    "ensemble._regression.blend": {"Blend": None},
    "ensemble._regression.correction": {"ValueCorrection": None},
    "ensemble._regression.estimator": {"AutoAdaptRegressor": "ensemble.AutoAdaptRegressor"},
    "ensemble._regression.learners": {"OnResiduals": "_migrations._parts.OnResiduals"},
    "ensemble._regression.ledger": {"ValueLedger": None},
    "ensemble._regression.report": {"RegressionReport": "ensemble.RegressionReport"},
    "ensemble._regression.spectra": {"Spectral": None},
}


def _find(classes: dict[str, str | None], name: str) -> type:
    if name not in classes:
        raise AttributeError(name)
    if (path := classes[name]) is None:
        return Record
    module, _, name = f"skda.{path}".rpartition(".")
    return getattr(importlib.import_module(module), name)


def register_moved_paths() -> None:
    """Let pickle find them. Nothing is imported until it asks."""
    for path, classes in MOVED.items():
        module = sys.modules.setdefault(f"skda.{path}", ModuleType(f"skda.{path}"))
        vars(module)["__getattr__"] = partial(_find, classes)

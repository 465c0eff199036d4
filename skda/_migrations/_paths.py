"""Where the classes of earlier releases are now. Formats 1 to 3 name each by its path."""

import importlib
import sys
from functools import partial
from types import ModuleType, SimpleNamespace
from typing import Any


class Record(SimpleNamespace):
    """The state of a class that is gone. A step builds today's objects from it."""


def _inside(module: str, *names: str) -> dict[str, str]:
    return {name: f"{module}.{name}" for name in names}


_public = partial(_inside, "deep")
_MAPS = _inside("_core.numeric.maps", "CenteredSparse", "FeatureMap", "Scaling")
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
    "deep._outlook": {"Outlook": "deep._safeguards._survey.ShiftEstimate"},
    "deep._adversarial": _public("CDANClassifier", "DANNClassifier", "DANNRegressor"),
    "deep._custom": _public("DeepAdaptClassifier", "DeepAdaptRegressor"),
    "deep._dsan": _public("DSANClassifier"),
    "deep._dtn": _public("DTNClassifier"),
    "deep._joint": _public("DeepJDOTClassifier", "JANClassifier"),
    "deep._mcc": _public("MCCClassifier"),
    "deep._mdd": _public("MDDClassifier"),
    "deep._moments": _public("DANClassifier", "DeepCORALClassifier", "DeepCORALRegressor"),
    "deep._source_only": _public("SourceOnlyClassifier", "SourceOnlyRegressor"),
    # In any format, cloudpickle names the base of a user's own class by its path.
    "deep._objective": _public("Batch", "Objective", "Outputs", "Problem"),
    "deep._export": {
        "Clip": "deep._networks._export.Squash",
        "Rescale": "deep._networks._export.Rescale",
    },
    "deep._inputs": _inside("deep._data._readers", "Standardizer", "TokenReader"),
    "deep._modules": _inside("deep._networks._network", "Network")
    | _inside("deep._networks._modules", "Spectrogram"),
    "deep._net": _inside("deep._training._net", "AdaptationNet", "_own_iterator")
    | {"Recipe": None},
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

"""Domain adaptation for scikit-learn."""

import importlib
from typing import TYPE_CHECKING, Any

from . import datasets, image
from ._core.saving import register_old_paths as _register_old_paths
from .base import NoTargetWarning, as_source
from .ensemble import AutoAdaptClassifier
from .image import load_image_folder
from .kernel import ARRLSClassifier, MEDAClassifier, RLSClassifier
from .pipeline import Pipeline, make_pipeline
from .preprocessing import DomainScaler
from .reweighting import ImportanceWeightedClassifier, LabelShiftClassifier
from .subspace import CORAL, FSSL, GFK, JDA, TCA, TJM, SPLClassifier

if TYPE_CHECKING:
    from .deep import (
        CDANClassifier,
        DANClassifier,
        DANNClassifier,
        DeepAdaptClassifier,
        DeepCORALClassifier,
        DSANClassifier,
        DTNClassifier,
        SourceOnlyClassifier,
    )
    from .image import ImageFeatures, PretrainedBackbone

__version__ = "0.1.0"

_register_old_paths()

__all__ = [
    "CORAL",
    "FSSL",
    "GFK",
    "JDA",
    "TCA",
    "TJM",
    "ARRLSClassifier",
    "AutoAdaptClassifier",
    "CDANClassifier",
    "DANClassifier",
    "DANNClassifier",
    "DSANClassifier",
    "DTNClassifier",
    "DeepAdaptClassifier",
    "DeepCORALClassifier",
    "DomainScaler",
    "ImageFeatures",
    "ImportanceWeightedClassifier",
    "LabelShiftClassifier",
    "MEDAClassifier",
    "NoTargetWarning",
    "Pipeline",
    "PretrainedBackbone",
    "RLSClassifier",
    "SPLClassifier",
    "SourceOnlyClassifier",
    "as_source",
    "datasets",
    "load_image_folder",
    "make_pipeline",
]

_LAZY_MODULES = ("deep", "inspection", "metrics", "model_selection")


def __getattr__(name: str) -> Any:
    """Load the optional subpackages, and the names that need torch, on first use."""
    if name in _LAZY_MODULES:
        return importlib.import_module(f".{name}", __name__)
    if name in image.__all__:
        return getattr(image, name)
    if name in __all__:
        return getattr(importlib.import_module(".deep", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__, *_LAZY_MODULES})

"""Domain adaptation for scikit-learn."""

import importlib
from typing import TYPE_CHECKING, Any

from . import _migrations, datasets, image
from .base import FallbackWarning, NoTargetWarning, as_source
from .ensemble import (
    AdaptiveVotingClassifier,
    AdaptiveVotingRegressor,
    AutoAdaptClassifier,
    AutoAdaptRegressor,
    PLSRegressorCV,
    RobustRidgeRegressor,
)
from .image import load_image_folder
from .kernel import ARRLSClassifier, MEDAClassifier, RLSClassifier, SelfTrainingRidgeClassifier
from .pipeline import Pipeline, make_pipeline
from .preprocessing import (
    ArcsinhScaler,
    ComBat,
    DomainScaler,
    MomentAligner,
    PiecewiseDirectStandardization,
    QuantileBinner,
    RootNormalizer,
    TableEncoder,
)
from .reweighting import (
    ClassPriorEstimator,
    ImportanceWeightedClassifier,
    ImportanceWeightedRegressor,
    LabelShiftClassifier,
    TrAdaBoostClassifier,
    TrAdaBoostRegressor,
)
from .service import adapt
from .signal import SignalFeatures
from .subspace import (
    CORAL,
    FSSL,
    GFK,
    JDA,
    TCA,
    TJM,
    DIPLSRegressor,
    SPLClassifier,
    SubspaceAlignment,
)
from .text import TextFeatures
from .transport import JDOTClassifier, JDOTRegressor, OptimalTransport

if TYPE_CHECKING:
    from .deep import (
        CDANClassifier,
        DANClassifier,
        DANNClassifier,
        DANNRegressor,
        DeepAdaptClassifier,
        DeepAdaptRegressor,
        DeepCORALClassifier,
        DeepCORALRegressor,
        DeepJDOTClassifier,
        DSANClassifier,
        DTNClassifier,
        JANClassifier,
        M3SDAClassifier,
        MCCClassifier,
        MDDClassifier,
        MeanTeacherClassifier,
        SourceOnlyClassifier,
        SourceOnlyRegressor,
    )
    from .image import ImageFeatures, PretrainedBackbone

__version__ = "0.5.0"

_migrations.register()

__all__ = [
    "CORAL",
    "FSSL",
    "GFK",
    "JDA",
    "TCA",
    "TJM",
    "ARRLSClassifier",
    "AdaptiveVotingClassifier",
    "AdaptiveVotingRegressor",
    "ArcsinhScaler",
    "AutoAdaptClassifier",
    "AutoAdaptRegressor",
    "CDANClassifier",
    "ClassPriorEstimator",
    "ComBat",
    "DANClassifier",
    "DANNClassifier",
    "DANNRegressor",
    "DIPLSRegressor",
    "DSANClassifier",
    "DTNClassifier",
    "DeepAdaptClassifier",
    "DeepAdaptRegressor",
    "DeepCORALClassifier",
    "DeepCORALRegressor",
    "DeepJDOTClassifier",
    "DomainScaler",
    "FallbackWarning",
    "ImageFeatures",
    "ImportanceWeightedClassifier",
    "ImportanceWeightedRegressor",
    "JANClassifier",
    "JDOTClassifier",
    "JDOTRegressor",
    "LabelShiftClassifier",
    "M3SDAClassifier",
    "MCCClassifier",
    "MDDClassifier",
    "MEDAClassifier",
    "MeanTeacherClassifier",
    "MomentAligner",
    "NoTargetWarning",
    "OptimalTransport",
    "PLSRegressorCV",
    "PiecewiseDirectStandardization",
    "Pipeline",
    "PretrainedBackbone",
    "QuantileBinner",
    "RLSClassifier",
    "RobustRidgeRegressor",
    "RootNormalizer",
    "SPLClassifier",
    "SelfTrainingRidgeClassifier",
    "SignalFeatures",
    "SourceOnlyClassifier",
    "SourceOnlyRegressor",
    "SubspaceAlignment",
    "TableEncoder",
    "TextFeatures",
    "TrAdaBoostClassifier",
    "TrAdaBoostRegressor",
    "adapt",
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

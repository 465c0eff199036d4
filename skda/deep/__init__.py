"""Neural networks that adapt while they train. Importing this package imports torch."""

from . import losses
from ._adversarial import CDANClassifier, DANNClassifier, DANNRegressor
from ._custom import DeepAdaptClassifier, DeepAdaptRegressor
from ._dsan import DSANClassifier
from ._dtn import DTNClassifier
from ._joint import DeepJDOTClassifier, JANClassifier
from ._mcc import MCCClassifier
from ._mdd import MDDClassifier
from ._moments import DANClassifier, DeepCORALClassifier, DeepCORALRegressor
from ._objective import Batch, Objective, Outputs, Problem
from ._own_module import OwnModule as OwnModule
from ._source_only import SourceOnlyClassifier, SourceOnlyRegressor

__all__ = [
    "Batch",
    "CDANClassifier",
    "DANClassifier",
    "DANNClassifier",
    "DANNRegressor",
    "DSANClassifier",
    "DTNClassifier",
    "DeepAdaptClassifier",
    "DeepAdaptRegressor",
    "DeepCORALClassifier",
    "DeepCORALRegressor",
    "DeepJDOTClassifier",
    "JANClassifier",
    "MCCClassifier",
    "MDDClassifier",
    "Objective",
    "Outputs",
    "Problem",
    "SourceOnlyClassifier",
    "SourceOnlyRegressor",
    "losses",
]

"""Neural networks that adapt while they train. Importing this package imports torch."""

from . import losses, objectives
from ._estimators._adversarial import CDANClassifier, DANNClassifier, DANNRegressor
from ._estimators._custom import DeepAdaptClassifier, DeepAdaptRegressor
from ._estimators._dsan import DSANClassifier
from ._estimators._dtn import DTNClassifier
from ._estimators._joint import DeepJDOTClassifier, JANClassifier
from ._estimators._m3sda import M3SDAClassifier
from ._estimators._mcc import MCCClassifier
from ._estimators._mdd import MDDClassifier
from ._estimators._mean_teacher import MeanTeacherClassifier
from ._estimators._moments import DANClassifier, DeepCORALClassifier, DeepCORALRegressor
from ._estimators._source_only import SourceOnlyClassifier, SourceOnlyRegressor
from ._own_model._module import OwnModule as OwnModule
from .objectives import Batch, Objective, Outputs, Problem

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
    "M3SDAClassifier",
    "MCCClassifier",
    "MDDClassifier",
    "MeanTeacherClassifier",
    "Objective",
    "Outputs",
    "Problem",
    "SourceOnlyClassifier",
    "SourceOnlyRegressor",
    "losses",
    "objectives",
]

"""Neural networks that adapt while they train. Importing this package imports torch."""

from . import losses
from ._adversarial import CDANClassifier, DANNClassifier
from ._custom import DeepAdaptClassifier
from ._dsan import DSANClassifier
from ._dtn import DTNClassifier
from ._moments import DANClassifier, DeepCORALClassifier
from ._objective import Batch, Objective, Outputs, Problem
from ._source_only import SourceOnlyClassifier

__all__ = [
    "Batch",
    "CDANClassifier",
    "DANClassifier",
    "DANNClassifier",
    "DSANClassifier",
    "DTNClassifier",
    "DeepAdaptClassifier",
    "DeepCORALClassifier",
    "Objective",
    "Outputs",
    "Problem",
    "SourceOnlyClassifier",
    "losses",
]

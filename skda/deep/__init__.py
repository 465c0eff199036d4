"""Neural networks that adapt while they train. Importing this package imports torch."""

from . import losses
from ._adversarial import CDANClassifier, DANNClassifier
from ._dsan import DSANClassifier
from ._dtn import DTNClassifier
from ._moments import DANClassifier, DeepCORALClassifier
from ._source_only import SourceOnlyClassifier

__all__ = [
    "CDANClassifier",
    "DANClassifier",
    "DANNClassifier",
    "DSANClassifier",
    "DTNClassifier",
    "DeepCORALClassifier",
    "SourceOnlyClassifier",
    "losses",
]

"""Neural networks that adapt while they train. Importing this package imports torch."""

from . import losses
from ._dsan import DSANClassifier
from ._dtn import DTNClassifier
from ._source_only import SourceOnlyClassifier

__all__ = ["DSANClassifier", "DTNClassifier", "SourceOnlyClassifier", "losses"]

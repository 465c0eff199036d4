"""Many methods at once, for users who want one call."""

from ._auto import AutoAdaptClassifier
from ._report import AdaptationReport

__all__ = ["AdaptationReport", "AutoAdaptClassifier"]

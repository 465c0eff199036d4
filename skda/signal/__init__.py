"""From windows of a signal to feature vectors."""

from ._features import SignalFeatures

__all__ = ["SignalFeatures"]

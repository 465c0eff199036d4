"""Correcting for a shift by weighting rows or classes."""

from ._importance import ImportanceWeightedClassifier
from ._label_shift import LabelShiftClassifier

__all__ = ["ImportanceWeightedClassifier", "LabelShiftClassifier"]

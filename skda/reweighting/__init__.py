"""Correcting for a shift by weighting rows or classes."""

from ._importance import ImportanceWeightedClassifier, ImportanceWeightedRegressor
from ._label_shift import LabelShiftClassifier

__all__ = ["ImportanceWeightedClassifier", "ImportanceWeightedRegressor", "LabelShiftClassifier"]

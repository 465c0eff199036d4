"""Correcting for a shift by weighting rows or classes."""

from ._class_prior import ClassPriorEstimator
from ._class_prior import finds_no_shift as finds_no_shift
from ._class_prior import fit_class_prior as fit_class_prior
from ._importance import ImportanceWeightedClassifier, ImportanceWeightedRegressor
from ._label_shift import LabelShiftClassifier
from ._tradaboost import TrAdaBoostClassifier, TrAdaBoostRegressor

__all__ = [
    "ClassPriorEstimator",
    "ImportanceWeightedClassifier",
    "ImportanceWeightedRegressor",
    "LabelShiftClassifier",
    "TrAdaBoostClassifier",
    "TrAdaBoostRegressor",
]

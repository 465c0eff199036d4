"""Regularised least squares classifiers that adapt through their penalty, or by self-training."""

from ._arrls import ARRLSClassifier, RLSClassifier
from ._meda import MEDAClassifier
from ._self_training import SelfTrainingRidgeClassifier

__all__ = ["ARRLSClassifier", "MEDAClassifier", "RLSClassifier", "SelfTrainingRidgeClassifier"]

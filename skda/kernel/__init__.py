"""Regularised least squares classifiers that adapt through their penalty."""

from ._arrls import ARRLSClassifier, RLSClassifier
from ._meda import MEDAClassifier

__all__ = ["ARRLSClassifier", "MEDAClassifier", "RLSClassifier"]

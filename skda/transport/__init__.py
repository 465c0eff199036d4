"""Matching the domains by optimal transport. Needs the ``transport`` extra."""

from ._jdot import JDOTClassifier, JDOTRegressor
from ._transformer import OptimalTransport

__all__ = ["JDOTClassifier", "JDOTRegressor", "OptimalTransport"]

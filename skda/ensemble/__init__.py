"""Votes of many methods, and the two estimators that put one together for you."""

from ..service import AdaptationReport, RegressionReport, adapt
from ._auto import AutoAdaptClassifier, AutoAdaptRegressor
from ._kinds import make_encoder
from ._regressors import PLSRegressorCV, RobustRidgeRegressor
from ._voting import AdaptiveVotingClassifier, AdaptiveVotingRegressor

__all__ = [
    "AdaptationReport",
    "AdaptiveVotingClassifier",
    "AdaptiveVotingRegressor",
    "AutoAdaptClassifier",
    "AutoAdaptRegressor",
    "PLSRegressorCV",
    "RegressionReport",
    "RobustRidgeRegressor",
    "adapt",
    "make_encoder",
]

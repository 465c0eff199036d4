"""Many methods at once, for users who want one call."""

from ._auto import AutoAdaptClassifier
from ._regression.estimator import AutoAdaptRegressor
from ._regression.report import RegressionReport
from ._report import AdaptationReport

__all__ = ["AdaptationReport", "AutoAdaptClassifier", "AutoAdaptRegressor", "RegressionReport"]

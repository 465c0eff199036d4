"""Many methods at once, for users who want one call. Start reading at ``_base.py``."""

from ._classifier import AutoAdaptClassifier
from ._encoders import make_encoder
from ._own_model import adapt
from ._regressor import AutoAdaptRegressor
from ._report import AdaptationReport, RegressionReport

__all__ = [
    "AdaptationReport",
    "AutoAdaptClassifier",
    "AutoAdaptRegressor",
    "RegressionReport",
    "adapt",
    "make_encoder",
]

"""Any fitted model in service: it follows new batches, learns from labels, and reports.

Start with ``_state.py``, which names the parts of a fitted service. ``_follow.py`` then tells what
``adapt`` does, and ``_update.py`` what ``update`` does.
"""

from ._adapted import AdaptedClassifier, AdaptedRegressor, adapt
from ._report import AdaptationReport, RegressionReport

__all__ = ["AdaptationReport", "AdaptedClassifier", "AdaptedRegressor", "RegressionReport", "adapt"]

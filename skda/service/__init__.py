"""Any fitted model in service: it follows new batches, learns from labels, and reports.

Start reading at ``_base.py``. Its parts are the summary of the source (``_reference.py``), the
labels seen (``_labels.py``), the correction (``_correction.py``), the estimate of performance
(``_estimate.py``), new classes (``_novelty.py``) and the report (``_report.py``).
"""

from ._adapted import AdaptedClassifier, AdaptedRegressor, adapt
from ._adapted import monitor as monitor
from ._base import BaseService as BaseService
from ._checks import check_signals as check_signals
from ._classifier import ClassifierService as ClassifierService
from ._labels import file_hashes as file_hashes
from ._labels import hashes_as_given as hashes_as_given
from ._reference import Reading as Reading
from ._reference import Reference as Reference
from ._regressor import RegressorService as RegressorService
from ._report import AdaptationReport, RegressionReport

__all__ = ["AdaptationReport", "AdaptedClassifier", "AdaptedRegressor", "RegressionReport", "adapt"]

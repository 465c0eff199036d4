"""Any fitted model in service: it follows new batches, learns from labels, and reports.

Start with ``_state.py``, which names the parts of a fitted service. ``_follow.py`` then tells what
``adapt`` does, and ``_update.py`` what ``update`` does. The names outside ``__all__`` serve the
``AutoAdapt`` estimators, and are not for users.
"""

from ._adapted import AdaptedClassifier, AdaptedRegressor, adapt
from ._adapted import monitor as monitor
from ._base import BaseService as BaseService
from ._checks import Checks as Checks
from ._checks import check_signals as check_signals
from ._checks import check_table as check_table
from ._classifier import ClassifierService as ClassifierService
from ._decider import Decider as Decider
from ._describing import LogitDescriber as LogitDescriber
from ._describing import ValueDescriber as ValueDescriber
from ._digests import digests_as_given as digests_as_given
from ._digests import file_digests as file_digests
from ._digests import row_digests as row_digests
from ._follow import Sample as Sample
from ._follow import observed as observed
from ._model import Members as Members
from ._model import Reading as Reading
from ._reference import Reference as Reference
from ._regressor import RegressorService as RegressorService
from ._report import AdaptationReport, RegressionReport
from ._state import Service as Service
from ._update import updated as updated

__all__ = ["AdaptationReport", "AdaptedClassifier", "AdaptedRegressor", "RegressionReport", "adapt"]

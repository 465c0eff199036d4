"""The only code that knows what earlier releases saved."""

from .._core import saving
from .._tables.reader import TableReader
from ..service import AdaptationReport, RegressionReport
from ._paths import Record, register_moved_paths
from ._sentences import OldSentenceEncoder
from ._steps import migrate
from ._views import OldScaler

#: These classes of format 4 are gone. Their state is read by the step to format 5.
_RECORDS = (
    "AlignmentEvidence",
    "Calibration",
    "ClassificationState",
    "Ensemble",
    "Extractor",
    "Member",
    "RegressionState",
    "SingleModel",
    "SourceAxes",
)


def register() -> None:
    """Let pickle find the classes that have moved, and migrate each object that it loads."""
    register_moved_paths()
    saving.MIGRATIONS.append(migrate)
    saving.RENAMED.update({("ensemble", name): Record for name in _RECORDS})
    saving.RENAMED.update({("_stats", name): Record for name in ("DirichletMixture", "Tally")})
    saving.RENAMED["text", "SentenceEncoder"] = OldSentenceEncoder
    saving.RENAMED["deep", "Clip"] = "Squash"
    saving.RENAMED["_core", "TableEncoder"] = TableReader
    saving.RENAMED["ensemble", "ArcsinhScaler"] = OldScaler
    saving.RENAMED["ensemble", "OwnClassifierReport"] = AdaptationReport
    saving.RENAMED["ensemble", "OwnRegressorReport"] = RegressionReport

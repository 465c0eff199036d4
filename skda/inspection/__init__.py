"""Pictures of what adaptation did. They need the ``plot`` extra."""

from ._comparison import ComparisonDisplay
from ._domains import DomainDisplay
from ._drift import DriftDisplay
from ._history import HistoryDisplay
from ._scores import ParameterScoreDisplay
from ._search import SearchDisplay

__all__ = [
    "ComparisonDisplay",
    "DomainDisplay",
    "DriftDisplay",
    "HistoryDisplay",
    "ParameterScoreDisplay",
    "SearchDisplay",
]

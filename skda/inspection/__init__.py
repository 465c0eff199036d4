"""Pictures of what adaptation did. They need the ``plot`` extra."""

from ._domains import DomainDisplay
from ._history import HistoryDisplay
from ._scores import ParameterScoreDisplay

__all__ = ["DomainDisplay", "HistoryDisplay", "ParameterScoreDisplay"]

"""What the ensemble of classifiers can say about its own result."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import expit, logit

from .._core.typing import Array
from ._base_report import BaseReport
from ._wording import sentences, warnings_of

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False, eq=False)
class AdaptationReport(BaseReport):
    """The ``report_`` of ``AutoAdaptClassifier``. Print it, or read its fields.

    Figures about the target come from a sample of at most 5,000 of its rows.

    Attributes
    ----------
    distance : float
        The proxy A-distance between the domains, from 0 (alike) to 2 (always told apart).
    source_shares, target_shares, unadapted_shares : ndarray of shape (n_classes,)
        Class shares: of the source; of the target, as given or else as predicted; and as the
        model without adaptation predicts them.
    shares_given : bool
        Whether ``target_shares`` came from the user.
    agreement : float
        How often a member's prediction is the ensemble's.
    changed : float
        The part of the predictions that differ from those of logistic regression on the source.
    estimated_accuracy : float
        The likeliest accuracy on the target. See ``accuracy_interval``.
    source_accuracy : float
        The cross-validated accuracy of that logistic regression on the source.
    notes : list of str
        Members that were left out or failed, and rows that were not used.
    adapting : float
        The part of the built-in members' vote that those hold which learn from the target.
    unfamiliar_share : float
        The part of the target's rows that are unlike any source row.
    n_labels : int
        The labelled target rows that the model has learned from.
    """

    classes: Array
    n_target: int
    distance: float
    source_shares: Array
    target_shares: Array
    unadapted_shares: Array
    shares_given: bool
    agreement: float
    changed: float
    estimated_accuracy: float
    source_accuracy: float
    notes: list[str]
    _members: dict[str, list[Any]]
    # The defaults are what a report of format 1 says.
    adapting: float = 1.0
    unfamiliar_share: float = 0.0
    n_labels: int = 0
    _interval: Any = None
    _agreements: Any = None
    _unfamiliar: Any = None
    _columns: Any = None

    @property
    def table(self) -> "pd.DataFrame":
        """One row a class, with its shares."""
        import pandas as pd

        columns = {
            "source": self.source_shares,
            "target": self.target_shares,
            "target, unadapted": self.unadapted_shares,
        }
        return pd.DataFrame(columns, pd.Index(self.classes, name="class"))

    @property
    def members(self) -> "pd.DataFrame":
        """One row a member, with its weight and its agreement with the ensemble."""
        import pandas as pd

        current = {} if self._agreements is None else {"agreement": self._agreements}
        return pd.DataFrame(self._members | current).set_index("member")

    @property
    def accuracy_interval(self) -> tuple[float, float]:
        """A 90% range for the accuracy on the target.

        Without labels it is a heuristic: it assumes that the shares and the model's confidence
        are off by about as much as on our benchmarks. Random labels make it a fair interval.
        """
        if self._interval is not None:
            return self._interval
        # Format 1 kept the estimate alone, which was often a unit of log-odds off.
        low, high = expit(logit(self.estimated_accuracy) + np.array([-1.2, 1.2]))
        return float(low), float(high)

    def _doubts(self) -> list[str]:
        return warnings_of(self)

    def _sentences(self) -> list[str]:
        return sentences(self)

    def _tables(self) -> dict[str, "pd.DataFrame"]:
        kind = "given" if self.shares_given else "estimated"
        return {f"Class shares (the target's are {kind}):": self.table} | super()._tables()

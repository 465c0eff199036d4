"""What the ensemble can say about its own result, with no target labels."""

from dataclasses import dataclass
from html import escape
from typing import TYPE_CHECKING, Any

import numpy as np

from .._core.shares import share_gap
from .._core.typing import Array

if TYPE_CHECKING:
    import pandas as pd

_FEW_ROWS = 50
_LOW_AGREEMENT = 0.75
_MANY_CHANGED = 0.4
_OTHER_SHARES = 0.07


@dataclass(frozen=True, repr=False, eq=False)
class AdaptationReport:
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
        The ensemble's mean probability for the classes that it predicts.
    source_accuracy : float
        The cross-validated accuracy of that logistic regression on the source.
    notes : list of str
        Members that were left out or failed, and rows that were not used.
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

        return pd.DataFrame(self._members).set_index("member")

    @property
    def warnings(self) -> list[str]:
        """Reasons not to trust the result. An empty list is no guarantee."""
        if not self.n_target:
            return ["There was no X_target, so nothing was adapted or checked."]
        found = []
        if self.n_target < _FEW_ROWS:
            found.append(f"The target has only {self.n_target} row(s), too few to adapt to safely.")
        if not self.shares_given and self._shares_are_in_doubt:
            found.append(
                "The target's class shares may differ from the source's. Without labels that is "
                "hard to tell from a shift of the features, and a wrong guess costs accuracy. "
                "Pass target_shares if you know them, even roughly."
            )
        if self.agreement < _LOW_AGREEMENT:
            found.append("The members often disagree. Expect many errors, more than estimated.")
        if self.changed > _MANY_CHANGED:
            found.append(
                "Adaptation changed many predictions, and nothing shows that it changed them for "
                "the better. Label a few target rows to check."
            )
        return found

    @property
    def _shares_are_in_doubt(self) -> bool:
        p = self.source_shares
        # What sampling alone makes of the source's shares, on average.
        chance = 0.4 * np.sqrt(p * (1 - p) / self.n_target).sum()
        # With two classes the shares are a matter of one threshold, which any shift moves.
        witnesses = [self.target_shares, self.unadapted_shares][: 2 if len(p) == 2 else 1]
        return any(share_gap(q, p) > _OTHER_SHARES + chance for q in witnesses)

    def _sentences(self) -> list[str]:
        lines = [f"Warning: {warning}" for warning in self.warnings]
        if self.n_target:
            words = ["hard to tell apart", "somewhat apart", "far apart"]
            apart = words[int(np.searchsorted([0.3, 1.2], self.distance))]
            lines += [
                f"The domains are {apart}: A-distance {self.distance:.2f} on a scale from 0 to 2.",
                f"The {len(self._members['member'])} members agree with the ensemble on "
                f"{self.agreement:.0%} of the target rows.",
                f"Adaptation changed {self.changed:.0%} of the predictions (about "
                f"{self.changed * self.n_target:,.0f} of {self.n_target:,}).",
                f"The estimated target accuracy is {self.estimated_accuracy:.0%}. On held-out "
                f"source rows, the model without adaptation has {self.source_accuracy:.0%}.",
            ]
        kind = "given" if self.shares_given else "estimated"
        return [*lines, *self.notes, f"Class shares (the target's are {kind}):"]

    def __repr__(self) -> str:
        return "\n".join([*self._sentences(), self.table.to_string(float_format="{:.2f}".format)])

    def _repr_html_(self) -> str:
        paragraphs = "".join(f"<p>{escape(line)}</p>" for line in self._sentences())
        return paragraphs + self.table.to_html(float_format="{:.2f}".format)

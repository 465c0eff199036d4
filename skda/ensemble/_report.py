"""What the ensemble can say about its own result."""

from dataclasses import dataclass
from html import escape
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import expit, logit
from sklearn.exceptions import NotFittedError

from .._core.axes import as_text, make_axes
from .._core.params import integer
from .._core.typing import Array
from ._wording import sentences, warnings_of

if TYPE_CHECKING:
    import pandas as pd

_COLUMNS_SHOWN = 8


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

    def _recorded(self, value: Any) -> Any:
        if value is None:
            raise NotFittedError("This report was saved by an earlier release. Refit the model.")
        return value

    @property
    def columns(self) -> "pd.DataFrame":
        """One row a column of ``X``, those that best tell the domains apart first.

        ``shift`` runs from 0 (alike) to 1 (no overlap), and ``reliance`` is the column's part in
        the predictions. The others give the shares of missing values, and the commonest
        categories that only the target has.
        """
        import pandas as pd

        fields = dict(self._recorded(self._columns))
        names = pd.Index(fields.pop("column"), name="column", tupleize_cols=False)
        return pd.DataFrame(fields, names).sort_values("shift", ascending=False, kind="stable")

    @property
    def unfamiliar_rows(self) -> Array:
        """Positions in ``X_target`` of rows unlike any source row. They may be of a new class."""
        return self._recorded(self._unfamiliar)

    @property
    def warnings(self) -> list[str]:
        """Signs that the result may be poor, each with what to do. None is no guarantee."""
        return warnings_of(self)

    def plot(self, ax: Any = None, *, n_columns: int = 12) -> Any:
        """Draw the most shifted columns with the reliance on each. Returns the matplotlib axes."""
        integer(1).check("n_columns", n_columns)
        top = self.columns.head(n_columns)
        (axes,), places = make_axes(ax, 1, 6.0, 1.2 + 0.32 * len(top)), np.arange(len(top))
        axes.barh(places - 0.2, top["shift"], 0.4, label="shift between the domains")
        axes.barh(places + 0.2, top["reliance"], 0.4, label="the model's reliance")
        axes.set_yticks(places, [as_text(name) for name in top.index])
        axes.set(xlim=(0, 1), ylim=(len(top) - 0.4, -0.6))
        axes.legend(loc="lower right")
        return axes

    def _tables(self) -> dict[str, "pd.DataFrame"]:
        kind = "given" if self.shares_given else "estimated"
        tables = {f"Class shares (the target's are {kind}):": self.table}
        if self._columns is not None and self.n_target:
            top = self.columns.head(_COLUMNS_SHOWN)
            tables["The columns that moved most:"] = top[["shift", "reliance"]]
        return tables

    def __repr__(self) -> str:
        tables = [
            f"{title}\n{table.to_string(float_format='{:.2f}'.format)}"
            for title, table in self._tables().items()
        ]
        return "\n".join(sentences(self) + tables)

    def _repr_html_(self) -> str:
        tables = [
            f"<p>{escape(title)}</p>{table.to_html(float_format='{:.2f}'.format)}"
            for title, table in self._tables().items()
        ]
        body = "".join([*(f"<p>{escape(line)}</p>" for line in sentences(self)), *tables])
        # The classes keep a notebook from reading dollar signs in users' text as formulas.
        return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'

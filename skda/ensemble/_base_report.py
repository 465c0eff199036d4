"""What the reports of both tasks say about the data, and how they show."""

from html import escape
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.exceptions import NotFittedError

from .._core.axes import as_text, make_axes
from .._core.params import integer
from .._core.typing import Array

if TYPE_CHECKING:
    import pandas as pd

_COLUMNS_SHOWN = 8
_FEW_ROWS = 50
_MANY_UNFAMILIAR = 0.15
_MORE_GAPS = 0.1
_LISTED = 5


class BaseReport:
    """Subclasses are dataclasses with these fields, and supply the words on their own task."""

    n_target: int
    n_labels: int
    distance: float
    unfamiliar_share: float
    notes: list[str]
    _unfamiliar: Any
    _columns: Any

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
        """Positions in ``X_target`` of rows unlike any source row. They may be of a new kind."""
        return self._recorded(self._unfamiliar)

    @property
    def warnings(self) -> list[str]:
        """Signs that the result may be poor, each with what to do. None is no guarantee."""
        if not self.n_target:
            return ["There was no X_target, so nothing was adapted or checked."]
        found = []
        if self.n_target < _FEW_ROWS:
            found.append(
                f"The target has only {self.n_target} row(s), too few to adapt to. Pass more."
            )
        if self.unfamiliar_share > _MANY_UNFAMILIAR:
            found.append(
                f"{self.unfamiliar_share:.0%} of the target's rows are unlike any source row. Look "
                "at report_.unfamiliar_rows for new cases, and at report_.columns for a fault."
            )
        return found + self._doubts()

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

    def _doubts(self) -> list[str]:
        raise NotImplementedError

    def _sentences(self) -> list[str]:
        raise NotImplementedError

    def _advice(self) -> str:
        if self.n_labels:
            return "Label more rows, and once there are hundreds, add them to X."
        return "Label the 20 rows that suggest_labels picks and pass them to update."

    def _changes_in_columns(self) -> list[str]:
        columns = self.columns
        new = columns["new categories"]
        gaps = columns[["missing in source", "missing in target"]]
        gaps = gaps[np.abs(gaps.iloc[:, 0] - gaps.iloc[:, 1]) > _MORE_GAPS]
        return [
            f"Column {name!r} has categories that the source lacks: {values[:_LISTED]}."
            for name, values in new[new.map(len) > 0].head(_LISTED).items()
        ] + [
            f"Column {name!r} is missing in {ours:.0%} of the source and {theirs:.0%} of the "
            "target."
            for name, ours, theirs in gaps.head(_LISTED).itertuples()
        ]

    def _lines(self) -> list[str]:
        lines = [f"Warning: {warning}" for warning in self.warnings]
        if not self.n_target:
            return lines + self.notes
        words = ["hard to tell apart", "somewhat apart", "far apart"]
        apart = words[int(np.searchsorted([0.3, 1.2], self.distance))]
        lines += self._sentences()
        lines.append(
            f"The domains are {apart}: A-distance {self.distance:.2f} on a scale of 0 to 2."
        )
        if self._columns is not None:
            lines.append(
                f"{self.unfamiliar_share:.1%} of the target's rows are unlike any source row."
            )
            lines += self._changes_in_columns()
        return lines + self.notes

    def _tables(self) -> dict[str, "pd.DataFrame"]:
        if self._columns is None or not self.n_target:
            return {}
        return {
            "The columns that moved most:": self.columns.head(_COLUMNS_SHOWN)[["shift", "reliance"]]
        }

    def __repr__(self) -> str:
        tables = [
            f"{title}\n{table.to_string(float_format='{:.2f}'.format)}"
            for title, table in self._tables().items()
        ]
        return "\n".join(self._lines() + tables)

    def _repr_html_(self) -> str:
        tables = [
            f"<p>{escape(title)}</p>{table.to_html(float_format='{:.2f}'.format)}"
            for title, table in self._tables().items()
        ]
        body = "".join([*(f"<p>{escape(line)}</p>" for line in self._lines()), *tables])
        # The classes keep a notebook from reading dollar signs in users' text as formulas.
        return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'

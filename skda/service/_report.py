"""What the service says about the data and the model's result."""

from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from typing import TYPE_CHECKING, Any

import numpy as np

from .._core.domains import GROUP_SIZE
from .._core.extras import as_text, make_axes
from .._core.metric import METRICS
from .._core.params import integer
from .._core.saving import Saved
from .._core.typing import Array
from .._tables.diagnostics import Finding, as_frame

if TYPE_CHECKING:
    import pandas as pd

_COLUMNS_SHOWN = 8
_LISTED = 5
#: The report warns under so many target rows, and over this part of out-of-distribution ones.
_FEW_ROWS = 50
_MANY_UNFAMILIAR = 0.2
#: It warns of a doubtful column if its other reading changes this part of the predictions.
MANY_CHANGED = 0.05
#: It warns if the estimated accuracy is so far under the source's, or only this part of the way
#: from chance to no errors.
DROP = 0.1
_LITTLE_SKILL = 0.1
#: It warns if alignment moves the mean by this part of the source's RMSE, or if the estimate is so
#: many times that RMSE.
MEANS_APART = 0.5
_HIGH_RMSE = 1.5


class BaseReport(Saved):
    """Subclasses are dataclasses with these fields, and supply the words on their own task."""

    n_target: int
    n_labels: int
    earlier_labels: float
    distance: float
    unfamiliar_share: float
    notes: list[str]
    _unfamiliar: Any
    _columns: Any
    _findings: Sequence[Finding]
    _relied_on: Sequence[Finding]
    knows_source: bool
    labels_look_random: bool

    @property
    def columns(self) -> "pd.DataFrame":
        """One row a column of ``X``, those that best tell the domains apart first.

        ``shift`` runs from 0 (alike) to 1 (no overlap), and ``reliance`` is the column's part in
        a linear model of the source. The others give the rates of missing values, and the commonest
        categories of the target that the source has too seldom to learn, or never.
        """
        import pandas as pd

        fields = dict(self._columns)
        names = pd.Index(fields.pop("column"), name="column", tupleize_cols=False)
        return pd.DataFrame(fields, names).sort_values("shift", ascending=False, kind="stable")

    @property
    def checks(self) -> "pd.DataFrame":
        """What a person should look at, as ``skda.metrics.check_domains`` gives it."""
        return as_frame(self._findings)

    @property
    def unfamiliar_rows(self) -> Array:
        """Positions in ``X_target`` of out-of-distribution rows. They may be of a new class."""
        return self._unfamiliar

    @property
    def warnings(self) -> list[str]:
        """Signs that the result may be poor, each with what to do. None is no guarantee."""
        if not self.n_target:
            return ["There was no X_target, so nothing was adapted or checked."]
        warnings = []
        if self.n_target < _FEW_ROWS:
            warnings.append(
                f"The target has only {self.n_target} row(s), too few to adapt to. Pass more."
            )
        if self.n_target < GROUP_SIZE:
            return [*warnings, "No figure of the report describes so few rows."]
        if self._relied_on:
            listed = " ".join(finding.sentence for finding in self._relied_on[:_LISTED])
            warnings.append(
                f"The predictions rely on data that may be mistaken. {listed} They were used as "
                "given, and the interval allows for both readings. If it is a mistake, correct it "
                "and fit again."
            )
        if self.distance > 0 and self.unfamiliar_share > _MANY_UNFAMILIAR:
            warnings.append(
                f"{self.unfamiliar_share:.0%} of the target's rows are out of distribution: unlike "
                "any source row. Look at report_.unfamiliar_rows for new cases, and at "
                "report_.columns for a fault."
            )
        return warnings + self._task_warnings()

    def plot(self, ax: Any = None, *, n_columns: int = 12) -> Any:
        """Draw the most shifted columns with the reliance on each. Returns the matplotlib axes."""
        integer(1).check("n_columns", n_columns)
        top = self.columns.head(n_columns)
        (axes,) = make_axes(ax, 1, 6.0, 1.2 + 0.32 * len(top))
        places = np.arange(len(top))
        axes.barh(places - 0.2, top["shift"], 0.4, label="shift between the domains")
        axes.barh(places + 0.2, top["reliance"], 0.4, label="the model's reliance")
        axes.set_yticks(places, [as_text(name) for name in top.index])
        axes.set(xlim=(0, 1), ylim=(len(top) - 0.4, -0.6))
        axes.legend(loc="lower right")
        return axes

    def _task_warnings(self) -> list[str]:
        raise NotImplementedError

    def _sentences(self) -> list[str]:
        raise NotImplementedError

    def _advice(self) -> str:
        if self.n_labels and self.labels_look_random:
            return "Label more rows, and once there are hundreds, add them to X."
        return "Label the 20 rows that suggest_labels picks and pass them to update."

    def _basis(self, assumption: str) -> str:
        earlier = f"Labels of earlier batches count as {self.earlier_labels:.0f}."
        earlier *= self.earlier_labels >= 0.5
        if self.n_labels and self.labels_look_random:
            basis = f"It rests on {self.n_labels} label(s), taken to be of random rows."
        else:
            basis = f"With no random labels of these rows, it assumes {assumption}."
        return f"{basis} {earlier}".strip()

    def _no_estimate(self, what: str) -> str:
        return (
            f"There is no estimate of the {what}, as nothing is known of this model's errors. Pass "
            "labels of random rows to update, or X_source and y_source to skda.adapt."
        )

    @property
    def _is_compared(self) -> bool:
        """Whether there is anything to set this batch against."""
        return self.knows_source or self.distance > 0

    def _distance_line(self) -> str:
        words = ["hard to tell apart", "somewhat apart", "far apart"]
        compared = "The domains" if self.knows_source else "This batch and the first"
        apart = words[int(np.searchsorted([0.3, 1.2], self.distance))]
        return f"{compared} are {apart}: A-distance {self.distance:.2f} on a scale of 0 to 2."

    def _drift_lines(self) -> list[str]:
        sentences = [finding.sentence for finding in self._findings[:_COLUMNS_SHOWN]]
        if more := len(self._findings) - len(sentences):
            sentences.append(f"report_.checks has {more} more findings.")
        return [
            f"{self.unfamiliar_share:.1%} of the target's rows are out of distribution.",
            *sentences,
        ]

    def _lines(self) -> list[str]:
        lines = [f"Warning: {warning}" for warning in self.warnings]
        if self.n_target < GROUP_SIZE:
            return lines + self.notes
        drift = [self._distance_line(), *self._drift_lines()] if self._is_compared else []
        return [*lines, *self._sentences(), *drift, *self.notes]

    def _tables(self) -> dict[str, "pd.DataFrame"]:
        if self.n_target < GROUP_SIZE or not self._is_compared or not len(self._columns["column"]):
            return {}
        shown = ["shift", "reliance"] if self.knows_source else ["shift"]
        return {"The columns that moved most:": self.columns.head(_COLUMNS_SHOWN)[shown]}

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


@dataclass(frozen=True, repr=False, eq=False)
class AdaptationReport(BaseReport):
    """The ``report_`` of ``AutoAdaptClassifier``, or of a classifier from ``skda.adapt``.

    Print it, or read its fields.

    Figures about the target come from a sample of at most 5,000 of its rows.

    Attributes
    ----------
    distance : float
        The A-distance between the domains, from 0 (not told apart) to 2 (always told apart). It
        is what their means or any one column show beyond chance.
    source_shares, target_shares, unadapted_shares : ndarray of shape (n_classes,)
        Class proportions: of the source; of the target, as given or else as predicted; and as
        the model without adaptation predicts them.
    shares_given : bool
        Whether ``target_shares`` came from the user.
    agreement : float
        How often a member's prediction is the vote's.
    changed : float
        The part of the predictions that differ from those without adaptation or labels.
    estimated_accuracy : float
        The likeliest accuracy on the target. It is NaN if there are neither source rows nor labels.
    source_accuracy : float
        The accuracy on held-out source rows, or NaN if there were none.
    notes : list of str
        Members that were left out or failed, and rows that were not used.
    adapting : float
        The part of the vote that the members which learn from the target hold.
    unfamiliar_share : float
        The part of the target's rows that are out of distribution.
    n_labels : int
        The labelled rows of this target that the model has learned from.
    earlier_labels : float
        What the labels of earlier batches count for, in labels of this one.
    labels_look_random : bool
        False if the labelled rows plainly differ from the batch. They then give no estimate.
    pos_label : label or None
        The class that ``metric`` is about, if it is about one.
    metric : str
        The estimator's. See ``estimated_score`` and ``score_interval``.

    See Also
    --------
    skda.AutoAdaptClassifier : An ensemble that needs no tuning.
    skda.model_selection.estimate_accuracy : Estimates a model's accuracy on the target.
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
    adapting: float
    unfamiliar_share: float
    n_labels: int
    _interval: tuple[float, float]
    _agreements: list[float]
    _unfamiliar: Any
    _columns: Any
    earlier_labels: float = 0.0
    _findings: Sequence[Finding] = ()
    _relied_on: Sequence[Finding] = ()
    knows_source: bool = True
    labels_look_random: bool = True
    metric: str = "accuracy"
    pos_label: Any = None
    _score: tuple[float, float, float] | None = None
    #: Classes, each with its part of the predictions and as expected.
    _vanished: Sequence[tuple[Any, float, float]] = ()

    @property
    def table(self) -> "pd.DataFrame":
        """One row a class, with its proportions."""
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

        return pd.DataFrame(self._members | {"agreement": self._agreements}).set_index("member")

    @property
    def accuracy_interval(self) -> tuple[float, float]:
        """A 90% range for the accuracy on the target.

        Without labels it assumes that a shift like this one does about as much harm as on the
        wide benchmark. Where the domains cannot be told apart, it allows for sampling alone.
        Random labels make it a fair interval.
        """
        return self._interval

    @property
    def estimated_score(self) -> float:
        """The likeliest value of ``metric`` on the target."""
        return self.estimated_accuracy if self._score is None else self._score[0]

    @property
    def score_interval(self) -> tuple[float, float]:
        """A 90% range for it, as ``accuracy_interval`` is for the accuracy."""
        return self._interval if self._score is None else self._score[1:]

    def _vanished_lines(self) -> list[str]:
        if not self._vanished:
            return []
        listed = "; ".join(
            f"{label!r} for {predicted:.1%} of the rows, where {expected:.1%} are expected"
            for label, predicted, expected in self._vanished[:_LISTED]
        )
        advice = 'If the target has such rows and they matter, set metric="balanced_accuracy".'
        advice = advice if self.metric != "balanced_accuracy" else "Label some rows to check."
        count = len(self._vanished)
        return [f"{count} class(es) all but vanish from the predictions: {listed}. {advice}"]

    def _task_warnings(self) -> list[str]:
        low, high = self.accuracy_interval
        source = self.source_accuracy
        chance = 1 / len(self.classes)
        estimate = self.estimated_accuracy
        # Where the domains look alike, only labels that rule out the source's accuracy are a sign.
        if not (self.distance > 0 or high < source):
            return []
        if estimate < source - DROP:
            beside = f"against {source:.0%} on the source"
        elif estimate < chance + _LITTLE_SKILL * (1 - chance):
            beside = "little above chance"
        else:
            return []
        return [f"The accuracy may be as low as {low:.0%}, {beside}. {self._advice()}"]

    def _estimates(self) -> list[str]:
        if np.isnan(self.estimated_accuracy):
            return [self._no_estimate("accuracy")]
        low, high = self.accuracy_interval
        basis = self._basis("that the shift does about as much harm as others like it")
        lines = [
            f"The estimated target accuracy is {self.estimated_accuracy:.0%}, with a 90% range of "
            f"{low:.0%} to {high:.0%}. {basis}"
        ]
        low, high = self.score_interval
        of = "" if self.pos_label is None else f" of the class {self.pos_label!r}"
        return [
            f"The estimated target {METRICS[self.metric]}{of} is {self.estimated_score:.2f}, with "
            f"a 90% range of {low:.2f} to {high:.2f}."
        ] * (self.metric != "accuracy") + lines

    def _sentences(self) -> list[str]:
        lines = self._estimates()
        if self.pos_label is not None and np.isnan(self.estimated_score):
            lines.append(f"The positive class is {self.pos_label!r}.")
        if not self.labels_look_random:
            lines.append(
                f"The {self.n_labels} labelled rows are no random sample of this batch. So they "
                "teach the drift and not the class proportions, and give no estimate."
            )
        if not np.isnan(self.source_accuracy):
            lines.append(f"On held-out source rows the accuracy is {self.source_accuracy:.0%}.")
        lines.append(f"About {self.changed:.0%} of the predictions differ from the unadapted ones.")
        if len(self._agreements) > 1:
            lines.append(
                f"Members that learn from the target hold {self.adapting:.0%} of the vote. The "
                f"{len(self._agreements)} members agree with it on {self.agreement:.0%} of rows."
            )
        return lines + self._vanished_lines()

    def _tables(self) -> dict[str, "pd.DataFrame"]:
        if 0 < self.n_target < GROUP_SIZE:
            return {}
        kind = "given" if self.shares_given else "estimated"
        table = self.table.dropna(axis=1)
        return {f"Class proportions (the target's are {kind}):": table} | super()._tables()


@dataclass(frozen=True, repr=False, eq=False)
class RegressionReport(BaseReport):
    """The ``report_`` of ``AutoAdaptRegressor``, or of a regressor from ``skda.adapt``.

    Print it, or read its fields.

    Means and errors are in the units of ``y``, and come from a sample of the target's rows.

    Attributes
    ----------
    estimated_rmse : float
        The likeliest root mean squared error on the target.
    rmse_interval : (float, float)
        A 90% range for it. Without labels it is a heuristic: it assumes that the shift does about
        as much harm as on our benchmarks. Random labels make it a fair interval.
    source_rmse : float
        The error on held-out source rows.
    source_mean, target_mean : float
        The mean of ``y``, and the model's mean prediction for the target.
    unaligned_mean, aligned_mean : float
        The mean prediction if the shift of the columns is real, and if it is an instrument's.
    mean_given : bool
        Whether ``target_mean`` came from the user.
    aligned : float
        The part of the vote that aligned rows hold.
    distance : float
        The A-distance between the domains, from 0 (not told apart) to 2 (always told apart). It
        is what their means or any one column show beyond chance.
    unfamiliar_share : float
        The part of the target's rows that are out of distribution.
    n_target, n_labels : int
        The rows of ``X_target``, and the labelled ones that the model has learned from.
    earlier_labels : float
        What the labels of earlier batches count for, in labels of this one.
    notes : list of str
        Columns and rows that were not used.

    See Also
    --------
    skda.AutoAdaptRegressor : An ensemble for numbers that needs no tuning.
    """

    estimated_rmse: float
    rmse_interval: tuple[float, float]
    source_rmse: float
    source_mean: float
    target_mean: float
    unaligned_mean: float
    aligned_mean: float
    mean_given: bool
    aligned: float
    distance: float
    unfamiliar_share: float
    n_target: int
    n_labels: int
    notes: list[str]
    _members: dict[str, list[Any]]
    _unfamiliar: Any
    _columns: Any
    earlier_labels: float = 0.0
    _findings: Sequence[Finding] = ()
    _relied_on: Sequence[Finding] = ()
    knows_source: bool = True
    labels_look_random: bool = True

    @property
    def members(self) -> "pd.DataFrame":
        """One row a member, with its weight and its mean prediction before any label."""
        import pandas as pd

        return pd.DataFrame(self._members).set_index("member")

    def _task_warnings(self) -> list[str]:
        warnings = []
        gap = abs(self.aligned_mean - self.unaligned_mean)
        is_open = self.distance > 0 and not (self.mean_given or self.n_labels)
        if is_open and gap > MEANS_APART * self.source_rmse:
            warnings.append(
                f"The mean prediction is {self.unaligned_mean:.4g} if the target really differs, "
                f"and {self.aligned_mean:.4g} if only its instrument does. Unlabelled rows cannot "
                "settle which. Pass target_mean, or a few labels to update."
            )
        if self.estimated_rmse > _HIGH_RMSE * self.source_rmse:
            warnings.append(
                f"The RMSE may be as high as {self.rmse_interval[1]:.3g}, against "
                f"{self.source_rmse:.3g} on the source. {self._advice()}"
            )
        return warnings

    def _sentences(self) -> list[str]:
        if np.isnan(self.estimated_rmse):
            return [self._no_estimate("RMSE")]
        low, high = self.rmse_interval
        basis = self._basis("that the shift does about as much harm as others like it")
        lines = [
            f"The estimated target RMSE is {self.estimated_rmse:.3g}, with a 90% range of "
            f"{low:.3g} to {high:.3g}. {basis}"
        ]
        if self.knows_source:
            lines += [
                f"On held-out source rows it is {self.source_rmse:.3g}.",
                f"The source's mean is {self.source_mean:.4g}, and the target's is "
                f"{'given' if self.mean_given else 'predicted'} as {self.target_mean:.4g}.",
            ]
        if len(self._members["member"]) > 1:
            lines.append(
                f"The members predict a mean of {self.unaligned_mean:.4g} without alignment and "
                f"{self.aligned_mean:.4g} with it. The latter hold {self.aligned:.0%} of the vote."
            )
        return lines

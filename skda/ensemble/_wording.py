"""The report in words, and when it warns."""

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from ._report import AdaptationReport

_FEW_ROWS = 50
#: How far the estimate, and the interval's low end, may fall below the source's accuracy.
_DROP, _WORST_DROP = 0.1, 0.25
#: The interval reaches down to this part of the way from a blind guess to no errors.
_LITTLE_SKILL = 0.1
_MANY_UNFAMILIAR = 0.15
_LOW_AGREEMENT = 0.75
_MORE_GAPS = 0.1
_LISTED = 5


def warnings_of(report: "AdaptationReport") -> list[str]:
    if not report.n_target:
        return ["There was no X_target, so nothing was adapted or checked."]
    found, low = [], report.accuracy_interval[0]
    advice = (
        "Label more rows, and once there are hundreds, add them to X."
        if report.n_labels
        else "Label the 20 rows that suggest_labels picks and pass them to update."
    )
    if report.n_target < _FEW_ROWS:
        found.append(
            f"The target has only {report.n_target} row(s), too few to adapt to safely. Pass more."
        )
    if report.unfamiliar_share > _MANY_UNFAMILIAR:
        found.append(
            f"{report.unfamiliar_share:.0%} of the target's rows are unlike any source row. Look "
            "at report_.unfamiliar_rows for a new class, and at report_.columns for a fault."
        )
    chance, source = 1 / len(report.classes), report.source_accuracy
    if report.agreement < _LOW_AGREEMENT and not report.n_labels:
        found.append(f"The members often disagree, so expect many errors. {advice}")
    elif report.estimated_accuracy < source - _DROP or low < source - _WORST_DROP:
        found.append(
            f"The accuracy may be as low as {low:.0%}, against {source:.0%} on the source. {advice}"
        )
    elif low < chance + _LITTLE_SKILL * (1 - chance):
        found.append(f"The accuracy may be as low as {low:.0%}, little above a guess. {advice}")
    return found


def _changes_in_columns(report: "AdaptationReport") -> list[str]:
    columns = report.columns
    new = columns["new categories"]
    gaps = columns[["missing in source", "missing in target"]]
    gaps = gaps[np.abs(gaps.iloc[:, 0] - gaps.iloc[:, 1]) > _MORE_GAPS]
    return [
        f"Column {name!r} has categories that the source lacks: {values[:_LISTED]}."
        for name, values in new[new.map(len) > 0].head(_LISTED).items()
    ] + [
        f"Column {name!r} is missing in {ours:.0%} of the source and {theirs:.0%} of the target."
        for name, ours, theirs in gaps.head(_LISTED).itertuples()
    ]


def sentences(report: "AdaptationReport") -> list[str]:
    lines = [f"Warning: {warning}" for warning in report.warnings]
    if not report.n_target:
        return lines + report.notes
    low, high = report.accuracy_interval
    basis = (
        f"It rests on {report.n_labels} label(s), and assumes that their rows were drawn at random."
        if report.n_labels
        else "With no labels this is a rule of thumb: it assumes that a row means the same in "
        "both domains, and that the class shares are off by no more than is usual."
    )
    words = ["hard to tell apart", "somewhat apart", "far apart"]
    apart = words[int(np.searchsorted([0.3, 1.2], report.distance))]
    lines += [
        f"The estimated target accuracy is {report.estimated_accuracy:.0%}, with a 90% range of "
        f"{low:.0%} to {high:.0%}. {basis}",
        f"On held-out source rows, logistic regression has {report.source_accuracy:.0%}. About "
        f"{report.changed:.0%} of the target's predictions differ from that model's.",
        f"The domains are {apart}: A-distance {report.distance:.2f} on a scale from 0 to 2.",
        f"Methods that learn from the target hold {report.adapting:.0%} of the vote."
        if report.adapting
        else "Nothing shows clusters that have moved, so no member learns from the target.",
        f"The {len(report.members)} members agree with the ensemble on {report.agreement:.0%} of "
        "the target rows.",
    ]
    if report._columns is not None:
        lines.append(
            f"{report.unfamiliar_share:.1%} of the target's rows are unlike any source row."
        )
        lines += _changes_in_columns(report)
    return lines + report.notes

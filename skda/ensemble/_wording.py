"""The classifier's report in words, and when it warns."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ._report import AdaptationReport

#: How far the estimate, and the interval's low end, may fall below the source's accuracy.
_DROP, _WORST_DROP = 0.1, 0.25
#: The interval reaches down to this part of the way from a blind guess to no errors.
_LITTLE_SKILL = 0.1
_LOW_AGREEMENT = 0.75


def warnings_of(report: "AdaptationReport") -> list[str]:
    found, low, advice = [], report.accuracy_interval[0], report._advice()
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


def sentences(report: "AdaptationReport") -> list[str]:
    low, high = report.accuracy_interval
    basis = (
        f"It rests on {report.n_labels} label(s), and assumes that their rows were drawn at random."
        if report.n_labels
        else "With no labels this is a rule of thumb: it assumes that a row means the same in "
        "both domains, and that the class shares are off by no more than is usual."
    )
    return [
        f"The estimated target accuracy is {report.estimated_accuracy:.0%}, with a 90% range of "
        f"{low:.0%} to {high:.0%}. {basis}",
        f"On held-out source rows, logistic regression has {report.source_accuracy:.0%}. About "
        f"{report.changed:.0%} of the target's predictions differ from that model's.",
        f"Methods that learn from the target hold {report.adapting:.0%} of the vote."
        if report.adapting
        else "Nothing shows clusters that have moved, so no member learns from the target.",
        f"The {len(report.members)} members agree with the ensemble on {report.agreement:.0%} of "
        "the target rows.",
    ]

"""Letting the members of a fitted vote train on labelled target rows too."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import Bunch

from .._core.domains import Domain
from .._core.estimators import changed, source_view
from .._core.numeric.blocks import stack_rows
from .._core.routing import fit_on
from .._core.typing import Array, Matrix

#: A labelled target row counts as so many source rows.
_WEIGHT = 5.0
_N_FOLDS = 2


def _refitted_member(
    member: Any, aligns: bool, source: Domain, X_target: Matrix, labeled: Domain
) -> Any:
    if aligns:
        # Its first steps bring target rows to the source's, so the last one can take both.
        head = member[:-1]
        last = _refitted_member(
            member[-1],
            False,
            replace(source, X=source_view(head).transform(source.X)),
            head.transform(X_target),
            replace(labeled, X=head.transform(labeled.X)),
        )
        return changed(member, steps=[*member.steps[:-1], (member.steps[-1][0], last)])
    weights = source.weight_or_ones
    both = Domain(
        stack_rows([source.X, labeled.X]),
        np.r_[source.y, labeled.y],
        np.r_[weights, np.full(len(labeled), _WEIGHT * weights.mean())],
    )
    return fit_on(clone(member), both, X_target)


def _refitted(vote: Any, source: Domain, X_target: Matrix, labeled: Domain) -> Any:
    members = Bunch(**vote.named_estimators_)
    for name, aligns in zip(vote.named_estimators_, vote.aligns_, strict=True):
        # A member that has aligned the source's own domains would lose that.
        if not aligns or source.site is None:
            members[name] = _refitted_member(members[name], aligns, source, X_target, labeled)
    return changed(vote, named_estimators_=members)


def train_on_labels(
    vote: Any, source: Domain, X_target: Matrix, labeled: Domain
) -> tuple[Any, Array]:
    """Return the new vote, and its members' outputs for each labelled row without that label.

    Both domains' ``y`` are the user's labels or values. Rows of a class that the source lacks are
    left to the service. So are labels of a single class, which show a drift and no boundary.
    """
    outputs = vote.predict_members(labeled.X)
    usable = np.arange(len(labeled))
    if hasattr(vote, "classes_"):
        usable = np.flatnonzero(np.isin(labeled.y, vote.classes_))
    else:
        # No member could tell a target's offset from noise, so that is left to the service too.
        residuals = labeled.y - vote.combine(outputs)[:, 0]
        labeled = replace(labeled, y=labeled.y - residuals.mean())
    if len(usable) < 2 * _N_FOLDS or len(np.unique(labeled.y[usable])) < 2:
        return vote, outputs
    usable = usable[np.argsort(labeled.y[usable], kind="stable")]
    for fold in range(_N_FOLDS):
        tested = usable[fold::_N_FOLDS]
        without = _refitted(vote, source, X_target, labeled.take(np.setdiff1d(usable, tested)))
        outputs[tested] = without.predict_members(labeled.X[tested])
    trained = _refitted(vote, source, X_target, labeled.take(usable))
    trained._offset_ = 0.0
    trained._meet_known(X_target)
    return trained, outputs

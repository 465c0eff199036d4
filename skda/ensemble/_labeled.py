"""Letting the members of a fitted vote train on labelled target rows too."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import Bunch

from .._core.domains import Domain
from .._core.estimators import changed
from .._core.numeric.blocks import stack_rows
from .._core.routing import fit_on
from .._core.typing import Array, Matrix

#: A labelled target row counts as so many source rows.
_WEIGHT = 5.0
_N_FOLDS = 3


def _refitted(vote: Any, source: Domain, X_target: Matrix, labeled: Domain) -> Any:
    """Refit the members that take both domains' rows as they are."""
    weights = source.weight_or_ones
    both = Domain(
        stack_rows([source.X, labeled.X]),
        np.r_[source.y, labeled.y],
        np.r_[weights, np.full(len(labeled), _WEIGHT * weights.mean())],
    )
    members = Bunch(**vote.named_estimators_)
    for name, adapts in zip(vote.named_estimators_, vote.adapts_, strict=True):
        if not adapts:
            members[name] = fit_on(clone(members[name]), both, X_target)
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
    if len(usable) < _N_FOLDS or len(np.unique(labeled.y[usable])) < 2:
        return vote, outputs
    usable = usable[np.argsort(labeled.y[usable], kind="stable")]
    source = replace(source, site=None)
    for fold in range(_N_FOLDS):
        tested = usable[fold::_N_FOLDS]
        without = _refitted(vote, source, X_target, labeled.take(np.setdiff1d(usable, tested)))
        outputs[tested] = without.predict_members(labeled.X[tested])
    trained = _refitted(vote, source, X_target, labeled.take(usable))
    trained._offset_ = 0.0
    trained._meet_known(X_target)
    return trained, outputs

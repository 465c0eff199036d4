"""Fitting the members on shared views, and averaging them."""

import warnings
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from sklearn.exceptions import FitFailedWarning
from sklearn.utils.parallel import Parallel, delayed
from tqdm.auto import tqdm

from .._core.numeric.blocks import stored_width
from .._core.predictions import class_probabilities
from .._core.routing import fit_any
from .._core.screening import already_screened
from .._core.typing import Array, Matrix
from .._core.views import ARRLS_SHARPNESS, Reduction, View
from ._members import Member


@dataclass
class Training:
    """The rows that the members learn from."""

    X: Matrix
    labels: Array
    X_target: Matrix | None
    #: Positions in ``X`` with the target's class shares, for the members that adapt.
    resampled: Array


def _fit(member: Member, X: Matrix, labels: Array, X_target: Matrix, rows: Array) -> Member | str:
    try:
        if member.adapts and not np.array_equal(rows, np.arange(len(labels))):
            X, labels = X[rows], labels[rows]
        with already_screened():
            fitted = fit_any(member.estimator, X, labels, X_target)
        probe = X if X_target is None else X_target
        if not np.isfinite(class_probabilities(fitted, probe[:100], np.unique(labels))).all():
            raise ValueError("its probabilities are not finite.")
    except Exception as error:
        return f"Member {member.name!r} failed and was dropped: {type(error).__name__}: {error}"
    return replace(member, estimator=fitted)


@dataclass
class Vote:
    """Members, and the preprocessing that they share."""

    classes: Array
    views: list[View]
    members: list[Member]
    reductions: dict[int, Reduction] = field(default_factory=dict)

    def fit(self, data: Training, seed: int, n_jobs: int | None, verbose: bool) -> list[str]:
        """Fit the members. Returns a sentence for each that failed."""
        results = Parallel(n_jobs)(
            tqdm(self._jobs(data, seed), total=len(self.members), unit="fit", disable=not verbose)
        )
        self.members = [result for result in results if isinstance(result, Member)]
        failures = [result for result in results if isinstance(result, str)]
        if not self.members:
            raise ValueError(f"Every member failed. {failures[0]}")
        for failure in failures:
            warnings.warn(failure, FitFailedWarning, stacklevel=4)
        return failures

    def _jobs(self, data: Training, seed: int) -> Iterator[Any]:
        """One view at a time, so that only those in use take memory."""
        for i in dict.fromkeys(member.view for member in self.members):
            members = [member for member in self.members if member.view == i]
            plain = reduced = data.X, data.X_target
            if i is not None:
                view, target = self.views[i], data.X if data.X_target is None else data.X_target
                # Centring each domain is right only if the classes have the same shares in both.
                view.fit(data.X[data.resampled] if view.per_domain else data.X, target)
                plain = view(data.X, is_source=True), view(target, is_source=False)
                if any(member.reduced for member in members):
                    reduction = self.reductions[i] = Reduction(plain)
                    reduced = reduction(plain[0]), reduction(plain[1])
            for member in members:
                X, X_target = reduced if member.reduced else plain
                yield delayed(_fit)(member, X, data.labels, X_target, data.resampled)

    def weigh(self, unadapted: float) -> None:
        """Each method counts the same, but the built-in unadapted ones get ``unadapted`` in all."""
        sizes: dict[str, float] = defaultdict(float)
        for member in self.members:
            sizes[member.method] += member.weight
        n_others = len(sizes) - any(member.is_baseline for member in self.members)
        for member in self.members:
            share = unadapted if member.is_baseline else (1 - unadapted) / n_others
            member.weight *= share / sizes[member.method]
        total = sum(member.weight for member in self.members)
        for member in self.members:
            member.weight /= total

    def each(self, X: Matrix) -> Iterator[tuple[Member, Array]]:
        """Every member's probabilities for a block of target rows."""
        for i in dict.fromkeys(member.view for member in self.members):
            plain = X if i is None else self.views[i](X, is_source=False)
            reduced = self.reductions[i](plain) if i in self.reductions else plain
            for member in (member for member in self.members if member.view == i):
                rows = reduced if member.reduced else plain
                sharpness = 1.0 if i is None else ARRLS_SHARPNESS
                yield member, class_probabilities(member.estimator, rows, self.classes, sharpness)

    def working_width(self, X: Matrix) -> int:
        """A view that centres sparse rows makes them dense."""
        used = (self.views[member.view] for member in self.members if member.view is not None)
        return X.shape[1] if any(view.centers for view in used) else stored_width(X)

    def mean(self, X: Matrix) -> Array:
        return np.asarray(sum(member.weight * P for member, P in self.each(X)))

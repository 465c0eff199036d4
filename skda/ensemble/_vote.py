"""Fitting the members on shared views, and averaging them."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from sklearn.utils.parallel import Parallel, delayed
from tqdm.auto import tqdm

from .._core.domains import Domain
from .._core.numeric.blocks import draw_by_weight, unit_rows
from .._core.predictions import class_probabilities
from .._core.routing import fit_any, fit_arguments
from .._core.screening import already_screened
from .._core.source_view import source_view
from .._core.typing import Array, Matrix
from .._core.views import Reduction, View
from ._members import Member
from ._taming import align_sites


@dataclass
class Training:
    """The rows that the members learn from. The source's labels are the user's, not codes."""

    source: Domain
    X_target: Matrix | None
    #: Positions in the source with the target's class shares, for the members that adapt.
    resampled: Array
    #: Whether scaling each domain by itself extends to each of the source's sites.
    by_site: bool = False


def _fit(member: Member, source: Domain, X_target: Matrix, rows: Array) -> Member | str:
    try:
        if member.adapts and not np.array_equal(rows, np.arange(len(source))):
            source = source.take(rows)
        if source.weight is not None and not fit_arguments(member.estimator, ["sample_weight"]):
            drawn = draw_by_weight(len(source), source.weight, np.random.default_rng(0))
            every_class = np.setdiff1d(np.unique(source.y, return_index=True)[1], drawn)
            source = replace(source.take(np.r_[drawn, every_class]), weight=None)
        X, labels = source.X, source.y
        with already_screened():
            fitted = fit_any(member.estimator, X, labels, X_target, source.weight)
        probe = X if X_target is None else X_target
        if not np.isfinite(class_probabilities(fitted, probe[:100], np.unique(labels))).all():
            raise ValueError("its probabilities are not finite.")
    except Exception as error:
        return f"Member {member.name!r} failed and was dropped: {type(error).__name__}: {error}"
    return replace(member, estimator=fitted)


def _viewed(view: View, data: Training) -> tuple[Matrix, Matrix]:
    X, weight = data.source.X, data.source.weight
    target = X if data.X_target is None else data.X_target
    # Centring each domain is right only if the classes have the same shares in both.
    rows = data.resampled if view.per_domain else np.arange(X.shape[0])
    if weight is not None:
        rows = rows[draw_by_weight(len(rows), weight[rows], np.random.default_rng(0))]
    source = view.fit(X[rows], target)(X, is_source=True)
    if view.per_domain and data.by_site and view.centers:
        source = align_sites(source, data.source.site)
    return source, view(target, is_source=False)


@dataclass
class Vote:
    """Members, and the preprocessing that they share."""

    classes: Array
    views: list[View]
    members: list[Member]
    reductions: dict[int, Reduction] = field(default_factory=dict)
    #: For decision values. The default is the value that models of format 1 were made with.
    sharpness: float = 8.0

    def fit(self, data: Training, n_jobs: int | None, verbose: bool) -> list[str]:
        """Fit the members. Returns a sentence for each that failed."""
        results = Parallel(n_jobs)(
            tqdm(self._jobs(data), total=len(self.members), unit="fit", disable=not verbose)
        )
        self.members = [result for result in results if isinstance(result, Member)]
        failures = [result for result in results if isinstance(result, str)]
        return failures

    def _jobs(self, data: Training) -> Iterator[Any]:
        """One view at a time, so that only those in use take memory."""
        for i in dict.fromkeys(member.view for member in self.members):
            members = [member for member in self.members if member.view == i]
            plain = reduced = data.source.X, data.X_target
            if i is not None:
                plain = _viewed(self.views[i], data)
                if any(member.reduced for member in members):
                    reduction = self.reductions[i] = Reduction(plain)
                    reduced = reduction(plain[0]), reduction(plain[1])
            for member in members:
                X, X_target = reduced if member.reduced else plain
                yield delayed(_fit)(member, replace(data.source, X=X), X_target, data.resampled)

    def weigh(self, unadapted: float, total: float) -> None:
        """Share out ``total``: ``unadapted`` of it to the baselines, and the rest by method."""
        sizes: dict[str, float] = defaultdict(float)
        for member in self.members:
            sizes[member.method] += member.weight
        n_others = len(sizes) - any(member.is_baseline for member in self.members)
        for member in self.members:
            share = unadapted if member.is_baseline else (1 - unadapted) / n_others
            member.weight *= share / sizes[member.method]
        unscaled = sum(member.weight for member in self.members)
        for member in self.members:
            member.weight *= total / unscaled

    def each(self, X: Matrix, is_source: bool = False) -> Iterator[tuple[Member, Array]]:
        """Every member's probabilities for a block of rows."""
        for i in dict.fromkeys(member.view for member in self.members):
            plain = X if i is None else self.views[i](X, is_source)
            reduced = self.reductions[i](plain) if i in self.reductions else plain
            for member in (member for member in self.members if member.view == i):
                rows = reduced if member.reduced else plain
                sharpness = 1.0 if i is None else self.sharpness
                model = source_view(member.estimator) if is_source else member.estimator
                yield member, class_probabilities(model, rows, self.classes, sharpness)

    @property
    def centers(self) -> bool:
        """Whether a view centres the rows, which makes sparse ones dense."""
        return any(self.views[m.view].centers for m in self.members if m.view is not None)

    def places(self, X: Matrix) -> Array:
        """Principal components. They give rows away, so only beside members that hold rows."""
        views = [member.view for member in self.members if member.method == "ARRLS"]
        if not views or views[-1] is None:
            return np.zeros((X.shape[0], 1), dtype=np.float32)
        reduced = self.reductions[views[-1]](self.views[views[-1]](X, is_source=False))
        return unit_rows(reduced).astype(np.float32)

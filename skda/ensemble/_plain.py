"""The plain learners as members: each predicts the target as it is, and aligned."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from .._core.domains import Domain
from .._core.typing import Array, Matrix
from ._kit import Kit, fit_learner, outputs
from ._learners import CLASSIFIERS
from ._members import Member
from ._sites import SiteChoices, reweighted
from ._taming import Tamer, align_sites

AS_IT_IS, ALIGNED = "as it is", "aligned"
_PROBES = 5000
_N_TREES = 20


@dataclass
class PlainVote:
    tamer: Tamer
    members: list[Member]
    #: For a classifier, rows are alike if they share these trees' leaves.
    trees: list[Any]

    @classmethod
    def fit(
        cls,
        tamed: Domain,
        tamer: Tamer,
        kit: Kit,
        weights: dict[str, float],
        sites: SiteChoices,
        seed: int,
    ) -> "PlainVote":
        tamed = reweighted(tamed, sites.weight)

        def learners(Z: Array, effort: float) -> dict[str, Any]:
            rows = replace(tamed, X=tamer.finish(Z))
            return {
                name: fit_learner(kit.make(name, len(rows), seed, effort), rows) for name in weights
            }

        as_is = aligned = learners(tamed.X, 1.0)
        # Rows scaled site by site need learners of their own, which double the cost of predicting.
        if sites.scales_each_site:
            aligned = learners(align_sites(tamed.X, tamed.site, tamer.graded), 0.5)
        members = [
            Member(f"{name} ({form})", form, fitted[name], weight=part * weight)
            for form, fitted, part in [
                (AS_IT_IS, as_is, 1 - sites.aligned),
                (ALIGNED, aligned, sites.aligned),
            ]
            for name, weight in weights.items()
        ]
        if kit is not CLASSIFIERS:
            return cls(tamer, members, [])
        forest = as_is.get("forest") or fit_learner(
            kit.make("forest", len(tamed), seed, 1 / 3), replace(tamed, X=tamer.finish(tamed.X))
        )
        return cls(tamer, members, forest.estimators_[:_N_TREES])

    def each(self, X: Matrix, is_source: bool = False) -> Iterator[tuple[Member, Array]]:
        """Every member's outputs for a block of encoded rows, which may have gaps."""
        Z, half = self.tamer.tame(X), len(self.members) // 2
        both = self.tamer.finish(np.vstack([Z, Z if is_source else self.tamer.alignment(Z)]))
        for as_is, aligned in zip(self.members[:half], self.members[half:], strict=True):
            if as_is.estimator is aligned.estimator:
                results = np.split(outputs(as_is.estimator, both), 2)
            else:
                results = list(
                    map(outputs, (as_is.estimator, aligned.estimator), np.split(both, 2))
                )
            yield from zip((as_is, aligned), results, strict=True)

    def places(self, X: Matrix) -> Matrix:
        Z, n_trees = self.tamer.finish(self.tamer.tame(X)), len(self.trees)
        starts = np.cumsum([0, *(tree.tree_.node_count for tree in self.trees)])
        leaves = (
            np.column_stack([tree.apply(Z, check_input=False) for tree in self.trees]) + starts[:-1]
        )
        entries = (
            np.full(leaves.size, n_trees**-0.5, np.float32),
            leaves.ravel(),
            n_trees * np.arange(len(Z) + 1),
        )
        return sparse.csr_matrix(entries, shape=(len(Z), starts[-1]))

    def reliance(self, rows: Matrix, owner: Array, rng: np.random.Generator) -> Array:
        """How far the outputs move when a column takes other rows' values.

        The result has an entry for each encoded column. Those of one ``owner`` move together.
        """
        Z, owners = self.tamer.finish(self.tamer.tame(rows)), owner[self.tamer.origins]
        distinct, first = np.unique(owners, return_index=True)
        size = min(len(Z), max(16, _PROBES // len(distinct)))
        ours, others = (Z[rng.choice(len(Z), size, replace=False)] for _ in range(2))
        probes = np.vstack([ours, *(np.where(owners == j, others, ours) for j in distinct)])
        as_is = self.members[: len(self.members) // 2]
        if not as_is:
            return np.zeros(len(owner))
        P = np.sum([m.weight * outputs(m.estimator, probes) for m in as_is], axis=0)
        moves = np.abs(P[size:].reshape(len(distinct), size, -1) - P[:size]).sum(axis=(1, 2))
        return np.bincount(self.tamer.origins[first], moves / (moves.sum() or 1.0), len(owner))

"""The steps through which the ensembles of formats 1 to 4 passed their rows to each member.

They only apply what was fitted. Each is called as ``step(rows, is_source)``. One that aligns the
domains has ``for_target(rows, shares)``, which returns the step for another target.
"""

from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from .._core.estimators import changed
from .._core.numeric.blocks import column_moments, dense, map_rows, stored_width, unit_rows
from .._core.saving import Saved
from .._core.typing import Array, Matrix
from .._stats.scaling import Standardize, alignment, root_rows


class OldStep(Saved):
    """Its attributes are those that the earlier release saved."""

    def __init__(self, **state: Any) -> None:
        vars(self).update(state)

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(name)


class OldScaler(OldStep):
    def scale(self, X: Matrix) -> Array:
        Z = (dense(X[:, self.columns]) - self.middle) / self.spread
        return np.where(self.is_quantity, np.arcsinh(Z), Z)

    def impute(self, Z: Array) -> Array:
        missing = np.isnan(Z)
        filled = np.where(missing, self.fill, Z.clip(*self.bounds))
        return np.hstack([filled, missing[:, self.flagged]]).astype(np.float32)


class RobustlyScaled(OldStep):
    def __call__(self, X: Matrix, is_source: bool) -> Array:
        Z = self.scaler.scale(X)
        aligns = self.aligned and not is_source
        return self.scaler.impute(self.scaler.alignment.transform(Z) if aligns else Z)

    def for_target(self, X: Matrix, shares: Array | None) -> Self:
        if not hasattr(scaler := self.scaler, "goal"):
            return self
        moved = alignment(scaler.scale(X), scaler.goal, scaler.is_quantity)
        return changed(self, scaler=changed(scaler, alignment=moved))


class Imputed(OldStep):
    def __call__(self, X: Matrix, is_source: bool) -> Matrix:
        return self.encoder.filled(X)


class ClassMoments(OldStep):
    def mixed(self, shares: Array | None) -> tuple[Array, Array]:
        """Return the mean and the variance of a source with these class proportions."""
        shares = self.shares if shares is None else shares
        mean = shares @ self.means
        return mean, shares @ (self.variances + (self.means - mean) ** 2)


class Standardized(OldStep):
    def __call__(self, X: Matrix, is_source: bool) -> Matrix:
        scaler = self.source if is_source else self.target
        return scaler.apply(root_rows(X) if self.root else X, np.float32)

    def for_target(self, X: Matrix, shares: Array | None) -> Self:
        if getattr(self, "classes", None) is None:
            return self
        mean, variance = column_moments([root_rows(X) if self.root else X])
        goal, goal_variance = self.classes.mixed(shares)
        varies = (variance > 0) & (goal_variance > 0)
        ratio = np.divide(variance, goal_variance, out=self.source.factor_**-2, where=varies)
        center = None if self.target.mean_ is None else mean - goal * np.sqrt(ratio)
        return changed(self, target=Standardize.by(center, np.sqrt(ratio)))


class Components(OldStep):
    def __call__(self, X: Matrix, is_source: bool) -> Array:
        if self.pca is None:
            return dense(X)
        return map_rows(lambda A: self.pca(normalize(A.astype(np.float64))), X, stored_width(X))


class Centered(OldStep):
    def __call__(self, X: Matrix, is_source: bool) -> Array:
        return dense(X[:, self.columns]) - (self.source_mean if is_source else self.target_mean)

    def for_target(self, X: Matrix, shares: Array | None) -> Self:
        return changed(self, target_mean=column_moments([X[:, self.columns]])[0])


class Moved(OldStep):
    def __call__(self, X: Matrix, is_source: bool) -> Matrix:
        if is_source:
            return X
        k = len(self.gap)
        return sparse.hstack([sparse.csr_matrix(dense(X[:, :k]) - self.gap), X[:, k:]], "csr")

    def for_target(self, X: Matrix, shares: Array | None) -> Self:
        mean = column_moments([X[:, : len(self.gap)]])[0]
        return changed(self, gap=mean - self.classes.mixed(shares)[0])


# The last steps of the embeddings, on which the labels' corrections rest.


class UnitRows(OldStep):
    def __call__(self, Z: Array, is_source: bool) -> Array:
        return unit_rows(Z).astype(np.float32)


class Leaves(OldStep):
    def __call__(self, Z: Array, is_source: bool) -> Matrix:
        n = len(self.trees)
        starts = np.cumsum([0, *(t.tree_.node_count for t in self.trees)])
        leaves = np.column_stack([tree.apply(Z) for tree in self.trees]) + starts[:-1]
        entries = np.full(leaves.size, n**-0.5, np.float32), leaves.ravel()
        return sparse.csr_matrix((*entries, n * np.arange(len(Z) + 1)), (len(Z), starts[-1]))


class Projected(OldStep):
    def __call__(self, Z: Array, is_source: bool) -> Array:
        return (Z - self.center) @ self.axes

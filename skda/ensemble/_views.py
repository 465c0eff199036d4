"""The steps from encoded rows to what a member sees. Each is called as ``step(rows, is_source)``.

A step that makes sparse rows dense, or wider, says how wide in ``width``. One that aligns the
domains has ``for_target(rows, shares)``, which gives the step for another target. ``shares`` are
its class proportions, or None if they are taken to be the source's.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from .._core.domains import Domain
from .._core.estimators import changed
from .._core.label_shift import shares_of
from .._core.numeric.blocks import (
    column_moments,
    dense,
    map_rows,
    spaced_rows,
    stored_width,
    unit_rows,
)
from .._core.numeric.maps import FeatureMap, Scaling
from .._core.numeric.subspaces import principal_axes
from .._core.robust import clip, quantiles, robust_bounds, widened
from .._core.robust_regression import extrapolation_bounds
from .._core.saving import Saved
from .._core.scaling import (
    MAX_MEASURED_ROWS,
    Standardize,
    alignment,
    deviations,
    nan_moments,
    root_rows,
)
from .._core.tabular import TableEncoder
from .._core.typing import Array, Matrix
from . import _defaults as defaults

_MAX_COLUMNS = 500
#: Sparse domains are centred, and so made dense, up to this many entries (200 MB).
_MAX_DENSE_ENTRIES = 5 * 10**7
_MAX_PCA_ROWS = 5000


class ArcsinhScaler(Saved):
    """Robust scaling for the base learners: a quantity becomes ``arcsinh((x - median) / spread)``.

    ``scale`` keeps missing values as NaN, so that they take no part in alignment. ``impute`` then
    fills them. With ``linear`` there is no arcsinh, so that a line in a column stays a line.
    """

    def __init__(
        self,
        encoder: TableEncoder,
        X: Matrix,
        X_target: Matrix,
        relevance: Array,
        linear: bool = False,
    ) -> None:
        columns = np.sort(np.argsort(-relevance, kind="stable")[:_MAX_COLUMNS])
        source, target = (
            dense(A[spaced_rows(A.shape[0], MAX_MEASURED_ROWS)][:, columns]) for A in (X, X_target)
        )
        varies = np.fmax.reduce(source) > np.fmin.reduce(source)
        usable = varies & (np.isnan(target).mean(axis=0) < defaults.MOSTLY_MISSING)
        # With nothing usable, the learners still give the source's class proportions.
        usable = usable if usable.any() else ~np.isnan(source).all(axis=0)
        self.columns, source, target = columns[usable], source[:, usable], target[:, usable]

        found = quantiles(source, [0, 0.1, 0.5, 0.9, 1])
        least, low, median, high, most = np.where(np.isnan(found), nan_moments(source)[1], found)
        inside = (source > np.fmin.reduce(source)) & (source < np.fmax.reduce(source))
        has_three_values, self.linear = inside.any(axis=0), linear
        self.is_quantity = encoder.measured[self.columns] & has_three_values
        spread = np.where(high > low, (high - low) / 2, nan_moments(source)[2])
        two_valued = np.where(most > least, most - least, 1)
        self.spread = np.where(self.is_quantity & (spread > 0), spread, two_valued)
        self.middle = np.where(self.is_quantity, median, least)
        # A linear model may go on a little beyond the source, but not follow a clock for ever.
        self.bounds = self._scale(least) - 1, self._scale(most) + 1
        self.source_bounds = None
        if linear:
            self.source_bounds = extrapolation_bounds(self._scale(source), None)
            self.bounds = self.bounded(X_target).bounds
        self.fill = self._scale(encoder.fill[self.columns])

        gaps, target_gaps = np.isnan(source).mean(axis=0), np.isnan(target).mean(axis=0)
        first_of_its_column = np.diff(encoder.owner[self.columns], prepend=-1) > 0
        alike = np.abs(gaps - target_gaps) < defaults.LIKE_MISSINGNESS
        #: Which columns get an indicator of missing values.
        self.flagged = first_of_its_column & (gaps > 0.02) & alike
        mean, deviation = nan_moments(self._scale(clip(source, robust_bounds([source]))))[1:]
        #: Two rows with the source's means and deviations.
        self.goal = np.array([mean - deviation, mean + deviation])
        self.alignment = alignment(self._scale(target), self.goal, self.is_quantity)

    def for_target(self, X: Matrix) -> Self:
        return changed(self, alignment=alignment(self.scale(X), self.goal, self.is_quantity))

    def bounded(self, X: Matrix) -> Self:
        """Return a copy that lets a linear model follow the bulk of these encoded target rows."""
        if self.source_bounds is None:
            return self
        return changed(self, bounds=tuple(widened(self.source_bounds, self.scale(X))))

    def _scale(self, values: Array) -> Array:
        Z = (values - self.middle) / self.spread
        return Z if self.linear else np.where(self.is_quantity, np.arcsinh(Z), Z)

    def scale(self, X: Matrix) -> Array:
        return self._scale(dense(X[:, self.columns]))

    def impute(self, Z: Array) -> Array:
        missing = np.isnan(Z)
        filled = np.where(missing, self.fill, Z.clip(*self.bounds))
        return np.ascontiguousarray(np.hstack([filled, missing[:, self.flagged]]), np.float32)

    def transform(self, X: Matrix) -> Array:
        return self.impute(self.scale(X))

    @property
    def origins(self) -> Array:
        """For each column that ``impute`` returns, the encoder's output that it comes from."""
        return np.r_[self.columns, self.columns[self.flagged]]


@dataclass(eq=False)
class RobustlyScaled(Saved):
    """The base learners' rows, with the target as it is or aligned to the source."""

    scaler: ArcsinhScaler
    aligned: bool = False

    @property
    def width(self) -> int:
        return 2 * len(self.scaler.columns)

    def __call__(self, X: Matrix, is_source: bool) -> Array:
        Z, aligns = self.scaler.scale(X), self.aligned and not is_source
        return self.scaler.impute(self.scaler.alignment.transform(Z) if aligns else Z)

    def for_target(self, X: Matrix, shares: Array | None) -> Self:
        return replace(self, scaler=self.scaler.for_target(X)) if self.aligned else self

    def bounded(self, encoder: TableEncoder, X: Matrix) -> Self:
        return replace(self, scaler=self.scaler.bounded(X))


@dataclass(eq=False)
class Imputed(Saved):
    encoder: TableEncoder

    def __call__(self, X: Matrix, is_source: bool) -> Matrix:
        return self.encoder.filled(X)

    def bounded(self, encoder: TableEncoder, X: Matrix) -> Self:
        return replace(self, encoder=encoder)


@dataclass(frozen=True)
class ClassMoments(Saved):
    """The source's class proportions, and the mean and variance of each class in each column."""

    shares: Array
    means: Array
    variances: Array

    @classmethod
    def of(cls, source: Domain) -> Self:
        classes, y = np.unique(source.y, return_inverse=True)
        each = (source.take(np.flatnonzero(y == c)) for c in range(len(classes)))
        means, variances = zip(*(column_moments([d.X], d.weight) for d in each), strict=True)
        shares = shares_of(y, len(classes), source.weight)
        return cls(shares, np.array(means), np.array(variances, np.float32))

    def mixed(self, shares: Array | None) -> tuple[Array, Array]:
        """The mean and the variance of a source with these class proportions."""
        shares = self.shares if shares is None else shares
        mean = shares @ self.means
        return mean, shares @ (self.variances + (self.means - mean) ** 2)


@dataclass(eq=False)
class Standardized(Saved):
    """Raw or square-rooted rows, with a scaler for each domain."""

    root: bool
    source: Standardize
    target: Standardize
    #: If the domains are scaled apart: of the source's rows, once they are scaled.
    classes: ClassMoments | None = None

    @classmethod
    def fit(cls, X: Matrix, X_target: Matrix, root: bool = False, per_domain: bool = False) -> Self:
        small = (X.shape[0] + X_target.shape[0]) * X.shape[1] <= _MAX_DENSE_ENTRIES
        centers = small or not any(map(sparse.issparse, (X, X_target)))
        limit = _MAX_DENSE_ENTRIES // (2 * max(stored_width(X), stored_width(X_target)))
        parts = [part[spaced_rows(part.shape[0], limit)] for part in (X, X_target)]
        parts = list(map(root_rows, parts)) if root else parts
        moments = (
            [column_moments([p]) for p in parts] if per_domain else [column_moments(parts)] * 2
        )
        scalers = (
            Standardize.by(mean if centers else None, deviations(variance, other))
            for (mean, variance), (_, other) in (moments, moments[::-1])
        )
        return cls(root, *scalers)

    @property
    def width(self) -> int:
        return 0 if self.target.mean_ is None else len(self.target.mean_)

    def __call__(self, X: Matrix, is_source: bool) -> Matrix:
        def scaled(rows: Matrix) -> Matrix:
            scaler = self.source if is_source else self.target
            return scaler.apply(root_rows(rows) if self.root else rows, np.float32)

        return scaled(X) if sparse.issparse(X) else map_rows(scaled, X, X.shape[1])

    def for_target(self, X: Matrix, shares: Array | None) -> Self:
        """The rows get the moments of a source with their class proportions."""
        if self.classes is None:
            return self
        mean, variance = column_moments([root_rows(X) if self.root else X])
        goal, goal_variance = self.classes.mixed(shares)
        varies = (variance > 0) & (goal_variance > 0)
        ratio = np.divide(variance, goal_variance, out=self.source.factor_**-2, where=varies)
        center = None if self.target.mean_ is None else mean - goal * np.sqrt(ratio)
        return replace(self, target=Standardize.by(center, np.sqrt(ratio)))


@dataclass(eq=False)
class Components(Saved):
    """The leading principal components of unit-length rows. Narrow rows pass as they are."""

    pca: FeatureMap | None

    @classmethod
    def fit(cls, parts: Sequence[Matrix]) -> Self:
        if parts[0].shape[1] <= defaults.N_COMPONENTS:
            return cls(None)
        rows = [_unit(X[spaced_rows(X.shape[0], _MAX_PCA_ROWS)]) for X in parts]
        centering = Scaling(column_moments(rows)[0])
        axes = principal_axes(rows, centering, defaults.N_COMPONENTS, "scalable")[1]
        return cls(FeatureMap(centering, weights=axes))

    def __call__(self, X: Matrix, is_source: bool = False) -> Array:
        if (pca := self.pca) is None:
            return dense(X)
        return map_rows(lambda rows: pca(_unit(rows)), X, stored_width(X))


def _unit(X: Matrix) -> Matrix:
    return normalize(X.astype(np.float64), copy=False)


@dataclass(eq=False)
class Centered(Saved):
    """Some columns, less one mean for source rows and another for target rows."""

    columns: Array
    source_mean: Array
    target_mean: Array

    @property
    def width(self) -> int:
        return len(self.columns)

    def __call__(self, X: Matrix, is_source: bool) -> Array:
        return dense(X[:, self.columns]) - (self.source_mean if is_source else self.target_mean)

    def for_target(self, X: Matrix, shares: Array | None) -> Self:
        return replace(self, target_mean=column_moments([X[:, self.columns]])[0])


# The last steps of embeddings.


class UnitRows(Saved):
    def __call__(self, Z: Array, is_source: bool) -> Array:
        return unit_rows(Z).astype(np.float32)


@dataclass(eq=False)
class Leaves(Saved):
    """Rows of unit length, whose inner product is the part of the trees that share a leaf."""

    trees: list[Any]

    def __call__(self, Z: Array, is_source: bool) -> Matrix:
        n, starts = len(self.trees), np.cumsum([0, *(t.tree_.node_count for t in self.trees)])
        leaves = np.column_stack([t.apply(Z, check_input=False) for t in self.trees]) + starts[:-1]
        entries = np.full(leaves.size, n**-0.5, np.float32), leaves.ravel()
        return sparse.csr_matrix((*entries, n * np.arange(len(Z) + 1)), (len(Z), starts[-1]))


@dataclass(eq=False)
class Projected(Saved):
    center: Array
    axes: Array

    def __call__(self, Z: Array, is_source: bool) -> Array:
        return (Z - self.center) @ self.axes

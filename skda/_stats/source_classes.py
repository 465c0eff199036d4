"""The source's classes in the scores of a ridge regression, and how far a target has drifted.

These are steps 1 and 2 of ``docs/shift-model.md``.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from .._core.domains import Domain
from .._core.numeric.blocks import cached_blocks, column_moments, dense, map_rows, stored_width
from .._core.numeric.maps import Block, Scaling, inner_products, squared_norms, weighted_sums
from .._core.saving import Saved
from .._core.typing import Array, Matrix
from .discriminant import class_moments
from .label_shift import shares_of
from .ridge import leave_one_out_ridge
from .sampling import fixed_sample, sample_of_each_class
from .scaling import Standardize, holds_counts, root_rows, wants_unit_rows
from .shift_mixture import ShiftMixture

MAX_TARGET_ROWS = 1000
#: On rows of unit length, this penalty acts as three more rows in which no direction matters.
PENALTY = 3.0
#: A drift that bears on the classes is taken to be twice as long along them as what is seen of it
#: elsewhere, and to spread over about ten directions, however many columns there are.
_HIDDEN_DRIFT = 4.0
_DIRECTIONS = 10
#: No class is Gaussian, and more rows would only show that. So a cluster counts as this many.
_ROWS_OF_A_CLUSTER = 7
#: A target is worth at least four clusters, and up to ten as the variance between its few
#: classes grows against that within them.
_CLUSTERS = (4, 10)
_CLUSTERS_BY_ODDS = 3


def target_sample(X_target: Matrix) -> Matrix:
    """Return the target's rows that the model of the shift reads."""
    n_rows = X_target.shape[0]
    return X_target[
        fixed_sample(n_rows, MAX_TARGET_ROWS) if n_rows > MAX_TARGET_ROWS else slice(None)
    ]


@dataclass(frozen=True)
class RowScaler(Saved):
    """Standardised columns, then rows of about unit length. Sparse rows stay sparse."""

    root: bool
    columns: Standardize
    rows: Scaling

    @classmethod
    def fit(cls, parts: list[Matrix]) -> Self:
        width = parts[0].shape[1]
        root = all(map(holds_counts, parts))
        mean, variance = column_moments([root_rows(X) for X in parts] if root else parts)
        # The median variance is added, lest nearly constant columns be blown up.
        floor = np.median(variance[variance > 0]) if variance.any() else 0.0
        scale = np.sqrt(np.where(variance > 0, variance + floor, np.inf))
        rows = Scaling(mean / scale, width**0.5, wants_unit_rows("auto", width))
        return cls(root, Standardize.by(None, scale), rows)

    def scale_columns(self, X: Matrix) -> Matrix:
        return self.columns.transform(root_rows(X) if self.root else X)

    def __call__(self, X: Matrix, dtype: DTypeLike = np.float64) -> Block:
        """Return the scaled rows. Dense ones are centred in float64, and then cast to ``dtype``."""
        if sparse.issparse(X):
            return self.rows(self.scale_columns(X))
        Z = np.empty(X.shape, dtype)
        for block in cached_blocks(*X.shape):
            rows = root_rows(X[block]) if self.root else X[block]
            Z[block] = self.rows(rows * self.columns.factor_)
        return Z


def _effective_dimension(X: Block) -> float:
    """Return ``tr(C)^2 / tr(C^2)`` for the covariance ``C``, from products of distinct rows."""
    products = dense(inner_products(X, X))
    products -= products.mean(axis=0)
    products -= products.mean(axis=1, keepdims=True)
    mean_square = np.mean(products[np.triu_indices(len(products), 1)] ** 2)
    return max(1.0, products.diagonal().mean() ** 2 / (mean_square + 1e-300))


def _whitening(within: Array, between: Array) -> Array:
    """Return the map that gives scores a total variance of one in each direction, on average.

    It whitens the covariance within the classes, and a little of that between them.
    """
    spread = within + 0.3 * between
    spread *= np.trace(np.linalg.solve(spread, within + between)) / len(spread)
    return np.linalg.inv(np.linalg.cholesky(spread)).T


@dataclass(frozen=True)
class SourceClasses(Saved):
    """All that the model needs of the source. It holds means, and no rows."""

    shares: Array
    scaler: RowScaler
    #: The mean scaled row, and as columns each class's gap from it.
    origin: Array
    centers: Array
    #: ``coef`` maps scaled rows, less the origin, to scores. The next two are the classes' means
    #: and covariance among those.
    coef: Array
    means: Array
    within: Array
    #: The part of the scores' variance that the classes explain.
    separation: float
    #: The scaled rows' total variance; and each class mean's squared error, if that were 1.
    variance: float
    errors: Array
    #: The scaled rows' effective dimension: how many directions of equal variance they are worth.
    dimension: float

    @classmethod
    def fit(
        cls, source: Domain, X_target: Matrix | None = None, dtype: DTypeLike = np.float64
    ) -> Self:
        """Summarise the source's classes. Any target only helps to scale the columns.

        ``dtype`` is that of the large products. The rows have unit length, so float32 is enough.
        """
        rows = sample_of_each_class(source)
        n_rows = len(rows)
        n_classes = rows.y.max() + 1
        weight = rows.weight_or_ones
        shares = shares_of(rows.y, n_classes, weight)
        scaler = RowScaler.fit([rows.X] if X_target is None else [rows.X, target_sample(X_target)])
        X = scaler(rows.X, dtype)
        Y = np.eye(n_classes)[rows.y]
        coef, scores = leave_one_out_ridge(X, Y - shares, PENALTY, weight)

        # The scores sum to zero, so the first is redundant. With fewer columns than classes, new
        # rows' scores span fewer directions still, and left-out ones must keep to those.
        basis = np.eye(n_classes)[:, 1:]
        if 0 < (rank := np.linalg.matrix_rank(coef, rtol=1e-5)) < n_classes - 1:
            basis = np.linalg.svd(coef, full_matrices=False)[2][:rank].T
        n_scores = basis.shape[1]
        scores = (scores - weight @ scores / n_rows) @ basis
        memberships = Y * weight[:, None]
        means, within = class_moments(scores, memberships)
        between = (means.T * shares) @ means
        # This is the covariance of scores that are independent but for their sum.
        flat = basis.T @ (np.eye(n_classes) - 1 / n_classes) @ basis
        within += (0.2 * np.trace(np.linalg.solve(flat, within)) / n_scores + 1e-9) * flat
        whiten = _whitening(within, between)

        averaging = memberships / (n_rows * shares)
        centers = weighted_sums(X, averaging)
        origin = centers @ shares
        # The mean of one row is that row. So its class is put at the middle of the others.
        if 0 < (is_single := np.bincount(rows.y) == 1).sum() < n_classes:
            middle = np.average(centers, axis=1, weights=shares * ~is_single)
            centers = np.where(is_single[None], 0, centers - middle[:, None]) + origin[:, None]
        return cls(
            shares=shares,
            scaler=scaler,
            origin=origin,
            centers=centers - origin[:, None],
            coef=coef @ basis @ whiten,
            means=means @ whiten,
            within=whiten.T @ within @ whiten,
            separation=float(np.trace(whiten.T @ between @ whiten) / n_scores),
            variance=float(abs(weight @ squared_norms(X) / n_rows - origin @ origin) + 1e-12),
            errors=np.sum(averaging**2, axis=0),
            dimension=_effective_dimension(X[fixed_sample(n_rows, MAX_TARGET_ROWS // 2)]),
        )

    def scores(self, X: Matrix) -> Array:
        width = max(stored_width(X), len(self.shares))
        uncentered = map_rows(lambda rows: self.scaler(rows) @ self.coef, X, width)
        return uncentered - self.origin @ self.coef

    def _drifts(self, scaled: Block) -> list[float]:
        """Return two prior variances of the scores' offset.

        One is for a drift that is indifferent to the classes, and one for a drift that bears on
        them.
        """
        n_rows = scaled.shape[0]
        shares = self.shares
        gap = weighted_sums(scaled, np.full((n_rows, 1), 1 / n_rows))[:, 0] - self.origin
        along_classes = np.linalg.lstsq(self.centers, gap, 1e-6)[0]
        implied_shares = (along_classes + (1 - along_classes.sum()) * shares).clip(0)
        implied_shares /= implied_shares.sum()
        between = shares @ np.sum(self.centers**2, axis=0)
        by_chance = (self.variance - between) * (1 / n_rows + implied_shares**2 @ self.errors)
        # The error of the class means makes them look further apart than they are.
        between -= (self.variance - between) * (shares * (1 - shares)) @ self.errors
        unexplained = max(0.0, np.sum((gap - self.centers @ along_classes) ** 2) - by_chance)
        of_within = unexplained / max(self.variance - between, 1e-4 * self.variance)
        of_between = unexplained / max(between, 1e-4 * self.variance)
        # With few columns to spare, little of an offset could have been seen.
        n_spare = max(1, int(np.count_nonzero(self.scaler.columns.factor_)) - len(shares) + 2)
        unseen = 0.1 / n_spare**2 + 1e-4
        indifferent = of_within + of_between * self.separation / self.dimension
        bearing = _HIDDEN_DRIFT * (of_within + of_between * self.separation / _DIRECTIONS)
        return [float(unseen + indifferent), float(unseen + bearing)]

    def mixtures(self, X_target: Matrix) -> list[ShiftMixture]:
        """Return a mixture for the target under each prior on the drift, the smaller first."""
        scaled = self.scaler(target_sample(X_target))
        n_rows = scaled.shape[0]
        odds = self.separation / (1 - self.separation + 1e-9)
        n_clusters = max(len(self.shares), float(np.clip(_CLUSTERS_BY_ODDS * odds, *_CLUSTERS)))
        n_effective = min(n_rows, _ROWS_OF_A_CLUSTER * n_clusters) if odds > 1e-9 else 1e-9
        Z = scaled @ self.coef - self.origin @ self.coef
        noise = 1 / n_rows + self.shares**2 @ self.errors
        return [
            ShiftMixture(self.means, self.within, Z, drift, noise, n_effective)
            for drift in self._drifts(scaled)
        ]

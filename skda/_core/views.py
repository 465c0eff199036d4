"""The differently scaled views of raw features that committees and ensembles vote over."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from .numeric.blocks import column_moments, dense, map_rows, spaced_rows, stored_width
from .numeric.maps import FeatureMap, Scaling
from .numeric.pca import principal_axes
from .scaling import Standardize, deviations
from .typing import Array, Matrix

#: Sparse domains are centred, and so made dense, up to this many entries (200 MB).
_MAX_DENSE_ENTRIES = 5 * 10**7
_MIN_WIDTH_FOR_ROOTS = 16
_N_COMPONENTS = 128
_MAX_PCA_ROWS = 5000

ARRLS_ON_VIEWS: dict[str, Any] = {"solver": "scalable", "n_landmarks": 800}
#: Turns ARRLS's fitted one-hot values into probabilities about as confident as they are right.
ARRLS_SHARPNESS = 8.0


def root_rows(X: Matrix) -> Matrix:
    """``sign(x) sqrt(|x| / |x|_1)``, which keeps large counts from drowning the rest."""
    X = normalize(X.astype(np.float64), "l1", copy=False)
    values = X.data if sparse.issparse(X) else X
    np.copysign(np.sqrt(np.abs(values)), values, out=values)
    return X


class View:
    """Raw or square-rooted rows, standardised jointly or each domain by itself."""

    def __init__(self, root: bool, per_domain: bool) -> None:
        self.root, self.per_domain = root, per_domain

    @property
    def name(self) -> str:
        return f"{'root' if self.root else 'raw'}, {'per domain' if self.per_domain else 'joint'}"

    def fit(self, X: Matrix, X_target: Matrix) -> Self:
        small = (X.shape[0] + X_target.shape[0]) * X.shape[1] <= _MAX_DENSE_ENTRIES
        centers = small or not any(map(sparse.issparse, (X, X_target)))
        limit = _MAX_DENSE_ENTRIES // (2 * max(stored_width(X), stored_width(X_target)))
        parts = [self._rooted(part[spaced_rows(part.shape[0], limit)]) for part in (X, X_target)]
        moments = (
            [column_moments([part]) for part in parts]
            if self.per_domain
            else [column_moments(parts)] * 2
        )
        self.source, self.target = (
            Standardize.by(mean if centers else None, deviations(variance, other))
            for (mean, variance), (_, other) in (moments, moments[::-1])
        )
        return self

    @property
    def centers(self) -> bool:
        return self.target.mean_ is not None

    def _rooted(self, X: Matrix) -> Matrix:
        return root_rows(X) if self.root else X

    def __call__(self, X: Matrix, is_source: bool) -> Matrix:
        scaler = self.source if is_source else self.target
        if sparse.issparse(X):
            return scaler.apply(self._rooted(X), np.float32)
        return map_rows(lambda rows: scaler.apply(self._rooted(rows), np.float32), X, X.shape[1])

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if old := vars(self).pop("scaler", None):  # Format 1 held a DomainScaler.
            self.source, self.target = old._side(is_source=True), old._side(is_source=False)


def views_for(width: int) -> list[View]:
    """Dividing by a row's sum would remove too much from a few columns."""
    roots = [False, True] if width >= _MIN_WIDTH_FOR_ROOTS else [False]
    return [View(root, per_domain) for root in roots for per_domain in (False, True)]


class Reduction:
    """The leading principal components of unit-length rows. Narrow rows pass as they are."""

    def __init__(self, parts: Sequence[Matrix]) -> None:
        self.pca: FeatureMap | None = None
        if parts[0].shape[1] > _N_COMPONENTS:
            rows = [_unit(X[spaced_rows(X.shape[0], _MAX_PCA_ROWS)]) for X in parts]
            centering = Scaling(column_moments(rows)[0])
            axes = principal_axes(rows, centering, _N_COMPONENTS, "scalable")[1]
            self.pca = FeatureMap(centering, weights=axes)

    def __call__(self, X: Matrix) -> Array:
        pca = self.pca
        if pca is None:
            return dense(X)
        return map_rows(lambda rows: pca(_unit(rows)), X, stored_width(X))

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if hasattr(old := state["pca"], "components_"):  # Format 1 held scikit-learn's.
            mean = getattr(old, "mean_", np.zeros(old.n_features_in_))
            self.pca = FeatureMap(Scaling(mean), weights=old.components_.T)


def _unit(X: Matrix) -> Matrix:
    return normalize(X.astype(np.float64), copy=False)

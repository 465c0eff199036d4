"""The differently scaled views of raw features that committees and ensembles vote over."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from scipy import sparse
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.preprocessing import normalize

from .._numeric.blocks import dense, map_rows, spaced_rows, stack_rows, stored_width
from .._typing import Array, Matrix
from ..base import as_source
from ._scaler import DomainScaler

#: Sparse domains are centred, and so made dense, up to this many entries (200 MB).
_MAX_DENSE_ENTRIES = 5 * 10**7
_MIN_WIDTH_FOR_ROOTS = 16
_N_COMPONENTS = 128
_MAX_PCA_ROWS = 5000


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
        limit = _MAX_DENSE_ENTRIES // (2 * max(stored_width(X), stored_width(X_target)))
        parts = [self._rooted(part[spaced_rows(part.shape[0], limit)]) for part in (X, X_target)]
        if not self.per_domain:
            parts = [stack_rows(parts)] * 2
        self.scaler = DomainScaler(with_mean=small or "auto").fit(parts[0], X_target=parts[1])
        return self

    @property
    def centers(self) -> bool:
        return bool(self.scaler._centers_)

    def _rooted(self, X: Matrix) -> Matrix:
        return root_rows(X) if self.root else X

    def __call__(self, X: Matrix, is_source: bool) -> Matrix:
        scaler = as_source(self.scaler) if is_source else self.scaler
        if sparse.issparse(X) and not self.centers:
            return scaler.transform(self._rooted(X)).astype(np.float32)
        return map_rows(
            lambda rows: scaler.transform(self._rooted(rows)), X, X.shape[1], np.float32
        )


def views_for(width: int) -> list[View]:
    """Dividing by a row's sum would remove too much from a few columns."""
    roots = [False, True] if width >= _MIN_WIDTH_FOR_ROOTS else [False]
    return [View(root, per_domain) for root in roots for per_domain in (False, True)]


class Reduction:
    """The leading principal components of unit-length rows. Narrow rows pass as they are."""

    def __init__(self, parts: Sequence[Matrix], seed: int) -> None:
        self.pca = None
        if parts[0].shape[1] > _N_COMPONENTS:
            rows = stack_rows([X[spaced_rows(X.shape[0], _MAX_PCA_ROWS)] for X in parts])
            k = min(_N_COMPONENTS, rows.shape[0] - 1)
            self.pca = (
                TruncatedSVD(k, n_iter=4, random_state=seed)
                if sparse.issparse(rows)
                else PCA(k, svd_solver="randomized", iterated_power=4, random_state=seed)
            )
            with np.errstate(invalid="ignore"):  # Explained variance is 0 / 0 for constant data.
                self.pca.fit(normalize(rows))

    def __call__(self, X: Matrix) -> Array:
        pca = self.pca
        if pca is None:
            return dense(X)
        return map_rows(
            lambda rows: pca.transform(normalize(rows.astype(np.float64))), X, stored_width(X)
        )

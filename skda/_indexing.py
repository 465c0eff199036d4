"""Taking rows from any container that an estimator may accept."""

from scipy import sparse
from sklearn.utils import _safe_indexing

from ._typing import Array, Data
from ._validation import from_tensor


def indexable(X: Data) -> Data:
    X = from_tensor(X)
    return X.tocsr() if sparse.issparse(X) else X


def n_rows(X: Data) -> int:
    return X.shape[0] if hasattr(X, "shape") else len(X)


def take(X: Data, index: Array) -> Data:
    # Despite its underscore, _safe_indexing is part of sklearn's documented API.
    return _safe_indexing(X, index)

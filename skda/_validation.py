"""Checks of what users pass as rows and labels. Every error names its argument."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import assert_all_finite, check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from ._numeric.blocks import column_moments, spaced_rows
from ._typing import Array, Data, Matrix

_PIPELINE_HINT = (
    "sklearn's Pipeline and ColumnTransformer transform X but not X_target; "
    "skda.make_pipeline transforms both."
)


@contextmanager
def naming(argument: str) -> Iterator[None]:
    """Put the argument's name in front of errors from code that does not know it."""
    try:
        yield
    except (ValueError, TypeError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"Invalid {argument}: {error}") from error


def from_tensor(data: Data) -> Data:
    """A torch tensor as a numpy array, recognised without importing torch."""
    if not hasattr(data, "detach"):
        return data
    data = data.detach().cpu()
    # numpy has no bfloat16.
    return (data.float() if data.is_floating_point() and data.itemsize < 4 else data).numpy()


def check_rows(X: Data, name: str, *, allow_nd: bool = False) -> Matrix:
    """A finite, non-empty numeric array or CSR matrix. Arrays keep their dtype, uncopied."""
    with naming(name):
        X = check_array(
            from_tensor(X), accept_sparse="csr", allow_nd=allow_nd, ensure_all_finite=False
        )
        if X.dtype.kind not in "biuf":
            raise ValueError(f"features must be numbers; got dtype {X.dtype}.")
        assert_all_finite(X, input_name=name)
    return sparse.csr_matrix(X) if sparse.issparse(X) else X


def check_labels(y: Data, name: str, n_rows: int, rows_name: str) -> Array:
    """One class label for each of ``n_rows`` rows."""
    with naming(name):
        if y is None:
            raise ValueError(f"this requires {name} to be passed, but the target y is None.")
        y = column_or_1d(from_tensor(y), warn=True)
        if y.dtype == object:
            kinds = {isinstance(label, str) for label in y}
            if len(kinds) > 1:
                raise ValueError("it mixes text with missing values or numbers.")
        assert_all_finite(y, input_name=name)
        check_classification_targets(y)
        if len(y) != n_rows:
            raise ValueError(
                f"inconsistent numbers of samples: {len(y)} labels for the {n_rows} rows of "
                f"{rows_name}."
            )
    return y


def encode_labels(y: Data, n_rows: int) -> tuple[Array, Array]:
    """The sorted source classes, and each row's position among them."""
    classes, codes = np.unique(check_labels(y, "y", n_rows, "X"), return_inverse=True)
    if len(classes) < 2:
        raise ValueError(f"y has only one class, {classes.tolist()[0]!r}; at least two are needed.")
    return classes, codes


def encode_known_labels(y: Data, name: str, n_rows: int, rows_name: str, classes: Array) -> Array:
    """Positions in ``classes`` of labels that must all occur there."""
    position = {label: code for code, label in enumerate(classes.tolist())}
    labels = check_labels(y, name, n_rows, rows_name).tolist()
    if unknown := sorted(set(labels) - set(position)):
        raise ValueError(f"{name} has labels that y does not have: {unknown[:5]}.")
    return np.array([position[label] for label in labels])


def check_same_columns(X: Data, other: Data, name: str) -> None:
    """Refuse two frames whose columns differ in name or order."""
    if not (hasattr(X, "columns") and hasattr(other, "columns")):
        return
    ours, theirs = list(X.columns), list(other.columns)
    if ours == theirs:
        return
    missing = [c for c in ours if c not in other.columns]
    extra = [c for c in theirs if c not in X.columns]
    cause = (
        f"only in X: {missing[:5]}; only in {name}: {extra[:5]}"
        if missing or extra
        else f"the order differs, so pass {name}[X.columns]"
    )
    raise ValueError(f"The column names (feature names) of {name} differ from X's: {cause}.")


def check_same_width(X: Any, other: Any, name: str) -> None:
    if X.shape[1:] != other.shape[1:]:
        ours, theirs = (" x ".join(map(str, part.shape[1:])) for part in (X, other))
        raise ValueError(f"{name} has {theirs} features, but X has {ours}. {_PIPELINE_HINT}")


def check_pair(X: Data, X_target: Data) -> tuple[Matrix, Matrix]:
    """Source and target rows for a function that needs both."""
    check_same_columns(X, X_target, "X_target")
    X, X_target = check_rows(X, "X"), check_rows(X_target, "X_target")
    check_same_width(X, X_target, "X_target")
    return X, X_target


def holds_vectors(X: Data) -> bool:
    """Whether ``X`` is a numeric matrix, and not a frame, text, pictures or a ``Dataset``."""
    return X.ndim == 2 and hasattr(X, "dtype") and X.dtype.kind in "biuf"


def warn_if_only_source_is_scaled(X: Matrix, X_target: Matrix) -> None:
    """Catch the commonest missed step: a source standardised exactly beside a raw target."""
    columns = slice(None, None, -(-X.shape[1] // 32))
    mean, variance = column_moments([X[:, columns]])
    varies = variance > 0
    if not varies.any() or np.abs(mean).max() > 1e-4 or np.abs(variance[varies] - 1).max() > 1e-3:
        return
    mean, variance = column_moments([X_target[spaced_rows(X_target.shape[0], 1000)][:, columns]])
    if not 1 / 16 < np.median((mean**2 + variance)[varies]) < 16:
        warnings.warn(
            "X is standardised, but X_target is on a very different scale. Did X_target miss a "
            f"scaling step? {_PIPELINE_HINT}",
            UserWarning,
            stacklevel=5,
        )

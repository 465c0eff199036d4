"""From what users pass to rows. Every error names its argument."""

import inspect
import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from numbers import Real
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.utils import _safe_indexing, assert_all_finite, check_array

from .datasets import from_tensor as from_tensor
from .datasets import is_dataset, is_dict, named_arrays, subset
from .numeric.blocks import stack_rows
from .typing import Array, Data, Matrix

PIPELINE_HINT = (
    "sklearn's Pipeline and ColumnTransformer transform X but not X_target; "
    "skda.make_pipeline transforms both."
)
_MAX_MESSAGE = 1000
#: A last axis this short holds colours or channels, and not steps in time.
MAX_COLOURS = 4
_LIBRARIES = ("skda", "sklearn", "joblib")
# HEIC is listed although Pillow needs a plugin for it: an error beats losing a phone's photos.
PICTURE_SUFFIXES = {".jpg", ".jpeg", ".jpe", ".jfif", ".jp2", ".png", ".gif", ".bmp", ".tif"}
PICTURE_SUFFIXES |= {".tiff", ".webp", ".avif", ".heic", ".heif", ".pbm", ".pgm", ".ppm"}
_SEVERAL = "Stack them into one, with numpy.concatenate or pandas.concat, or fit a model for each."


class UnusableInput(ValueError, TypeError):
    """numpy raises either type for rows that are no numbers, and callers may catch either."""


@contextmanager
def naming(argument: str) -> Iterator[None]:
    """Put the argument's name in front of errors from code that does not know it."""
    try:
        yield
    except (ValueError, TypeError) as error:
        kind: type[Exception] = TypeError if isinstance(error, TypeError) else ValueError
        kind = UnusableInput if isinstance(error, UnusableInput) else kind
        # numpy and scikit-learn may quote the user's data at any length.
        if len(cause := str(error)) > _MAX_MESSAGE:
            raise kind(f"Invalid {argument}: {cause[: _MAX_MESSAGE // 2]} [...]") from None
        raise kind(f"Invalid {argument}: {cause}") from error


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the user's line, however deep in skda or scikit-learn the call is."""
    frame = inspect.currentframe()
    level = 1
    while frame and frame.f_globals.get("__name__", "").split(".")[0] in _LIBRARIES:
        frame = frame.f_back
        level = level + 1
    warnings.warn(message, category, stacklevel=level)


def column_names(X: Data) -> list[Any] | None:
    """Return the column names of any kind of frame, or None for anything else."""
    if nw.dependencies.is_pandas_dataframe(X):
        return list(X.columns)  # narwhals refuses repeated names.
    return nw.from_native(X).columns if nw.dependencies.is_into_dataframe(X) else None


def indexable(X: Data) -> Data:
    """Return ``X`` in a form that ``take`` accepts."""
    refuse_streams(X)
    X = from_tensor(X)
    return X.tocsr() if sparse.issparse(X) else X


def check_any_rows(X: Data, name: str) -> Data:
    """Return one or more rows as they are, in a container that ``take`` accepts."""
    with naming(name):
        X = indexable(X)
    if not hasattr(X, "shape"):
        # numpy would turn the numbers of a list into strings if any cell is one.
        rows = np.asarray(X, dtype=object)
        X = rows if any(not isinstance(cell, Real) for cell in rows.flat) else np.asarray(X)
    if not X.shape or not X.shape[0]:
        raise ValueError(f"Invalid {name}: it has 0 samples, and needs one or more rows.")
    return X


def n_rows(X: Data) -> int:
    if is_dict(X):
        return len(next(iter(named_arrays(X).values())))
    return X.shape[0] if hasattr(X, "shape") else len(X)


def take(X: Data, index: Array) -> Data:
    """Return the rows at these positions, of any container that an estimator may accept."""
    if nw.dependencies.is_pyarrow_table(X):
        return X.take(index)
    if is_dataset(X):
        return subset(X, index)
    if is_dict(X):
        return {key: values[index] for key, values in named_arrays(X).items()}
    if hasattr(type(X), "subset"):
        return X.subset(index)
    # Despite its underscore, _safe_indexing is part of sklearn's documented API.
    return _safe_indexing(X, index)


def own_copy(X: Data) -> Data:
    """Return rows that a step may change in place, with no harm to others that were given ``X``.

    Rows that cannot be written to, such as a read-only memory map, are not copied.
    """
    is_open_array = isinstance(X, np.ndarray) and X.flags.writeable
    if is_open_array or sparse.issparse(X) or nw.dependencies.is_pandas_dataframe(X):
        return X.copy()
    return X


def stack(parts: Sequence[Data]) -> Data:
    """Join the rows of several containers of one kind."""
    if nw.dependencies.is_pandas_dataframe(parts[0]):
        import pandas as pd

        # pandas would make plain values of categoricals whose categories differ.
        whole = pd.concat(parts, ignore_index=True)
        dtypes = parts[0].dtypes.items()
        return whole.astype({k: "category" for k, v in dtypes if v.name == "category"})
    if column_names(parts[0]) is not None:
        # A column may be integers in one frame and floats in another.
        floats = nw.selectors.numeric().cast(nw.Float64)
        frames = [nw.from_native(rows, eager_only=True).with_columns(floats) for rows in parts]
        # Each may also have its own categories.
        schema = frames[0].schema.items()
        if enums := [k for k, v in schema if isinstance(v, nw.Enum)]:
            categories = nw.col(*enums).cast(nw.String).cast(nw.Categorical)
            frames = [frame.with_columns(categories) for frame in frames]
        return nw.concat(frames).to_native()
    return stack_rows(parts)


def refuse_streams(X: Data) -> None:
    """Raise an error for a stream of rows, since rows are read many times and in any order."""
    if column_names(X) is None and hasattr(X, "dataset") and hasattr(X, "batch_size"):
        raise TypeError(
            "it is a DataLoader, and skda draws its own batches. Pass an array or a tensor; the "
            "deep estimators also take loader.dataset."
        )
    if isinstance(X, Iterator) or nw.dependencies.is_polars_lazyframe(X):
        raise TypeError(
            f"it is a {type(X).__name__}. Collect its rows into an array or a frame, and pass that."
        )


def why_no_table(X: Data) -> str | None:
    """Return why ``X`` is no table in the user's terms, for mistakes about which NumPy's error says
    little.
    """
    if isinstance(X, str | os.PathLike):
        return "it is a path. Read the file first, with pandas or skda.datasets.load_features."
    if len(getattr(_first_part(X), "shape", ())) == 2:
        return f"it is a {type(X).__name__} of several tables. {_SEVERAL}"
    if hasattr(X, "__getitem__") and not (isinstance(X, Sequence) or hasattr(X, "shape")):
        return f"it is a {type(X).__name__}. Pass an array, a frame or a sparse matrix."
    return None


def _why_not_numbers(X: Data) -> str | None:
    if (names := column_names(X)) is None or len(set(names)) < len(names):
        return why_no_table(X)
    schema = nw.from_native(X).schema.items()
    other = [
        f"{k!r} ({type(v).__name__})" for k, v in schema if not (v.is_numeric() or v == nw.Boolean)
    ]
    if not other:
        return None
    return (
        f"columns of strings, dates or other objects are not numbers: {', '.join(other[:5])}. "
        "Encode or drop them, or use AutoAdaptClassifier, which takes them as they are."
    )


def _first_part(X: Data) -> Data:
    if isinstance(X, Mapping | list | tuple):
        return next(iter(X.values() if isinstance(X, Mapping) else X), None)
    return None


def check_rows(X: Data, name: str, *, allow_nd: bool = False) -> Matrix:
    """Check that ``X`` is finite, numeric and not empty, and return it as an array or a CSR matrix.

    An array keeps its dtype, and is not copied.
    """
    with naming(name):
        refuse_streams(X)
        try:
            rows = check_array(
                from_tensor(X), accept_sparse="csr", allow_nd=allow_nd, ensure_all_finite=False
            )
            if rows.dtype.kind not in "biuf":
                raise ValueError(f"features must be numbers; got dtype {rows.dtype}.")
        except (TypeError, ValueError) as error:
            if holds_paths(X) and not isinstance(X, str | Mapping):
                # numpy's message would print them all.
                raise UnusableInput(
                    "it holds strings. Put TextFeatures or ImageFeatures first in a pipeline, or "
                    "use AutoAdaptClassifier, which takes texts and paths of pictures."
                ) from None
            if cause := _why_not_numbers(X):
                raise UnusableInput(cause) from error
            raise
        assert_all_finite(rows, input_name=name)
    return sparse.csr_matrix(rows) if sparse.issparse(rows) else rows


def check_like_source(X: Data, other: Data, name: str) -> None:
    """Refuse a target that is no one table, or a frame whose columns are not the source's."""
    with naming(name):
        refuse_streams(other)
        part_shape = getattr(_first_part(other), "shape", ())
        if len(part_shape) > 1 and len(part_shape) == len(getattr(X, "shape", ())):
            raise ValueError(f"it is a {type(other).__name__} of several domains. {_SEVERAL}")
    source_names = column_names(X)
    other_names = column_names(other)
    if source_names is None or other_names is None:
        return
    if source_names == other_names:
        return
    missing = [c for c in source_names if c not in other_names]
    extra = [c for c in other_names if c not in source_names]
    cause = (
        f"only in X: {missing[:5]}; only in {name}: {extra[:5]}"
        if missing or extra
        else f"the order differs, so pass {name}[X.columns]"
    )
    raise ValueError(f"The column names (feature names) of {name} differ from X's: {cause}.")


def check_order(names: list[Any] | None, X: Data) -> None:
    """Check the order of column names that are not strings, which scikit-learn does not compare."""
    given_names = column_names(X)
    if names is None or given_names is None or given_names == names:
        return
    if set(given_names) == set(names) or list(range(len(given_names))) not in (names, given_names):
        raise ValueError(
            f"The column names (feature names) of X, {given_names[:5]}, must be those of fit in "
            f"the same order, {names[:5]}."
        )


def unnamed_by_sklearn(X: Data) -> list[Any] | None:
    names = column_names(X)
    return None if names is None or all(isinstance(name, str) for name in names) else names


def check_same_width(X: Any, other: Any, name: str) -> None:
    if X.shape[1:] != other.shape[1:]:
        source_shape, other_shape = (" x ".join(map(str, rows.shape[1:])) for rows in (X, other))
        if max(len(X.shape), len(other.shape)) > 2:
            raise ValueError(
                f"{name} has rows of shape {other_shape}, but X has {source_shape}. Cut, pad or "
                "resample the windows or pictures to one shape."
            )
        raise ValueError(
            f"{name} has {other_shape} features, but X has {source_shape}. If a step has changed "
            f"the columns of X alone, note that {PIPELINE_HINT}"
        )


def check_pair(X: Data, X_target: Data) -> tuple[Matrix, Matrix]:
    """Check and return the source's and the target's rows, for a function that needs both."""
    check_like_source(X, X_target, "X_target")
    X = check_rows(X, "X")
    X_target = check_rows(X_target, "X_target")
    check_same_width(X, X_target, "X_target")
    return X, X_target


def holds_numbers(X: Data) -> bool:
    """Return whether ``X`` is an array of numeric rows, and not a frame, text or a ``Dataset``."""
    is_array = isinstance(X, np.ndarray) or sparse.issparse(X)
    return is_array and X.ndim > 1 and X.dtype.kind in "biuf"


def holds_vectors(X: Data) -> bool:
    return holds_numbers(X) and X.ndim == 2


def is_picture_name(path: str | os.PathLike[str]) -> bool:
    return os.path.splitext(path)[1].lower() in PICTURE_SUFFIXES


def holds_paths(X: Data) -> bool:
    if getattr(X, "ndim", 1) != 1 or not hasattr(X, "__len__"):
        return False
    return isinstance(next(iter(X), None), str | os.PathLike)


def check_paths(X: Data, name: str) -> Array:
    """Return ``X`` as a vector of the absolute paths of existing files."""
    paths = np.asarray(X, dtype=object)
    paths = paths[:, 0] if paths.shape[1:] == (1,) else paths
    if (
        paths.ndim != 1
        or not len(paths)
        or not all(isinstance(p, str | os.PathLike) for p in paths)
    ):
        raise ValueError(
            f"{name} must be a non-empty list of paths of pictures, such as load_image_folder "
            "returns. For a folder without classes, call it with labeled=False."
        )
    if missing := [path for path in paths if not os.path.isfile(path)]:
        raise FileNotFoundError(
            f"{name} names {len(missing)} missing file(s), such as {str(missing[0])[:200]}."
        )
    return np.array([os.path.abspath(path) for path in paths], dtype=object)


def check_signals(X: Data, name: str) -> Array:
    """Check and return signals of shape (rows, channels, time),
    in which NaN is a missing reading.
    """
    with naming(name):
        refuse_streams(X)
        if isinstance(X, list | tuple) and len({np.shape(window) for window in X}) > 1:
            raise ValueError("its windows differ in shape. Cut or pad them to one length.")
        rows = check_array(from_tensor(X), allow_nd=True, ensure_all_finite="allow-nan")
        rows = rows[:, :, 0] if rows.shape[2:-1] == (1,) else rows
        if rows.ndim != 3 or rows.shape[2] < 2 or not rows.shape[1]:
            raise ValueError(
                f"signals must have the shape (rows, channels, time), with two or more steps; got "
                f"{rows.shape}. For one channel, pass {name}[:, None]."
            )
    return rows


def check_texts(X: Data, name: str) -> Array:
    """Return a vector of strings, from a list or one column.

    A missing text becomes an empty one.
    """
    import pandas as pd

    with naming(name):
        refuse_streams(X)
        texts = np.asarray(X, dtype=object)
        texts = texts[:, 0] if texts.shape[1:] == (1,) else texts
        if texts.ndim != 1 or not len(texts):
            raise ValueError(f"it must be a non-empty list of texts; got shape {texts.shape}.")
        texts = np.where(pd.isna(texts), "", texts)
        if odd := [i for i, text in enumerate(texts) if not isinstance(text, str)]:
            raise ValueError(
                f"row {odd[0]} is of type {type(texts[odd[0]]).__name__}, and no text. Convert or "
                "decode it."
            )
    return texts

"""Reading one domain from a user's own file."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from scipy import io, sparse

from .._core.typing import Array, Matrix
from .._core.validation import check_rows, naming
from ._cache import PathLike

_FEATURE_KEYS = ("x", "fts", "feas", "fea", "features", "data")
_LABEL_KEYS = ("y", "labels", "label", "gnd", "target")


def load_features(
    path: PathLike, *, features_key: str | None = None, labels_key: str | bool | None = None
) -> tuple[Matrix, Array | None]:
    """Read one domain's features and labels from a MATLAB ``.mat`` or numpy ``.npz`` file.

    Nothing in the file is unpickled or run.

    Parameters
    ----------
    path : path
        A ``.mat`` file of version 7 or older, or an ``.npz`` file of numpy or of
        ``scipy.sparse.save_npz``. The fields of a MATLAB struct count as variables named
        "struct.field".
    features_key : str, default=None
        The variable that holds the features. By default the one named X, fts, feas, fea,
        features or data, in any case, or else the only matrix. A struct's name stands for such a
        field of it.
    labels_key : str or False, default=None
        The variable that holds the labels. By default the one named y, labels, label, gnd or
        target, in any case. One that you name may have several columns. False reads no labels.

    Returns
    -------
    X : ndarray or CSR matrix of shape (n_rows, n_features)
        Samples stored as columns are transposed, where the number of labels shows it.
    y : ndarray of shape (n_rows,) or (n_rows, n_outputs), or None
        None if the file has no labels. Whole numbers come back as integers.

    See Also
    --------
    skda.load_image_folder : Lists the pictures of a folder.
    """
    path = Path(path).expanduser()
    arrays = _read(path)
    matrices = [key for key, value in arrays.items() if value.ndim == 2 and min(value.shape) > 1]
    features_key = _choose(path, arrays, "features_key", features_key, _FEATURE_KEYS)
    if features_key is None and len(matrices) == 1:
        features_key = matrices[0]
    for key in [features_key] if features_key else [] if matrices else arrays:
        _refuse_records(arrays[key], f"{key!r} in {path}")
    if features_key is None:
        raise ValueError(f"{path}: which of {list(arrays)} holds the features? Pass features_key.")
    X = check_rows(arrays[features_key], f"{features_key!r} in {path}")

    if labels_key is False:
        return X, None
    is_named = isinstance(labels_key, str)
    # Instrument software gives each struct a field "label", which is a table of its axes' names.
    eligible = {k: v for k, v in arrays.items() if is_named or "." not in k or _is_vector(v)}
    name = _choose(path, eligible, "labels_key", str(labels_key) if is_named else None, _LABEL_KEYS)
    if name is None:
        if candidates := [
            k
            for k, v in arrays.items()
            if _is_vector(v) and v.size in X.shape and k != features_key
        ]:
            raise ValueError(
                f"{path}: {candidates} could hold the labels. Pass labels_key, or False for none."
            )
        return X, None
    y = _labels(arrays[name], f"{name!r} in {path}", may_be_table=is_named)
    if len(y) not in X.shape:
        raise ValueError(f"{path} has {len(y)} labels for features of shape {X.shape}.")
    if len(y) != X.shape[0]:
        X = X.T.tocsr() if sparse.issparse(X) else X.T
    return X, y


def _read(path: Path) -> dict[str, Any]:
    suffix = path.suffix.lower()
    if suffix not in (".mat", ".npz"):
        raise ValueError(f"path must end in .mat or .npz; got {path}.")
    with path.open("rb") as file:
        try:
            arrays = io.loadmat(file) if suffix == ".mat" else dict(np.lib.npyio.NpzFile(file))
        except NotImplementedError as error:
            raise ValueError(
                f"{path} is a MATLAB 7.3 file. Save it again with save(..., '-v7')."
            ) from error
        except Exception as error:  # The two readers raise many types for a damaged file.
            hint = " Save text labels with .astype(str)." if "Object arrays" in str(error) else ""
            raise ValueError(f"{path} is not a readable {suffix} file: {error}.{hint}") from error
    if suffix == ".npz" and {"format", "shape", "data"} <= set(arrays):
        with naming(f"sparse matrix in {path}"):
            return {"X": sparse.load_npz(path)}
    return dict(_variables({k: v for k, v in arrays.items() if not k.startswith("__")}))


def _variables(arrays: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """Yield the arrays, with each single struct replaced by its fields."""
    for name, value in arrays.items():
        fields = value.dtype.names if isinstance(value, np.ndarray) else None
        if fields and value.size == 1:
            yield from _variables({f"{name}.{key}": value[key].item() for key in fields})
        elif hasattr(value, "shape"):
            yield name, value


def _refuse_records(value: Any, where: str) -> None:
    if value.dtype == object:
        raise ValueError(
            f"{where} is a MATLAB cell array of {value.size} cells. Join them into one matrix, as "
            "cell2mat or vertcat does, and save that."
        )
    if value.dtype.names:
        raise ValueError(
            f"{where} is an array of {value.size} structs with the fields {value.dtype.names}. "
            "Save the features as one matrix and the labels as one vector."
        )


def _choose(
    path: Path, arrays: dict[str, Any], argument: str, key: str | None, usual: tuple[str, ...]
) -> str | None:
    if key in arrays:
        return key
    inside = [name for name in arrays if key is None or name.startswith(f"{key}.")]
    candidates = [name for name in inside if name.split(".")[-1].lower() in usual]
    if key is not None and not candidates:
        raise ValueError(f"{argument}={key!r} is not in {path}, which has {list(arrays)}.")
    if len(candidates) > 1:
        raise ValueError(
            f"{path} has both {candidates[0]!r} and {candidates[1]!r}. Pass {argument}."
        )
    return candidates[0] if candidates else None


def _is_vector(values: Any) -> bool:
    return bool(np.prod(values.shape) == max(values.shape, default=1) > 0)


def _labels(values: Any, where: str, may_be_table: bool) -> Array:
    y = values.toarray() if sparse.issparse(values) else values
    if _is_vector(y):
        y = y.ravel()
    elif not (may_be_table and y.ndim == 2 and y.dtype.kind in "biuf"):
        raise ValueError(
            f"{where} has shape {y.shape}; labels must be one row or one column. Name a table of "
            "numbers in labels_key to get all its columns."
        )
    if y.dtype == object:  # A MATLAB cell array: each label is wrapped in an array.
        if any(np.size(cell) != 1 for cell in y):
            raise ValueError(f"{where} has cells that are empty or hold several values.")
        y = np.array([cell.item() for cell in y])
    if y.dtype.kind == "S":
        with naming(f"{where}, whose byte labels must be UTF-8"):
            y = np.char.decode(y, "utf-8")
    if y.dtype.kind == "U":
        return np.char.rstrip(y)  # MATLAB pads a char matrix with blanks.
    if y.dtype.kind not in "biuf" or not np.isfinite(y).all():
        raise ValueError(f"{where} has labels that are missing, or neither numbers nor text.")
    return y.astype(np.int64) if y.dtype.kind != "b" and np.all(y == np.round(y)) else y

"""Validated, size-limited samples of two domains."""

from typing import Any

import numpy as np

from .._core.numeric.blocks import sample_rows
from .._core.params import NONE, integer, make_rng
from .._core.task import check_labels, encode_known_labels
from .._core.typing import Array, Data, Matrix
from .._core.validation import check_pair


def sample_pair(
    X: Data, X_target: Data, max_rows: int | None, rng: np.random.Generator
) -> tuple[Matrix, Matrix]:
    (integer(2) | NONE).check("max_rows", max_rows)
    source, target = (
        rows[sample_rows(rows.shape[0], max_rows or rows.shape[0], rng)]
        for rows in check_pair(X, X_target)
    )
    for name, rows in ("X", source), ("X_target", target):
        if rows.shape[0] < 2:
            raise ValueError(f"{name} has one row; a distance needs at least two.")
    return source, target


def sample_labeled_pair(
    X: Data, y: Data, X_target: Data, y_pred: Data, max_rows: int | None, random_state: Any
) -> tuple[Matrix, Array, Matrix, Array]:
    """Sample both domains as ``sample_pair`` does, with their labels as positions among the
    source's classes.
    """
    (integer(2) | NONE).check("max_rows", max_rows)
    rng = make_rng(random_state)
    X, X_target = check_pair(X, X_target)
    classes, y = np.unique(check_labels(y, "y", X.shape[0], "X"), return_inverse=True)
    y_pred = encode_known_labels(y_pred, "y_pred", X_target.shape[0], "X_target", classes)
    i, j = (sample_rows(len(labels), max_rows or len(labels), rng) for labels in (y, y_pred))
    return X[i], y[i], X_target[j], y_pred[j]

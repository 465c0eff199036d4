"""Numbers by which a labelled row is known again. They stay in memory, and are never saved.

A row of small whole numbers could be found from its digest by trying.
"""

import hashlib
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from .._core.numeric.blocks import dense, spaced_rows
from .._core.typing import Array, Data, Matrix
from .._core.validation import holds_numbers


def _digests(rows: Iterable[bytes]) -> Array:
    digests = b"".join(hashlib.blake2b(row, digest_size=8).digest() for row in rows)
    return np.frombuffer(digests, dtype="<i8")


def row_digests(X: Matrix) -> Array:
    """Return a number for each encoded row, by which it is known again."""
    rows = (np.nan_to_num(dense(X[i : i + 1]) + 0.0, nan=np.inf) for i in range(X.shape[0]))
    return _digests(row.tobytes() for row in rows)


def digests_as_given(X: Data) -> Array:
    """Return a digest of each row as the user gave it, such as a text or a signal."""
    if holds_numbers(X):
        return row_digests(X)
    if hasattr(X, "arrays"):
        return row_digests(np.hstack([A.reshape(len(A), -1) for A in X.arrays.values()]))
    rows = X if isinstance(X, list | tuple) else np.asarray(X, dtype=object)
    return _digests(repr(np.asarray(row, dtype=object).tolist()).encode() for row in rows)


def file_digests(paths: Array) -> Array:
    """Return a digest of each picture's content, since a file may move."""
    return _digests(Path(path).read_bytes() for path in paths)


def rows_repeat(X: Matrix) -> bool:
    """Return whether different cases often have equal rows."""
    digests = row_digests(X[spaced_rows(X.shape[0], 500)])
    return len(np.unique(digests)) < 0.8 * len(digests)

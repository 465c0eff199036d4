"""Features that were extracted before, on disk, shared between processes."""

import hashlib
import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np

from .._core.typing import Array


def picture_key(path: str) -> bytes:
    """Return a key for a picture's features, which changes when the file does."""
    status = os.stat(path)
    identity = path, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return hashlib.sha256(ascii(identity).encode()).digest()


class FeatureStore:
    """One model's float32 vectors, by picture."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        connection.execute("CREATE TABLE IF NOT EXISTS features (key BLOB PRIMARY KEY, value BLOB)")

    def get(self, key: bytes) -> Array | None:
        row = self._connection.execute("SELECT value FROM features WHERE key = ?", [key]).fetchone()
        return None if row is None else np.frombuffer(row[0], "<f4")

    def put(self, keys: Sequence[bytes], vectors: Array) -> None:
        rows = zip(keys, map(bytes, np.ascontiguousarray(vectors, "<f4")), strict=True)
        with self._connection:
            self._connection.executemany("INSERT OR REPLACE INTO features VALUES (?, ?)", rows)


@contextmanager
def open_store(folder: Path | None, fingerprint: str) -> Iterator[FeatureStore]:
    """Open the store in ``folder``. With None, open one that is gone when it is closed."""
    try:
        if folder is not None:
            folder.mkdir(parents=True, exist_ok=True)
        file = "" if folder is None else folder / f"{fingerprint}.sqlite"
        connection = sqlite3.connect(file, timeout=60)
        store = FeatureStore(connection)
    except (OSError, sqlite3.Error) as error:
        raise OSError(
            f"cache: cannot use {folder}: {error}. Name another folder, or pass cache=None."
        ) from error
    with closing(connection):
        yield store

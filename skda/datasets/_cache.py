"""The download cache."""

import hashlib
import os
import tempfile
from fnmatch import fnmatch
from pathlib import Path

from . import _registry

PathLike = str | os.PathLike[str]


def _is_intact(path: Path, name: str) -> bool:
    content = path.read_bytes()
    if name in _registry.SHA256:
        return hashlib.sha256(content).hexdigest() == _registry.SHA256[name]
    blob = hashlib.sha1(b"blob %d\0%b" % (len(content), content), usedforsecurity=False)
    return blob.hexdigest() == _registry.GIT_BLOB_IDS[name]


def cached_file(name: str, data_home: PathLike | None, download_if_missing: bool) -> Path:
    """Return the verified local copy of a registered file."""
    import pooch

    home = data_home or os.environ.get("SKDA_DATA") or pooch.os_cache("skda")
    path = Path(home).expanduser() / name
    if path.exists():
        # pooch would replace the file, but it may be something of the user's.
        if not _is_intact(path, name):
            raise OSError(
                f"{path} does not have the expected checksum (hash). It was left as it is; move "
                "or delete it to download a fresh copy."
            )
        return path
    if not download_if_missing:
        raise FileNotFoundError(f"{path} is not in the cache, and download_if_missing is False.")

    folder = next(url for pattern, url in _registry.ORIGINS.items() if fnmatch(name, pattern))
    url = f"{folder}/{path.name}"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            partial = Path(scratch, path.name)
            pooch.HTTPDownloader(timeout=60)(url, str(partial), None)
            if not _is_intact(partial, name):
                raise OSError("what arrived does not have the expected checksum (hash)")
            partial.replace(path)
    except OSError as error:
        raise OSError(
            f"Could not download {url} to {path}: {error}. Try again, put the file there "
            "yourself, or point SKDA_DATA at a folder that has it."
        ) from error
    return path

"""Time and peak memory of one piece of work, in a process of its own. It needs Linux."""

import multiprocessing
import re
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from .options import is_toy, sized


def _megabytes(field: str) -> float:
    status = Path("/proc/self/status").read_text()
    return int(re.findall(rf"{field}:\s*(\d+)", status)[0]) * 1024 / 1e6


@contextmanager
def meter() -> Iterator[dict[str, float]]:
    """Gives a dict that ends with the seconds, the process's peak, and the peak's rise."""
    Path("/proc/self/clear_refs").write_text("5")
    result: dict[str, float] = {}
    before = _megabytes("VmRSS")
    start = time.perf_counter()
    yield result
    result["seconds"] = time.perf_counter() - start
    result["peak MB"] = _megabytes("VmHWM")
    result["added MB"] = result["peak MB"] - before


def fastest(work: Callable[[], Any], repeats: int) -> dict[str, float]:
    """The readings of the quickest run. Whatever else the machine does only adds time."""
    runs = []
    for _ in range(sized(repeats, 1)):
        with meter() as result:
            work()
        runs.append(result)
    return runs[0] | {"seconds": min(run["seconds"] for run in runs)}


def _new_process() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


_shared_process = cache(_new_process)


def isolated(function: Callable[..., Any], *arguments: Any) -> Any:
    if is_toy():
        return _shared_process().submit(function, *arguments).result()
    with _new_process() as pool:
        return pool.submit(function, *arguments).result()

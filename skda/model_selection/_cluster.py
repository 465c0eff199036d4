"""A joblib backend for Dask that sends arrays once and survives the loss of a worker.

joblib's own backend finds large arguments only at the top level of a call, which ``X_target``
in a search is not. And it scatters them, so they die with the worker that holds them. Here
every large array in a call becomes a task, which the scheduler can run again.
"""

import io
import pickle
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from joblib import ParallelBackendBase, parallel_config

from .._core.extras import require

_MIN_SHARED_BYTES = 2**16
_MIN_SHARED_ITEMS = 1000


def _is_large(value: Any) -> bool:
    """Return whether a value is worth sending to each worker only once.

    Frames and sparse matrices are pickled as the arrays inside them, so these two suffice.
    """
    if isinstance(value, np.ndarray):
        return value.nbytes >= _MIN_SHARED_BYTES
    return type(value) is list and len(value) >= _MIN_SHARED_ITEMS


def _run(payload: bytes, *shared: Any) -> Any:
    class Unpickler(pickle.Unpickler):
        def persistent_load(self, position: int) -> Any:
            return shared[position]

    return Unpickler(io.BytesIO(payload)).load()()


class _DaskBackend(ParallelBackendBase):
    supports_retrieve_callback = True
    supports_return_generator = True
    default_n_jobs = -1

    def __init__(self, client: Any, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.client = client
        self._lock = threading.Lock()
        # Each value is kept beside its future, so that its id is not reused meanwhile.
        self._shared: dict[int, tuple[Any, Any]] = {}
        self._pending: set[Any] = set()

    def effective_n_jobs(self, n_jobs: int | None) -> int:
        # With 1, joblib would run the calls here and not on the cluster.
        return max(2, sum(self.client.nthreads().values()))

    def _share(self, value: Any) -> Any:
        if id(value) not in self._shared:
            future = self.client.submit(pickle.loads, pickle.dumps(value, protocol=5), pure=False)
            self._shared[id(value)] = value, future
        return self._shared[id(value)][1]

    def submit(self, func: Callable[[], Any], callback: Any = None) -> Any:
        futures = []
        share = self._share

        class Pickler(require("cloudpickle", "cluster").Pickler):  # type: ignore[misc]
            def persistent_id(self, value: Any) -> int | None:
                if not _is_large(value):
                    return None
                futures.append(share(value))
                return len(futures) - 1

        payload = io.BytesIO()
        with self._lock:
            Pickler(payload).dump(func)
        future = self.client.submit(_run, payload.getvalue(), *futures, pure=False)
        self._pending.add(future)
        future.add_done_callback(callback)
        return future

    def retrieve_result_callback(self, future: Any) -> Any:
        self._pending.discard(future)
        return future.result()

    def abort_everything(self, ensure_ready: bool = True) -> None:
        self.client.cancel(list(self._pending))

    def stop_call(self) -> None:
        self._shared.clear()
        self._pending.clear()


@contextmanager
def dask_cluster(client: Any) -> Iterator[None]:
    """Run searches, comparisons and ensembles on a Dask cluster. Needs the ``cluster`` extra.

    ``joblib.parallel_config("dask")`` gives the same results. This differs in two ways: every
    large array, ``X_target`` included, goes to each worker once, and the work goes on if a
    worker dies. For that the scheduler keeps one copy of the data.

    Parameters
    ----------
    client : dask.distributed.Client
        Its workers need skda installed.

    See Also
    --------
    skda.model_selection.compare_domains : Benchmarks estimators on labelled domains.

    Examples
    --------
    >>> with dask_cluster(Client()):  # doctest: +SKIP
    ...     search.fit(Xs, ys, X_target=Xt)
    """
    if not isinstance(client, require("distributed", "cluster").Client):
        raise TypeError(f"client must be a dask.distributed.Client; got {client!r}.")
    # Dask's advice against large tasks is to scatter them, which is what loses them.
    quiet = require("dask", "cluster").config.set(
        {"distributed.admin.large-graph-warning-threshold": 2**62}
    )
    with quiet, parallel_config(backend=_DaskBackend(client)):
        yield

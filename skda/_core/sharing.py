"""Work that the candidates of one search have in common, so that it is done once."""

import pickle
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

import joblib
from sklearn.frozen import FrozenEstimator

from .validation import from_tensor

_Result = TypeVar("_Result")
_results: ContextVar[OrderedDict[Any, Any] | None] = ContextVar("results", default=None)
#: Results may be whole networks, so only the latest are kept.
_MAX_RESULTS = 16


def identity(value: Any) -> Any:
    """What tells an estimator from others. The pickle of a torch module differs each time."""
    if isinstance(value, list | tuple):
        return [identity(item) for item in value]
    if isinstance(value, type):
        return value
    if hasattr(value, "state_dict"):
        settings = [{k: v for k, v in vars(m).items() if k[0] != "_"} for m in value.modules()]
        weights = {name: from_tensor(tensor) for name, tensor in value.state_dict().items()}
        return repr(value), identity([list(own.items()) for own in settings]), weights
    if isinstance(value, FrozenEstimator):
        return value  # It is never refitted, so its fitted state is what counts.
    if hasattr(value, "get_params"):
        return type(value), identity(sorted(value.get_params(deep=False).items()))
    return from_tensor(value)


@contextmanager
def sharing_work() -> Iterator[None]:
    token = _results.set(OrderedDict())
    try:
        yield
    finally:
        _results.reset(token)


def work_key(*inputs: Any) -> str | None:
    """Stands for all that some work depends on. None if that cannot or need not be shared."""
    if _results.get() is None:
        return None
    try:
        return str(joblib.hash(identity(inputs)))
    except (pickle.PicklingError, TypeError, ValueError):  # A lambda, or a lazy layer.
        return None


def shared(key: str | None, name: str, work: Callable[[], _Result]) -> _Result:
    """The result of ``work``, which the caller must not change."""
    if key is None or (results := _results.get()) is None:
        return work()
    if (key, name) not in results:
        results[key, name] = work()
    results.move_to_end((key, name))
    if len(results) > _MAX_RESULTS:
        results.popitem(last=False)
    return results[key, name]

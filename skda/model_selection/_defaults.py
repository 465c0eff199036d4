"""Whether a search starts from skda's own tuned defaults, or from a user's guess."""

import inspect
from collections.abc import Collection
from typing import Any

from .._core.estimators import changed
from .._core.params import resolved_params
from ._refit import is_same

#: These change no estimator's method.
_INCIDENTAL = {"random_state", "device", "cuda_graph", "precision", "n_jobs", "verbose"}


def _is_ours(value: Any) -> bool:
    return type(value).__module__.startswith("skda.") and hasattr(value, "fit")


def _is_at_default(owner: Any, name: str) -> bool:
    is_pipeline = hasattr(owner, "steps")
    if not (_is_ours(owner) or is_pipeline) or getattr(owner, "objective", None) is not None:
        return False
    parameter = inspect.signature(type(owner)).parameters.get(name)
    value = owner.get_params()[name]
    if parameter is None:
        # This is a step of a pipeline, or a member of a vote.
        if not _is_ours(value):
            return value is None or is_same(value, "passthrough")
        settings = value.get_params(deep=False).keys() - _INCIDENTAL
        return all(_is_at_default(value, inner) for inner in settings)
    if is_same(value, parameter.default):
        return True
    # A user may have spelled out what "auto" means.
    untouched = changed(owner, **{name: parameter.default})
    return is_same(value, resolved_params(untouched, deep=False)[name])


def is_tuned_default(estimator: Any, searched: Collection[str]) -> bool:
    """Return whether each searched parameter is one of skda's, at the value that skda gives it."""
    params = estimator.get_params()

    def is_unset(name: str) -> bool:
        path, _, last = name.rpartition("__")
        return _is_at_default(params[path] if path else estimator, last)

    # A parameter that the estimator lacks belongs to a step that the search swaps in.
    known = [name for name in searched if name in params]
    return bool(known) and all(map(is_unset, known))

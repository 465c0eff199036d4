"""Views of fitted estimators that take source rows."""

import copy
from typing import Any, TypeVar

from sklearn.base import BaseEstimator

_Object = TypeVar("_Object")


def changed(original: _Object, **attributes: Any) -> _Object:
    """A shallow copy with other values for some attributes."""
    view = copy.copy(original)
    vars(view).update(attributes)
    return view


def source_view(value: Any) -> Any:
    """Ask an estimator for its view. One that cannot say, such as a search, has its parts asked."""
    if type(value) in (list, tuple):
        items = [source_view(item) for item in value]
        same = all(new is old for new, old in zip(items, value, strict=True))
        return value if same else type(value)(items)
    if hasattr(type(value), "as_source"):
        # A search also holds its unfitted template, which has no view to give.
        fitted = any(name.endswith("_") and not name.startswith("__") for name in vars(value))
        return value.as_source() if fitted else value
    return with_source_parts(value) if isinstance(value, BaseEstimator) else value


def with_source_parts(estimator: _Object) -> _Object:
    """The estimator, holding the source view of each estimator that it holds."""
    views = {k: new for k, old in vars(estimator).items() if (new := source_view(old)) is not old}
    return changed(estimator, **views) if views else estimator

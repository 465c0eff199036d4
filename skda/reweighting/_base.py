"""What the estimators that wrap another one share."""

from collections.abc import Callable
from typing import Any

from sklearn.base import MetaEstimatorMixin
from sklearn.utils import Tags, get_tags

from .._core.numeric.blocks import map_rows, stored_width
from .._core.params import NONE, PREDICTOR, SEED
from .._core.typing import Array, Data, Matrix
from .._core.validation import check_any_rows, check_rows, holds_vectors
from ..base import BaseAdapter


class BaseWrapper(MetaEstimatorMixin, BaseAdapter):
    """A user's estimator gets the rows as they were given, and checks them itself."""

    _rules = {"estimator": PREDICTOR | NONE, "random_state": SEED}

    estimator: Any

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if hasattr(self.estimator, "__sklearn_tags__"):
            inner = get_tags(self.estimator).input_tags
            tags.input_tags.sparse = inner.sparse
            tags.input_tags.allow_nan = inner.allow_nan
        return tags

    def _check_rows(self, X: Data, name: str) -> Matrix:
        if self.estimator is None:
            return check_rows(X, name)
        return check_any_rows(X, name)

    def _map_rows(self, function: Callable[[Data], Array], X: Data) -> Array:
        """Apply ``function`` to checked rows, a block at a time if they are numbers."""
        if not holds_vectors(X):
            return function(X)
        return map_rows(function, X, 4 * max(stored_width(X), len(getattr(self, "classes_", ()))))

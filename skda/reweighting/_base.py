"""What the estimators that wrap another one share."""

from collections.abc import Callable
from typing import Any

import numpy as np
import sklearn.pipeline
from sklearn.base import MetaEstimatorMixin
from sklearn.utils import Tags, get_tags

from .._core.numeric.blocks import map_rows, stored_width
from .._core.params import NONE, SEED, Rule
from .._core.typing import Array, Data, Matrix
from .._core.validation import check_rows, holds_vectors, indexable, naming
from ..base import BaseAdapter

PREDICTOR = Rule(
    "an instance of a classifier or regressor",
    lambda v: hasattr(v, "fit") and hasattr(v, "predict") and not isinstance(v, type),
)


class BaseWrapper(MetaEstimatorMixin, BaseAdapter):
    """Input is checked as everywhere, unless the wrapped estimator takes more than numbers."""

    _rules = {"estimator": PREDICTOR | NONE, "random_state": SEED}

    estimator: Any

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if hasattr(self.estimator, "__sklearn_tags__"):
            inner = get_tags(self.estimator).input_tags
            tags.input_tags.sparse, tags.input_tags.allow_nan = inner.sparse, inner.allow_nan
        return tags

    def _check_rows(self, X: Data, name: str) -> Matrix:
        if self.estimator is None:
            return check_rows(X, name)
        parts = [self.estimator, *self.estimator.get_params().values()]
        encodes = any(isinstance(part, sklearn.pipeline.Pipeline) for part in parts)
        if not (encodes or get_tags(self).input_tags.allow_nan):
            return check_rows(X, name, allow_nd=True)
        with naming(name):
            X = indexable(X)
        if not hasattr(X, "shape"):
            X = np.asarray(X, dtype=object if any(isinstance(x, str) for x in X) else None)
        if not X.shape[0]:
            raise ValueError(f"Invalid {name}: it has 0 samples.")
        return X

    def _map_rows(self, function: Callable[[Data], Array], X: Data) -> Array:
        """Apply ``function`` to checked rows, a block at a time if they are numbers."""
        if not holds_vectors(X):
            return function(X)
        return map_rows(function, X, 4 * max(stored_width(X), len(getattr(self, "classes_", ()))))

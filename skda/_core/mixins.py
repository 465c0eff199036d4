"""What skda's own estimators add to ``BaseAdapter``."""

import functools
import warnings
from collections.abc import Callable
from typing import Any, Self, TypeVar, cast

import numpy as np
from sklearn.base import TransformerMixin
from sklearn.utils import Tags

from .domains import Domain, Domains
from .inputs import check_rows
from .numeric.blocks import column_moments
from .params import check_params
from .screening import drawn_in, tame
from .source_view import changed, source_view
from .typing import Array, Data

_Fit = TypeVar("_Fit", bound=Callable[..., Any])


def atomic_fit(fit: _Fit) -> _Fit:
    """Check the parameters first, and leave the estimator unfitted unless ``fit`` finishes."""

    def forget(estimator: Any) -> None:
        for name in [n for n in vars(estimator) if n.endswith("_") and not n.startswith("__")]:
            delattr(estimator, name)

    @functools.wraps(fit)
    def wrapper(self: Any, *args: Any, **kwargs: Any) -> Any:
        forget(self)
        try:
            check_params(self)
            return fit(self, *args, **kwargs)
        except BaseException:
            forget(self)
            raise

    return cast(_Fit, wrapper)


class AdapterTransformerMixin(TransformerMixin):
    """``fit_transform`` returns source rows, while ``transform`` takes target rows."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def fit_transform(self, X: Data, y: Data = None, X_target: Data = None, **params: Any) -> Data:
        """Fit as ``fit`` does, and return the transformed source rows.

        Wild rows are drawn in to the range of the others, for the sake of the next step's fit.
        """
        rows = source_view(self.fit(X, y, X_target=X_target, **params)).transform(X)
        return drawn_in(rows, y) if getattr(self, "_source_was_wild_", False) else rows


class TwoSidedMixin(AdapterTransformerMixin):
    """A transformer with one map for each domain. ``as_source`` selects the source's."""

    source_mean_: Array
    target_mean_: Array
    _source_variance_: Array
    _target_variance_: Array

    #: Columns on other scales are what these transformers are for.
    _needs_like_columns = False

    def as_source(self) -> Self:
        """A view whose ``transform`` takes source rows."""
        return changed(self, _maps_source_=True)

    @property
    def _maps_source(self) -> bool:
        return vars(self).get("_maps_source_", False)

    def _measurable_target(self, data: Domains) -> Domain:
        """One row would be its own mean, and so be moved to the middle of the source."""
        return data.source if data.target is None or len(data.target) == 1 else data.target

    def _fit_moments(self, data: Domains) -> None:
        self.source_mean_, self._source_variance_ = column_moments([data.X], data.source.weight)
        target = self._measurable_target(data)
        if data.target is not None and target is not data.target:
            warnings.warn(
                "X_target has one row, too few to measure, so it is not adapted to.", stacklevel=4
            )
        self.target_mean_, self._target_variance_ = column_moments([target.X], target.weight)

    def _mistakes_source_rows(self, X: Data) -> bool:
        """Whether ``transform`` would map ``X`` as target rows when it is clearly source rows."""
        X = tame(check_rows(X, "X"))
        mean, variance = column_moments([X])
        pooled = self._source_variance_ + self._target_variance_
        weight = 1 / np.where(pooled > 0, pooled, np.inf)
        to_source, to_target = (
            np.mean(weight * ((mean - m) ** 2 + (np.sqrt(variance) - np.sqrt(v)) ** 2))
            for m, v in [
                (self.source_mean_, self._source_variance_),
                (self.target_mean_, self._target_variance_),
            ]
        )
        # Sampling alone moves both distances by about 1 / rows.
        return not self._maps_source and bool(to_target > 2 * to_source + 4 / X.shape[0])

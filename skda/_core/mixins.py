"""What skda's own estimators add to ``BaseAdapter``."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from sklearn.base import TransformerMixin
from sklearn.utils import Tags

from .params import check_params
from .screening import drawn_in
from .source_view import source_view
from .typing import Data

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

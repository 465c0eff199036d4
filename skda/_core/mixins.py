"""What skda's own estimators add to ``BaseAdapter``."""

import functools
import threading
import warnings
from collections.abc import Callable
from contextlib import ExitStack
from numbers import Real
from typing import Any, TypeVar, cast

import numpy as np
from sklearn.base import TransformerMixin
from sklearn.utils import Tags

from .estimators import source_view
from .numeric.linalg import one_blas_pool
from .params import ParamsMixin, check_params
from .typing import Data

_Fit = TypeVar("_Fit", bound=Callable[..., Any])


class _FitsInThreads:
    """Keeps to one BLAS pool while any fit runs, and mends the filters after overlapping ones.

    scikit-learn's input checks swap the warnings filters and back, which threads get out of order.
    """

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.running = list[int]()
        self.limits = ExitStack()

    def __enter__(self) -> None:
        with self.lock:
            if not self.running:
                self.filters = list(warnings.filters)
                self.threads = set()
                self.limits.enter_context(one_blas_pool())
            self.running.append(threading.get_ident())
            self.threads.add(threading.get_ident())

    def __exit__(self, *error: Any) -> None:
        with self.lock:
            self.running.remove(threading.get_ident())
            if self.running:
                return
            self.limits.close()
            if len(self.threads) > 1:
                warnings.resetwarnings()
                warnings.filters.extend(self.filters)  # type: ignore[attr-defined]


_fits_in_threads = _FitsInThreads()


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
            if isinstance(self, ParamsMixin):
                # A later set_params must not change the record.
                given = self.get_params(deep=False).items()
                self._use(**{k: v for k, v in given if isinstance(v, str | Real | np.bool_)})
            with _fits_in_threads:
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
        """Fit as ``fit`` does, and return the transformed source rows."""
        return source_view(self.fit(X, y, X_target=X_target, **params)).transform(X)

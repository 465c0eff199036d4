"""What skda's own estimators add to ``BaseAdapter``."""

import functools
import threading
import warnings
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Self, TypeVar, cast

import numpy as np
from sklearn.base import TransformerMixin
from sklearn.utils import Tags

from .domains import Domain, Domains
from .estimators import changed, source_view
from .numeric.blocks import column_moments, dense, lazily, spaced_rows
from .numeric.linalg import one_blas_pool
from .params import ParamsMixin, check_params
from .robust import clip, clip_wild_columns
from .saving import Saved
from .scaling import Standardize
from .typing import Array, Data, Matrix
from .validation import check_rows, warn

_Fit = TypeVar("_Fit", bound=Callable[..., Any])


class _FitsInThreads:
    """Keeps to one BLAS pool while any fit runs, and mends the filters after overlapping ones.

    scikit-learn's input checks swap the warnings filters and back, which threads get out of order.
    """

    def __init__(self) -> None:
        self.lock, self.running, self.limits = threading.Lock(), list[int](), ExitStack()

    def __enter__(self) -> None:
        with self.lock:
            if not self.running:
                self.filters, self.threads = list(warnings.filters), set()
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


MISTAKEN_ROWS = (
    "These rows look like source rows, but the model maps them as target rows, so this score "
    "misleads. In a search, pass scoring=skda.model_selection.make_target_scorer(X_target); "
    "otherwise score skda.as_source(model)."
)
_MAX_ROWS, _MAX_COLUMNS = 100, 1000
_MIN_ROWS, _SURE = 10, 0.95


@dataclass(frozen=True)
class DomainClassifier(Saved):
    """A ridge classifier of the domains. In spectra it sees a gap that no one column shows."""

    scaler: Standardize
    coef: Array

    @staticmethod
    def _sample(X: Matrix) -> Array:
        return dense(
            X[spaced_rows(X.shape[0], _MAX_ROWS)][:, spaced_rows(X.shape[1], _MAX_COLUMNS)]
        )

    @classmethod
    def fit(cls, X: Matrix, X_target: Matrix) -> Self | None:
        """None unless it is right about nearly every row that it is fitted without."""
        parts = [cls._sample(rows) for rows in (X, X_target)]
        n = min(map(len, parts))
        if n < _MIN_ROWS:
            return None
        rows, side = np.vstack([part[:n] for part in parts]), np.repeat([1.0, -1.0], n)
        scaler = Standardize.pooling([rows])
        Z = scaler.transform(rows)
        # The constant term keeps a row's own side out of its prediction, which centring let in.
        inverse = np.linalg.inv(1 + Z @ Z.T / Z.shape[1] + 0.01 * np.eye(2 * n))
        dual = inverse @ side
        is_right = side * (side - dual / inverse.diagonal()) > 0
        return cls(scaler, Z.T @ dual) if is_right.mean() >= _SURE else None

    def says_source(self, X: Matrix) -> bool:
        votes = self.scaler.transform(self._sample(X)) @ self.coef > 0
        return bool(votes.sum() > 1 and votes.mean() > 0.7)


class TwoMapsMixin:
    """An estimator with one map for each domain. ``as_source`` selects the source's."""

    source_bounds_: Array | None
    target_bounds_: Array | None
    source_mean_: Array
    target_mean_: Array
    _source_variance_: Array
    _target_variance_: Array

    #: Columns on other scales are what these estimators are for.
    _has_two_maps = True

    def as_source(self) -> Self:
        """A view that takes source rows."""
        return changed(self, _maps_source_=True)

    @property
    def _maps_source(self) -> bool:
        return vars(self).get("_maps_source_", False)

    def _measurable_target(self, data: Domains) -> Domain:
        """The mean of a few rows would give them away, and move them to the source's middle."""
        return data.target if data.target and data.has_measurable_target else data.source

    def _fit_bounds(self, data: Domains, find: Callable[[Matrix], Array] | None) -> Domains:
        """Return the domains, each clipped to the bounds that ``find`` gives for it."""
        self.source_bounds_ = self.target_bounds_ = None
        if find is None:
            return data
        self.source_bounds_, self.target_bounds_ = (
            find(data.X),
            find(self._measurable_target(data).X),
        )
        source, target = (
            rows and replace(rows, X=lazily(functools.partial(clip, bounds=bounds), rows.X))
            for rows, bounds in [
                (data.source, self.source_bounds_),
                (data.target, self.target_bounds_),
            ]
        )
        return replace(data, source=source or data.source, target=target)

    def _clip(self, X: Matrix) -> Matrix:
        return clip(X, self.source_bounds_ if self._maps_source else self.target_bounds_)

    def _measured(self, rows: Domain) -> Domain:
        """Return the rows with one column for each statistic."""
        return rows

    def _fit_moments(self, data: Domains) -> None:
        source, adapts = self._measured(data.source), data.has_measurable_target
        target = self._measured(self._measurable_target(data))
        if data.target is not None and not adapts:
            warn(f"X_target has {len(data.target)} row(s), too few to measure and adapt to.")
        self.source_mean_, self._source_variance_ = column_moments([source.X], source.weight)
        self.target_mean_, self._target_variance_ = column_moments([target.X], target.weight)
        self._domain_classifier_ = DomainClassifier.fit(source.X, target.X) if adapts else None

    def _mistakes_source_rows(self, X: Data) -> bool:
        """Whether ``X`` would be mapped as target rows when it is clearly source rows."""
        X = clip_wild_columns(check_rows(X, "X"))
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
        nearer = bool(to_target > 2 * to_source + 4 / X.shape[0])
        classifier = self._domain_classifier_
        return not self._maps_source and (
            nearer or (classifier is not None and classifier.says_source(X))
        )


class TwoSidedMixin(TwoMapsMixin, AdapterTransformerMixin):
    """A transformer with one map for each domain."""

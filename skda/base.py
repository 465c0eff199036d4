"""The contract that every skda estimator keeps."""

import copy
import functools
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, TypeVar, cast

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from . import _validation as checks
from ._numeric.blocks import column_moments
from ._params import check_params
from ._typing import Array, Data, Matrix

__all__ = ["NoTargetWarning", "as_source"]

_Fit = TypeVar("_Fit", bound=Callable[..., Any])
_Estimator = TypeVar("_Estimator")


class NoTargetWarning(UserWarning):
    """An adapting estimator was fitted without ``X_target``, so it did not adapt."""


def as_source(fitted: _Estimator) -> _Estimator:
    """Return a view of a fitted estimator that takes source rows.

    ``transform`` and ``predict`` expect target rows. That matters to steps that map the two
    domains differently, such as ``DomainScaler`` and ``CORAL``. Use this view to score held-out
    source rows through them.

    Parameters
    ----------
    fitted : estimator
        A fitted estimator, pipeline or search. It is left as it is.

    Returns
    -------
    view : estimator
        Shares all learned arrays with ``fitted``, so do not refit it.

    Examples
    --------
    >>> from skda import DomainScaler, as_source
    >>> scaler = DomainScaler().fit([[0.0], [2.0]], X_target=[[10.0], [12.0]])
    >>> scaler.transform([[12.0]]), as_source(scaler).transform([[2.0]])
    (array([[1.]]), array([[1.]]))
    """
    check_is_fitted(fitted)
    return cast(_Estimator, _source_view(fitted))


def _source_view(value: Any) -> Any:
    """``value`` itself, or a copy of the path down to each two-sided step inside it."""
    if type(value) in (list, tuple):
        items = [_source_view(item) for item in value]
        same = all(new is old for new, old in zip(items, value, strict=True))
        return value if same else type(value)(items)
    if isinstance(value, _TwoSidedTransformer):
        changes: dict[str, Any] = {"_maps_source_": True}
    elif isinstance(value, BaseEstimator):
        attributes = vars(value).items()
        changes = {k: new for k, old in attributes if (new := _source_view(old)) is not old}
    else:
        return value
    if not changes:
        return value
    view = copy.copy(value)
    vars(view).update(changes)
    return view


def _atomic_fit(fit: _Fit) -> _Fit:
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


@dataclass
class _Domains:
    """Validated training data. Labels are positions in ``classes_``."""

    X: Matrix
    y: Array
    X_target: Matrix | None = None
    X_labeled: Matrix | None = None
    y_labeled: Array | None = None

    @property
    def labeled_parts(self) -> list[Matrix]:
        """The rows that have labels: source, then labelled target."""
        return [self.X] if self.X_labeled is None else [self.X, self.X_labeled]

    @property
    def parts(self) -> list[Matrix]:
        """All rows in one order: source, labelled target, unlabelled target."""
        return self.labeled_parts + ([] if self.X_target is None else [self.X_target])

    @property
    def labels(self) -> Array:
        """The labels of ``labeled_parts``, which lead ``parts``."""
        return self.y if self.y_labeled is None else np.concatenate([self.y, self.y_labeled])


class _BaseAdapter(BaseEstimator):
    """An estimator that is fitted on a source and a target."""

    __metadata_request__fit = {"X_target": True}

    #: False for baselines, which accept a target but do not miss it.
    _adapts: ClassVar[bool] = True

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _check_rows(self, X: Data, name: str) -> Matrix:
        return checks.check_rows(X, name)

    def _check_target_rows(self, X: Data, rows: Matrix, target: Data, name: str) -> Matrix:
        checks.check_same_columns(X, target, name)
        target = self._check_rows(target, name)
        checks.check_same_width(rows, target, name)
        return target

    def _check_domains(
        self,
        X: Data,
        y: Data,
        X_target: Data,
        X_target_labeled: Data = None,
        y_target_labeled: Data = None,
    ) -> _Domains:
        """Validate the arguments of ``fit``; set ``n_features_in_`` and ``classes_``."""
        rows = self._check_rows(X, "X")
        validate_data(self, X if hasattr(X, "columns") else rows, skip_check_array=True)
        data = _Domains(rows, np.empty(0, dtype=int))
        if self.__sklearn_tags__().target_tags.required:
            self.classes_, data.y = checks.encode_labels(y, rows.shape[0])

        if X_target is not None:
            data.X_target = self._check_target_rows(X, rows, X_target, "X_target")
            vectors = all(map(checks.holds_vectors, data.parts))
            if vectors and not isinstance(self, _TwoSidedTransformer):
                checks.warn_if_only_source_is_scaled(rows, data.X_target)
        elif self._adapts:
            warnings.warn(
                f"{type(self).__name__} got no X_target, so it does not adapt. "
                "Call fit(X, y, X_target=...).",
                NoTargetWarning,
                stacklevel=4,
            )

        if (X_target_labeled is None) != (y_target_labeled is None):
            raise ValueError("X_target_labeled and y_target_labeled must be given together.")
        if X_target_labeled is not None:
            name = "X_target_labeled"
            data.X_labeled = self._check_target_rows(X, rows, X_target_labeled, name)
            data.y_labeled = checks.encode_known_labels(
                y_target_labeled, "y_target_labeled", data.X_labeled.shape[0], name, self.classes_
            )
        return data

    def _check_new_rows(self, X: Data) -> Matrix:
        """Validate the argument of ``predict`` or ``transform``."""
        check_is_fitted(self)
        if hasattr(X, "columns"):
            # Names first: a frame reindexed to the wrong columns is all NaN.
            validate_data(self, X, skip_check_array=True, reset=False)
            return self._check_rows(X, "X")
        rows = self._check_rows(X, "X")
        return validate_data(self, rows, skip_check_array=True, reset=False)


class _AdapterTransformerMixin(TransformerMixin):
    """``fit_transform`` returns source rows, while ``transform`` takes target rows."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def fit_transform(self, X: Data, y: Data = None, X_target: Data = None, **params: Any) -> Data:
        """Fit as ``fit`` does, and return the transformed source rows."""
        return _source_view(self.fit(X, y, X_target=X_target, **params)).transform(X)


class _TwoSidedTransformer(_AdapterTransformerMixin, _BaseAdapter):
    """A transformer with one map for each domain. ``as_source`` selects the source's."""

    source_mean_: Array
    target_mean_: Array
    _source_variance_: Array
    _target_variance_: Array

    @property
    def _maps_source(self) -> bool:
        return vars(self).get("_maps_source_", False)

    def _fit_moments(self, data: _Domains) -> None:
        self.source_mean_, self._source_variance_ = column_moments([data.X])
        self.target_mean_, self._target_variance_ = column_moments(data.parts[-1:])

    def _mistakes_source_rows(self, X: Data) -> bool:
        """Whether ``transform`` would map ``X`` as target rows when it is clearly source rows."""
        X = self._check_rows(X, "X")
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

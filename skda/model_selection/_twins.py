"""The same model as a candidate, without its adaptation."""

import warnings
from typing import Any, Self

from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, get_tags

from .._core.typing import Array, Data
from ..base import NoTargetWarning
from ..kernel import ARRLSClassifier, MEDAClassifier, RLSClassifier
from ..preprocessing import DomainScaler


class WithoutTarget(BaseEstimator):
    """An adapting estimator that is never shown the target."""

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def __sklearn_tags__(self) -> Tags:
        return get_tags(self.estimator)

    def fit(self, X: Data, y: Data) -> Self:
        with warnings.catch_warnings(action="ignore", category=NoTargetWarning):
            self.estimator_ = clone(self.estimator).fit(X, y)
        return self

    @property
    def classes_(self) -> Array:
        return self.estimator_.classes_

    def transform(self, X: Data) -> Data:
        return self.estimator_.transform(X)

    def predict(self, X: Data) -> Array:
        return self.estimator_.predict(X)

    def predict_proba(self, X: Data) -> Array:
        return self.estimator_.predict_proba(X)


def _twin_of_step(step: Any) -> Any:
    kind: Any = RLSClassifier if isinstance(step, ARRLSClassifier | MEDAClassifier) else None
    if hasattr(step, "to_torch") and getattr(step, "preset", None) != "paper":
        from ..deep import SourceOnlyClassifier, SourceOnlyRegressor

        kind = SourceOnlyClassifier if hasattr(step, "predict_proba") else SourceOnlyRegressor
    if kind is not None:
        shared = kind().get_params(deep=False)
        return kind(
            **{k: v for k, v in step.get_params(deep=False).items() if k in shared or "__" in k}
        )
    is_kept = hasattr(step, "predict") or isinstance(step, DomainScaler)
    return WithoutTarget(step) if is_kept else "passthrough"


def has_search(estimator: Any) -> bool:
    if isinstance(estimator, Pipeline):
        return any(has_search(step) for _, step in estimator.steps)
    return hasattr(estimator, "refit") and hasattr(estimator, "estimator")


def as_chosen(fitted: Any) -> Any:
    """Return an unfitted copy of a model in which each search has become what it chose."""
    if hasattr(fitted, "best_estimator_"):
        return as_chosen(fitted.best_estimator_)
    if not isinstance(fitted, Pipeline):
        return clone(fitted, safe=False)
    return clone(fitted).set_params(steps=[(name, as_chosen(step)) for name, step in fitted.steps])


def unadapted_twin(estimator: Any) -> Any:
    """Return a copy whose last adapting step does not adapt, or None if no step adapts.

    A network becomes its ``SourceOnly`` one, ARRLS and MEDA become RLS, and a projection is left
    out. Any other step is fitted without the target. The steps before it stay as they are.
    """
    if not isinstance(estimator, Pipeline):
        return _twin_of_step(clone(estimator)) if getattr(estimator, "_adapts", False) else None
    for name, step in reversed(estimator.steps):
        if (twin := unadapted_twin(step)) is not None:
            return clone(estimator).set_params(**{name: twin})
    return None

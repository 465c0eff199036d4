"""The estimators of a comparison, and the plain model that stands beside them."""

from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.linear_model import RidgeCV

from .._core.estimators import as_numbers, logistic, stock_prefix
from .._core.scaling import Standardize
from .._core.tabular import TableEncoder
from .._core.task import Classification, Regression, predicts_numbers
from .._core.typing import Data, Matrix
from ..pipeline import make_pipeline

BASELINE = "no adaptation"


class _Numbers(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Whatever is left after the encoding steps, as vectors."""

    def fit(self, X: Data, y: Data = None, X_target: Data = None) -> Self:
        plain = as_numbers(X) is not None and as_numbers(X_target) is not None
        self.table_ = None if plain else TableEncoder().fit(X)
        return self

    def transform(self, X: Data) -> Matrix:
        return as_numbers(X) if self.table_ is None else self.table_.transform(X)


def task_of_all(estimators: Any) -> type[Classification] | type[Regression]:
    if not isinstance(estimators, Mapping):
        raise TypeError(f"estimators must be a dict of names to estimators; got {estimators!r}.")
    for name, estimator in estimators.items():
        if isinstance(estimator, type):
            raise TypeError(
                f"estimators[{name!r}] is a class. Pass an instance, {estimator.__name__}()."
            )
    regressors = [name for name, estimator in estimators.items() if predicts_numbers(estimator)]
    if 0 < len(regressors) < len(estimators):
        raise ValueError(f"estimators mixes regressors, {regressors[:5]}, with other estimators.")
    return Regression if regressors else Classification


def with_baseline(estimators: Mapping[str, Any], *domains: Data) -> dict[str, Any]:
    """A linear model comes first, behind a candidate's own encoding steps if the rows need them."""
    numeric = all(as_numbers(X) is not None for X in domains)
    encoders = [] if numeric else max(map(stock_prefix, estimators.values()), key=len, default=[])
    regresses = task_of_all(estimators) is Regression
    linear = [Standardize(), RidgeCV(np.logspace(-3, 3, 13))] if regresses else [logistic()]
    return {BASELINE: make_pipeline(*encoders, _Numbers(), *linear), **estimators}


def guarded(job: Callable[..., dict[str, Any]], *arguments: Any) -> dict[str, Any]:
    """One candidate's failure must not end a comparison."""
    try:
        return job(*arguments)
    except Exception as error:
        return {"error": f"{type(error).__name__}: {error}"}

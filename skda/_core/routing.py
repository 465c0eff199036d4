"""Finding out which of skda's arguments an arbitrary estimator takes, and handing them over."""

import inspect
from collections.abc import Collection
from typing import Any

import numpy as np
import sklearn.pipeline
from sklearn import config_context
from sklearn.utils.metadata_routing import MetadataRequest, get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from .numeric.blocks import draw_by_weight
from .typing import Array, Data
from .validation import take

TARGET_ARGUMENTS = ("X_target", "X_target_labeled", "y_target_labeled")
#: These have one entry for each source row.
SOURCE_ARGUMENTS = ("sample_weight", "source_domain")
OWN_ARGUMENTS = TARGET_ARGUMENTS + SOURCE_ARGUMENTS
_WEIGHT = SOURCE_ARGUMENTS[:1]


def _routing(estimator: Any) -> Any:
    try:
        # With routing off, scikit-learn 1.9's RidgeCV asks itself without end.
        with config_context(enable_metadata_routing=True):
            return get_routing_for_object(estimator)
    except (NotImplementedError, ValueError):  # AdaBoost and MultiTaskLasso cannot say.
        return MetadataRequest(owner=estimator)


def requested(estimator: Any, names: Collection[str]) -> set[str]:
    """Those of ``names`` that are requested as metadata of ``fit``, here or further in."""
    return set(_routing(estimator).consumes("fit", names))


def declined(estimator: Any, names: Collection[str]) -> set[str]:
    """Those of ``names`` that ``set_fit_request`` turned down, or gave another name."""
    routing = _routing(estimator)
    requests = routing.fit.requests if isinstance(routing, MetadataRequest) else {}
    return {name for name in names if requests.get(name) not in (None, True, name)}


def named(estimator: Any, names: Collection[str]) -> set[str]:
    """Those of ``names`` that are parameters of ``fit``, and were not declined."""
    return {name for name in names if has_fit_parameter(estimator, name)} - declined(
        estimator, names
    )


def fit_arguments(estimator: Any, names: Collection[str]) -> set[str]:
    """Those of ``names`` that ``fit`` takes, itself or for an estimator nested in it."""
    if not hasattr(estimator, "fit") or isinstance(estimator, type):
        return set()
    found = named(estimator, names)
    parameters = inspect.signature(estimator.fit).parameters.values()
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
        found |= requested(estimator, names)
        nested = estimator.get_params().values() if hasattr(estimator, "get_params") else ()
        found = found.union(*(named(p, names) for p in nested if not isinstance(p, type)))
    return found


def target_arguments(estimator: Any) -> set[str]:
    return fit_arguments(estimator, TARGET_ARGUMENTS)


def fit_any(
    estimator: Any, X: Data, y: Data, X_target: Data = None, weight: Array | None = None
) -> Any:
    """Fit any estimator: with the target if it takes one, and with weights if there are any."""
    params = {"X_target": X_target} if "X_target" in target_arguments(estimator) else {}
    if weight is None:
        return estimator.fit(X, y, **params)
    stock = isinstance(estimator, sklearn.pipeline.Pipeline) and not named(estimator, _WEIGHT)
    if stock and not params:
        return _fit_steps(estimator, X, y, weight)
    if hasattr(estimator, "refit") and (
        name := _weight_name(getattr(estimator, "estimator", None))
    ):
        # With routing off, a search hands each fold its part of any argument, as it is named.
        with config_context(enable_metadata_routing=False):
            return estimator.fit(X, y, **{name: weight}, **params)
    if not fit_arguments(estimator, _WEIGHT):
        raise ValueError(
            f"estimator must take sample_weight; {type(estimator).__name__}.fit does not."
        )
    return estimator.fit(X, y, sample_weight=weight, **params)


def _weight_name(estimator: Any) -> str | None:
    """What a stock pipeline calls the weights of its last step; None for other estimators."""
    if not isinstance(estimator, sklearn.pipeline.Pipeline) or named(estimator, _WEIGHT):
        return None
    name, last = estimator.steps[-1]
    if any(hasattr(step, "fit_resample") for _, step in estimator.steps):
        raise ValueError(
            "estimator is a search over a pipeline with a sampler, which would not resample the "
            "weights. Build that pipeline with skda.make_pipeline."
        )
    return f"{name}__{_weight_name(last) or 'sample_weight'}"


def _fit_steps(pipeline: Any, X: Data, y: Data, weight: Array) -> Any:
    """A stock pipeline takes weights by other names with metadata routing on and off."""
    for _, step in pipeline.steps[:-1]:
        if hasattr(step, "fit_resample") and not hasattr(step, "transform"):
            X, y, weight = _resample(step, X, y, weight)
        elif hasattr(step, "fit"):
            params = dict.fromkeys(named(step, _WEIGHT), weight)
            X = fit_transform(step, X, y, params)
    fit_any(pipeline[-1], X, y, weight=weight)
    return pipeline


def _resample(sampler: Any, X: Data, y: Data, weight: Array) -> tuple[Data, Data, Array]:
    """A sampler that makes new rows gets rows drawn by weight, as its own would have none."""
    picked = sampler.fit_resample(X, y)
    if hasattr(sampler, "sample_indices_"):
        return *picked, weight[sampler.sample_indices_]
    drawn = draw_by_weight(len(weight), weight, np.random.default_rng(0))
    X, y = sampler.fit_resample(take(X, drawn), take(y, drawn))
    return X, y, np.ones(len(y))


def fit_transform(step: Any, X: Data, y: Data, params: dict[str, Any]) -> Data:
    if hasattr(step, "fit_transform"):
        return step.fit_transform(X, y, **params)
    return step.fit(X, y, **params).transform(X)

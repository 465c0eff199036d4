"""Finding out which of skda's arguments an arbitrary estimator takes, and handing them over."""

import inspect
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import sklearn.pipeline
from sklearn import config_context
from sklearn.base import is_classifier
from sklearn.utils.metadata_routing import MetadataRequest, get_routing_for_object

from .domains import Domain
from .numeric.blocks import draw_by_weight
from .typing import Array, Data
from .validation import take

TARGET_ARGUMENTS = ("X_target", "X_target_labeled", "y_target_labeled")
#: These have one entry for each source row.
SOURCE_ARGUMENTS = ("sample_weight", "source_domain")
#: These are the same samples, as the source's and the target's instrument measured them.
STANDARDS = ("X_standards", "X_target_standards")
OWN_ARGUMENTS = TARGET_ARGUMENTS + SOURCE_ARGUMENTS + STANDARDS
_WEIGHT = SOURCE_ARGUMENTS[:1]


def _routing(estimator: Any) -> Any:
    try:
        # With routing off, scikit-learn 1.9's RidgeCV asks itself without end.
        with config_context(enable_metadata_routing=True):
            return get_routing_for_object(estimator)
    except (NotImplementedError, ValueError):  # AdaBoost and MultiTaskLasso cannot say.
        return MetadataRequest(owner=estimator)


def requested(estimator: Any, names: Collection[str]) -> set[str]:
    """Return those of ``names`` that are requested as metadata of ``fit``, here or further in."""
    return set(_routing(estimator).consumes("fit", names))


def declined(estimator: Any, names: Collection[str]) -> set[str]:
    """Return those of ``names`` that ``set_fit_request`` turned down, or gave another name."""
    routing = _routing(estimator)
    requests = routing.fit.requests if isinstance(routing, MetadataRequest) else {}
    return {name for name in names if requests.get(name) not in (None, True, name)}


def named(estimator: Any, names: Collection[str]) -> set[str]:
    """Return those of ``names`` that are parameters of ``fit``, and were not declined."""
    arguments = set(names) & set(_fit_parameters(estimator))
    return arguments and arguments - declined(estimator, arguments)


def _fit_parameters(estimator: Any) -> Mapping[str, inspect.Parameter]:
    return inspect.signature(estimator.fit).parameters if hasattr(estimator, "fit") else {}


def fit_arguments(estimator: Any, names: Collection[str]) -> set[str]:
    """Return those of ``names`` that ``fit`` takes, itself or for an estimator nested in it."""
    if not hasattr(estimator, "fit") or isinstance(estimator, type):
        return set()
    arguments = named(estimator, names)
    parameters = _fit_parameters(estimator).values()
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
        arguments |= requested(estimator, names)
        nested = estimator.get_params().values() if hasattr(estimator, "get_params") else ()
        arguments = arguments.union(*(named(p, names) for p in nested if not isinstance(p, type)))
    return arguments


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


def taken_by(estimator: Any) -> set[str]:
    """Return those of our arguments of ``fit`` that an estimator or our pipeline can use."""
    if hasattr(type(estimator), "_taken"):
        return estimator._taken() | {"X_target"}
    return fit_arguments(estimator, OWN_ARGUMENTS)


def fit_on(estimator: Any, source: Domain, X_target: Data, labeled: Domain | None = None) -> Any:
    """Fit any estimator with all that it takes of a source, a target and labelled target rows.

    The domains' ``y`` are the user's labels. An estimator that takes no weights gets rows that are
    drawn by weight, and a row of each class.
    """
    is_ours = hasattr(type(estimator), "_taken")
    taken = taken_by(estimator)
    if is_ours and source.weight is not None and not fit_arguments(estimator[-1], _WEIGHT):
        taken.discard("sample_weight")
    is_stock = isinstance(estimator, sklearn.pipeline.Pipeline) and not is_ours
    if is_stock:
        taken |= fit_arguments(estimator[-1], _WEIGHT)
    if source.weight is not None and "sample_weight" not in taken:
        drawn = draw_by_weight(len(source), source.weight, np.random.default_rng(0))
        firsts = np.unique(source.y, return_index=True)[1] if is_classifier(estimator) else drawn
        source = source.take(np.r_[drawn, np.setdiff1d(firsts, drawn)])
    given = {"X_target": X_target, "sample_weight": source.weight, "source_domain": source.site}
    if labeled is not None:
        given |= {"X_target_labeled": labeled.X, "y_target_labeled": labeled.y}
    params = {name: value for name, value in given.items() if name in taken and value is not None}
    if is_stock:
        return fit_any(estimator, source.X, source.y, X_target, params.get("sample_weight"))
    return estimator.fit(source.X, source.y, **params)


def _weight_name(estimator: Any) -> str | None:
    """Return the name by which a stock pipeline takes its last step's weights, or None for another
    estimator.
    """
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
    """Fit a stock pipeline with sample weights.

    A stock pipeline takes weights by other names with metadata routing on and off.
    """
    for _, step in pipeline.steps[:-1]:
        if hasattr(step, "fit_resample") and not hasattr(step, "transform"):
            X, y, weight = _resample(step, X, y, weight)
        elif hasattr(step, "fit"):
            params = dict.fromkeys(named(step, _WEIGHT), weight)
            X = fit_transform(step, X, y, params)
    fit_any(pipeline[-1], X, y, weight=weight)
    return pipeline


def _resample(sampler: Any, X: Data, y: Data, weight: Array) -> tuple[Data, Data, Array]:
    """Apply a sampler to weighted rows, and return the rows, the labels and the weights.

    A sampler that makes new rows gets rows drawn by weight, as its own would have none.
    """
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

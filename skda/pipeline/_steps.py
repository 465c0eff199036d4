"""One step of a pipeline: what it may be, what it is handed, and fitting it."""

from typing import Any

import sklearn.pipeline
from sklearn import get_config
from sklearn.compose import ColumnTransformer

from .._core.estimators import source_view
from .._core.routing import (
    OWN_ARGUMENTS,
    SOURCE_ARGUMENTS,
    fit_arguments,
    fit_transform,
    named,
    requested,
    target_arguments,
)
from .._core.typing import Data
from .._core.validation import indexable, naming, take, warn


def is_active(step: Any) -> bool:
    return step is not None and not (isinstance(step, str) and step == "passthrough")


def is_sampler(step: Any) -> bool:
    return hasattr(step, "fit_resample") and not hasattr(step, "transform")


def check_step(name: str, step: Any, is_last: bool) -> None:
    for method in ["fit"] if is_last or is_sampler(step) else ["fit", "transform"]:
        if isinstance(step, type) or not hasattr(step, method):
            raise TypeError(f"Step {name!r} must be an estimator with {method}(); got {step!r}.")
    if not is_last and any(is_sampler(inner) for _, inner in getattr(step, "steps", ())):
        raise ValueError(
            f"Step {name!r} is a pipeline with a sampler, whose new labels the later steps would "
            "not get. Make the sampler a step of the outer pipeline."
        )
    nested = step.get_params().values() if hasattr(step, "get_params") else []
    for estimator in [step, *nested]:
        container = isinstance(estimator, ColumnTransformer | sklearn.pipeline.Pipeline)
        if container and not named(estimator, ["X_target"]) and target_arguments(estimator):
            raise ValueError(
                f"Step {name!r} has an adapting estimator inside sklearn's "
                f"{type(estimator).__name__}, which would hand it an untransformed X_target. Make "
                "that estimator a step of an skda.Pipeline."
            )


def own_arguments(step: Any, is_last: bool) -> set[str]:
    """Return those of skda's arguments that the step is handed."""
    if is_last or named(step, ["X_target"]):
        return fit_arguments(step, OWN_ARGUMENTS)
    # With routing off, a ColumnTransformer refuses weights even if its parts would take them.
    routed = get_config()["enable_metadata_routing"]
    inner = requested(step, SOURCE_ARGUMENTS) if routed else set()
    return target_arguments(step) | named(step, SOURCE_ARGUMENTS) | inner


def advance(
    step: Any, X: Data, y: Data, params: dict[str, Any], carried: dict[str, Data]
) -> tuple[Any, Data, Data, dict[str, Data]]:
    """Fit a step, and take the source and the ``carried`` arguments through it."""
    if is_sampler(step):
        X, y = step.fit_resample(X, y, **params)
        changed = {k: _resampled(step, k, carried[k]) for k in SOURCE_ARGUMENTS if k in carried}
        return step, X, y, changed
    X = fit_transform(step, X, y, params)
    changed = {}
    for name in sorted(set(carried) - set(SOURCE_ARGUMENTS)):
        with naming(name):
            changed[name] = (source_view(step) if name == "X_standards" else step).transform(
                carried[name]
            )
    return step, X, y, changed


def _resampled(sampler: Any, name: str, values: Data) -> Data:
    if hasattr(sampler, "sample_indices_"):
        return take(indexable(values), sampler.sample_indices_)
    cause = f"{type(sampler).__name__} makes new rows, which have no {name}."
    if name == "sample_weight":
        raise ValueError(
            f"{cause} Use a sampler that picks rows, such as RandomOverSampler, or class_weight."
        )
    warn(f"{cause} The steps after it pool the sources.")
    return None

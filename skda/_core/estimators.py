"""Using any estimator in one way: its steps, its source view and its probabilities."""

import copy
from typing import Any, TypeVar

import numpy as np
import sklearn.pipeline
from scipy.special import softmax
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline

from .routing import fit_transform, target_arguments
from .typing import Array, Data, Matrix
from .validation import check_rows

_Object = TypeVar("_Object")


def changed(original: _Object, **attributes: Any) -> _Object:
    """Return a shallow copy with other values for some attributes."""
    view = copy.copy(original)
    vars(view).update(attributes)
    return view


def is_fitted(estimator: Any) -> bool:
    return any(name.endswith("_") and not name.startswith("__") for name in vars(estimator))


def fill_in(estimator: Any, name: str, value: Any) -> Any:
    """Set each parameter of this name that is None, in the estimator or in any part of it."""
    params = estimator.get_params().items()
    unset = [key for key, old in params if key.rpartition("__")[2] == name and old is None]
    return estimator.set_params(**dict.fromkeys(unset, value))


def clone_unchecked(estimator: Any) -> Any:
    """Return a clone that does not check the units of its input, as the caller has done that."""
    estimator = clone(estimator)
    for step in estimator, *estimator.get_params().values():
        # A frozen part is still the user's own object.
        is_ours = isinstance(step, BaseEstimator) and hasattr(step, "_checks_units")
        if is_ours and not is_fitted(step):
            step._checks_units = False
    return estimator


def source_view(value: Any) -> Any:
    """Ask an estimator for its view. One that cannot say, such as a search, has its parts asked."""
    if type(value) in (list, tuple):
        items = [source_view(item) for item in value]
        same = all(new is old for new, old in zip(items, value, strict=True))
        return value if same else type(value)(items)
    if hasattr(type(value), "as_source"):
        # A search also holds its unfitted template, which has no view to give.
        return value.as_source() if is_fitted(value) or isinstance(value, Pipeline) else value
    return with_source_parts(value) if isinstance(value, BaseEstimator) else value


def with_source_parts(estimator: _Object) -> _Object:
    """Return a copy of the estimator in which each inner estimator is replaced by
    its source view.
    """
    views = {k: new for k, old in vars(estimator).items() if (new := source_view(old)) is not old}
    return changed(estimator, **views) if views else estimator


def _votes_of_pairs(values: Array, n_classes: int) -> Array:
    """Return a value for each class from one for each pair, as an SVC's "ovr" shape has them."""
    first, second = np.eye(n_classes)[list(np.triu_indices(n_classes, 1)), :]
    votes = (values >= 0) @ first + (values < 0) @ second
    sums = values @ (first - second)
    return votes + sums / (3 * (np.abs(sums) + 1))


def soft_predictions(model: Any, X: Data, inverse_temperature: float = 1.0) -> Array:
    """Return a model's probabilities; failing that, the softmax of its decision values, or its
    one-hot predictions.
    """
    if hasattr(model, "predict_proba"):
        return np.asarray(model.predict_proba(X))
    if hasattr(model, "decision_function"):
        values = inverse_temperature * np.asarray(model.decision_function(X), dtype=float)
        if getattr(steps_of(model)[-1], "decision_function_shape", None) == "ovo":
            values = values if values.ndim == 1 else _votes_of_pairs(values, len(model.classes_))
        return softmax(np.c_[0 * values, values] if values.ndim == 1 else values, axis=1)
    return 1.0 * (np.asarray(model.predict(X))[:, None] == model.classes_)


def class_probabilities(
    model: Any, X: Data, classes: Array, inverse_temperature: float = 1.0
) -> Array:
    """Return ``soft_predictions`` in float64, with columns in the order of ``classes``."""
    model_classes = np.asarray(model.classes_).tolist()
    columns = [model_classes.index(label) for label in classes.tolist()]
    return soft_predictions(model, X, inverse_temperature)[:, columns].astype(np.float64)


def steps_of(model: Any) -> list[Any]:
    model = getattr(model, "best_estimator_", model)
    if not isinstance(model, sklearn.pipeline.Pipeline):
        return [] if model is None or isinstance(model, str) else [model]
    return [inner for _, step in model.steps for inner in steps_of(step)]


def has_two_widths(model: Any) -> bool:
    """Return whether a step of the model takes a target with other columns than the source's."""
    return any(getattr(step, "_has_two_widths", False) for step in steps_of(model))


def stock_prefix(model: Any) -> list[Any]:
    """Return the leading transformers of a pipeline that do not look at the target."""
    steps = [step for step in steps_of(model)[:-1] if hasattr(step, "transform")]
    return steps[: next((i for i, step in enumerate(steps) if target_arguments(step)), None)]


def as_numbers(X: Data) -> Matrix | None:
    """Return ``X`` as finite numeric vectors, or None if it is something else."""
    try:
        X = check_rows(X, "X", allow_nd=True)
    except (TypeError, ValueError):
        return None
    return X if X.ndim == 2 else np.reshape(X, (len(X), -1))


def fitted_encoders(model: Any, X: Data, y: Data, X_target: Data) -> list[Any]:
    """Return fitted copies of as many of the leading steps as it takes to make
    numbers of the rows.
    """
    fitted = []
    for step in stock_prefix(model):
        if as_numbers(X) is not None and as_numbers(X_target) is not None:
            break
        fitted.append(clone(step))
        X = fit_transform(fitted[-1], X, y, {})
        X_target = fitted[-1].transform(X_target)
    return fitted

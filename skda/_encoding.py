"""Getting numbers out of what arbitrary estimators take: frames, text or pictures."""

from typing import Any

import numpy as np
import sklearn.pipeline

from ._routing import target_arguments
from ._typing import Data, Matrix
from ._validation import check_rows


def steps_of(model: Any) -> list[Any]:
    model = getattr(model, "best_estimator_", model)
    if not isinstance(model, sklearn.pipeline.Pipeline):
        return [] if model is None or isinstance(model, str) else [model]
    return [inner for _, step in model.steps for inner in steps_of(step)]


def stock_prefix(model: Any) -> list[Any]:
    """The leading transformers of a pipeline that do not look at the target."""
    steps = steps_of(model)[:-1]
    return steps[: next((i for i, step in enumerate(steps) if target_arguments(step)), None)]


def as_numbers(X: Data) -> Matrix | None:
    """``X`` as finite numeric vectors, or None if it is something else."""
    try:
        X = check_rows(X, "X", allow_nd=True)
    except (TypeError, ValueError):
        return None
    return X if X.ndim == 2 else np.reshape(X, (len(X), -1))


def numeric_rows(model: Any, X: Data, X_target: Data) -> tuple[Matrix, Matrix]:
    """Both domains as numbers, after as few of the fitted model's steps as that takes.

    The fewer, the less the yardstick of a search depends on the candidate.
    """
    steps = iter(steps_of(model))
    while (source := as_numbers(X)) is None or (target := as_numbers(X_target)) is None:
        step = next(steps, None)
        if not hasattr(step, "transform"):
            raise ValueError(
                "This scoring method needs X and X_target as finite numbers, and no step of the "
                'estimator makes them so. Add an imputer or encoder, or use method="reverse".'
            )
        X, X_target = step.transform(X), step.transform(X_target)  # type: ignore[union-attr]
    return source, target

"""Getting numbers out of what arbitrary estimators take: frames, text or pictures."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import sklearn.pipeline
from sklearn.base import clone

from .inputs import check_rows
from .routing import fit_transform, target_arguments
from .table import TableEncoder
from .typing import Data, Matrix


def steps_of(model: Any) -> list[Any]:
    model = getattr(model, "best_estimator_", model)
    if not isinstance(model, sklearn.pipeline.Pipeline):
        return [] if model is None or isinstance(model, str) else [model]
    return [inner for _, step in model.steps for inner in steps_of(step)]


def stock_prefix(model: Any) -> list[Any]:
    """The leading transformers of a pipeline that do not look at the target."""
    steps = [step for step in steps_of(model)[:-1] if hasattr(step, "transform")]
    return steps[: next((i for i, step in enumerate(steps) if target_arguments(step)), None)]


def as_numbers(X: Data) -> Matrix | None:
    """``X`` as finite numeric vectors, or None if it is something else."""
    try:
        X = check_rows(X, "X", allow_nd=True)
    except (TypeError, ValueError):
        return None
    return X if X.ndim == 2 else np.reshape(X, (len(X), -1))


def fitted_encoders(model: Any, X: Data, y: Data, X_target: Data) -> list[Any]:
    """Fitted copies of as many of the leading steps as it takes to make numbers of the rows."""
    fitted = []
    for step in stock_prefix(model):
        if as_numbers(X) is not None and as_numbers(X_target) is not None:
            break
        fitted.append(clone(step))
        X, X_target = fit_transform(fitted[-1], X, y, {}), fitted[-1].transform(X_target)
    return fitted


def numeric_rows(steps: Sequence[Any], X: Data, *targets: Data) -> list[Matrix]:
    """The source and any target rows as numbers, after as few of these fitted steps as that takes.

    The fewer, the less the yardstick of a search depends on the candidate. What the steps leave
    as a table, such as the categories and gaps that boosting takes as they are, is encoded.
    """
    encoders = iter(step for step in steps if hasattr(step, "transform"))
    parts = [X, *targets]
    while True:
        numbers = [as_numbers(part) for part in parts]
        if all(rows is not None for rows in numbers):
            return numbers
        if (step := next(encoders, None)) is None:
            table = TableEncoder().fit(parts[0])
            return [table.transform(part, "X_target" if i else "X") for i, part in enumerate(parts)]
        parts = [step.transform(part) for part in parts]

"""The ensemble as a yardstick: a candidate is as good as it would be if the ensemble were right."""

import copy
import threading
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

import joblib
import numpy as np
from sklearn.base import clone

from .._core.domains import Domain, sample_domain
from .._core.screening import already_screened
from .._core.typing import Array, Matrix
from ..ensemble import AutoAdaptClassifier, AutoAdaptRegressor

_MAX_ROWS = 5000
_MAX_REMEMBERED = 32
_remembered: OrderedDict[str, Any] = OrderedDict()
_lock = threading.Lock()


def _remember(key: str, work: Callable[[], Any]) -> Any:
    """Every candidate of a search asks the same, and in a worker each has its own scorer."""
    answer = _remembered.get(key)
    answer = work() if answer is None else answer
    with _lock:
        _remembered[key] = answer
        _remembered.move_to_end(key)
        if len(_remembered) > _MAX_REMEMBERED:
            _remembered.popitem(last=False)
    return answer


def _fit(source: Domain, X_target: Matrix, seed: int) -> list[Any]:
    """One classifier, or one regressor for each column of ``y``."""
    are_classes = source.y.ndim == 1
    groups = source.y if are_classes else None
    source = sample_domain(source, _MAX_ROWS, np.random.default_rng(seed), groups)
    model = AutoAdaptClassifier(preset="fast") if are_classes else AutoAdaptRegressor()
    with already_screened():
        return [
            clone(model)
            .set_params(random_state=seed)
            .fit(source.X, y, X_target, sample_weight=source.weight)
            for y in np.atleast_2d(source.y.T)
        ]


def _ask(models: list[Any], X_target: Matrix, labeled: Domain | None) -> Array:
    parts = [X_target]
    if labeled is not None:
        parts.append(labeled.X)
        columns = zip(models, np.atleast_2d(labeled.y.T), strict=True)
        models = [copy.copy(model).update(labeled.X, y) for model, y in columns]
    answers = [getattr(model, "predict_proba", model.predict) for model in models]
    return np.vstack([np.column_stack([answer(X) for answer in answers]) for X in parts])


def committee_opinion(source: Domain, X_target: Matrix, labeled: Domain | None, seed: int) -> Array:
    """Its probabilities or values for the target's rows, and then for any labelled ones.

    Labels are a vector of codes from 0, or columns of values. Recent committees and answers are
    kept for the process, under a hash of the question.
    """
    key = str(joblib.hash((source, X_target, seed)))
    return _remember(
        key + str(joblib.hash(labeled)),
        lambda: _ask(_remember(key, lambda: _fit(source, X_target, seed)), X_target, labeled),
    )

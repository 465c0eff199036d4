"""Whether a user's fitted model favours a class, and whether it was fitted on the given rows."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.model_selection import FixedThresholdClassifier

from .._core.domains import Domain, sample_domain
from .._core.estimators import class_probabilities, clone_unchecked, source_view, steps_of
from .._core.routing import fit_on
from .._core.typing import Array, Data, Matrix
from .._core.validation import take
from .._stats.cross_validation import folds, near_duplicates

_MAX_REFITTED_ROWS = 3000
#: The parameters by which scikit-learn, LightGBM, XGBoost and CatBoost weigh the classes.
_WEIGHING = ("class_weight", "scale_pos_weight", "is_unbalance", "auto_class_weights")
#: With these, the boosting libraries need rows to stop by, which a copy does not get.
_STOPPING = ("early_stopping_round", "early_stopping_rounds")
TRAINED_ON = (
    "The model does far better on the source rows than copies that were cross-validated on them, "
    "as if it had been fitted on these rows. So the estimate starts from those copies."
)
_UNTESTED = (
    "Copies of the model could not be cross-validated on the source rows. If it was fitted on "
    "those rows, the estimate is too hopeful."
)


def _params_named(model: Any, names: tuple[str, ...]) -> dict[str, Any]:
    params = model.get_params() if hasattr(model, "get_params") else {}
    return {key: value for key, value in params.items() if key.rpartition("__")[2] in names}


def weighs_classes(model: Any) -> bool:
    """Return whether a classifier was told to favour a class: by weights, threshold or sampling."""
    steps = steps_of(model)
    if any(hasattr(step, "fit_resample") for step in steps):
        return True
    if isinstance(steps[-1], FixedThresholdClassifier) and steps[-1].threshold != "auto":
        return True
    values = _params_named(steps[-1], _WEIGHING).values()
    return any(str(value) not in ("None", "False", "0", "1", "1.0") for value in values)


def _untrained_copy(model: Any) -> Any:
    copy = clone_unchecked(model)
    return copy.set_params(**dict.fromkeys(_params_named(copy, _STOPPING)))


def _cross_validated(
    model: Any, source: Domain, numbers: Matrix, classes: Array | None, X_target: Data
) -> tuple[Array, Domain]:
    """Return the outputs of copies of the model for rows that they did not see, and those rows."""
    rng = np.random.default_rng(0)
    groups = np.zeros(len(source), int) if classes is None else source.y
    rows = sample_domain(replace(source, rows=None), _MAX_REFITTED_ROWS, rng, groups)
    labeled = rows if classes is None else replace(rows, y=classes[rows.y])
    outputs = []
    tested = []
    for train, test in folds(groups[rows.rows], 3, rng, near_duplicates(numbers[rows.rows])):
        copy = source_view(fit_on(_untrained_copy(model), labeled.take(train), X_target))
        X = take(rows.X, test)
        predicted = copy.predict(X) if classes is None else class_probabilities(copy, X, classes)
        outputs.append(np.reshape(predicted, (len(test), -1)))
        tested.append(test)
    return np.concatenate(outputs), rows.take(np.concatenate(tested))


def honest_outputs(
    model: Any, source: Domain, numbers: Matrix, P: Array, classes: Array | None, X_target: Data
) -> tuple[Array, Domain, list[str]]:
    """Return outputs that do not flatter the model, the rows that they are for, and any note.

    ``P`` is its own outputs for the source, whose ``y`` are codes of any ``classes``. Those stand,
    unless it does far better on the rows than cross-validated copies do.
    """
    if not isinstance(model, BaseEstimator) or clone(model) is model:
        return P, source, []
    if classes is not None:
        # No model is too sure of its own training rows.
        hits = P.argmax(axis=1) == source.y
        is_too_sure = P.max(axis=1).mean() > hits.mean() + len(hits) ** -0.5
        if is_too_sure or len(np.unique(source.y)) < len(classes):
            return P, source, []
    try:
        of_copies, held = _cross_validated(model, source, numbers, classes, X_target)
    except ValueError:
        return P, source, [_UNTESTED]

    def losses(outputs: Array) -> Array:
        if classes is None:
            return np.abs(outputs[:, 0] - held.y)
        return 1.0 * (outputs.argmax(axis=1) != held.y)

    lead = losses(of_copies) - losses(P[held.rows])
    if lead.mean() > 3 * lead.std() / len(lead) ** 0.5:
        return of_copies, held, [TRAINED_ON]
    return P, source, []

"""Making a user's fitted model readable: boosters, its operating point, and its held-out score."""

import json
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn.base import BaseEstimator, clone

from .._core.domains import Domain, sample_domain
from .._core.estimators import class_probabilities, clone_unchecked, source_view, steps_of
from .._core.routing import fit_on
from .._core.saving import Saved
from .._core.typing import Array, Data, Matrix
from .._core.validation import take
from .._stats.cross_validation import folds, near_duplicates

_MAX_REFITTED_ROWS = 3000
#: The parameters by which scikit-learn, LightGBM, XGBoost and CatBoost weigh the classes.
_WEIGHING = ("class_weight", "scale_pos_weight", "is_unbalance", "auto_class_weights", "threshold")


@dataclass(frozen=True)
class Booster(Saved):
    """LightGBM's or XGBoost's own ``Booster``, with the methods of a scikit-learn estimator."""

    booster: Any
    is_classifier: bool
    params: dict[str, Any]

    @staticmethod
    def is_one(model: Any) -> bool:
        library = type(model).__module__.partition(".")[0]
        return type(model).__name__ == "Booster" and library in ("lightgbm", "xgboost")

    @classmethod
    def of(cls, booster: Any) -> "Booster":
        if hasattr(booster, "save_config"):
            found = json.loads(booster.save_config())["learner"]["objective"]
            objective, params = found["name"], found.get("reg_loss_param", {})
        else:
            objective = booster.dump_model(num_iteration=1).get("objective", "")
            params = dict(booster.params)
        return cls(booster, objective.startswith(("binary", "multi")), params)

    def get_params(self) -> dict[str, Any]:
        return self.params

    def _raw(self, X: Data, scores: bool) -> Array:
        if hasattr(self.booster, "inplace_predict"):
            return self.booster.inplace_predict(X, predict_type="margin" if scores else "value")
        return self.booster.predict(X, raw_score=scores)

    def predict_proba(self, X: Data) -> Array:
        logits = np.asarray(self._raw(X, True), dtype=float)
        return softmax(np.c_[0 * logits, logits] if logits.ndim == 1 else logits, axis=1)

    def predict(self, X: Data) -> Array:
        return self.predict_proba(X).argmax(axis=1) if self.is_classifier else self._raw(X, False)


def weighs_classes(model: Any) -> bool:
    """Return whether a classifier was told to favour some class, by weights or by resampling."""
    params = model.get_params() if hasattr(model, "get_params") else {}
    own = [value for key, value in params.items() if key.rpartition("__")[2] in _WEIGHING]
    resamples = any(hasattr(step, "fit_resample") for step in steps_of(model))
    return resamples or any(str(value) not in ("None", "False", "0", "1", "1.0") for value in own)


def cross_validated_if_trained_on(
    model: Any, source: Domain, numbers: Matrix, P: Array, classes: Array | None, X_target: Data
) -> tuple[Array, Domain] | None:
    """Return held-out outputs of copies of the model, and their rows, if it must know ``source``.

    ``P`` is its own outputs for the source, whose ``y`` are codes of any ``classes``. It knows the
    rows if it does far better on them than the copies. None means that ``P`` can be trusted.
    """
    if not isinstance(model, BaseEstimator) or clone(model) is model:
        return None
    if classes is not None:
        # No model is too sure of its own training rows.
        hits = P.argmax(axis=1) == source.y
        too_sure = P.max(axis=1).mean() > hits.mean() + len(hits) ** -0.5
        if too_sure or len(np.unique(source.y)) < len(classes):
            return None
    rng, groups = np.random.default_rng(0), 0 * np.arange(len(P)) if classes is None else source.y
    rows = sample_domain(replace(source, rows=None), _MAX_REFITTED_ROWS, rng, groups)
    labeled, outputs, tested = rows if classes is None else replace(rows, y=classes[rows.y]), [], []
    try:
        for train, test in folds(groups[rows.rows], 3, rng, near_duplicates(numbers[rows.rows])):
            copy = source_view(fit_on(clone_unchecked(model), labeled.take(train), X_target))
            X = take(rows.X, test)
            own = copy.predict(X) if classes is None else class_probabilities(copy, X, classes)
            outputs.append(np.reshape(own, (len(test), -1)))
            tested.append(test)
        held, ours = rows.take(np.concatenate(tested)), np.concatenate(outputs)
    except ValueError:  # The rows are too few for this model, so they were not all that it had.
        return None

    def losses(values: Array) -> Array:
        return (
            np.abs(values[:, 0] - held.y) if classes is None else 1.0 * (values.argmax(1) != held.y)
        )

    lead = losses(ours) - losses(P[held.rows])
    return (ours, held) if lead.mean() > 3 * lead.std() / len(lead) ** 0.5 else None

"""Reading any fitted classifier in one way."""

from typing import Any

import numpy as np
from scipy.special import softmax

from .typing import Array, Data


def soft_predictions(model: Any, X: Data, sharpness: float = 1.0) -> Array:
    """Probabilities if there are any; else the softmax of the decision values; else one-hot."""
    if hasattr(model, "predict_proba"):
        return np.asarray(model.predict_proba(X))
    if hasattr(model, "decision_function"):
        values = sharpness * np.asarray(model.decision_function(X), dtype=float)
        return softmax(np.c_[0 * values, values] if values.ndim == 1 else values, axis=1)
    return 1.0 * (np.asarray(model.predict(X))[:, None] == model.classes_)


def class_probabilities(model: Any, X: Data, classes: Array, sharpness: float = 1.0) -> Array:
    """``soft_predictions`` in float64, with columns in the order of ``classes``."""
    own = np.asarray(model.classes_).tolist()
    columns = [own.index(label) for label in classes.tolist()]
    return soft_predictions(model, X, sharpness)[:, columns].astype(np.float64)

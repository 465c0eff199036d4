"""The base classifier, whose labels for the target guide the first steps."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone

from ..._core.domains import Domains
from ..._core.estimators import fill_in
from ..._core.routing import fit_on
from ..._core.task import Classification, encode_known_labels
from ..._core.typing import Array


def taught_labels(classifier: Any, data: Domains, classes: Array, seed: int) -> Array:
    """Fit a copy of the classifier, and return its label for each unlabelled row as a position."""
    decode = Classification(classes).decode

    def predictions(data: Domains) -> Array:
        source = replace(data.source, y=decode(data.y))
        labeled = data.labeled and replace(data.labeled, y=decode(data.labeled.y))
        model = fill_in(clone(classifier), "random_state", seed)
        return fit_on(model, source, data.X_target, labeled).predict(data.X_target)

    # A Dataset is read into an array.
    data = data.map(lambda X: X[:] if hasattr(X, "dataset") else X)
    try:
        labels = predictions(data)
    except ValueError:
        # Most classifiers take vectors only, and no tag tells them from those that take more.
        if data.X.ndim <= 2:
            raise
        labels = predictions(data.map(lambda X: np.reshape(X, (len(X), -1))))
    name = "base_classifier's predictions"
    return encode_known_labels(labels, name, len(data.target or ()), "X_target", classes)

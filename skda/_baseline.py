"""The model that stands for "no adaptation" where a method has no baseline of its own."""

from typing import Any

from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import Normalizer

from ._numeric.maps import wants_unit_rows


def logistic_steps(width: int) -> list[Any]:
    """Logistic regression for standardised rows, which it makes unit length unless narrow."""
    classifier = LogisticRegression(C=10, max_iter=1000)
    return [Normalizer(), classifier] if wants_unit_rows("auto", width) else [classifier]

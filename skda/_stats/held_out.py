"""How a model did on source rows that it was not fitted on."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from .._core.domains import Domain
from .._core.metric import Decision, decisions_for_f_measures
from .._core.saving import Saved
from .._core.typing import Array
from .calibration import calibrate, centered_logits
from .label_shift import shares_of


@dataclass(frozen=True)
class HeldOut(Saved):
    """A summary of held-out predictions. It holds no row's own."""

    #: The accuracy or the RMSE, and the effective number of rows that it rests on.
    score: float
    n_rows: float
    #: The proportions of the predicted classes, or the mean and the deviation of the values.
    predicted: Array
    #: The mean top probability; or the variance of the squared errors over their mean squared.
    confidence: float
    #: These calibrate a classifier's logits.
    factor: float = 1.0
    offsets: Array | float = 0.0
    #: The best rule for each F-measure and code of the positive class.
    decisions: dict[tuple[str, int], Decision] = field(default_factory=dict)

    @staticmethod
    def _weights(held: Domain) -> tuple[Array, float]:
        weight = np.ones(len(held)) if held.weight is None else held.weight
        return weight / weight.sum(), weight.sum() ** 2 / (weight @ weight)

    @classmethod
    def of_classes(cls, P: Array, held: Domain) -> Self:
        w, n = cls._weights(held)
        best = P.argmax(axis=1)
        return cls(
            float(w @ (best == held.y)),
            n,
            shares_of(best, P.shape[1], w),
            float(w @ P.max(axis=1)),
            *calibrate(centered_logits(P, P.mean(axis=0) + 1 / n), held.y, held.weight),
            decisions_for_f_measures(P),
        )

    @classmethod
    def of_values(cls, P: Array, held: Domain) -> Self:
        w, n = cls._weights(held)
        squares = (P[:, 0] - held.y) ** 2 + 1e-300
        mean = w @ P[:, 0]
        error = w @ squares
        moments = np.array([mean, np.sqrt(w @ (P[:, 0] - mean) ** 2)])
        tails = float(w @ (squares / error - 1) ** 2)
        return cls(float(np.sqrt(error)), n, moments, tails)

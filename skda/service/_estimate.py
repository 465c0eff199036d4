"""The estimate of performance without labels: one small linear model of the error.

It starts from the score on held-out source rows. Each feature says something about how the target
differs, and is zero where the domains cannot be told apart. It has three coefficients: for the
estimate, and for how far the interval reaches below and above it beyond sampling. They are fitted
by ``python -m benchmarks estimates``, for a vote and for a single model.
"""

from collections.abc import Mapping

import numpy as np
from scipy import stats

from .._core.typing import Array
from .._stats.held_out import HeldOut
from .._stats.label_shift import share_gap, shares_of
from .._stats.performance import Estimate

Coefficients = Mapping[str, tuple[float, float, float]]

#: These are in points of accuracy, over 100.
ACCURACY: dict[str, Coefficients] = {
    "single": {
        "distance": (0.0, 0.18, 0.06),
        "uncertainty": (-0.36, 0.0, 0.4),
        "lost confidence": (-0.74, 0.14, 0.0),
        "gained confidence": (0.08, 0.0, 0.35),
        "other predictions": (-0.18, 0.59, 0.21),
    },
    "vote": {
        "distance": (0.02, 0.16, 0.09),
        "uncertainty": (-0.37, 0.29, 0.31),
        "lost confidence": (-0.56, 0.41, 0.01),
        "gained confidence": (0.09, 0.0, 0.23),
    },
}
#: These are in the logarithm of the RMSE.
RMSE: dict[str, Coefficients] = {
    "single": {"distance": (0.06, 0.61, 0.48), "distance by skill": (0.73, 0.17, 0.81)},
    "vote": {"distance": (-0.11, 0.41, 0.57), "distance by skill": (0.71, 0.68, 0.28)},
}
_NORMAL_95 = float(stats.norm.ppf(0.95))


def accuracy_features(held: HeldOut, P: Array, distance: float) -> dict[str, float]:
    """Describe a target from its probabilities ``P``, and its A-distance from the source."""
    confidence = P.max(axis=1).mean()
    features = {
        "distance": np.sqrt(distance / 2),
        "uncertainty": 1 - confidence,
        "lost confidence": max(0.0, held.confidence - confidence),
        "gained confidence": max(0.0, confidence - held.confidence),
        "other predictions": share_gap(shares_of(P.argmax(axis=1), P.shape[1]), held.predicted),
    }
    return {name: float(value * (distance > 0)) for name, value in features.items()}


def rmse_features(held: HeldOut, distance: float) -> dict[str, float]:
    """Describe a target by its A-distance. A model with more skill has more to lose by it."""
    # A model may fit its source exactly, so the ratio has a limit.
    skill = np.log(np.hypot(1, min(held.predicted[1] / held.score, 1e4)))
    size = float(np.sqrt(distance / 2))
    return {"distance": size, "distance by skill": size * float(skill)}


def interval(
    start: float, error: float, features: Mapping[str, float], coefficients: Coefficients
) -> Estimate:
    """Return the estimate and its 90% interval, from a score and its standard ``error``."""
    change, below, above = sum(features[name] * np.array(c) for name, c in coefficients.items())  # type: ignore[misc]
    middle = start + change
    sampling = _NORMAL_95 * error
    return Estimate(middle, middle - np.hypot(sampling, below), middle + np.hypot(sampling, above))


def accuracy_error(held: HeldOut, n_target: int) -> float:
    """Return the standard error of the gap between two samples' accuracies (Agresti and Coull)."""
    rate = (held.score * held.n_rows + 1) / (held.n_rows + 2)
    return float(np.sqrt(rate * (1 - rate) * (1 / held.n_rows + 1 / n_target)))


def log_rmse_error(held: HeldOut, n_target: int) -> float:
    """Return the standard error of the gap between the logarithms of two samples' RMSEs."""
    # A few errors understate their own tails, so ten of a usual kind join them.
    tails = (min(held.confidence, held.n_rows) * held.n_rows + 10 * 4) / (held.n_rows + 10)
    return float(np.sqrt(tails * (1 / held.n_rows + 1 / n_target)) / 2)


def expected_accuracy(
    held: HeldOut, features: Mapping[str, float], n_target: int, kind: str, lost: float
) -> tuple[float, ...]:
    """Estimate the accuracy on the target.

    ``lost`` is the part of what the model relies on that has gone missing there.
    """
    middle, low, high = interval(
        held.score, accuracy_error(held, n_target), features, ACCURACY[kind]
    )
    # A model is not less sure of a filled-in value, so that harm does not show in the features.
    skill = max(0.0, held.score - 1 / len(held.predicted))
    harm = max(0.0, middle - (held.score - lost * skill)) * (lost > 0)
    return tuple(np.clip([middle - harm, low - harm, high], 0, 1).tolist())


def expected_log_rmse(
    held: HeldOut, features: Mapping[str, float], n_target: int, kind: str
) -> tuple[float, ...]:
    """Estimate the logarithm of the RMSE on the target, with the ends of its interval."""
    return tuple(interval(np.log(held.score), log_rmse_error(held, n_target), features, RMSE[kind]))


def conformal_bound(errors: Array, weights: Array, coverage: float) -> float | None:
    """Return the held-out error that bounds the next one at this rate, or None if they are few."""
    order = np.argsort(errors)
    rank = np.searchsorted(np.cumsum(weights[order]), (weights.sum() + 1) * coverage - 1e-9)
    return float(errors[order[rank]]) if rank < len(errors) else None

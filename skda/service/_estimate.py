"""The estimate of performance without labels: one small linear model of the error.

It starts from the score on held-out source rows. Each feature says something about how the target
differs, and is zero where the domains cannot be told apart. It has three coefficients: for the
estimate, and for how far the interval reaches below and above it beyond sampling. They are fitted
by ``benchmarks/estimates.py``, for a vote and for a single model.
"""

from collections.abc import Mapping

import numpy as np
from scipy import stats

from .._core.typing import Array
from .._stats.held_out import HeldOut, disagreement
from .._stats.label_shift import share_gap, shares_of
from .._stats.performance import Estimate

Coefficients = Mapping[str, tuple[float, float, float]]

#: These are in points of accuracy, over 100.
ACCURACY: dict[str, Coefficients] = {
    "vote": {"distance": (-0.05, 0.2, 0.15), "lost confidence": (-0.7, 0.0, 0.0)},
    "single": {"distance": (-0.1, 0.25, 0.15), "lost confidence": (-0.7, 0.0, 0.0)},
}
#: These are in the logarithm of the RMSE.
RMSE: dict[str, Coefficients] = {
    "vote": {"distance": (0.2, 0.3, 0.5)},
    "single": {"distance": (0.2, 0.3, 0.5)},
}
_NORMAL_95 = float(stats.norm.ppf(0.95))


def accuracy_features(
    held: HeldOut, P: Array, outputs: Array, weights: Array, distance: float
) -> dict[str, float]:
    """Describe a target from its probabilities ``P``, and its members' ``outputs``."""
    size, confidence = np.sqrt(distance / 2), P.max(axis=1).mean() - held.confidence
    predicted = shares_of(P.argmax(axis=1), P.shape[1])
    features = {
        "distance": size,
        "uncertainty": 1 - P.max(axis=1).mean(),
        "lost confidence": max(0.0, -confidence),
        "gained confidence": max(0.0, confidence),
        "disagreement": max(0.0, disagreement(P, outputs, weights) - held.disagreement),
        "other predictions": share_gap(predicted, held.predicted),
    }
    return {name: float(value * (distance > 0)) for name, value in features.items()}


def rmse_features(
    held: HeldOut, P: Array, outputs: Array, weights: Array, distance: float, alignment: float
) -> dict[str, float]:
    """Describe a target from its predictions ``P``, and its members' ``outputs``.

    ``alignment`` is how far aligning the target moves the mean prediction.
    """

    def in_errors(size: float) -> float:
        # A model may fit its source exactly, so the ratio has a limit.
        return np.log(np.hypot(1, min(abs(size) / held.score, 1e4)))

    spread = max(0.0, disagreement(P, outputs, weights) ** 2 - held.disagreement**2) ** 0.5
    features = {
        "distance": np.sqrt(distance / 2),
        "distance by skill": np.sqrt(distance / 2) * in_errors(held.predicted[1]),
        "disagreement": in_errors(spread),
        "other predictions": in_errors(P.mean() - held.predicted[0]),
        "alignment": in_errors(alignment),
    }
    return {name: float(value * (distance > 0)) for name, value in features.items()}


def interval(
    start: float, error: float, features: Mapping[str, float], coefficients: Coefficients
) -> Estimate:
    """Return the estimate and its 90% interval, from a score and its standard ``error``."""
    change, below, above = sum(features[name] * np.array(c) for name, c in coefficients.items())  # type: ignore[misc]
    middle, sampling = start + change, _NORMAL_95 * error
    return Estimate(middle, middle - np.hypot(sampling, below), middle + np.hypot(sampling, above))


def accuracy_error(held: HeldOut, n_target: int) -> float:
    """Return the standard error of the gap between two samples' accuracies (Agresti and Coull)."""
    rate = (held.score * held.n_rows + 1) / (held.n_rows + 2)
    return float(np.sqrt(rate * (1 - rate) * (1 / held.n_rows + 1 / n_target)))


def log_rmse_error(held: HeldOut, n_target: int) -> float:
    """Return the standard error of the gap between the logarithms of two samples' RMSEs."""
    # A few errors understate their own tails, so ten of a usual kind join them.
    tails = (held.confidence * held.n_rows + 10 * 4) / (held.n_rows + 10)
    return float(np.sqrt(tails * (1 / held.n_rows + 1 / n_target)) / 2)


def expected_accuracy(
    held: HeldOut, features: Mapping[str, float], n_target: int, kind: str, lost: float
) -> Estimate:
    """Estimate the accuracy on the target.

    ``lost`` is the part of what the model relies on that has gone missing there.
    """
    middle, low, high = interval(
        held.score, accuracy_error(held, n_target), features, ACCURACY[kind]
    )
    # A model is not less sure of a filled-in value, so that harm does not show in the features.
    skill = max(0.0, held.score - 1 / len(held.predicted))
    harm = max(0.0, middle - (held.score - lost * skill)) * (lost > 0)
    return Estimate(*np.clip([middle - harm, low - harm, high], 0, 1).tolist())


def expected_log_rmse(
    held: HeldOut, features: Mapping[str, float], n_target: int, kind: str
) -> Estimate:
    return interval(np.log(held.score), log_rmse_error(held, n_target), features, RMSE[kind])


def conformal_bound(errors: Array, weights: Array, coverage: float) -> float | None:
    """Return the held-out error that bounds the next one at this rate, or None if they are few."""
    order = np.argsort(errors)
    rank = np.searchsorted(np.cumsum(weights[order]), (weights.sum() + 1) * coverage - 1e-9)
    return float(errors[order[rank]]) if rank < len(errors) else None

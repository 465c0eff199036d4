"""Making probabilities as confident as they are right."""

import numpy as np
from scipy import optimize
from scipy.special import log_softmax, softmax

from .._core.typing import Array

#: This factor turns the fitted one-hot values of a ridge regression into logits.
INVERSE_TEMPERATURE = 10.0


def fit_temperature(
    logits: Array,
    y: Array,
    weight: Array,
    basis: Array,
    deviation: float,
    limits: tuple[float, float] = (-8, 4),
) -> tuple[float, Array]:
    """Return the ``a`` and ``b`` that make ``a * logits + b @ basis`` likeliest.

    ``logits`` are held out, and of shape (n_rows, n_classes). ``log(a)``, which keeps within the
    ``limits``, and each entry of ``b`` have a normal prior of this ``deviation``.
    """
    rows = np.arange(len(y))

    def loss(theta: Array) -> tuple[float, Array]:
        scaled = np.exp(theta[0]) * logits
        log_p = log_softmax(scaled + theta[1:] @ basis, axis=1)
        residual = weight[:, None] * np.exp(log_p)
        residual[rows, y] -= weight
        gradient = np.r_[np.sum(residual * scaled), basis @ residual.sum(axis=0)]
        penalty = theta @ theta / (2 * deviation**2)
        return penalty - weight @ log_p[rows, y], gradient + theta / deviation**2

    bounds = [limits] + [(None, None)] * len(basis)
    theta = optimize.minimize(loss, np.zeros(len(bounds)), jac=True, bounds=bounds).x
    return float(np.exp(theta[0])), theta[1:]


def _of_mean_one(weight: Array | None, n_rows: int) -> Array:
    return np.ones(n_rows) if weight is None or not n_rows else weight / weight.mean()


def calibrate(logits: Array, y: Array, weight: Array | None = None) -> tuple[float, Array]:
    """Return a factor, and an offset for each class (Alexandari et al. 2020)."""
    return fit_temperature(logits, y, _of_mean_one(weight, len(y)), np.eye(logits.shape[1]), 1.0)


def calibrate_by_shares(
    logits: Array, y: Array, shares: Array, weight: Array | None = None
) -> tuple[float, float]:
    """Return a factor, and one for ``log(shares)``, which mends a method that ignores those."""
    weight = _of_mean_one(weight, len(y))
    factor, (of_shares,) = fit_temperature(logits, y, weight, np.log(shares)[None], 0.5, (-2, 1.5))
    return factor, float(of_shares)


def centered_logits(P: Array, shares: Array | None = None) -> Array:
    """Return centred logits that evidence can overturn, as the classes share a 1% chance that ``P``
    is wrong.

    They share it equally, which would swamp a rare class, or else in these ``shares``.
    """
    logits = np.log(P + (0.01 / P.shape[-1] if shares is None else 0.01 * shares))
    return logits - logits.mean(axis=-1, keepdims=True)


def uncentered_probabilities(logits: Array, shares: Array | None = None) -> Array:
    """Return the probabilities of which these are the ``centered_logits``."""
    floor = np.full(logits.shape[-1], 0.01 / logits.shape[-1]) if shares is None else 0.01 * shares
    P = (softmax(logits, axis=-1) * (1 + floor.sum()) - floor).clip(0)
    return P / P.sum(axis=-1, keepdims=True)


def match_confidence(logits: Array, confidence: float) -> float:
    """Return the factor, at most 1, that lowers the mean top probability to ``confidence``."""

    def excess(factor: float) -> float:
        return softmax(factor * logits, axis=1).max(axis=1).mean() - confidence

    least = 0.02
    if excess(1) <= 0:
        return 1.0
    return least if excess(least) >= 0 else optimize.brentq(excess, least, 1)

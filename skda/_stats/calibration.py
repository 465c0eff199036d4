"""Making probabilities as confident as they are right."""

import numpy as np
from scipy import optimize
from scipy.special import log_softmax, softmax

from .._core.typing import Array

#: This factor turns the fitted one-hot values of a ridge regression into logits.
INVERSE_TEMPERATURE = 10.0


def calibrate(logits: Array, y: Array, weight: Array | None = None) -> tuple[float, Array]:
    """Return the factor and offsets that make held-out logits likeliest (Alexandari et al. 2020).

    A weak prior keeps them at 1 and 0 when the rows are few or all classified rightly.
    """
    w = np.ones(len(y)) if weight is None or not len(y) else weight / weight.mean()

    def loss(theta: Array) -> tuple[float, Array]:
        factor = np.exp(theta[0])
        log_p = log_softmax(factor * logits + theta[1:], axis=1)
        residual = np.exp(log_p)
        residual[np.arange(len(y)), y] -= 1
        residual *= w[:, None]
        gradient = np.r_[factor * np.sum(residual * logits), residual.sum(axis=0)]
        return theta @ theta / 2 - w @ log_p[np.arange(len(y)), y], theta + gradient

    bounds = [(-8, 4)] + [(None, None)] * logits.shape[1]
    theta = optimize.minimize(loss, np.zeros(len(bounds)), jac=True, bounds=bounds).x
    return float(np.exp(theta[0])), theta[1:]


def fit_temperature(
    logits: Array, y: Array, shares: Array, weight: Array | None = None
) -> tuple[float, float]:
    """Return the ``a`` and ``b`` that make ``a * logits + b * log(shares)`` likeliest.

    ``logits`` are held out, and of shape (n_rows, n_classes). The second term mends a method that
    ignores the class proportions. A weak prior keeps ``a`` near 1 and ``b`` near 0.
    """
    w, priors = np.ones(len(y)) if weight is None else weight / weight.mean(), np.log(shares)

    def loss(theta: Array) -> tuple[float, Array]:
        scaled, rows = np.exp(theta[0]) * logits, np.arange(len(y))
        log_p = log_softmax(scaled + theta[1] * priors, axis=1)
        residual = w[:, None] * np.exp(log_p)
        residual[rows, y] -= w
        gradient = np.array([np.sum(residual * scaled), residual.sum(axis=0) @ priors])
        return 2 * theta @ theta - w @ log_p[rows, y], gradient + 4 * theta

    theta = optimize.minimize(loss, np.zeros(2), jac=True, bounds=[(-2, 1.5), (-2, 2)]).x
    return float(np.exp(theta[0])), float(theta[1])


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

"""Linear discriminant analysis: Gaussian classes that share one covariance."""

import numpy as np

from .._core.typing import Array


def class_moments(Z: Array, memberships: Array) -> tuple[Array, Array]:
    """Return each class's mean, and the covariance within the classes.

    ``memberships`` has shape (n_rows, n_classes), and holds each row's weight in each class.
    """
    totals = memberships.sum(axis=0)
    means = memberships.T @ Z / totals.clip(1e-9)[:, None]
    scatter = (Z.T * memberships.sum(axis=1)) @ Z - (means.T * totals) @ means
    return means, scatter / totals.sum()


def linear_discriminant(means: Array, within: Array, shares: Array) -> tuple[Array, Array]:
    """Return the slopes and intercepts with which ``Z @ slopes + intercepts`` are the logits."""
    slopes = np.linalg.solve(within, means.T)
    intercepts = np.log(shares + 1e-12) - np.sum(means * slopes.T, axis=1) / 2
    return slopes, intercepts

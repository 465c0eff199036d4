"""Dirichlet distributions for the model of the shift: a test of sameness, and intervals."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import betainc, expit, gammaln

from .._core.saving import Saved
from .._core.typing import Array


def _log_evidence(counts: Array) -> float:
    """Return the log evidence of these counts of rows, under Jeffreys' prior on the cells'
    probabilities.
    """
    size = len(counts) / 2
    each = gammaln(counts + 0.5) - gammaln(0.5)
    return each.sum() + gammaln(size) - gammaln(size + counts.sum())


def _nearest(logits: Array) -> tuple[Array, Array]:
    """Return each row's best class, and its lead over the second."""
    return logits.argmax(axis=1), np.ptp(np.sort(logits, axis=1)[:, -2:], axis=1)


@dataclass(frozen=True)
class Tally(Saved):
    """Counts of the source's rows by their nearest class, and by whether they are clearly in it."""

    slopes: Array
    intercepts: Array
    #: The median lead of the nearest class.
    lead: float
    counts: Array

    @classmethod
    def fit(cls, scores: Array, means: Array, within: Array, weight: Array) -> Self:
        """Count the source's rows.

        ``scores`` are held out, so that they are like those of new rows from the source.
        """
        slopes = np.linalg.solve(within, means.T)
        intercepts = -np.sum(means * slopes.T, axis=1) / 2
        best, leads = _nearest(scores @ slopes + intercepts)
        lead = float(np.median(leads))
        counts = np.bincount(2 * best + (leads > lead), weight, 2 * len(means))
        return cls(slopes, intercepts, lead, counts)

    def probability_alike(self, scores: Array) -> float:
        """Return the probability, from even odds, that these rows fill the cells as the source's
        do.
        """
        best, leads = _nearest(scores @ self.slopes + self.intercepts)
        ours = self.counts
        theirs = np.bincount(2 * best + (leads > self.lead), minlength=len(ours))
        return expit(_log_evidence(ours + theirs) - _log_evidence(ours) - _log_evidence(theirs))


@dataclass(frozen=True)
class DirichletMixture(Saved):
    """A distribution of class proportions. Each row of ``concentrations`` is one Dirichlet."""

    weights: Array
    concentrations: Array

    def quantiles(self, levels: Sequence[float]) -> Array:
        """Return these quantiles of each class's proportion, to a thousandth."""
        grid, own = np.linspace(0, 1, 1001), self.concentrations
        rest = own.sum(axis=1, keepdims=True) - own
        below = np.tensordot(self.weights, betainc(own[..., None], rest[..., None], grid), 1)
        return np.array([grid[np.abs(below - level).argmin(axis=1)] for level in levels])

"""The estimate of the class proportions, as a blend of four simple ones, and its likely error.

Each of them is wrong in its own way. The source's proportions ignore the target. A plain model's
counts and mean probabilities follow any drift. The mixture allows for drift, and overlooks a rare
class that has grown. ``python -m benchmarks proportions`` fits the coefficients.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import softmax

from .._core.typing import Array
from .label_shift import likeliest_shares, share_gap, shares_of

#: What each feature adds to the logits of the source's, the counts, the mean and the mixture's.
BLEND: Mapping[str, tuple[float, ...]] = {
    "constant": (-0.89, -1.18, 0.86, 1.22),
    "margin": (-0.7, 1.9, 1.55, -2.75),
    "one over the classes": (-0.24, -4.0, 3.83, 0.41),
    "counts from the source": (-0.21, 0.02, -0.47, 0.66),
    "counts from the mixture": (-0.03, -2.04, -1.31, 3.38),
    "unchanged": (-0.22, -0.93, 2.0, -0.85),
    "contraction": (-0.74, 4.07, -2.1, -1.22),
    "separation": (-0.39, 1.41, 0.37, -1.39),
    "confidence of the mixture": (-0.77, -0.89, 1.29, 0.37),
    "spread": (-0.78, -0.22, -2.86, 3.86),
    "spread by separation": (-0.35, 2.05, -2.56, 0.86),
    "unchanged by separation": (-0.07, -1.03, -0.62, 1.72),
}
MIXTURE_ALONE: Mapping[str, tuple[float, ...]] = {"constant": (-np.inf, -np.inf, -np.inf, 0.0)}
#: What each feature adds to the logarithm of the 90% interval's reach, on the scale of ``angles``.
REACH: Mapping[str, float] = {
    "constant": 0.64,
    "margin": -0.86,
    "one over the classes": 0.68,
    "counts from the source": 0.32,
    "counts from the mixture": 0.21,
    "unchanged": -0.26,
    "domains differ": 0.0,
    "contraction": -1.54,
    "separation": 0.05,
    "confidence of the mixture": 0.32,
    "spread": 0.36,
    "spread by separation": -1.69,
    "unchanged by separation": 0.75,
    "log classes": 0.12,
    "log disagreement": 0.37,
}

#: Under a drift of this variance, the likeliest proportions have half of the say. They lower the
#: error under label shift alone from 8.6 points to 6.3.
_SMALL_DRIFT = 0.025
#: How fast the favoured side takes over as the plain model and the mixture part.
_SHARPNESS = 12


def angles(shares: Array) -> Array:
    """Return the arcsine of the root, on which scale a proportion's error is alike at any size."""
    return np.arcsin(np.sqrt(shares.clip(0, 1)))


@dataclass(frozen=True)
class Candidates:
    """The four estimates for one target, with what says how far to trust each."""

    #: The source's proportions, the plain model's counts, its mean probabilities, and the
    #: mixture's.
    shares: Array
    features: dict[str, float]
    #: The plain model's maximum-likelihood estimate, which is right if nothing else has changed.
    likeliest: Array
    #: The variance of the drift that the features show.
    drift: float

    @classmethod
    def of(
        cls,
        source_shares: Array,
        P: Array,
        mixture_shares: Array,
        of_mixture: dict[str, float],
        drift: float,
    ) -> Self:
        """Gather the estimates. ``P`` holds a plain model's probabilities for the target."""
        counts = shares_of(P.argmax(axis=1), P.shape[1])
        mean = P.mean(axis=0)
        features = {
            "constant": 1.0,
            "margin": float(np.ptp(np.sort(P, axis=1)[:, -2:], axis=1).mean()),
            "one over the classes": 1 / P.shape[1],
            "counts from the source": share_gap(counts, source_shares),
            "counts from the mixture": share_gap(counts, mixture_shares),
        }
        return cls(
            shares=np.array([source_shares, counts, mean, mixture_shares]),
            features=features | of_mixture,
            likeliest=likeliest_shares(np.log(P + 1e-12), source_shares),
            drift=drift,
        )

    def weights(self, blend: Mapping[str, tuple[float, ...]]) -> Array:
        """Return each estimate's part in the blend. The domains must be seen to differ."""
        weights = softmax(sum(self.features[name] * np.array(row) for name, row in blend.items()))
        # The middle between two explanations that contradict each other is surely wrong.
        is_plain = np.array([False, True, True, False])
        of_side = np.where(is_plain, weights[is_plain].sum(), weights[~is_plain].sum())
        weights *= of_side ** (_SHARPNESS * self.features["counts from the mixture"])
        return weights / weights.sum()

    def estimate(self, weights: Array) -> Array:
        """Return the blend, which gives way to the likeliest proportions as the drift vanishes.

        Counts and means lean towards the source's proportions, however many rows there are.
        """
        undrifted = 0.5 ** ((self.drift / _SMALL_DRIFT) ** 2)
        return undrifted * self.likeliest + (1 - undrifted) * weights @ self.shares

    def error_features(self, estimate: Array) -> dict[str, Array]:
        """Return what says how wrong the estimate may be, with a value for each class."""
        gaps = angles(self.shares) - angles(estimate)
        features = {name: np.full(len(estimate), value) for name, value in self.features.items()}
        return features | {
            "log classes": np.full(len(estimate), np.log(len(estimate))),
            "log disagreement": np.log(np.sqrt(np.mean(gaps**2, axis=0)) + 0.02),
        }

    def reach(self, estimate: Array, coefficients: Mapping[str, float]) -> Array:
        """Return how far each class's 90% interval reaches either way, in ``angles``."""
        features = self.error_features(estimate)
        return np.exp(sum(features[name] * value for name, value in coefficients.items()))


def intervals(shares: Array, reach: Array, confidence: float) -> Array:
    """Return each class's lower and upper end, for errors that follow Laplace's distribution."""
    reach = reach * np.log1p(-confidence) / np.log(0.1)
    ends = np.c_[angles(shares) - reach, angles(shares) + reach]
    return np.sin(ends.clip(0, np.pi / 2)) ** 2

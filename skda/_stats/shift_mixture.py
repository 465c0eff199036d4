"""The target's class scores as a mixture of the source's classes, each of which may have moved.

A row of class ``c`` is ``N(a m_c + d + e_c, S)``: ``m_c`` is the source's class mean, ``a`` a
contraction, ``d`` an offset of the whole domain, and ``e_c`` a move of the class's own. The class
proportions have a Dirichlet prior. Scores have variance 1 in the source. ``docs/shift-model.md``
derives the updates.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from .._core.typing import Array
from .discriminant import linear_discriminant

#: The prior variances of ``e_c`` and of ``a``.
_MOVE = 0.03
_CONTRACTION = 0.1
#: A prior on a variance is worth so many observations.
_PRIOR_DEGREES_OF_FREEDOM = 5
_LEAST_STEPS = 2
_STEPS = 20
_SETTLED = 1e-3


class MixtureFit(NamedTuple):
    #: A lower bound on the log evidence.
    evidence: float
    #: The rows' class probabilities, ``softmax(Z @ slopes + intercepts)``.
    P: Array
    slopes: Array
    intercepts: Array

    @property
    def shares(self) -> Array:
        """The mean probability of each class."""
        return self.P.mean(axis=0)


def _divergence(ratio: float) -> float:
    """Return twice the Kullback-Leibler divergence between Gaussians whose variances have this
    ratio.
    """
    return ratio - 1 - np.log(ratio)


def _normalized(logits: Array) -> tuple[Array, Array]:
    """Turn logits of shape (n_classes, n_rows) into probabilities, in place.

    Also return the logarithm of each row's sum of exponentials.
    """
    largest = logits.max(axis=0)
    logits -= largest
    P = np.exp(logits, out=logits)
    totals = P.sum(axis=0)
    P /= totals
    return P, largest + np.log(totals)


@dataclass
class ShiftMixture:
    #: The source's class means, and its covariance within them.
    means: Array
    within: Array
    #: The target's rows.
    Z: Array
    #: The prior variance of ``d``.
    drift: float
    #: The sampling variance of the gap between the domains' means, for rows of variance 1.
    noise: float
    #: How many rows the shape of ``Z`` is worth.
    n_rows: float

    def __post_init__(self) -> None:
        # With each score's values side by side, NumPy's reductions over the rows are much faster.
        self.Z = np.asfortranarray(self.Z)
        self.mean = self.Z.mean(axis=0)
        self.variances = self.Z.var(axis=0)

    @property
    def contraction(self) -> float:
        """The prior mean of ``a``."""
        return 1 / (1 + self.drift**0.5)

    def start(self, shares: Array, align: bool = True) -> Array:
        """Return the source model's class probabilities for the target's rows, after giving those
        the mean and spread that ``shares`` imply.
        """
        M = self.means
        slopes, intercepts = linear_discriminant(M, self.within, shares)
        if align:
            spread = np.trace(self.within) + shares @ np.sum((M - shares @ M) ** 2, axis=1)
            factor = np.sqrt(spread / (self.variances.sum() + 1e-12))
            intercepts += (shares @ M - factor * self.mean) @ slopes
            slopes *= factor
        return _normalized(slopes.T @ self.Z.T + intercepts[:, None])[0].T

    def given_mean(self, shares: Array, concentration: float) -> tuple[Array, float]:
        """Return the Dirichlet distribution about ``shares`` once the target's mean is seen, and
        the log evidence of that mean.

        The mean is linear in the proportions, so this is a Gaussian update, matched by moments.
        """
        M = self.means - shares @ self.means
        gap = self.mean - shares @ self.means
        prior_size = concentration * len(shares)
        # This times ``diag(shares) - outer(shares, shares)`` is the covariance of the proportions.
        dispersion = 1 / (prior_size + 1) + 1 / len(self.Z)
        signal = dispersion * (M.T * shares) @ M
        noise = self.drift * np.eye(len(gap)) + self.noise * self.within
        inverse = np.linalg.inv(signal + noise)
        variance_left = (np.trace(signal @ inverse @ noise) + 1e-12) / (np.trace(signal) + 1e-12)
        posterior_size = prior_size + (1 / variance_left - 1) / dispersion
        mean = shares * (1 + dispersion * M @ inverse @ gap).clip(0)
        mean = (mean / mean.sum()).clip(shares * prior_size / posterior_size)
        evidence = (np.linalg.slogdet(inverse)[1] - gap @ inverse @ gap) / 2
        return posterior_size * mean / mean.sum(), evidence

    def fit(
        self,
        shares: Array,
        concentration: float,
        P: Array,
        steps: int = _STEPS,
    ) -> MixtureFit:
        """Run variational EM from the class probabilities ``P``.

        The prior on the proportions is worth ``concentration`` rows of each class.
        """
        prior, evidence = self.given_mean(shares, concentration)
        C, K = self.means.shape
        N = self.n_rows
        # In this function each row of the target is a column.
        Z = self.Z.T
        P = np.ascontiguousarray(P.T)
        row_weight = N / len(self.Z)
        nu = _PRIOR_DEGREES_OF_FREEDOM * K
        nu_e = _PRIOR_DEGREES_OF_FREEDOM * 4
        a0 = self.contraction
        var_d = self.drift
        var_e = 0.1
        scatter = row_weight * (Z @ Z.T)
        counts = row_weight * P.sum(axis=1) + 1e-9
        sums = row_weight * (P @ self.Z)
        S = (scatter - (sums.T / counts) @ sums + C * self.within) / (N + C)
        for step in range(1, steps + 1):
            # On the axes of S, the posterior of d and of each e_c is a product over the axes.
            s, V = np.linalg.eigh(S)
            s = np.maximum(s, 1e-6)  # Rows may be tied.
            seen = sums @ V / counts[:, None]
            M = self.means @ V
            precision = 1 / (var_e + s / counts[:, None])
            post_d = 1 / (1 / var_d + precision.sum(axis=0))
            gain = var_e * precision
            weighted_M = precision * M
            u = (precision * seen).sum(axis=0)
            v = weighted_M.sum(axis=0)
            a = np.vdot(weighted_M, seen) - post_d @ (u * v) + a0 / _CONTRACTION
            a = max(0.1, a / (np.vdot(weighted_M, M) - post_d @ (v * v) + 1 / _CONTRACTION))
            d = post_d * (u - a * v)
            e = gain * (seen - a * M - d)
            centers = a * M + d + e
            post_e = var_e * (1 - gain)
            post = post_e + (1 - gain) ** 2 * post_d
            size_d = d @ d + post_d.sum()
            size_e = (e * e + post_e + gain**2 * post_d).sum()

            log_shares = np.log((prior + counts) / (prior.sum() + N))
            inverse = (V / s) @ V.T
            scale = K / np.vdot(inverse, self.within)
            slopes = V @ (centers / s).T
            intercepts = log_shares - (centers**2 + post) @ (0.5 / s)
            before = P
            P, log_totals = _normalized(slopes.T @ Z + intercepts[:, None])
            has_settled = step > _LEAST_STEPS and np.abs(P - before).sum() < _SETTLED * len(self.Z)
            if has_settled or step == steps:
                break

            var_d = size_d + _PRIOR_DEGREES_OF_FREEDOM * self.drift
            var_d /= K + _PRIOR_DEGREES_OF_FREEDOM
            var_e = (size_e + nu_e * _MOVE) / (C * K + nu_e)
            counts = row_weight * P.sum(axis=1) + 1e-9
            sums = row_weight * (P @ self.Z)
            centers = centers @ V.T
            cross = sums.T @ centers
            S = scatter - cross - cross.T + (centers.T * counts) @ centers
            S = (S + (V * (counts @ post)) @ V.T + nu * scale * self.within) / (N + nu)

        # The cost is twice the divergences from the priors, plus the likelihood's terms that P
        # lacks.
        cost = size_d / var_d - K - np.log(post_d / var_d).sum() + (a - a0) ** 2 / _CONTRACTION
        cost += size_e / var_e - C * K - np.log(1 - gain).sum() + 2 * counts @ log_shares
        cost += _PRIOR_DEGREES_OF_FREEDOM * _divergence(self.drift / var_d)
        cost += nu_e * _divergence(_MOVE / var_e)
        cost += np.vdot(inverse, scatter) + N * np.log(s).sum() + nu * np.log(s / scale).sum()
        cost -= 2 * np.sum(gammaln(prior + counts) - gammaln(prior))
        evidence += gammaln(prior.sum()) - gammaln(prior.sum() + N) - cost / 2
        return MixtureFit(evidence + row_weight * log_totals.sum(), P.T, slopes, intercepts)

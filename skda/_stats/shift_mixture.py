"""The target's class scores as a mixture of the source's classes, each of which may have moved.

A row of class ``c`` is ``N(a m_c + d + e_c, S)``: ``m_c`` is the source's class mean, ``a`` a
contraction, ``d`` an offset of the whole domain, and ``e_c`` a move of the class's own. The class
proportions have a Dirichlet prior. Scores have variance 1 in the source. ``docs/shift-model.md``
derives the updates.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln, logsumexp, softmax

from .._core.typing import Array

#: The prior variances of ``e_c`` and of ``a``.
_MOVE, _CONTRACTION = 0.03, 0.1
#: A prior on a variance is worth so many observations.
_PRIOR_DEGREES_OF_FREEDOM = 5
_LEAST_STEPS, _STEPS, _SETTLED = 2, 20, 1e-3


class MixtureFit(NamedTuple):
    #: A lower bound on the log evidence.
    evidence: float
    #: The rows' class probabilities, ``softmax(Z @ slopes + intercepts)``.
    P: Array
    slopes: Array
    intercepts: Array


def _divergence(ratio: float) -> float:
    """Return twice the Kullback-Leibler divergence between Gaussians whose variances have this
    ratio.
    """
    return ratio - 1 - np.log(ratio)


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

    @property
    def contraction(self) -> float:
        """The prior mean of ``a``."""
        return 1 / (1 + self.drift**0.5)

    def start(self, shares: Array, align: bool = True) -> Array:
        """Return the source model's class probabilities for the target's rows, after giving those
        the mean and spread that ``shares`` imply.
        """
        Z, M = self.Z, self.means
        if align:
            spread = np.trace(self.within) + shares @ np.sum((M - shares @ M) ** 2, axis=1)
            Z = (Z - Z.mean(axis=0)) * np.sqrt(spread / (Z.var(axis=0).sum() + 1e-12)) + shares @ M
        slopes = np.linalg.solve(self.within, M.T)
        return softmax(Z @ slopes - np.sum(M * slopes.T, axis=1) / 2 + np.log(shares), axis=1)

    def given_mean(self, shares: Array, concentration: float) -> tuple[Array, float]:
        """Return the Dirichlet distribution about ``shares`` once the target's mean is seen, and
        the log evidence of that mean.

        The mean is linear in the proportions, so this is a Gaussian update, matched by moments.
        """
        M, size = self.means - shares @ self.means, concentration * len(shares)
        part, gap = 1 / (size + 1) + 1 / len(self.Z), self.Z.mean(axis=0) - shares @ self.means
        signal = part * (M.T * shares) @ M
        noise = self.drift * np.eye(len(gap)) + self.noise * self.within
        inverse = np.linalg.inv(signal + noise)
        left = (np.trace(signal @ inverse @ noise) + 1e-12) / (np.trace(signal) + 1e-12)
        after, mean = size + (1 / left - 1) / part, shares * (1 + part * M @ inverse @ gap).clip(0)
        mean = (mean / mean.sum()).clip(shares * size / after)
        return after * mean / mean.sum(), (np.linalg.slogdet(inverse)[1] - gap @ inverse @ gap) / 2

    def fit(
        self,
        shares: Array,
        concentration: float,
        P: Array,
        steps: int = _STEPS,
        logit_offsets: Array | float = 0.0,
    ) -> MixtureFit:
        """Run variational EM from the class probabilities ``P``.

        The prior on the proportions is worth ``concentration`` rows of each class.

        ``logit_offsets`` is added to the rows' logits.
        """
        (prior, evidence), Z, (C, K) = (
            self.given_mean(shares, concentration),
            self.Z,
            self.means.shape,
        )
        N, var_d, var_e = self.n_rows, self.drift, 0.1
        part, a0, nu, nu_e = (
            N / len(Z),
            self.contraction,
            _PRIOR_DEGREES_OF_FREEDOM * K,
            _PRIOR_DEGREES_OF_FREEDOM * 4,
        )
        scatter, counts, sums = part * Z.T @ Z, part * P.sum(axis=0) + 1e-9, part * P.T @ Z
        S = (scatter - (sums.T / counts) @ sums + C * self.within) / (N + C)
        for step in range(1, steps + 1):
            # On the axes of S, the posterior of d and of each e_c is a product over the axes.
            s, V = np.linalg.eigh(S)
            s = s.clip(1e-6)  # Rows may be tied.
            seen, M = sums @ V / counts[:, None], self.means @ V
            precision = 1 / (var_e + s / counts[:, None])
            post_d, gain = 1 / (1 / var_d + precision.sum(axis=0)), var_e * precision
            u, v = np.sum(precision * seen, axis=0), np.sum(precision * M, axis=0)
            a = np.sum(precision * M * seen) - post_d @ (u * v) + a0 / _CONTRACTION
            a = max(0.1, a / (np.sum(precision * M * M) - post_d @ (v * v) + 1 / _CONTRACTION))
            d = post_d * (u - a * v)
            e, post_e = gain * (seen - a * M - d), var_e * (1 - gain)
            centers, post = a * M + d + e, post_e + (1 - gain) ** 2 * post_d
            size_d, size_e = np.sum(d * d + post_d), np.sum(e * e + post_e + gain**2 * post_d)

            log_shares, inverse = np.log((prior + counts) / (prior.sum() + N)), (V / s) @ V.T
            slopes, intercepts = V @ (centers / s).T, log_shares - (centers**2 + post) @ (0.5 / s)
            logits, scale = (
                Z @ slopes + intercepts + logit_offsets,
                K / np.sum(inverse * self.within),
            )
            before, P = P, softmax(logits, axis=1)
            if step == steps or (
                step > _LEAST_STEPS and np.abs(P - before).sum() < _SETTLED * len(Z)
            ):
                break

            var_d = (size_d + _PRIOR_DEGREES_OF_FREEDOM * self.drift) / (
                K + _PRIOR_DEGREES_OF_FREEDOM
            )
            var_e = (size_e + nu_e * _MOVE) / (C * K + nu_e)
            counts, sums, centers = part * P.sum(axis=0) + 1e-9, part * P.T @ Z, centers @ V.T
            S = scatter - sums.T @ centers - centers.T @ sums + (centers.T * counts) @ centers
            S = (S + (V * (counts @ post)) @ V.T + nu * scale * self.within) / (N + nu)

        # The cost is twice the divergences from the priors, plus the likelihood's terms that P
        # lacks.
        cost = size_d / var_d - K - np.log(post_d / var_d).sum() + (a - a0) ** 2 / _CONTRACTION
        cost += size_e / var_e - C * K - np.log(1 - gain).sum() + 2 * counts @ log_shares
        cost += _PRIOR_DEGREES_OF_FREEDOM * _divergence(self.drift / var_d) + nu_e * _divergence(
            _MOVE / var_e
        )
        cost += np.sum(inverse * scatter) + N * np.log(s).sum() + nu * np.log(s / scale).sum()
        cost -= 2 * np.sum(gammaln(prior + counts) - gammaln(prior))
        evidence += gammaln(prior.sum()) - gammaln(prior.sum() + N) - cost / 2
        return MixtureFit(evidence + part * logsumexp(logits, axis=1).sum(), P, slopes, intercepts)

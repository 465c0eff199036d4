"""A quick look at the domains by a plain model, before a network learns from its own guesses."""

from dataclasses import dataclass

import numpy as np
from scipy import optimize
from scipy.special import softmax
from sklearn.metrics.pairwise import euclidean_distances

from .._core.calibration import calibrate
from .._core.domains import Domain
from .._core.numeric.blocks import dense, draw_by_weight, sample_rows
from .._core.scaling import Standardize
from .._core.shares import shares_of
from .._core.shares_under_shift import shares_under_shift
from .._core.typing import Array, Matrix
from .._core.voices import count_voices, ramp, strengths, weight_for_voices

_MAX_ROWS, _MAX_COLUMNS = 500, 1000
#: The held-out error, as a part of a blind guess's: from classes that overlap to clusters.
_OVERLAP = (0.3, 0.15)
#: With more, matching the means costs some tables over five points.
_LEAST_BOLDNESS = 0.005
_RIDGE, _SHARPNESS = 0.3, 6.0


@dataclass(frozen=True)
class Outlook:
    #: The evidence that the classes form clusters, from 0 to 1.
    trust: float = 1.0
    #: The target's class shares, if they are known or estimated.
    shares: Array | None = None
    #: The mean probability of the predicted class that the target's rows deserve.
    confidence: float = 1.0

    @property
    def boldness(self) -> float:
        """The factor on the weights of a method's adapting terms."""
        return max(self.trust, _LEAST_BOLDNESS)


def _kernel(A: Array, B: Array) -> Array:
    """A linear and a Gaussian part, for standardised rows."""
    width = A.shape[1]
    return 1 + A @ B.T / width + np.exp(-euclidean_distances(A, B, squared=True) / width)


def _plain_probabilities(X: Array, y: Array, X_target: Array) -> tuple[Array, Array]:
    """Calibrated kernel ridge regression: for each source row left out, and for the target."""
    scaler = Standardize.pooling([X, X_target])
    A, B = (np.arcsinh(scaler.transform(rows)) for rows in (X, X_target))
    # SciPy's inverse has threads of its own, which would compete with those of the products.
    inverse = np.linalg.inv(_kernel(A, A) + _RIDGE * np.eye(len(A)))
    Y = _SHARPNESS * np.eye(y.max() + 1)[y]
    dual = inverse @ Y
    left_out = Y - dual / inverse.diagonal()[:, None]
    factor, offsets = calibrate(left_out, y)
    ours, theirs = (softmax(factor * S + offsets, axis=1) for S in (left_out, _kernel(B, A) @ dual))
    return ours, theirs


def survey(source: Domain, X_target: Matrix | None, rng: np.random.Generator) -> Outlook:
    """For vectors. Where classes overlap, no estimate of the shares is worth acting on."""
    weight = np.ones(len(source)) if source.weight is None else source.weight
    order = rng.permutation(len(source))
    drawn = order[draw_by_weight(min(len(source), _MAX_ROWS), weight[order], rng)]
    sample = source.take(np.union1d(drawn, np.unique(source.y, return_index=True)[1]))
    target = (
        sample.X if X_target is None else X_target[sample_rows(X_target.shape[0], _MAX_ROWS, rng)]
    )
    strength = strengths(sample)
    columns = np.argsort(-strength, kind="stable")[:_MAX_COLUMNS]
    X = dense(sample.X[:, columns])
    P, P_target = _plain_probabilities(X, sample.y, dense(target[:, columns]))

    guessing = 1 - np.bincount(sample.y).max() / len(sample)
    apart = ramp(np.mean(P.argmax(axis=1) != sample.y) / guessing, _OVERLAP)
    # Categories do not drift as instruments do, so their clusters are no evidence.
    is_graded = np.any((X.min(axis=0) < X) & (X.max(axis=0) > X), axis=0)
    apart *= bool(strength[columns] @ is_graded >= strength[columns].sum() / 2)
    trust = 1.0 if apart == 1 else max(apart, weight_for_voices(count_voices(source, rng)))
    if X_target is None:
        return Outlook(trust)
    shares = shares_of(source.y, P.shape[1], source.weight)
    if trust:
        clustered = shares_under_shift(source.X, source.y, X_target, rng, source.weight)
        shares += trust * (clustered - shares)
    return Outlook(trust, shares, float(P_target.max(axis=1).mean()))


def tempering(logits: Array, confidence: float) -> float:
    """The factor, at most 1, that lowers the mean top probability to ``confidence``."""

    def excess(factor: float) -> float:
        return softmax(factor * logits, axis=1).max(axis=1).mean() - confidence

    least = 0.02
    if excess(1) <= 0:
        return 1.0
    return least if excess(least) >= 0 else optimize.brentq(excess, least, 1)

"""What a few labels say about the model's mistakes on the target. No member is refitted.

The logits or values get three kinds of term, each an explanation of the shift: an offset (label
shift); a step along each direction of the meta-features (alignment was right, the linear model
was, all were too sure); and a local term (this kind of row is different here). The labels weigh
them, under priors that prefer no change. For classes, "nothing has changed" is an explanation of
its own, so that a few labels leave a good model alone.
"""

from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np
from scipy import linalg, optimize
from scipy.special import expit, log_softmax, softmax
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.utils.extmath import safe_sparse_dot

from .._core.numeric.blocks import spaced_rows
from .._core.numeric.linalg import one_blas_thread
from .._core.saving import Saved
from .._core.typing import Array, Matrix
from .._stats.calibration import fit_temperature
from ._describing import MetaFeatures
from ._reference import LinearScores

#: The offsets' prior is Student's t: proportions are mostly alike, and sometimes far apart.
_FREEDOM = 3
_MAX_LANDMARKS = 100
#: The prior deviations for classes, in log-odds: of the offsets, and if the proportions are not to
#: be learned; of the local term; of the logits' scale; and of the step towards one member.
_OFFSET_PRIORS = (0.8, 0.05)
_LOCAL_PRIOR = 1.0
_SCALE_PRIOR = 0.3
_GROUP_PRIOR = 0.25
#: The prior log-odds that anything but the model's temperature is wrong, at A-distances 0 and 2.
_CHANGE_PRIORS = (-2.5, 0.0)
#: The prior deviations for values: of the slope, of the step to alignment, and of that to a member.
_SLOPE_PRIOR = 0.1
_ALIGNMENT_PRIOR = 0.25
_MEMBER_PRIOR = 0.8
#: The inverse length of the local term for values, where the rows have a total variance of one.
_INVERSE_LENGTH = 0.8
#: Up to this many distinct rows, each is left out by itself.
MAX_FOLDS = 20
#: The scales that a regression is averaged over. Offsets and noise are multiples of the expected
#: error, and the local term is one of the noise.
_OFFSETS = (0.15, 0.7, 3.0)
_NOISES = np.geomspace(0.3, 100, 18)
_LOCALS = (0.0, 0.6, 1.5)


def _linear_kernel(A: Matrix, B: Matrix) -> Array:
    return safe_sparse_dot(A, B.T, dense_output=True).astype(np.float64)


def _gaussian_kernel(A: Array, B: Array) -> Array:
    if not A.shape[1]:
        return np.zeros((len(A), len(B)))
    return np.exp(-euclidean_distances(A, B, squared=True))


def _whitening(K: Array) -> Array:
    values, vectors = linalg.eigh(K)
    return vectors[:, values > 1e-3] / np.sqrt(values[values > 1e-3])


def _temperatures(logits: Array, y: Array, fold: Array, weight: Array) -> tuple[float, Array]:
    """Return the likeliest ``s`` in ``(1 + s) * logits``; and each row's, without its fold."""
    no_offsets = np.zeros((0, logits.shape[1]))

    def scale(weight: Array) -> float:
        return fit_temperature(logits, y, weight, no_offsets, _SCALE_PRIOR)[0] - 1

    without = np.array([scale(weight * (fold != k)) for k in range(fold.max() + 1)])
    return scale(weight), without[fold]


@dataclass(frozen=True)
class DriftCorrection(Saved):
    """Centring on labelled rows of one class, such as the healthy controls of a new site.

    Their mean scores, less those of that class in the source, are the drift. The linear model
    without that drift takes over as far as the drift is beyond chance, by Schwarz's criterion.

    Taking such labels for a random sample scores 1.3 points more on the drifted tasks of the
    benchmark of ablations, where they are of the commonest class. But it is then wrong about the
    class proportions, and gives an estimate that rests on one class.
    """

    linear: LinearScores
    drift: Array
    weight: float

    @classmethod
    def fit(cls, linear: LinearScores, scores: Array, y: Array, weight: Array) -> Self:
        n = weight.sum()
        drift = np.average(scores - linear.means[y], axis=0, weights=weight)
        evidence = n * drift @ np.linalg.solve(linear.within, drift) - len(drift) * np.log1p(n)
        return cls(linear, drift, float(expit(evidence / 2 + _CHANGE_PRIORS[0])))

    def __call__(self, rows: MetaFeatures) -> Array:
        """Return the corrected probabilities."""
        centred = self.linear.probabilities(rows.scores - self.drift)
        return self.weight * centred + (1 - self.weight) * softmax(rows.decision, axis=1)


@dataclass(frozen=True)
class LogitCorrection(Saved):
    offsets: Array
    steps: Array
    landmarks: Matrix
    local: Array

    def __call__(self, rows: MetaFeatures) -> Array:
        """Return the corrected probabilities."""
        local = _linear_kernel(rows.embedding, self.landmarks) @ self.local
        return softmax(rows.decision + self.offsets + rows.directions @ self.steps + local, axis=1)

    @classmethod
    def fit(
        cls,
        rows: MetaFeatures,
        y: Array,
        cases: Array,
        weight: Array,
        learns_shares: bool,
        distance: float | None,
    ) -> tuple[Self, Array]:
        """Return the correction, and each row's probabilities by one that lacks its case.

        It is the likeliest correction, times the probability that more than the temperature is
        wrong. That follows from how well each explanation predicts the labels that it did not see
        (Geisser and Eddy 1979), and from the A-distance to the source if that is known.
        """
        full, logits = cls._likeliest(rows, y, cases, weight, _OFFSET_PRIORS[not learns_shares])
        scale, scales = _temperatures(rows.decision, y, cases % MAX_FOLDS, weight)
        same = (1 + scales[:, None]) * rows.decision
        each = np.arange(len(y))
        gains = weight * (log_softmax(logits, axis=1) - log_softmax(same, axis=1))[each, y]
        prior = np.interp(1.0 if distance is None else distance, [0, 2], _CHANGE_PRIORS)
        trust = expit(prior + gains.sum())
        trusts = expit(prior + gains.sum() - gains)[:, None]
        steps = trust * full.steps + (1 - trust) * scale * (np.arange(len(full.steps)) == 0)
        correction = cls(trust * full.offsets, steps, full.landmarks, trust * full.local)
        return correction, softmax(trusts * logits + (1 - trusts) * same, axis=1)

    @classmethod
    def _likeliest(
        cls, rows: MetaFeatures, y: Array, cases: Array, weight: Array, offset_prior: float
    ) -> tuple[Self, Array]:
        """Return the posterior mode, and each row's logits by a fit that lacks its case.

        The fits are independent, and share one call of the optimiser for speed.
        """
        landmarks = rows.embedding[spaced_rows(len(y), _MAX_LANDMARKS)]
        whiten = _LOCAL_PRIOR * _whitening(_linear_kernel(landmarks, landmarks))
        basis = _linear_kernel(rows.embedding, landmarks) @ whiten
        fold = cases % MAX_FOLDS
        n_fits = fold.max() + 2
        _, n_classes, n_steps = rows.directions.shape
        # The last fit has every row.
        used = (weight * (np.arange(n_fits)[:, None] != fold))[..., None]
        priors = np.r_[_SCALE_PRIOR, np.full(n_steps - 1, _GROUP_PRIOR)]
        Y = np.eye(n_classes)[y]
        steps = rows.directions.reshape(-1, n_steps) * priors

        def parts(theta: Array) -> tuple[Array, Array, Array]:
            offsets, weights, local = np.split(
                theta.reshape(n_fits, -1), [n_classes, n_classes + n_steps], axis=1
            )
            return offsets, weights, local.reshape(n_fits, basis.shape[1], n_classes)

        def log_probabilities(theta: Array) -> Array:
            offsets, weights, local = parts(theta)
            change = offset_prior * offsets[:, None] + (weights @ steps.T).reshape(n_fits, *Y.shape)
            return log_softmax(rows.decision + change + basis @ local, axis=2)

        def loss(theta: Array) -> tuple[float, Array]:
            offsets, weights, local = parts(theta)
            log_p = log_probabilities(theta)
            residual = used * (np.exp(log_p) - Y)
            size = _FREEDOM + np.sum(offsets**2, axis=1, keepdims=True) / (n_classes - 1)
            penalty = (_FREEDOM + 1) * (n_classes - 1) * np.log(size / _FREEDOM).sum()
            penalty += np.sum(weights**2) + np.sum(local**2)
            gradients = [
                offset_prior * residual.sum(axis=1) + (_FREEDOM + 1) * offsets / size,
                residual.reshape(n_fits, -1) @ steps + weights,
                (basis.T @ residual + local).reshape(n_fits, -1),
            ]
            return penalty / 2 - np.sum(used * Y * log_p), np.hstack(gradients).ravel()

        start = np.zeros(n_fits * (n_classes + n_steps + basis.shape[1] * n_classes))
        # L-BFGS-B alternates between numpy's and scipy's BLAS, on tiny arrays.
        with one_blas_thread():
            theta = optimize.minimize(loss, start, jac=True, method="L-BFGS-B", tol=1e-7).x
        offsets, weights, local = (values[-1] for values in parts(theta))
        held_out = log_probabilities(theta)[fold, np.arange(len(y))]
        return cls(offset_prior * offsets, priors * weights, landmarks, whiten @ local), held_out


@dataclass(frozen=True)
class ValueCorrection(Saved):
    """Bayesian linear regression of the residuals, averaged over a grid of scales."""

    offset: float
    steps: Array
    landmarks: Array
    local: Array
    inverse_length: float

    def __call__(self, rows: MetaFeatures) -> Array:
        """Return the corrected values, as one column."""
        scale = self.inverse_length
        local = _gaussian_kernel(scale * rows.embedding, scale * self.landmarks) @ self.local
        return rows.decision + rows.directions @ self.steps + (self.offset + local)[:, None]

    @classmethod
    def fit(
        cls,
        rows: MetaFeatures,
        y: Array,
        sample: MetaFeatures,
        error: float,
        knows_mean: bool,
        weight: Array,
    ) -> tuple[Self, Array]:
        """Return the mean correction, and each row's residual under one that lacks its label.

        All but the offset are centred on the ``sample`` of the target, and so keep its mean.
        """
        landmarks = rows.embedding[spaced_rows(len(y), _MAX_LANDMARKS)]
        scale = _INVERSE_LENGTH
        of_labels, of_sample = (
            _gaussian_kernel(scale * features.embedding, scale * landmarks)
            for features in (rows, sample)
        )
        whiten = _whitening(_gaussian_kernel(scale * landmarks, scale * landmarks))
        raw = np.c_[rows.directions[:, 0], of_labels]
        middle = np.r_[sample.directions[:, 0].mean(axis=0), of_sample.mean(axis=0)]
        n_steps = rows.directions.shape[2]
        residuals = y - rows.decision[:, 0]
        priors = [_SLOPE_PRIOR, _ALIGNMENT_PRIOR]
        priors += [_MEMBER_PRIOR] * (n_steps - 2)
        scaling = linalg.block_diag(np.diag(priors), whiten)
        root = np.sqrt(weight)
        F = root[:, None] * np.c_[np.ones(len(y)), (raw - middle) @ scaling]

        fits = []
        for offset, noise, local in product([0.0] if knows_mean else _OFFSETS, _NOISES, _LOCALS):
            scales = np.r_[
                offset * error, np.ones(n_steps), np.full(whiten.shape[1], local * noise * error)
            ]
            coef, evidence, left_out, surprise = _regress(
                F * scales, root * residuals, noise * error
            )
            # A label counts for less, and is not taken to have less noise.
            evidence += (len(y) - weight.sum()) * np.log(noise * error)
            prior = -2 * np.log1p(np.log(noise) ** 2)
            fits.append((coef * scales, evidence + prior, left_out / root, surprise))
        coefs, evidences, left_outs, surprises = map(np.array, zip(*fits, strict=True))
        coef = softmax(evidences) @ coefs
        held_out = np.sum(softmax(evidences[:, None] + surprises, axis=0) * left_outs, axis=0)
        weights = scaling @ coef[1:]
        offset = float(coef[0] - middle @ weights)
        return cls(offset, weights[:n_steps], landmarks, weights[n_steps:], scale), held_out


def _regress(F: Array, y: Array, noise: float) -> tuple[Array, float, Array, Array]:
    """Fit a Bayesian linear regression whose coefficients have a prior variance of one.

    Returns their mean, the log evidence, and each row's residual and negative log density given
    the other rows.
    """
    # For a model with almost no error, the normal equations would lose the prior to rounding.
    Q, R = np.linalg.qr(np.vstack([F / noise, np.eye(F.shape[1])]))
    coef = np.linalg.solve(R, y @ Q[: len(y)] / noise)
    leverage = np.sum(Q[: len(y)] ** 2, axis=1)
    residuals = y - F @ coef
    rest = np.maximum(1 - leverage, 1e-12)
    evidence = (
        -y @ residuals / noise**2 / 2 - np.log(abs(R.diagonal())).sum() - len(y) * np.log(noise)
    )
    surprise = residuals**2 / rest / noise**2 / 2 + np.log(noise / np.sqrt(rest))
    return coef, evidence, residuals / rest, surprise

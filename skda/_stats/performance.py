"""How well predictions for the target do, from their probabilities and any labels.

The truth is taken to follow the model's own logits, with three unknown faults: the classes have
other offsets, the logits are too sharp or too flat, and the predicted class is right more or less
often than they say. Each value of the faults implies a confusion matrix. Without labels, the
spread of the metric is that of our prior on them. Labels narrow it, and as they grow the last
fault makes the estimate their own hit rate, however wrong the model is.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import optimize
from scipy.special import log_softmax, softmax

from .._core.metric import expected_score, shares_if_weighed, weighs_rare_classes
from .._core.numeric.blocks import row_blocks
from .._core.typing import Array
from .calibration import centered_logits

#: Labels are there to catch the tasks that the prior does not fit, so the interval trusts it less.
_WIDENING = 1.9
_N_DRAWS = 400
_MAX_ENTRIES = 10**5


class Predictions(NamedTuple):
    """Rows with their probabilities and predicted codes; any labels took no part in those."""

    P: Array
    predicted: Array
    y: Array | None = None
    #: What each label counts for.
    weight: Array | None = None
    #: The probabilities that the user gets, if ``P`` is a calibration of those.
    reported: Array | None = None
    #: See ``centered_logits``.
    shares: Array | None = None

    def flipped(self) -> "Predictions":
        """Return the same predictions with the two classes in the other order."""
        y = None if self.y is None else 1 - self.y.clip(0)
        reported = None if self.reported is None else self.reported[:, ::-1]
        return Predictions(self.P[:, ::-1], 1 - self.predicted, y, self.weight, reported)


@dataclass(frozen=True)
class MiscalibrationPrior:
    """The prior deviations of the faults, in log-odds."""

    offsets: float
    scale: float
    hit_rate: float
    #: The prior mean of ``hit_rate``.
    underconfidence: float = 0.0
    #: The odds that the target lacks a class which its probabilities make very rare.
    absence: float = 1.0


#: For a model that nothing has calibrated. Most are too sure, the more so on a new target.
UNCALIBRATED = MiscalibrationPrior(0.9, 0.25, 0.8, -0.5)


class Estimate(NamedTuple):
    """The middle and the ends of a 90% interval."""

    estimate: float
    low: float
    high: float


def _logits(rows: Predictions, prior: MiscalibrationPrior, faults: Array) -> Array:
    """Return the true logits under each row of ``faults``, which are in units of their prior
    deviations.
    """
    uncorrected = centered_logits(rows.P, rows.shares)
    chosen = np.eye(uncorrected.shape[1])[rows.predicted]
    scale = faults[:, :1, None]
    hit_rate = faults[:, 1:2, None]
    offsets = faults[:, None, 2:]
    return (
        uncorrected * (1 + prior.scale * scale)
        + (prior.underconfidence + prior.hit_rate * hit_rate) * chosen
        + prior.offsets * offsets
    )


def _posterior(labeled: Predictions, prior: MiscalibrationPrior) -> tuple[Array, Array]:
    """Return the mode and the precision of the faults, by Laplace's approximation."""
    uncorrected = centered_logits(labeled.P, labeled.shares)
    n_classes = uncorrected.shape[1]
    # The logits' derivatives by the first two faults; those by the offsets are a constant.
    slopes = np.stack(
        [prior.scale * uncorrected, prior.hit_rate * np.eye(n_classes)[labeled.predicted]], axis=2
    )
    Y = np.eye(n_classes)[labeled.y]
    w = np.ones((len(Y), 1)) if labeled.weight is None else labeled.weight[:, None]

    def loss(faults: Array) -> tuple[float, Array]:
        log_p = log_softmax(_logits(labeled, prior, faults[None])[0], axis=1)
        residual = w * (np.exp(log_p) - Y)
        gradient = np.r_[
            np.einsum("ic,ick->k", residual, slopes), prior.offsets * residual.sum(axis=0)
        ]
        return faults @ faults / 2 - np.sum(w * Y * log_p), faults + gradient

    mode = optimize.minimize(loss, np.zeros(2 + n_classes), jac=True, method="L-BFGS-B").x
    Q = softmax(_logits(labeled, prior, mode[None])[0], axis=1)
    weighted = Q[..., None] * slopes
    means = np.hstack([weighted.sum(axis=1), prior.offsets * Q])
    weighted *= w[..., None]
    cross = prior.offsets * weighted.sum(axis=0)
    second = np.block(
        [
            [np.einsum("ick,icl->kl", weighted, slopes), cross.T],
            [cross, np.diag(prior.offsets**2 * np.sum(w * Q, axis=0))],
        ]
    )
    return mode, np.eye(len(mode)) + second - means.T @ (w * means)


def _effective_part(metric: str, actual: Array, predicted: Array) -> Array | float:
    """Return the part of the rows that the metric rests on, from each class's part of them."""
    if not weighs_rare_classes(metric):
        return 1.0
    if metric in ("balanced_accuracy", "f1_macro", "roc_auc"):
        occurs = actual > 0
        return occurs.sum(axis=1) ** 2 / np.sum(occurs / actual.clip(1e-12), axis=1)
    return predicted[-1] if metric == "precision" else actual[:, -1]


def _present(
    shares: Array, n_target: int, prior: MiscalibrationPrior, y: Array, chance: Array
) -> Array:
    """Return which classes occur, for each draw of their ``shares``.

    ``chance`` holds uniform random numbers.

    A class may be missing, the likelier the rarer it seems, or just not among so few rows. No
    class of the labels ``y`` is, and the more labels miss a class, the likelier its absence.
    """
    n_classes = shares.shape[1]
    others = (1 - shares).clip(1e-12)
    log_odds = -2 * n_classes * shares - len(y) * np.log(others)
    odds = prior.absence * np.exp(log_odds.clip(max=30))
    present = chance < (1 - others**n_target) / (1 + odds)
    return present | np.isin(np.arange(n_classes), y) | (shares == shares.max(1, keepdims=True))


def _representatives(rows: Predictions) -> tuple[Predictions, Array]:
    """Return rows that are spread over each predicted class's confidences, and the part of all rows
    that each stands for.
    """
    n, n_classes = rows.P.shape
    limit = max(8, _MAX_ENTRIES // (_N_DRAWS * n_classes**2))
    index = []
    parts = []
    for c in np.unique(rows.predicted):
        members = np.flatnonzero(rows.predicted == c)
        size = min(len(members), limit)
        index.append(
            members[
                np.argsort(rows.P[members, c])[
                    ((np.arange(size) + 0.5) * len(members) / size).astype(int)
                ]
            ]
        )
        parts.append(np.full(size, len(members) / size / n))
    chosen = np.concatenate(index)
    reported = (rows.P if rows.reported is None else rows.reported)[chosen]
    picked = Predictions(
        rows.P[chosen], rows.predicted[chosen], reported=reported, shares=rows.shares
    )
    return picked, np.concatenate(parts)


def _draws(
    target: Predictions,
    n_target: int,
    prior: MiscalibrationPrior,
    labeled: Predictions | None,
    metric: str,
) -> Array:
    """Draw values of the metric from its posterior."""
    rng = np.random.default_rng(0)
    n_classes = target.P.shape[1]
    faults = rng.standard_normal((_N_DRAWS // 2, 3 + n_classes))
    faults = np.vstack([faults, -faults]) / faults.std(axis=0)
    luck = faults[:, 0]
    faults = faults[:, 1:]
    if labeled is not None:
        mode, precision = _posterior(labeled, prior)
        faults = mode + faults @ np.linalg.inv(np.linalg.cholesky(precision))
    rows, parts = _representatives(target)
    values = np.empty(_N_DRAWS)
    actual = np.empty((_N_DRAWS, n_classes))
    for block in row_blocks(_N_DRAWS, rows.P.size):
        Q = parts[:, None] * softmax(_logits(rows, prior, faults[block]), axis=2)
        if metric == "balanced_accuracy" and n_classes > 2:
            # It is a mean over the classes that occur, so it turns on which do.
            y = np.zeros(0, int) if labeled is None or labeled.y is None else labeled.y
            Q *= _present(Q.sum(axis=1), n_target, prior, y, rng.random(Q[:, 0].shape))[:, None]
        values[block] = expected_score(metric, Q, rows.predicted, rows.reported)
        actual[block] = Q.sum(axis=1)
    # The target's own rows are a sample too.
    effective = _effective_part(metric, actual, np.bincount(rows.predicted, parts, n_classes))
    size = np.maximum(n_target * effective, 1)
    if metric == "neg_log_loss":
        return np.minimum(values + np.sqrt(np.abs(values) / size) * luck, 0)
    return np.clip(values + np.sqrt(np.abs(values * (1 - values)) / size) * luck, 0, 1)


def estimate_performance(
    target: Predictions,
    n_target: int,
    prior: MiscalibrationPrior,
    labeled: Predictions | None = None,
    metric: str = "accuracy",
) -> Estimate:
    """Estimate the metric on a target of ``n_target`` rows, of which ``target`` is a sample."""
    target = target._replace(shares=shares_if_weighed(metric, target.P))
    labeled = None if labeled is None else labeled._replace(shares=target.shares)
    values = _draws(target, n_target, prior, labeled, metric)
    estimate = float(np.median(values))
    if labeled is not None:
        wider = replace(prior, hit_rate=_WIDENING * prior.hit_rate)
        values = _draws(target, n_target, wider, labeled, metric)
    low, high = np.quantile(values, [0.05, 0.95]).tolist()
    return Estimate(estimate, min(low, estimate), max(high, estimate))

"""A classifier's likely score by any metric, from the fitted estimate and any labels."""

from typing import Any

import numpy as np
from scipy import optimize
from scipy.special import expit, logit, softmax

from .._core.typing import Array
from .._stats.calibration import centered_logits
from .._stats.held_out import HeldOut
from .._stats.label_shift import shares_of
from .._stats.performance import (
    UNCALIBRATED,
    Estimate,
    MiscalibrationPrior,
    Predictions,
    estimate_performance,
)
from ._base import Batch

NO_ESTIMATE = Estimate(np.nan, np.nan, np.nan)
#: So many labels halve the weight of the estimate that was made without them.
_HALVING_LABELS = 25
#: Labels are there to catch what unlabelled rows cannot show. So beside them the deviations of the
#: classes' offsets and of the hit rate are at least these, in log-odds.
_LEAST_OFFSETS, _LEAST_HIT_RATE = 0.5, 0.4
#: A class vanishes if it is predicted under this part as often as expected, on so many rows.
_VANISHED, _MISSED = 0.25, 5


def _logits(P: Array, sample: Array) -> Array:
    """Return logits whose floor follows the class proportions of the batch's ``sample``."""
    return centered_logits(P, sample.mean(axis=0)[: P.shape[1]] + 1 / len(sample))


def _prior(batch: Batch, P: Array, left: float, has_labels: bool) -> MiscalibrationPrior:
    """Return the faults of the probabilities ``P`` under which the fitted estimate holds."""
    logits, rows, best = _logits(P, P), np.arange(len(P)), P.argmax(axis=1)
    claimed = logit(softmax(logits, axis=1)[rows, best].clip(1e-9, 1 - 1e-9))

    def offset_for(accuracy: float) -> float:
        goal = np.clip(accuracy, 0.01, 1 - 0.5 / batch.n_rows)
        return optimize.brentq(lambda t: expit(claimed + t).mean() - goal, -40, 40)

    middle, low, _ = map(offset_for, batch.expected or NO_ESTIMATE)
    offsets = 0.15 + 0.4 * np.sqrt(batch.distance)
    hit_rate = (middle - low) / 1.645
    if has_labels:
        offsets, hit_rate = (
            max(offsets, _LEAST_OFFSETS) * left,
            max(hit_rate * left, _LEAST_HIT_RATE),
        )
    is_free = batch.known is None
    return MiscalibrationPrior(
        offsets if is_free else 0.15, 0.1, hit_rate, middle * left, is_free * min(1, batch.distance)
    )


def estimate_score(
    metric: str,
    target: Predictions,
    labeled: Predictions | None,
    batch: Batch,
    held: HeldOut | None,
    unknown: tuple[float, bool],
    positive: int,
) -> Estimate:
    """Return the estimate of ``metric`` for the batch, of which ``target`` is a sample.

    ``unknown`` is the part of the batch that is unfamiliar, and whether such rows are rejected.
    """
    if labeled is None and batch.expected is None:
        return NO_ESTIMATE
    n_labels, foreign, (unfamiliar, rejects) = 0.0, 0.0, unknown
    if labeled is not None and labeled.y is not None and labeled.weight is not None:
        n_labels, weight = labeled.weight.sum(), labeled.weight * (labeled.y >= 0)
        foreign, labeled = 1 - weight.sum() / n_labels, labeled._replace(weight=weight)
    # The part of the predictions that a correction, a threshold or costs have changed.
    changed = np.mean(target.predicted != batch.P.argmax(axis=1))
    is_corrected = not np.array_equal(target.P, batch.P)
    if labeled is None and metric == "accuracy" and not changed:
        found = np.array(batch.expected)
    else:
        prior, n_rows = UNCALIBRATED, batch.n_rows
        # A correction recalibrates as it learns, so what was expected without it fades.
        left = 1 / (1 + n_labels / _HALVING_LABELS) if is_corrected else 1.0

        def calibrated(rows: Predictions, part: float = left) -> Predictions:
            if held is None or rows.P.shape[1] != len(held.predicted):
                return rows
            logits = held.factor**part * _logits(rows.P, target.P) + part * held.offsets
            return rows._replace(P=softmax(logits, axis=1))

        if batch.expected is not None:
            before = calibrated(Predictions(batch.P, target.predicted), 1.0).P
            prior = _prior(batch, before, left, labeled is not None)
        if held is not None and labeled is None and metric != "accuracy":
            n_rows = round(1 / (1 / n_rows + 1 / held.n_rows))
        parts = [rows and calibrated(rows) for rows in (target, labeled)]
        parts = [rows and rows.flipped() for rows in parts] if positive == 0 else parts
        found = np.array(estimate_performance(parts[0], n_rows, prior, parts[1], metric))  # type: ignore[arg-type]
        if labeled is None and metric == "accuracy" and is_corrected:
            # Labels that are no random sample changed the model, and nothing says for the better.
            found[1] = min(found[1], (batch.expected or NO_ESTIMATE)[1])
            found[2] = min(1.0, found[2] + changed)
    if found[0] < 0:
        return Estimate(*found.tolist())
    # Unfamiliar rows may be all of new classes, or none of them. Labels show which.
    unfamiliar *= (batch.distance > 0) / (1 + n_labels * unfamiliar)
    found *= 1 - unfamiliar * (1 if rejects else np.array([0.25, 1, 0]))
    found += unfamiliar * rejects * np.array([0.5, 0, 1])
    # Each prediction that rests on a doubtful column may be wrong, until labels show otherwise.
    found[1] *= 1 - batch.sensitivity / (1 + n_labels)
    margin = 1.645 * np.sqrt(foreign * (1 - foreign) / max(n_labels, 1))
    return Estimate(*(found * (1 - foreign + margin * np.array([0, -1, 1]))).clip(0, 1).tolist())


def vanished(classes: Array, target: Predictions) -> list[tuple[Any, float, float]]:
    """Return each class that is hardly predicted, with its predicted and its expected part."""
    expected, predicted = target.P.mean(axis=0), shares_of(target.predicted, len(classes))
    gone = (predicted < _VANISHED * expected) & (expected * len(target.P) >= _MISSED)
    return list(zip(*(part[gone].tolist() for part in (classes, predicted, expected)), strict=True))

"""A classifier's likely score by any metric, from the fitted estimate and any labels."""

from typing import Any, NamedTuple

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
from ._batch import Batch

NO_ESTIMATE = Estimate(np.nan, np.nan, np.nan)
#: So many labels halve the weight of the estimate that was made without them.
_HALVING_LABELS = 25
#: Labels are there to catch what unlabelled rows cannot show. So beside them the deviations of the
#: classes' offsets and of the hit rate are at least these, in log-odds.
_LEAST_OFFSETS = 0.5
_LEAST_HIT_RATE = 0.4
#: A class vanishes if it is predicted under this part as often as expected, on so many rows.
_VANISHED = 0.25
_MISSED = 5
_NORMAL_95 = 1.645


class Evidence(NamedTuple):
    """All that a score is estimated from."""

    #: The predictions for the batch's sample, and held-out ones for any labelled rows.
    target: Predictions
    labeled: Predictions | None
    batch: Batch
    held: HeldOut | None
    #: The part of the batch that is unfamiliar, and whether such rows are rejected.
    unfamiliar: float
    rejects: bool
    #: The code of the class that a metric of two classes is about.
    positive: int


def _logits(P: Array, sample: Array) -> Array:
    """Return logits whose floor follows the class proportions of the batch's ``sample``."""
    return centered_logits(P, sample.mean(axis=0)[: P.shape[1]] + 1 / len(sample))


def _prior(batch: Batch, P: Array, remaining: float, has_labels: bool) -> MiscalibrationPrior:
    """Return the faults of the probabilities ``P`` under which the fitted estimate holds.

    ``remaining`` is the part of those faults that a correction has left.
    """
    top = softmax(_logits(P, P), axis=1)[np.arange(len(P)), P.argmax(axis=1)]
    claimed = logit(top.clip(1e-9, 1 - 1e-9))

    def offset_for(accuracy: float) -> float:
        goal = np.clip(accuracy, 0.01, 1 - 0.5 / batch.n_rows)
        return optimize.brentq(lambda offset: expit(claimed + offset).mean() - goal, -40, 40)

    middle, low, _ = map(offset_for, batch.expected or NO_ESTIMATE)
    offsets = 0.15 + 0.4 * np.sqrt(batch.distance)
    hit_rate = (middle - low) / _NORMAL_95
    if has_labels:
        offsets = max(offsets, _LEAST_OFFSETS) * remaining
        hit_rate = max(hit_rate * remaining, _LEAST_HIT_RATE)
    if batch.known is not None:
        return MiscalibrationPrior(0.15, 0.1, hit_rate, middle * remaining, 0)
    return MiscalibrationPrior(offsets, 0.1, hit_rate, middle * remaining, min(1, batch.distance))


def _among_known_classes(metric: str, evidence: Evidence, n_labels: float) -> Array:
    """Return the estimate and the ends of its interval, for rows of the model's own classes."""
    target = evidence.target
    labeled = evidence.labeled
    batch = evidence.batch
    held = evidence.held
    # This part of the predictions has been changed by a correction, a threshold or costs.
    changed = np.mean(target.predicted != batch.P.argmax(axis=1))
    if labeled is None and metric == "accuracy" and not changed:
        return np.array(batch.expected)

    def calibrated(rows: Predictions, strength: float) -> Predictions:
        if held is None or rows.P.shape[1] != len(held.predicted):
            return rows
        logits = held.factor**strength * _logits(rows.P, target.P) + strength * held.offsets
        return rows._replace(P=softmax(logits, axis=1))

    # A correction recalibrates as it learns, so what was expected without it fades.
    is_corrected = not np.array_equal(target.P, batch.P)
    remaining = 1 / (1 + n_labels / _HALVING_LABELS) if is_corrected else 1.0
    prior = UNCALIBRATED
    if batch.expected is not None:
        uncorrected = calibrated(Predictions(batch.P, target.predicted), 1.0)
        prior = _prior(batch, uncorrected.P, remaining, labeled is not None)
    n_rows = batch.n_rows
    if held is not None and labeled is None and metric != "accuracy":
        n_rows = round(1 / (1 / n_rows + 1 / held.n_rows))

    def prepared(rows: Predictions) -> Predictions:
        rows = calibrated(rows, remaining)
        return rows.flipped() if evidence.positive == 0 else rows

    judged = None if labeled is None else prepared(labeled)
    estimate, low, high = estimate_performance(prepared(target), n_rows, prior, judged, metric)
    if labeled is None and metric == "accuracy" and is_corrected:
        # Labels that are no random sample changed the model, and nothing says for the better.
        low = min(low, (batch.expected or NO_ESTIMATE)[1])
        high = min(1.0, high + changed)
    return np.array([estimate, low, high])


def estimate_score(metric: str, evidence: Evidence) -> Estimate:
    """Return the estimate of ``metric`` for the batch."""
    batch = evidence.batch
    labeled: Any = evidence.labeled
    if labeled is None and batch.expected is None:
        return NO_ESTIMATE
    n_labels = 0.0
    unlearnable = 0.0
    if labeled is not None:
        # Labels of a class that the model may not learn have the code -1, and are counted apart.
        n_labels = labeled.weight.sum()
        weight = labeled.weight * (labeled.y >= 0)
        unlearnable = 1 - weight.sum() / n_labels
        evidence = evidence._replace(labeled=labeled._replace(weight=weight))
    scores = _among_known_classes(metric, evidence, n_labels)
    if scores[0] < 0:  # The log loss has no bound that the rest could use.
        return Estimate(*scores.tolist())

    # Unfamiliar rows may be all of new classes, or none of them. Labels show which.
    unfamiliar = evidence.unfamiliar * (batch.distance > 0) / (1 + n_labels * evidence.unfamiliar)
    # These are their hit rates at the estimate, and at the two ends of its interval.
    hit_rates = np.array([0.5, 0, 1]) if evidence.rejects else scores * [0.75, 0, 1]
    scores = (1 - unfamiliar) * scores + unfamiliar * hit_rates
    # Each prediction that rests on a doubtful column may be wrong, until labels show otherwise.
    scores[1] *= 1 - batch.sensitivity / (1 + n_labels)
    margin = _NORMAL_95 * np.sqrt(unlearnable * (1 - unlearnable) / max(n_labels, 1))
    scores *= 1 - unlearnable + margin * np.array([0, -1, 1])
    return Estimate(*scores.clip(0, 1).tolist())


def vanished(classes: Array, target: Predictions) -> list[tuple[Any, float, float]]:
    """Return each class that is hardly predicted, with its predicted and its expected part."""
    expected = target.P.mean(axis=0)
    predicted = shares_of(target.predicted, len(classes))
    is_gone = (predicted < _VANISHED * expected) & (expected * len(target.P) >= _MISSED)
    columns = (values[is_gone].tolist() for values in (classes, predicted, expected))
    return list(zip(*columns, strict=True))

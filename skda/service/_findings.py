"""The fields of the report that labels change. These functions only read the service."""

from typing import Any

import numpy as np
from scipy import stats
from scipy.special import softmax

from .._core.metric import weighs_rare_classes
from .._core.typing import Array
from .._stats.label_shift import shares_of
from ._labels import Labels
from ._scores import Evidence, estimate_score, vanished
from ._strata import Strata

#: Beside labels, which are there to overrule it, the estimate of the log RMSE has this deviation.
_LOOSE = 0.5
#: The interval of the log RMSE reaches so many deviations either way.
STUDENT_95 = float(stats.t.ppf(0.95, 8))
#: With so many labels, half of the strata's weights is applied.
_HALF_WEIGHTED = 25


def findings(service: Any) -> dict[str, Any]:
    of_task = _of_regressor if service.decider is None else _of_classifier
    return service.labels.findings() | of_task(service)


def strata_of(service: Any) -> Strata | None:
    """Return the strata in which labels are drawn, if the metric gives weight to rare classes.

    They follow from the probabilities before any label, and so are the same in each draw.
    """
    if service.decider is None or not weighs_rare_classes(service.decider.metric):
        return None
    return Strata.of(softmax(service.batch.sample.decision, axis=1))


def sampling_weights(service: Any, labels: Labels | None, power: float = 1.0) -> Array:
    """Return weights for labels of this batch that undo a draw which favoured rare classes."""
    if labels is None:
        return np.ones(0)
    if (strata := strata_of(service)) is None:
        return np.ones(len(labels.y))
    weights = strata.weights(softmax(labels.features.decision, axis=1)) ** power
    return weights / weights.mean()


def _of_classifier(service: Any) -> dict[str, Any]:
    batch = service.batch
    decider = service.decider
    seen = service.labels
    reference = service.reference
    P = service.sample_probabilities()

    # Uneven weights are fair but noisy, and while labels are few the noise is the worse.
    power = seen.count / (seen.count + _HALF_WEIGHTED)
    weights = seen.weights_to_judge(sampling_weights(service, seen.current, power))
    labeled = None
    if weights.any():
        labeled = decider.predictions(service.held_out, seen.all.scored_y, weights)
    evidence = Evidence(
        target=decider.predictions(P),
        labeled=labeled,
        batch=batch,
        held=reference and reference.held_out,
        unfamiliar=service.novelty.unfamiliar_share(),
        rejects=decider.rejects,
        positive=decider.positive,
    )
    accuracy = estimate_score("accuracy", evidence)
    score = accuracy if decider.metric == "accuracy" else estimate_score(decider.metric, evidence)

    def by_class(shares: Any) -> Array:
        shares = np.broadcast_to(shares, P.shape[1]) if np.isscalar(shares) else shares
        return np.pad(shares, (0, P.shape[1] - len(shares)))[decider.order]

    given = batch.known if service.novelty.new_classes is None else None
    predicted_shares = shares_of(P.argmax(axis=1), P.shape[1])
    source_shares = reference.summary_of_y if reference else service.report.source_shares
    is_untouched = decider.keeps_operating_point and service.correction is None and given is None
    changed = float(np.mean(evidence.target.predicted != batch.unadapted))
    return {
        "classes": decider.classes,
        "source_shares": by_class(source_shares),
        "target_shares": by_class(predicted_shares if given is None else given),
        "unadapted_shares": by_class(shares_of(batch.unadapted, batch.P.shape[1])),
        "shares_given": given is not None,
        "changed": 0.0 if is_untouched else changed,
        "estimated_accuracy": accuracy.estimate,
        "metric": decider.metric,
        "pos_label": decider.pos_label,
        "_interval": (accuracy.low, accuracy.high),
        "_score": tuple(score),
        "_vanished": vanished(decider.task.classes, evidence.target),
    }


def source_rmse(service: Any) -> float:
    held = service.reference and service.reference.held_out
    return np.nan if held is None else held.score


def log_rmse(service: Any) -> tuple[float, ...]:
    """Return the logarithm of the error on the target, and the ends of its interval."""
    expected = service.batch.expected
    if service.held_out is None:
        return expected or (np.nan, np.nan, np.nan)
    squares = service.held_out**2 + 1e-18
    weights = service.labels.weights_to_judge()
    n_labels = weights.sum()
    mean_square = np.average(squares, weights=weights)
    # A few residuals understate their own tails, so ten of a usual kind join them.
    tails = (weights @ (squares / mean_square - 1) ** 2 + 10 * 4) / (n_labels + 10)
    middle = np.log(service.describer.unit) + np.log(mean_square) / 2
    precision = 4 * n_labels / tails
    if expected is not None:
        middle = np.average([middle, expected[0]], weights=[precision, _LOOSE**-2])
        precision += _LOOSE**-2
    reach = min(precision**-0.5, 2.0) * STUDENT_95
    return middle, middle - reach, middle + reach


def _of_regressor(service: Any) -> dict[str, Any]:
    sample = service.batch.sample
    values = sample.decision if service.correction is None else service.correction(sample)
    estimate, low, high = np.exp(log_rmse(service)).tolist()
    # The other reading of a doubtful column may be the right one, until labels show otherwise.
    high = float(np.hypot(high, service.batch.sensitivity / (1 + service.labels.count)))
    return {
        "target_mean": float(service.describer.outputs_of(values.mean())),
        "estimated_rmse": estimate,
        "rmse_interval": (low, high),
    }

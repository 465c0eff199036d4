"""The measures of a classifier that a user may ask for, and the best decisions for each."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn import metrics

from .params import one_of
from .saving import Saved
from .typing import Array, Data

#: scikit-learn's name of each, and how a report spells it.
METRICS = {
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced accuracy",
    "f1": "F1",
    "f1_macro": "macro F1",
    "precision": "precision",
    "recall": "recall",
    "average_precision": "average precision",
    "roc_auc": "ROC AUC",
    "neg_log_loss": "negative log loss",
}
METRIC = one_of(*METRICS)
#: These judge the probabilities, and not the predicted classes.
OF_PROBABILITIES = ("average_precision", "roc_auc", "neg_log_loss")
#: Recall alone is best if every row is positive, and precision if only the surest is. So their
#: decisions are those of the F-measure that leans their way.
_BETAS = {"f1": 1.0, "recall": 2.0, "precision": 0.5}
F_MEASURES = (*_BETAS, "f1_macro")
OF_A_POSITIVE_CLASS = (*_BETAS, "average_precision")
_N_STEPS = 15


def check_metric(metric: Any, n_classes: int | None) -> None:
    """Raise an error if the metric does not suit the task.

    ``n_classes`` is None for a regressor.
    """
    METRIC.check("metric", metric)
    if n_classes is None and metric != "accuracy":
        raise ValueError(f"metric={metric!r} is for classifiers; regressors are judged by RMSE.")
    if n_classes not in (None, 2) and metric in (*OF_A_POSITIVE_CLASS, "roc_auc"):
        raise ValueError(
            f'metric={metric!r} needs two classes, and there are {n_classes}. Use "f1_macro" or '
            '"balanced_accuracy".'
        )


def weighs_rare_classes(metric: str) -> bool:
    return metric not in ("accuracy", "neg_log_loss")


def shares_if_weighed(metric: str, P: Array) -> Array | None:
    """Return the mean probabilities if the metric gives weight to rare classes,
    and otherwise None.
    """
    return P.mean(axis=0) + 1 / len(P) if weighs_rare_classes(metric) else None


def positive_label(metric: str, classes: Array, shares: Array, pos_label: Any) -> Any:
    """Return the class that a metric of two classes is about, or None for any other metric.

    Unless ``pos_label`` names it, it is 1 or True among labels 0 and 1, -1 and 1, or booleans.
    Among any others it is the class with the smaller of the ``shares``.
    """
    labels = classes.tolist()
    if pos_label is not None and pos_label not in labels:
        raise ValueError(f"pos_label must be one of the classes {labels[:10]}; got {pos_label!r}.")
    if metric not in OF_A_POSITIVE_CLASS:
        return None
    if pos_label is not None:
        return labels[labels.index(pos_label)]
    return labels[-1] if labels in ([0, 1], [-1, 1]) or shares[-1] <= shares[0] else labels[0]


def scorer_for(metric: str, classes: Array, pos_label: Any) -> Any:
    """Return scikit-learn's scorer, for rows that need not have all of these ``classes``."""
    if metric in _BETAS:
        function = getattr(metrics, f"{metric}_score")
        return metrics.make_scorer(function, pos_label=pos_label, zero_division=0)
    if metric == "average_precision":
        methods = "decision_function", "predict_proba"
        function = metrics.average_precision_score
        return metrics.make_scorer(function, response_method=methods, pos_label=pos_label)
    if metric == "neg_log_loss":
        return metrics.make_scorer(
            metrics.log_loss,
            response_method="predict_proba",
            greater_is_better=False,
            labels=classes,
        )
    return metrics.get_scorer(metric)


def _ratio(a: Array, b: Array) -> Array:
    return a / np.maximum(b, 1e-12)


def _ranking_score(metric: str, Q: Array, risk: Array) -> Array:
    places = np.unique(-risk, return_inverse=True)[1]
    order = np.argsort(places, kind="stable")
    starts = np.r_[0, np.cumsum(np.bincount(places))[:-1]]
    negative, positive = np.add.reduceat(Q[..., order, :], starts, axis=-2).T
    true_positives = np.cumsum(positive, axis=0)
    seen = np.cumsum(positive + negative, axis=0)
    if metric == "roc_auc":
        return _ratio(
            np.sum(negative * (true_positives - positive / 2), 0),
            true_positives[-1] * negative.sum(0),
        )
    return _ratio(np.sum(positive * _ratio(true_positives, seen), axis=0), true_positives[-1])


def expected_score(metric: str, Q: Array, predicted: Array, P: Data = None) -> Array:
    """Return the expected metric, where ``Q[..., i, c]`` is the part of all rows that is like row i
    and of class c.

    ``predicted`` are the rows' codes, with -1 for no class, and ``P`` is their probabilities.
    """
    if metric == "neg_log_loss":
        return np.sum(Q * np.log(P.clip(1e-15)), axis=(-2, -1))
    if metric in OF_PROBABILITIES:
        return _ranking_score(metric, Q, P[:, -1])
    chosen = predicted[:, None] == np.arange(Q.shape[-1])
    hits = np.sum(Q * chosen, axis=-2)
    actual = Q.sum(axis=-2)
    claimed = Q.sum(axis=-1) @ chosen
    if metric == "accuracy":
        return hits.sum(axis=-1)
    # As in scikit-learn, a mean is over the classes that occur.
    if metric == "balanced_accuracy":
        return _ratio(hits, actual).sum(axis=-1) / np.sum(actual > 0, axis=-1)
    f1 = _ratio(2 * hits, actual + claimed)
    if metric == "f1_macro":
        return f1.sum(axis=-1) / np.sum(actual + claimed > 0, axis=-1)
    each = {"f1": f1, "recall": _ratio(hits, actual), "precision": _ratio(hits, claimed)}
    return each[metric][..., -1]


@dataclass(frozen=True)
class Decision(Saved):
    """Predicts the class with the highest ``weights * P - thresholds``."""

    weights: Array | float = 1.0
    thresholds: Array | float = 0.0

    def __call__(self, P: Array) -> Array:
        return (self.weights * P - self.thresholds).argmax(axis=1)


def _f_measures(P: Array, decision: Decision, beta: float) -> tuple[Array, Array]:
    """Return each class's expected F-measure, and its denominator."""
    chosen = np.eye(P.shape[1])[decision(P)]
    sizes = beta**2 * P.mean(axis=0) + chosen.mean(axis=0)
    return _ratio((1 + beta**2) * np.mean(P * chosen, axis=0), sizes), sizes


def best_decision(metric: str, P: Array, shares: Array, positive: int = 1) -> Decision:
    """Return the best rule for the metric, on a target with probabilities ``P`` and class
    proportions ``shares``.

    Each rule is the metric's gradient by the confusion matrix (Koyejo et al. 2014).
    """
    if metric == "balanced_accuracy":
        return Decision(np.where(shares > 0, 1 / shares.clip(1e-12), 0))
    if metric in _BETAS:
        beta = _BETAS[metric]
        decision = Decision(np.eye(2)[positive])
        for _ in range(_N_STEPS):
            threshold = _f_measures(P, decision, beta)[0][positive] / (1 + beta**2)
            decision = Decision(decision.weights, threshold * np.eye(2)[positive])
        return decision
    if metric != "f1_macro":
        return Decision()
    tried = [Decision()]
    scores, sizes = _f_measures(P, Decision(), 1)
    for _ in range(_N_STEPS):
        tried.append(Decision(2 / sizes.clip(1e-12), scores / sizes.clip(1e-12)))
        scores, sizes = np.mean([(scores, sizes), _f_measures(P, tried[-1], 1)], axis=0)
    return max(tried, key=lambda decision: _f_measures(P, decision, 1)[0].mean())


def decisions_for_f_measures(P: Array) -> dict[tuple[str, int], Decision]:
    """Return the best rule on these rows for each F-measure and code of the positive class."""
    metrics = F_MEASURES if P.shape[1] == 2 else ["f1_macro"]
    return {
        (metric, positive): best_decision(metric, P, P.mean(axis=0), positive)
        for metric in metrics
        for positive in ((1,) if metric == "f1_macro" else (0, 1))
    }


def measure(
    metric: str,
    classes: Array,
    y: Array,
    predicted: Array,
    P: Data = None,
    weight: Data = None,
    pos_label: Any = None,
) -> float:
    """Return the metric for true labels ``y``, which may include other classes than ``classes``.

    The columns of ``P`` follow ``classes``.
    """
    if pos_label is not None and pos_label == classes[0]:
        classes = classes[::-1]
        P = None if P is None else P[:, ::-1]
    every = np.r_[np.setdiff1d(y, classes), classes]
    Y = (y[:, None] == every) * (np.ones(len(y)) if weight is None else weight)[:, None]
    P = None if P is None else np.pad(P, ((0, 0), (len(every) - len(classes), 0)))
    return float(expected_score(metric, Y / Y.sum(), codes_among(every, predicted), P))


def codes_among(classes: Array, predicted: Array) -> Array:
    """Return each label's position in ``classes``, or -1 if it is none of them."""
    matches = np.ravel(predicted)[:, None] == classes
    return np.where(matches.any(axis=1), matches.argmax(axis=1), -1)

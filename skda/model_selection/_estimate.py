"""An estimate, with an interval, of how any classifier does on the target."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn.base import clone
from sklearn.utils import Bunch
from sklearn.utils.validation import check_is_fitted

from .._core.calibration import calibrate, centered_logits
from .._core.cross_validation import folds, near_duplicates
from .._core.domains import Domain, sample_domain
from .._core.estimators import class_probabilities, clone_unchecked
from .._core.metric import METRIC, check_metric, shares_if_weighed
from .._core.numeric.blocks import sample_rows
from .._core.performance import UNCALIBRATED, MiscalibrationPrior, Predictions, estimate_performance
from .._core.routing import fit_any
from .._core.task import Classification, encode_known_labels, predicts_numbers
from .._core.typing import Array, Data
from .._core.validation import check_like_source, indexable, n_rows, naming, take, warn
from ..base import as_source
from ._candidates import as_vectors

_MAX_ROWS, _MAX_REFITTED_ROWS = 10_000, 3000
#: With two classes the usual fault is a change of shares; with more, misplaced confidence.
_TWO_CLASSES, _MORE_CLASSES = (
    MiscalibrationPrior(0.65, 0.15, 0.4),
    MiscalibrationPrior(0.4, 0.15, 0.8),
)


def _cross_validated(fitted: Any, rows: Domain, classes: Array, X_target: Data) -> Any:
    """Held-out probabilities by copies of the model, and those rows' positions."""
    rng, P, tested = np.random.default_rng(0), [], []
    groups = near_duplicates(as_vectors(fitted, replace(rows, y=classes[rows.y]))[0])
    for train, test in folds(rows.y, 3, rng, groups):
        copy = clone_unchecked(fitted)
        fit_any(copy, take(rows.X, train), classes[rows.y[train]], X_target)
        P.append(class_probabilities(as_source(copy), take(rows.X, test), classes))
        tested.append(test)
    return np.concatenate(P), np.concatenate(tested)


def _calibration(
    fitted: Any, X: Data, y: Data, X_target: Data, shares: Array | None
) -> tuple[float, Array]:
    """On the given rows, unless the model is right about them so often that it must know them."""
    classes = np.asarray(fitted.classes_)
    with naming("X"):
        logits = centered_logits(class_probabilities(as_source(fitted), X, classes), shares)
    codes = encode_known_labels(y, "y", n_rows(X), "X", classes)
    hits = logits.argmax(axis=1) == codes
    # No model is too sure of its own training rows. Some cannot be refitted, such as frozen ones.
    too_sure = softmax(logits, axis=1).max(axis=1).mean() > hits.mean() + 1 / len(hits) ** 0.5
    if too_sure or len(np.unique(codes)) < len(classes) or hasattr(clone(fitted), "classes_"):
        return calibrate(logits, codes)
    whole = Domain(indexable(X), codes)
    rows = sample_domain(whole, _MAX_REFITTED_ROWS, np.random.default_rng(0), codes)
    try:
        held_out, tested = _cross_validated(fitted, rows, classes, X_target)
    except ValueError:  # The rows are too few for this model, so they were not all that it had.
        return calibrate(logits, codes)
    lead = 1.0 * hits[rows.rows][tested] - (held_out.argmax(axis=1) == rows.y[tested])
    if lead.mean() <= 3 * lead.std() / len(lead) ** 0.5:
        return calibrate(logits, codes)
    warn(
        "fitted is right about X more often than copies that were cross-validated on it, as if it "
        "had been fitted on these rows. So those copies calibrate it."
    )
    return calibrate(centered_logits(held_out, shares), rows.y[tested])


def estimate_accuracy(
    fitted: Any,
    X: Data = None,
    y: Data = None,
    X_target: Data = None,
    *,
    metric: str = "accuracy",
    X_target_labeled: Data = None,
    y_target_labeled: Data = None,
) -> Bunch:
    """Estimate a fitted classifier's accuracy or other metric on the target, with a 90% interval.

    Its probabilities are calibrated on any source rows, and then say how often it is right on
    the target. Without labels the interval is a heuristic, which assumes that the shift spoils
    that calibration about as much as on our benchmarks. Labels of random target rows correct the
    estimate, and the more there are, the less it assumes.

    Parameters
    ----------
    fitted : classifier
        Any fitted classifier, pipeline or search. It is left as it is.
    X, y : array-like, default=None
        Labelled source rows, best those that it was not fitted on. Where that is in doubt, three
        copies are fitted on up to 3,000 of them, to see. ``sklearn.frozen.FrozenEstimator`` spares
        that. With target labels, they may be left out.
    X_target : array-like, default=None
        The target's rows. With target labels, they may be left out too.
    metric : str, default="accuracy"
        As in ``AutoAdaptClassifier``. The model's predictions are judged as they are.
    X_target_labeled, y_target_labeled : array-like, default=None
        Random target rows with their labels, **which it has not learned from**. For labels that
        ``AutoAdaptClassifier`` has learned from, read its ``report_``.

    Returns
    -------
    result : Bunch
        ``estimate``, ``low`` and ``high``.

    See Also
    --------
    skda.model_selection.make_target_scorer : Scores a search for the target.
    skda.ensemble.AdaptationReport : The classifier's report.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> from skda.datasets import make_shift
    >>> Xs, ys, Xt, yt = make_shift(strength=0.5, random_state=0)
    >>> model = LogisticRegression().fit(Xs[::2], ys[::2])
    >>> result = estimate_accuracy(model, Xs[1::2], ys[1::2], Xt)
    >>> bool(result.low < model.score(Xt, yt) < result.high)
    True
    """
    METRIC.check("metric", metric)
    check_is_fitted(fitted)
    if predicts_numbers(fitted) or not hasattr(fitted, "classes_"):
        raise TypeError(
            f"fitted must be a classifier; got {type(fitted).__name__}. For numbers, see the "
            "report_ of skda.adapt."
        )
    classes = np.asarray(fitted.classes_)
    check_metric(metric, len(classes))
    if (X is None) != (y is None):
        raise ValueError("X and y must be given together.")
    if (X_target_labeled is None) != (y_target_labeled is None):
        raise ValueError("X_target_labeled and y_target_labeled must be given together.")
    if X_target_labeled is None and (X is None or X_target is None):
        raise ValueError("Pass X, y and X_target; or X_target_labeled and y_target_labeled.")

    def judge(given: Data, name: str, limit: int | None = None) -> Predictions:
        check_like_source(given if X is None else X, given, name)
        with naming(name):
            if limit is not None and n_rows(given) > limit:
                given = take(
                    indexable(given), sample_rows(n_rows(given), limit, np.random.default_rng(0))
                )
            P = class_probabilities(fitted, given, classes)
            predicted = Classification(classes).encode(np.asarray(fitted.predict(given)), "predict")
        return Predictions(P, predicted, reported=P)

    def calibrated(rows: Predictions) -> Predictions:
        return rows._replace(P=softmax(factor * centered_logits(rows.P, shares) + offsets, axis=1))

    labeled = None
    if X_target_labeled is not None:
        labeled = judge(X_target_labeled, "X_target_labeled")
        codes = encode_known_labels(
            y_target_labeled, "y_target_labeled", len(labeled.P), "X_target_labeled", classes
        )
        labeled = labeled._replace(y=codes)
    rows = X_target_labeled if X_target is None else X_target
    target = judge(rows, "X_target", _MAX_ROWS)
    shares = shares_if_weighed(metric, target.P)
    factor, offsets, prior = 1.0, np.zeros(1), UNCALIBRATED
    if X is not None:
        factor, offsets = _calibration(fitted, X, y, rows, shares)
        prior = _TWO_CLASSES if len(classes) == 2 else _MORE_CLASSES
    labeled = None if labeled is None else calibrated(labeled)
    found = estimate_performance(calibrated(target), n_rows(rows), prior, labeled, metric)
    return Bunch(**found._asdict())

"""An estimate, with an interval, of how any classifier does on the target."""

from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn.utils import Bunch

from .._core.calibration import calibrate, centered_logits
from .._core.estimators import class_probabilities
from .._core.metric import METRICS
from .._core.numeric.blocks import sample_rows
from .._core.params import one_of
from .._core.performance import MiscalibrationPrior, Predictions, estimate_performance
from .._core.task import Classification, encode_known_labels, predicts_numbers
from .._core.typing import Data
from .._core.validation import check_like_source, indexable, n_rows, naming, take
from ..base import as_source

_MAX_ROWS = 10_000
#: With two classes the usual fault is a change of shares; with more, misplaced confidence.
_TWO_CLASSES, _MORE_CLASSES = (
    MiscalibrationPrior(0.65, 0.15, 0.4),
    MiscalibrationPrior(0.4, 0.15, 0.8),
)


def estimate_accuracy(
    fitted: Any,
    X: Data,
    y: Data,
    X_target: Data,
    *,
    metric: str = "accuracy",
    X_target_labeled: Data = None,
    y_target_labeled: Data = None,
) -> Bunch:
    """Estimate a fitted classifier's accuracy on the target, with a 90% interval.

    Its probabilities are calibrated on the source rows, and then say how often it is right on
    the target. Without labels the interval is a heuristic, which assumes that the shift spoils
    that calibration about as much as on our benchmarks. Labels of random target rows correct the
    estimate, and the more there are, the less it assumes.

    Parameters
    ----------
    fitted : classifier
        Any fitted classifier, pipeline or search. It is left as it is.
    X, y : array-like
        Labelled source rows **that it was not fitted on**.
    X_target : array-like
        The target's rows.
    metric : {"accuracy", "balanced_accuracy", "precision", "recall"}, default="accuracy"
        The last two need two classes, and are those of ``fitted.classes_[1]``.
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
    one_of(*METRICS).check("metric", metric)
    on_source = as_source(fitted)
    if predicts_numbers(fitted) or not hasattr(fitted, "classes_"):
        raise TypeError(
            f"fitted must be a classifier; got {type(fitted).__name__}. For numbers, see "
            "AutoAdaptRegressor's report_."
        )
    classes = np.asarray(fitted.classes_)
    if metric in ("precision", "recall") and len(classes) != 2:
        raise ValueError(f"metric={metric!r} needs two classes; the model has {len(classes)}.")
    if (X_target_labeled is None) != (y_target_labeled is None):
        raise ValueError("X_target_labeled and y_target_labeled must be given together.")
    with naming("X"):
        logits = centered_logits(class_probabilities(on_source, X, classes))
    factor, offsets = calibrate(logits, encode_known_labels(y, "y", n_rows(X), "X", classes))

    def judge(given: Data, name: str, limit: int | None = None) -> Predictions:
        check_like_source(X, given, name)
        with naming(name):
            if limit is not None and n_rows(given) > limit:
                given = take(
                    indexable(given), sample_rows(n_rows(given), limit, np.random.default_rng(0))
                )
            own = centered_logits(class_probabilities(fitted, given, classes))
            predicted = Classification(classes).encode(np.asarray(fitted.predict(given)), "predict")
        return Predictions(softmax(factor * own + offsets, axis=1), predicted)

    target, labeled = judge(X_target, "X_target", _MAX_ROWS), None
    if X_target_labeled is not None:
        labeled = judge(X_target_labeled, "X_target_labeled")
        labeled = labeled._replace(
            y=encode_known_labels(
                y_target_labeled, "y_target_labeled", len(labeled.P), "X_target_labeled", classes
            )
        )
    prior = _TWO_CLASSES if len(classes) == 2 else _MORE_CLASSES
    return Bunch(**estimate_performance(target, n_rows(X_target), prior, labeled, metric)._asdict())

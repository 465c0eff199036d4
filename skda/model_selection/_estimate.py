"""An estimate, with an interval, of how any classifier does on the target."""

from typing import Any

import numpy as np
from sklearn.utils import Bunch
from sklearn.utils.validation import check_is_fitted

from .._core.metric import METRIC
from .._core.task import encode_known_labels, predicts_numbers
from .._core.typing import Data
from .._core.validation import check_like_source, n_rows, naming
from ..service import monitor


def estimate_accuracy(
    fitted: Any,
    X: Data = None,
    y: Data = None,
    X_target: Data = None,
    *,
    metric: str = "accuracy",
    pos_label: Any = None,
    X_target_labeled: Data = None,
    y_target_labeled: Data = None,
) -> Bunch:
    """Estimate a fitted classifier's accuracy or other metric on the target, with a 90% interval.

    It is the estimate of the report of ``skda.adapt``, for a model that is neither adapted nor
    corrected. Without labels it assumes that the shift does about as much harm as others like it
    on the wide benchmark. Labels of random target rows correct it, and the more there are, the less
    it assumes.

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
    pos_label : label, default=None
        The class that a metric such as "f1" is about, as in ``AutoAdaptClassifier``.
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
    if (X is None) != (y is None):
        raise ValueError("X and y must be given together.")
    if (X_target_labeled is None) != (y_target_labeled is None):
        raise ValueError("X_target_labeled and y_target_labeled must be given together.")
    if X_target_labeled is None and (X is None or X_target is None):
        raise ValueError("Pass X, y and X_target; or X_target_labeled and y_target_labeled.")
    rows = X_target_labeled if X_target is None else X_target
    if X_target_labeled is not None:
        check_like_source(rows, X_target_labeled, "X_target_labeled")
        n = n_rows(X_target_labeled)
        encode_known_labels(y_target_labeled, "y_target_labeled", n, "X_target_labeled", classes)
    service = monitor(fitted, rows, X, y, metric, pos_label)
    if X_target_labeled is not None:
        with naming("X_target_labeled"):
            service.update(X_target_labeled, y_target_labeled, learn=False)
    low, high = service.report_.score_interval
    return Bunch(estimate=service.report_.estimated_score, low=low, high=high)

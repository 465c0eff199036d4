"""A table of several estimators on one task."""

import time
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.model_selection import check_cv
from sklearn.utils.parallel import Parallel, delayed

from .._core.typing import Array, Data
from .._core.validation import check_like_source, indexable, n_rows, take
from ..base import as_source
from ._candidates import (
    BASELINE,
    Predicted,
    check_target_labels,
    fit_copy,
    guarded,
    task_of_all,
    with_baseline,
)
from ._record import describe
from ._scorers import target_scorer

if TYPE_CHECKING:
    import pandas as pd


def _on_fold(
    estimator: Any,
    X: Data,
    y: Array,
    X_target: Data,
    train: Array,
    test: Array,
    scorer: Any,
    task: Any,
) -> dict[str, Any]:
    fitted = fit_copy(estimator, take(X, train), y[train], X_target)
    held_out = take(X, test)
    predicted = Predicted.by(as_source(fitted), held_out, scorer.metric)
    on_source = predicted.score(task, scorer.metric, y[test], scorer.pos_label)
    return {"score": scorer(fitted, held_out, y[test]), "source": on_source}


def _on_everything(estimator: Any, X: Data, y: Array, X_target: Data, metric: Any) -> dict:
    start = time.perf_counter()
    fitted = fit_copy(estimator, X, y, X_target)
    seconds = time.perf_counter() - start
    return {
        "fit_time": seconds,
        "model": describe(fitted),
        "predicted": metric and Predicted.by(fitted, X_target, metric),
    }


def _summary(
    results: list[dict[str, Any]], y_target: Array | None, task: Any, scorer: Any
) -> dict[str, Any]:
    if failures := [result for result in results if "error" in result]:
        return failures[0]
    *folds, whole = results
    row = {key: np.mean([fold[key] for fold in folds]) for key in folds[0]}
    on_target = None
    if y_target is not None:
        on_target = whole["predicted"].score(task, scorer.metric, y_target, scorer.pos_label)
    return row | {
        "fit_time": whole["fit_time"],
        "target": on_target,
        "model": whole["model"],
        "error": "",
    }


def compare(
    estimators: Mapping[str, Any],
    X: Data,
    y: Data,
    X_target: Data,
    *,
    metric: str = "accuracy",
    pos_label: Any = None,
    y_target: Data = None,
    X_target_labeled: Data = None,
    y_target_labeled: Data = None,
    n_jobs: int | None = None,
    method: str = "committee",
    cv: Any = 3,
) -> "pd.DataFrame":
    """Rank classifiers or regressors for a target, beside a model that does not adapt.

    Parameters
    ----------
    estimators : dict of str to estimator
        Estimators or pipelines, adapting or not. Copies are fitted. A row "no adaptation" is added,
        unless you supply one of that name: whichever of a linear model, a random forest and, for
        classes, RLS does best in cross-validation on the source, behind any preprocessing that all
        candidates share and that does not adapt.
    X, y : array-like
        The labelled source.
    X_target : array-like
        The unlabelled target.
    metric : str, default="accuracy"
        As in ``AutoAdaptClassifier``. It is that of every score, and names the columns.
    pos_label : label, default=None
        The class that a metric such as "f1" is about, as in ``AutoAdaptClassifier``.
    y_target : array-like, default=None
        If given, it scores the finished predictions. No estimator or worker receives it, and it
        does not affect the order of the rows.
    X_target_labeled, y_target_labeled : array-like, default=None
        A few labelled target rows for ``score``, as in ``make_target_scorer``. No estimator learns
        from them. Leave them out of ``X_target`` if ``y_target`` is to judge the choice.
    n_jobs : int, default=None
        Parallel fits, through joblib.
    method : str, default="committee"
        As in ``make_target_scorer``. If an ``AutoAdapt`` estimator is a candidate, it is not the
        committee: a random forest is, with the model of the shift or with ridge regression.
    cv : int or splitter, default=3
        The folds of the source.

    Returns
    -------
    table : pandas.DataFrame
        One row an estimator, best ``score`` first. ``score`` and ``source_accuracy`` are means
        over the folds. ``fit_time`` (seconds) and ``target_accuracy`` (only with ``y_target``)
        are those of a fit on the whole source. ``error`` is empty unless the estimator failed.
        ``model`` names the steps that were fitted, and so the plain model that was chosen.
        Regressors have ``source_rmse`` and ``target_rmse`` in place of the accuracies.

    See Also
    --------
    skda.model_selection.compare_domains : Benchmarks estimators on labelled domains.
    skda.model_selection.make_target_scorer : Scores a search for the target.

    Examples
    --------
    >>> from skda import ARRLSClassifier
    >>> from skda.datasets import make_shift
    >>> Xs, ys, Xt, _ = make_shift(random_state=0)
    >>> list(compare({"arrls": ARRLSClassifier()}, Xs, ys, Xt).index)
    ['arrls', 'no adaptation']
    """
    import pandas as pd

    task = task_of_all(estimators)
    labeled = (X_target_labeled, y_target_labeled)
    scorer = target_scorer(
        X_target, method, labeled, metric, pool=estimators.values(), pos_label=pos_label
    )
    check_like_source(X, X_target, "X_target")
    X = indexable(X)
    X_target = indexable(X_target)
    y = task.check(y, "y", n_rows(X), "X")
    classes = getattr(task.of(y), "classes", None)
    if y_target is not None:
        y_target = check_target_labels(y_target, X_target, y, task)
    candidates = with_baseline(estimators, X, X_target)
    if objection := scorer.objection(candidates[BASELINE], y):
        raise ValueError(objection)
    scorer.pos_label = None if classes is None else scorer.positive_among(y)

    # Not cross_validate: it would slice a target that happens to be as long as the source.
    jobs: list[tuple[Any, ...]] = [
        (_on_fold, train, test, scorer, task)
        for train, test in check_cv(cv, y, classifier=classes is not None).split(y, y)
    ]
    jobs.append((_on_everything, None if y_target is None else metric))
    results = Parallel(n_jobs)(
        delayed(guarded)(job, estimator, X, y, X_target, *arguments)
        for estimator in candidates.values()
        for job, *arguments in jobs
    )
    rows = [
        _summary(results[start : start + len(jobs)], y_target, task, scorer)
        for start in range(0, len(results), len(jobs))
    ]
    scored = [] if y_target is None else ["target"]
    table = pd.DataFrame(
        rows, list(candidates), ["score", "source", "fit_time", *scored, "error", "model"]
    )
    name = task.metric if classes is None else metric
    table = table.rename(columns={side: f"{side}_{name}" for side in ("source", "target")})
    return table.sort_values("score", ascending=False, kind="stable")

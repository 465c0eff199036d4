"""A table of several estimators on one task."""

import time
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.model_selection import check_cv
from sklearn.utils.parallel import Parallel, delayed

from .._core.encoding import as_numbers, stock_prefix
from .._core.inputs import check_like_source, indexable, n_rows, take
from .._core.logistic import logistic
from .._core.routing import fit_any
from .._core.table import TableEncoder
from .._core.task import check_labels, encode_labels
from .._core.typing import Array, Data, Matrix
from ..base import as_source
from ..pipeline import make_pipeline
from ._scorers import make_target_scorer

if TYPE_CHECKING:
    import pandas as pd

_BASELINE = "no adaptation"


class _Numbers(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Whatever is left after the encoding steps, as vectors."""

    def fit(self, X: Data, y: Data = None, X_target: Data = None) -> Self:
        plain = as_numbers(X) is not None and as_numbers(X_target) is not None
        self.table_ = None if plain else TableEncoder().fit(X)
        return self

    def transform(self, X: Data) -> Matrix:
        return as_numbers(X) if self.table_ is None else self.table_.transform(X)


def _baseline(estimators: Mapping[str, Any], X: Data, X_target: Data) -> Any:
    """Logistic regression, behind a candidate's own encoding steps if the input needs them."""
    numeric = as_numbers(X) is not None and as_numbers(X_target) is not None
    encoders = [] if numeric else max(map(stock_prefix, estimators.values()), key=len, default=[])
    return make_pipeline(*encoders, _Numbers(), logistic())


def _on_fold(
    estimator: Any, X: Data, y: Array, X_target: Data, train: Array, test: Array, scorer: Any
) -> dict[str, Any]:
    fitted = fit_any(clone(estimator), take(X, train), y[train], X_target)
    held_out = take(X, test)
    accuracy = np.mean(as_source(fitted).predict(held_out) == y[test])
    return {"score": scorer(fitted, held_out, y[test]), "source_accuracy": accuracy}


def _on_everything(estimator: Any, X: Data, y: Array, X_target: Data, predict: bool) -> dict:
    start = time.perf_counter()
    fitted = fit_any(clone(estimator), X, y, X_target)
    seconds = time.perf_counter() - start
    return {"fit_time": seconds, "predicted": fitted.predict(X_target) if predict else None}


def _guarded(job: Callable[..., dict[str, Any]], *arguments: Any) -> dict[str, Any]:
    try:
        return job(*arguments)
    except Exception as error:
        return {"error": f"{type(error).__name__}: {error}"}


def _summary(results: list[dict[str, Any]], y_target: Array | None) -> dict[str, Any]:
    if failures := [result for result in results if "error" in result]:
        return failures[0]
    *folds, whole = results
    row = {key: np.mean([fold[key] for fold in folds]) for key in folds[0]}
    accuracy = None if y_target is None else np.mean(whole["predicted"] == y_target)
    return row | {"fit_time": whole["fit_time"], "target_accuracy": accuracy, "error": ""}


def compare(
    estimators: Mapping[str, Any],
    X: Data,
    y: Data,
    X_target: Data,
    *,
    y_target: Data = None,
    n_jobs: int | None = None,
    method: str = "committee",
    cv: Any = 3,
) -> "pd.DataFrame":
    """Rank classifiers for a target, beside a model that does not adapt.

    Parameters
    ----------
    estimators : dict of str to estimator
        Classifiers or pipelines, adapting or not. Copies are fitted. A row "no adaptation" is
        added, logistic regression on standardised features, unless you supply one of that name.
    X, y : array-like
        The labelled source.
    X_target : array-like
        The unlabelled target.
    y_target : array-like, default=None
        If given, it scores the finished predictions. No estimator or worker receives it, and it
        does not affect the order of the rows.
    n_jobs : int, default=None
        Parallel fits, through joblib.
    method : str, default="committee"
        As in ``make_target_scorer``.
    cv : int or splitter, default=3
        The folds of the source.

    Returns
    -------
    table : pandas.DataFrame
        One row an estimator, best ``score`` first. ``score`` and ``source_accuracy`` are means
        over the folds. ``fit_time`` (seconds) and ``target_accuracy`` (only with ``y_target``)
        are those of a fit on the whole source. ``error`` is empty unless the estimator failed.

    Examples
    --------
    >>> from skda import ARRLSClassifier
    >>> from skda.datasets import make_shift
    >>> Xs, ys, Xt, _ = make_shift(random_state=0)
    >>> list(compare({"arrls": ARRLSClassifier()}, Xs, ys, Xt).index)
    ['arrls', 'no adaptation']
    """
    import pandas as pd

    if not isinstance(estimators, Mapping):
        raise TypeError(f"estimators must be a dict of names to estimators; got {estimators!r}.")
    scorer = make_target_scorer(X_target, method)
    check_like_source(X, X_target, "X_target")
    X, X_target = indexable(X), indexable(X_target)
    classes, codes = encode_labels(y, n_rows(X))
    y = classes[codes]
    if y_target is not None:
        y_target = check_labels(y_target, "y_target", n_rows(X_target), "X_target")
        if not set(y_target.tolist()) & set(classes.tolist()):
            raise ValueError(f"y_target has none of the labels of y, {classes[:5].tolist()}.")
    candidates = {_BASELINE: _baseline(estimators, X, X_target), **estimators}

    # Not cross_validate: it would slice a target that happens to be as long as the source.
    jobs: list[tuple[Any, ...]] = [
        (_on_fold, train, test, scorer)
        for train, test in check_cv(cv, y, classifier=True).split(X, y)
    ]
    jobs.append((_on_everything, y_target is not None))
    results = Parallel(n_jobs)(
        delayed(_guarded)(job, estimator, X, y, X_target, *arguments)
        for estimator in candidates.values()
        for job, *arguments in jobs
    )
    rows = [
        _summary(results[start : start + len(jobs)], y_target)
        for start in range(0, len(results), len(jobs))
    ]
    scored = [] if y_target is None else ["target_accuracy"]
    columns = ["score", "source_accuracy", "fit_time", *scored, "error"]
    table = pd.DataFrame(rows, index=list(candidates), columns=columns)
    return table.sort_values("score", ascending=False, kind="stable")

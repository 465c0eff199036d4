"""Scorers that estimate how a model does on the target, from no target labels or a few."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from sklearn.utils.metadata_routing import MetadataRequest

from .._core.domains import Domain, check_weights
from .._core.metric import METRIC, check_metric, positive_label
from .._core.numeric.blocks import sample_rows
from .._core.params import draw_seed, integer, make_rng, one_of
from .._core.saving import Saved
from .._core.task import Classification, Regression, check_length, predicts_numbers
from .._core.typing import Array, Data
from .._core.validation import (
    check_like_source,
    from_tensor,
    indexable,
    n_rows,
    naming,
    own_copy,
    take,
)
from ._committee import Committee
from ._judges import JUDGES, Case


class Refusal:
    """Why there is no score. It ends a search at its first fit, and shows in the error.

    A search turns an exception from a scorer into NaN, and goes on to return its first candidate.
    It does not get past a result that is no number, unless that is a string.
    """

    def __init__(self, reason: str) -> None:
        self.reason = reason

    def __repr__(self) -> str:
        return self.reason

    def __float__(self) -> float:
        raise ValueError(str(self))


class TargetScorer(Saved):
    """A callable ``scorer(fitted, X, y)`` for source rows ``X, y``."""

    metric = "accuracy"
    pos_label = None

    def __init__(
        self,
        X_target: Data,
        method: str,
        seed: int,
        labeled: Domain | None,
        metric: str,
        committee: Committee,
        pos_label: Any = None,
    ) -> None:
        self.X_target = X_target
        self.method = method
        self.seed = seed
        self.labeled = labeled
        self.metric = metric
        self.committee = committee
        self.pos_label = pos_label

    def __repr__(self) -> str:
        rest = "" if self.metric == "accuracy" else f", metric={self.metric!r}"
        rest += "" if self.labeled is None else f", <{len(self.labeled.y)} labels>"
        return f"make_target_scorer(<{n_rows(self.X_target)} rows>, method={self.method!r}{rest})"

    def get_metadata_routing(self) -> MetadataRequest:
        request = MetadataRequest(owner=type(self).__name__)
        request.score.add_request(param="sample_weight", alias=True)
        return request

    def _accept_sample_weight(self) -> bool:
        """Return whether this scorer takes weights.

        scikit-learn asks that of every scorer in a dict, and offers no public way to answer.
        """
        return True

    def objection(self, estimator: Any, y: Data) -> str | None:
        """Return why this scorer cannot judge this estimator, or None if it can.

        The estimator need not be fitted.
        """
        regresses = predicts_numbers(estimator)
        if regresses and self.method == "information":
            return 'method="information" needs a classifier; use "committee" for a regressor.'
        source_y = np.asarray(from_tensor(y))
        try:
            check_metric(self.metric, None if regresses else max(2, len(np.unique(source_y))))
            if not regresses and len(np.unique(source_y)) > 1:
                self.positive_among(source_y)
            if self.labeled is None:
                return None
            labels = self._labeled_for(regresses).y
        except (TypeError, ValueError) as error:
            return str(error)
        if regresses and labels[0].size != source_y[0].size:
            return f"y_target_labeled has {labels[0].size} column(s), but y has {source_y[0].size}."
        if not regresses and not set(labels.tolist()) & set(
            classes := np.unique(source_y).tolist()
        ):
            return f"y_target_labeled has none of the labels of y, {classes[:5]}."
        return None

    def positive_among(self, y: Array) -> Any:
        """Return the class that the metric is about, for a source with these labels."""
        return positive_label(self.metric, *np.unique(y, return_counts=True), self.pos_label)

    def _labeled_for(self, regresses: bool) -> Any:
        """Return the labelled target rows, with their labels checked as classes or as values."""
        if (rows := self.labeled) is None:
            return None
        check = Regression.check if regresses else Classification.check
        return Domain(rows.X, check(rows.y, "y_target_labeled", len(rows.y), "X_target_labeled"))

    def __call__(self, estimator: Any, X: Data, y: Data, sample_weight: Data = None) -> Any:
        if objection := self.objection(estimator, y):
            return Refusal(objection)
        n = n_rows(X)
        regresses = predicts_numbers(estimator)
        labeled = self._labeled_for(regresses)
        check = Regression.check if regresses else Classification.check
        held = Domain(indexable(X), check(y, "y", n, "X"), check_weights(sample_weight, n))
        if held.weight is not None:
            held = held.take(np.flatnonzero(held.weight))
        with naming("X_target"):
            predicted = np.asarray(estimator.predict(own_copy(self.X_target)))
        case = Case(
            estimator,
            regresses,
            held,
            self.X_target,
            predicted,
            labeled,
            self.seed,
            self.committee,
            self.metric,
            None if regresses else self.positive_among(held.y),
        )
        return float(JUDGES[self.method](case))


def _check_labeled(X_target: Data, X: Data, y: Data, method: str) -> Domain | None:
    if X is None and y is None:
        return None
    if X is None or y is None:
        raise ValueError("X_target_labeled and y_target_labeled must be given together.")
    if method != "committee":
        raise ValueError(f'Only method="committee" takes labels; got method={method!r}.')
    check_like_source(X_target, X, "X_target_labeled")
    with naming("X_target_labeled"):
        X = indexable(X)
        target_width, labeled_width = (getattr(rows, "shape", (0,))[1:] for rows in (X_target, X))
        if not n_rows(X) or (
            target_width != labeled_width and hasattr(X, "shape") and hasattr(X_target, "shape")
        ):
            raise ValueError(
                f"it has {n_rows(X)} rows of shape {labeled_width}, and X_target's are "
                f"{target_width}."
            )
    with naming("y_target_labeled"):
        import pandas as pd

        y = np.atleast_1d(from_tensor(y))
        check_length(y, "labels", n_rows(X), "X_target_labeled")
        if np.any(pd.isna(y)):
            raise ValueError("it has missing values. Pass only the rows that have a label.")
    return Domain(X, y[:, 0] if y.shape[1:] == (1,) else y)


def target_scorer(
    X_target: Data,
    method: str,
    labeled: tuple[Data, Data],
    metric: str = "accuracy",
    max_rows: int = 2000,
    random_state: Any = 0,
    pool: Iterable[Any] = (),
    pos_label: Any = None,
) -> TargetScorer:
    """Build the scorer for a target. ``pool`` holds the candidates, if they are known."""
    one_of(*JUDGES).check("method", method)
    METRIC.check("metric", metric)
    if method == "information" and metric != "accuracy":
        raise ValueError(f'method="information" has no metric; got metric={metric!r}.')
    integer(2).check("max_rows", max_rows)
    rng = make_rng(random_state)
    with naming("X_target"):
        X_target = indexable(X_target)
        if n_rows(X_target) < 2:
            raise ValueError(f"a score needs at least two rows; got {n_rows(X_target)}.")
        sample = take(X_target, sample_rows(n_rows(X_target), max_rows, rng))
    known = _check_labeled(sample, *labeled, method)
    return TargetScorer(
        sample, method, draw_seed(rng), known, metric, Committee.judging(pool), pos_label
    )


def make_target_scorer(
    X_target: Data,
    method: str = "committee",
    *,
    metric: str = "accuracy",
    pos_label: Any = None,
    X_target_labeled: Data = None,
    y_target_labeled: Data = None,
    max_rows: int = 2000,
    random_state: Any = 0,
) -> Callable[[Any, Data, Data], float]:
    """Make a ``scoring`` argument that ranks models for the target, from no labels or a few.

    It works in ``GridSearchCV``, ``RandomizedSearchCV``, the halving searches and
    ``cross_validate``, for any classifier, regressor or pipeline. Higher is better. A classifier's
    scores lie between 0 and 1. A regressor's are 1 less an RMSE, in deviations of the source's
    ``y``. Scores rank models and do not estimate their accuracy. If a method cannot judge the
    estimator, the search ends at its first fit with an error that says why.

    Parameters
    ----------
    X_target : array-like of shape (n_target, ...)
        Unlabelled target rows, in the form that the estimator takes.
    method : str, default="committee"
        - "committee": agreement on the target with ``AutoAdaptClassifier(preset="fast")`` or
          ``AutoAdaptRegressor``, fitted once for each fold on the rows that the scorer is called
          with. Those need not be held out, so ``cv`` may be one split with all rows on both sides.
        - "reverse": fit a copy on the target with the predicted labels, adapt it to the
          held-out source rows, and score it there. This doubles the fits.
        - "importance": the score on held-out source rows, weighted by the density ratio.
        - "information": the mutual information between target rows and predictions. It rewards
          confidence, so it compares only classifiers whose probabilities mean the same.
        - "source": the score on held-out source rows.
    metric : str, default="accuracy"
        As in ``AutoAdaptClassifier``. "neg_log_loss" alone gives scores under 0.
    pos_label : label, default=None
        The class that a metric such as "f1" is about, as in ``AutoAdaptClassifier``.
    X_target_labeled, y_target_labeled : array-like, default=None
        Random target rows with their labels, **which the candidates do not learn from**. They
        teach the committee, and score each candidate directly as well, the more so the more there
        are. Twenty are worth more than any method without them.
    max_rows : int, default=2000
        The scorer keeps a random sample of at most this many unlabelled target rows.
    random_state : int, RandomState or None, default=0

    Returns
    -------
    scorer : callable
        A picklable ``scorer(fitted, X, y)``, where ``X, y`` are source rows. A search that is
        given ``sample_weight`` passes it on.

    See Also
    --------
    skda.model_selection.TargetGridSearchCV : Tunes for the target.
    skda.model_selection.keep_default : Keeps the default unless another is clearly better.
    skda.model_selection.compare : Ranks estimators for a target without its labels.
    skda.model_selection.estimate_accuracy : Estimates a model's accuracy on the target.

    Examples
    --------
    >>> from sklearn.model_selection import GridSearchCV
    >>> from skda import ARRLSClassifier
    >>> from skda.datasets import make_shift
    >>> Xs, ys, Xt, yt = make_shift(n_target=200, random_state=0)
    >>> scorer = make_target_scorer(Xt, X_target_labeled=Xt[:20], y_target_labeled=yt[:20])
    >>> rows = np.arange(len(Xs))
    >>> grid = {"lam": [0, 10]}
    >>> search = GridSearchCV(ARRLSClassifier(), grid, scoring=scorer, cv=[(rows, rows)])
    >>> search.fit(Xs, ys, X_target=Xt).best_params_
    {'lam': 10}
    """
    return target_scorer(
        X_target,
        method,
        (X_target_labeled, y_target_labeled),
        metric,
        max_rows,
        random_state,
        pos_label=pos_label,
    )

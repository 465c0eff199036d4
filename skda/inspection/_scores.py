"""A score against one parameter."""

from collections.abc import Sequence
from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.model_selection import GridSearchCV

from .._core.extras import as_text, make_axes
from .._core.routing import fit_any
from .._core.typing import Array, Data
from .._stats.cross_validation import best_of, fold_scores
from ..model_selection import make_target_scorer


class ParameterScoreDisplay:
    """A cross-validated score against a parameter, with its deviation over the folds.

    Parameters
    ----------
    param_name : str
    param_range : list of length n_values
    scores, deviations : ndarray of shape (n_values,)
    score_name : str, default="score"

    Attributes
    ----------
    ax_ : matplotlib Axes
    figure_ : matplotlib Figure

    See Also
    --------
    skda.inspection.SearchDisplay : Plots a search's scores.

    Examples
    --------
    >>> from skda import ARRLSClassifier
    >>> from skda.datasets import make_shift
    >>> Xs, ys, Xt, _ = make_shift(n_target=200, random_state=0)
    >>> display = ParameterScoreDisplay.from_estimator(
    ...     ARRLSClassifier(), Xs, ys, Xt, param_name="lam", param_range=[0.01, 1, 100]
    ... )
    """

    def __init__(
        self,
        *,
        param_name: str,
        param_range: Sequence[Any],
        scores: Array,
        deviations: Array,
        score_name: str = "score",
    ) -> None:
        self.param_name = param_name
        self.param_range = param_range
        self.score_name = score_name
        self.scores = scores
        self.deviations = deviations

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Data,
        y: Data,
        X_target: Data,
        *,
        param_name: str,
        param_range: Sequence[Any],
        method: str = "committee",
        cv: Any = 3,
        n_jobs: int | None = None,
        ax: Any = None,
    ) -> Self:
        """Search one parameter with ``make_target_scorer(X_target, method)``, and draw it."""
        scorer = make_target_scorer(X_target, method)
        grid = {param_name: list(param_range)}
        if objection := scorer.objection(estimator, y):  # type: ignore[attr-defined]
            raise ValueError(objection)
        search = GridSearchCV(estimator, grid, scoring=scorer, cv=cv, n_jobs=n_jobs, refit=False)
        fit_any(search, X, y, X_target)
        return cls.from_search(search, param_name, score_name=f"label-free score ({method})", ax=ax)

    @classmethod
    def from_search(
        cls,
        search: Any,
        param_name: str,
        *,
        metric: str = "score",
        score_name: str | None = None,
        ax: Any = None,
    ) -> Self:
        """Draw a fitted search. Each value shows its best setting of the other parameters.

        ``metric`` picks among the scorers of a search that has several.
        """
        results = search.cv_results_
        folds = fold_scores(results, metric)
        if f"param_{param_name}" not in results:
            searched = sorted({name for params in results["params"] for name in params})
            raise ValueError(f"param_name={param_name!r} was not searched; {searched} were.")
        means = folds.mean(axis=1)
        deviations = folds.std(axis=1)
        trials: dict[str, list[int]] = {}
        for i, params in enumerate(results["params"]):
            if param_name in params:
                trials.setdefault(repr(params[param_name]), []).append(i)
        best = [best_of(folds, np.array(indices)) for indices in trials.values()]
        return cls(
            param_name=param_name,
            param_range=[results["params"][i][param_name] for i in best],
            scores=means[best],
            deviations=deviations[best],
            score_name=score_name or metric,
        ).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw on ``ax``, or in a new figure."""
        (self.ax_,) = make_axes(ax, 1, 5.5, 3.6)
        self.figure_ = self.ax_.figure
        numeric = all(isinstance(v, Real) and not isinstance(v, bool) for v in self.param_range)
        x = np.array(self.param_range, float) if numeric else np.arange(len(self.param_range))
        order = np.argsort(x)
        scores = np.asarray(self.scores)[order]
        deviations = np.asarray(self.deviations)[order]
        self.ax_.errorbar(x[order], scores, deviations, fmt="o-" if numeric else "o", capsize=3)
        positive = x[x > 0]
        if not numeric:
            self.ax_.set_xticks(x, list(map(as_text, self.param_range)), rotation=20, ha="right")
        elif len(positive) and positive.max() >= 20 * positive.min():
            if x.min() > 0:
                self.ax_.set_xscale("log")
            else:
                self.ax_.set_xscale("symlog", linthresh=positive.min())
        self.ax_.set(xlabel=as_text(self.param_name), ylabel=as_text(self.score_name))
        return self

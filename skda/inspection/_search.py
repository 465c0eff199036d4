"""A search over two parameters, and which of its cells it can tell apart."""

from collections.abc import Sequence
from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._core.extras import as_text, make_axes, require
from .._core.params import NON_NEGATIVE
from .._core.typing import Array
from .._stats.cross_validation import MARGIN, best_of, clear_lead, fold_scores


def _distinct(values: list[Any]) -> list[Any]:
    distinct = list({repr(value): value for value in values}.values())
    return sorted(distinct) if all(isinstance(value, Real) for value in distinct) else distinct


def _label(value: Any) -> str:
    return f"{value:.3g}" if isinstance(value, float) else as_text(value)


class SearchDisplay:
    """A heat map of a search's scores against two parameters, such as ``lam`` and ``mu``.

    Each cell shows its mean, and its standard error if there were several folds. Cells that are
    clearly worse than the best are hatched, so the search cannot choose among the plain ones. The
    chosen cell has a frame.

    Parameters
    ----------
    names : pair of str
        The parameters along the horizontal and the vertical axis.
    values : pair of lists
        Their values.
    scores, errors : ndarray of shape (n_vertical, n_horizontal)
        NaN where there was no candidate, or it failed.
    worse : boolean ndarray of that shape
    chosen : (row, column), default=None

    Attributes
    ----------
    ax_ : matplotlib Axes
    figure_ : matplotlib Figure

    See Also
    --------
    skda.inspection.ParameterScoreDisplay : Plots the score against one parameter.
    skda.model_selection.keep_default : Keeps the default unless another is clearly better.

    Examples
    --------
    >>> from sklearn.model_selection import GridSearchCV
    >>> from skda import ARRLSClassifier
    >>> from skda.datasets import make_shift
    >>> from skda.model_selection import make_target_scorer
    >>> Xs, ys, Xt, _ = make_shift(n_target=200, random_state=0)
    >>> grid = {"lam": [0, 10], "gamma": [0, 1]}
    >>> search = GridSearchCV(ARRLSClassifier(), grid, scoring=make_target_scorer(Xt), cv=2)
    >>> display = SearchDisplay.from_search(search.fit(Xs, ys, X_target=Xt), "lam", "gamma")
    """

    def __init__(
        self,
        *,
        names: Sequence[str],
        values: Sequence[Sequence[Any]],
        scores: Array,
        errors: Array,
        worse: Array,
        chosen: tuple[int, int] | None = None,
    ) -> None:
        self.names = names
        self.values = values
        self.chosen = chosen
        self.scores = scores
        self.errors = errors
        self.worse = worse

    @classmethod
    def from_search(
        cls,
        search: Any,
        x: str,
        y: str,
        *,
        metric: str = "score",
        margin: float = MARGIN,
        ax: Any = None,
    ) -> Self:
        """Draw a fitted search. Each cell shows its best setting of the other parameters.

        ``metric`` and ``margin`` are as in ``skda.model_selection.keep_default``.
        """
        check_is_fitted(search, "cv_results_")
        NON_NEGATIVE.check("margin", margin)
        folds = fold_scores(search.cv_results_, metric)
        params = search.cv_results_["params"]
        drawn = {i: (p[x], p[y]) for i, p in enumerate(params) if x in p and y in p}
        if not drawn or x == y:
            searched = sorted({name for p in params for name in p})
            raise ValueError(
                f"x and y must be two of the searched parameters, {searched}; got {x, y}."
            )
        values = [_distinct([pair[k] for pair in drawn.values()]) for k in (0, 1)]
        cells: dict[tuple[int, int], list[int]] = {}
        for i, pair in drawn.items():
            column, row = (
                list(map(repr, choices)).index(repr(v))
                for choices, v in zip(values, pair, strict=True)
            )
            cells.setdefault((row, column), []).append(i)

        scores, errors = np.full((2, len(values[1]), len(values[0])), np.nan)
        worse = np.zeros(scores.shape, bool)
        best = folds[best_of(folds, np.array(list(drawn)))]
        for cell, candidates in cells.items():
            choices = folds[best_of(folds, np.array(candidates))]
            scores[cell] = choices.mean()
            worse[cell] = clear_lead(best, choices, margin)
            errors[cell] = (
                choices.std(ddof=1) / np.sqrt(len(choices)) if len(choices) > 1 else np.nan
            )
        index = getattr(search, "best_index_", None)
        chosen = next((cell for cell, candidates in cells.items() if index in candidates), None)
        return cls(
            names=(x, y), values=values, scores=scores, errors=errors, worse=worse, chosen=chosen
        ).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw on ``ax``, or in a new figure."""
        n_rows, n_columns = self.scores.shape
        (self.ax_,) = make_axes(ax, 1, 2.0 + 0.9 * n_columns, 1.4 + 0.6 * n_rows)
        self.figure_ = self.ax_.figure
        rectangle = require("matplotlib.patches", "plot").Rectangle
        image = self.ax_.imshow(self.scores, "YlGn", origin="lower", aspect="auto", alpha=0.7)
        self.figure_.colorbar(image, ax=self.ax_, label="score")
        for (row, column), score in np.ndenumerate(self.scores):
            error = self.errors[row, column]
            corner = (column - 0.5, row - 0.5)
            text = (
                "-"
                if np.isnan(score)
                else f"{score:.3f}" + ("" if np.isnan(error) else f"\n±{error:.3f}")
            )
            self.ax_.text(column, row, text, ha="center", va="center", fontsize="small")
            if self.worse[row, column]:
                self.ax_.add_patch(
                    rectangle(corner, 1, 1, fill=False, hatch="//", color="0.65", lw=0)
                )
            if (row, column) == self.chosen:
                self.ax_.add_patch(
                    rectangle(corner, 1, 1, fill=False, lw=2.5, clip_on=False, zorder=3)
                )
        self.ax_.set_xticks(range(n_columns), list(map(_label, self.values[0])))
        self.ax_.set_yticks(range(n_rows), list(map(_label, self.values[1])))
        self.ax_.set(xlabel=as_text(self.names[0]), ylabel=as_text(self.names[1]))
        self.ax_.set_title("Hatched: clearly worse. Framed: chosen.", fontsize="medium")
        return self

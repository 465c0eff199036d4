"""A rule for ``refit`` that does not chase noise."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._core.params import NON_NEGATIVE, resolved_params
from .._core.saving import Saved
from .._core.validation import warn
from .._stats.cross_validation import MARGIN, best_of, clear_lead, fold_scores


def is_same(a: Any, b: Any) -> bool:
    """Return whether two values are equal. Estimators are if their classes and parameters are."""
    if hasattr(a, "get_params") and type(a) is type(b) and not isinstance(a, type):
        other_params = b.get_params(deep=False)
        return all(
            is_same(value, other_params[name]) for name, value in a.get_params(deep=False).items()
        )
    if isinstance(a, list | tuple | np.ndarray) and isinstance(b, list | tuple | np.ndarray):
        return len(a) == len(b) and all(map(is_same, a, b))
    return a is b or (a == b) is True or (a == b) is np.True_


def is_default(params: Mapping[str, Any], default: Mapping[str, Any]) -> bool:
    return all(k in default and is_same(v, default[k]) for k, v in params.items())


@dataclass(frozen=True, eq=False)
class KeepDefault(Saved):
    default: Mapping[str, Any]
    margin: float
    metric: str

    def __repr__(self) -> str:
        return f"keep_default(margin={self.margin})"

    def __call__(self, results: Mapping[str, Any]) -> int:
        scores = fold_scores(results, self.metric)
        # A halving search lists a candidate once for each round that it survived.
        rounds = np.asarray(results.get("iter", np.zeros(len(scores))))
        best = best_of(scores, np.flatnonzero(rounds == rounds.max()))
        defaults = [
            i for i, params in enumerate(results["params"]) if is_default(params, self.default)
        ]
        if not defaults:
            warn(
                "keep_default: no candidate has the default's parameters, so the best was taken. "
                "Add the default's values to the grid."
            )
            return best
        default = defaults[-1]
        lost = rounds[default] < rounds.max() or clear_lead(
            scores[best], scores[default], self.margin
        )
        return best if lost else default


def keep_default(
    default: Any, *, margin: float = MARGIN, metric: str = "score"
) -> Callable[[Mapping[str, Any]], int]:
    """Make a ``refit`` argument that keeps the default unless another candidate is clearly better.

    The best candidate must lead by ``margin``, and, if there are several folds, by two standard
    errors of its lead over them. As with any such rule, the search then has no ``best_score_``.
    scikit-learn's halving searches ignore any callable ``refit``, and so this one too.

    Parameters
    ----------
    default : estimator or dict
        The estimator that is searched, whose own parameters are then the default; or the default's
        value of each searched parameter. It must be among the candidates, or there is a warning.
    margin : float, default=0.01
        In the scorer's units. For ``make_target_scorer`` this is about a point of accuracy.
    metric : str, default="score"
        Picks among the scorers of a search that has several.

    See Also
    --------
    skda.model_selection.make_target_scorer : Scores a search for the target.

    Examples
    --------
    >>> from sklearn.model_selection import GridSearchCV
    >>> from skda import ARRLSClassifier
    >>> from skda.datasets import make_shift
    >>> from skda.model_selection import make_target_scorer
    >>> Xs, ys, Xt, _ = make_shift(n_target=200, random_state=0)
    >>> model, grid = ARRLSClassifier(), {"lam": [9, 10, 11]}
    >>> options = {"scoring": make_target_scorer(Xt), "refit": keep_default(model), "cv": 2}
    >>> GridSearchCV(model, grid, **options).fit(Xs, ys, X_target=Xt).best_params_
    {'lam': 10}
    """
    NON_NEGATIVE.check("margin", margin)
    if not isinstance(default, Mapping):
        if isinstance(default, type) or not hasattr(default, "get_params"):
            raise TypeError(
                f"default must be an estimator or a dict of parameters; got {default!r}."
            )
        default = resolved_params(default)
    return KeepDefault(default, margin, metric)

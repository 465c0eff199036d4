"""Scorers that estimate how a model does on the target, from no target labels."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.stats import entropy
from sklearn.base import clone
from sklearn.metrics import accuracy_score
from sklearn.utils.metadata_routing import MetadataRequest

from .._core.density_ratio import density_ratio
from .._core.domains import Domain, check_weights
from .._core.encoding import numeric_rows, steps_of
from .._core.inputs import indexable, n_rows, naming, take
from .._core.numeric.blocks import sample_rows
from .._core.params import draw_seed, integer, make_rng, one_of
from .._core.predictions import soft_predictions
from .._core.routing import fit_any
from .._core.task import check_labels
from .._core.typing import Array, Data
from ..base import as_source
from ._committee import committee_probabilities

#: Below every real score, all of which lie between 0 and 1.
_COLLAPSED = -1.0


class TargetScorer:
    """A callable ``scorer(fitted, X, y)`` for held-out source rows ``X, y``."""

    def __init__(self, X_target: Data, method: str, seed: int) -> None:
        self.X_target, self.method, self.seed = X_target, method, seed

    def __repr__(self) -> str:
        return f"make_target_scorer(<{n_rows(self.X_target)} rows>, method={self.method!r})"

    def get_metadata_routing(self) -> MetadataRequest:
        request = MetadataRequest(owner=type(self).__name__)
        request.score.add_request(param="sample_weight", alias=True)
        return request

    def __call__(self, estimator: Any, X: Data, y: Data, sample_weight: Data = None) -> float:
        n = n_rows(X)
        held = Domain(indexable(X), check_labels(y, "y", n, "X"), check_weights(sample_weight, n))
        if held.weight is not None:
            held = held.take(np.flatnonzero(held.weight))
        with naming("X_target"):
            predicted = np.asarray(estimator.predict(self.X_target))
        if len(np.unique(predicted)) < 2:
            return _COLLAPSED
        return float(_METHODS[self.method](self, estimator, held, predicted))

    def _source(self, estimator: Any, held: Domain, predicted: Array) -> float:
        return accuracy_score(
            held.y, as_source(estimator).predict(held.X), sample_weight=held.weight
        )

    def _importance(self, estimator: Any, held: Domain, predicted: Array) -> float:
        rows = numeric_rows(steps_of(estimator), held.X, self.X_target)
        ratio = density_ratio(*rows, make_rng(self.seed), weight=held.weight)
        weight = ratio if held.weight is None else ratio * held.weight
        return self._source(estimator, replace(held, weight=weight), predicted)

    def _information(self, estimator: Any, held: Domain, predicted: Array) -> float:
        P = soft_predictions(estimator, self.X_target)
        return float((entropy(P.mean(axis=0)) - entropy(P, axis=1).mean()) / np.log(P.shape[1]))

    def _reverse(self, estimator: Any, held: Domain, predicted: Array) -> float:
        backward = fit_any(clone(estimator), self.X_target, predicted, held.X)
        return accuracy_score(held.y, backward.predict(held.X), sample_weight=held.weight)

    def _committee(self, estimator: Any, held: Domain, predicted: Array) -> float:
        classes, codes = np.unique(held.y, return_inverse=True)
        if len(classes) < 2:
            raise ValueError("The held-out rows have one class. Use stratified or shuffled folds.")
        source, target = numeric_rows(steps_of(estimator), held.X, self.X_target)
        P = committee_probabilities(Domain(source, codes, held.weight), target, self.seed)
        agreement = np.sum(P * (predicted[:, None] == classes)) / len(P)
        # Favouring the committee's commonest classes is an easy way to agree with it.
        counts = np.unique(predicted, return_counts=True)[1]
        spread = entropy(counts) / entropy(np.bincount(codes, held.weight))
        return float(agreement * min(1.0, spread))


_METHODS: dict[str, Callable[..., float]] = {
    "committee": TargetScorer._committee,
    "reverse": TargetScorer._reverse,
    "importance": TargetScorer._importance,
    "information": TargetScorer._information,
    "source": TargetScorer._source,
}


def make_target_scorer(
    X_target: Data, method: str = "committee", *, max_rows: int = 2000, random_state: Any = 0
) -> Callable[[Any, Data, Data], float]:
    """Make a ``scoring`` argument that ranks models for the target, without its labels.

    It works in ``GridSearchCV``, ``RandomizedSearchCV``, the halving searches and
    ``cross_validate``, for any classifier or pipeline. Scores lie between 0 and 1, and higher
    is better; they rank models and are not estimates of accuracy. A model that predicts one
    class for the whole target scores -1.

    Parameters
    ----------
    X_target : array-like of shape (n_target, ...)
        Unlabelled target rows, in the form that the estimator takes.
    method : str, default="committee"
        - "committee": agreement on the target with a committee of cheap adapted models, which
          is trained on the held-out source rows, once for each fold. Predictions that are less
          spread over the classes than the source's labels are marked down in proportion.
        - "reverse": fit a copy on the target with the predicted labels, adapt it to the
          held-out source rows, and take its accuracy there. This doubles the fits.
        - "importance": held-out source accuracy, weighted by the density ratio.
        - "information": the mutual information between target rows and predictions. It rewards
          confidence, so it compares only models whose probabilities mean the same.
        - "source": held-out source accuracy.
    max_rows : int, default=2000
        The scorer keeps a random sample of at most this many target rows.
    random_state : int, RandomState or None, default=0

    Returns
    -------
    scorer : callable
        A picklable ``scorer(fitted, X, y)``, where ``X, y`` are held-out source rows. A search
        that is given ``sample_weight`` passes it on.

    Examples
    --------
    >>> from sklearn.model_selection import GridSearchCV
    >>> from skda import ARRLSClassifier
    >>> from skda.datasets import make_shift
    >>> Xs, ys, Xt, _ = make_shift(n_target=200, random_state=0)
    >>> search = GridSearchCV(ARRLSClassifier(), {"lam": [0, 10]}, scoring=make_target_scorer(Xt))
    >>> search.fit(Xs, ys, X_target=Xt).best_params_
    {'lam': 10}
    """
    one_of(*_METHODS).check("method", method)
    integer(2).check("max_rows", max_rows)
    rng = make_rng(random_state)
    with naming("X_target"):
        X_target = indexable(X_target)
        if n_rows(X_target) < 2:
            raise ValueError(f"a score needs at least two rows; got {n_rows(X_target)}.")
        sample = take(X_target, sample_rows(n_rows(X_target), max_rows, rng))
    return TargetScorer(sample, method, draw_seed(rng))

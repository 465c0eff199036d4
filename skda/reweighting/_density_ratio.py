"""How much likelier each source row is under the target's distribution."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from .._numeric.blocks import dense, map_rows, stored_width
from .._params import draw_seed
from .._typing import Array, Matrix
from ..metrics._domain_classifier import balanced_domains, default_domain_classifier

_MAX_ROWS = 10_000
_MAX_WIDTH_FOR_SQUARES = 100


def _with_squares(X: Array) -> Array:
    return np.hstack([X, X**2])


def _default_classifier(X: Matrix) -> Any:
    """Narrow data get squared terms too, so that a change of spread shows."""
    linear = default_domain_classifier(X)
    if X.shape[1] > _MAX_WIDTH_FOR_SQUARES:
        return linear
    steps = FunctionTransformer(dense), StandardScaler(), FunctionTransformer(_with_squares)
    return make_pipeline(*steps, linear)


def density_ratio(
    X: Matrix, X_target: Matrix, rng: np.random.Generator, classifier: Any = None
) -> Array:
    """Weights of mean one for the source rows: the odds of a domain classifier.

    Each row is scored by a classifier that did not see it, or it would look like source merely
    by having been memorised. Ratios are cut at ``sqrt(n)`` times their mean (Ionides 2008).
    """
    n = X.shape[0]
    if sparse.issparse(X_target):
        X = sparse.csr_matrix(X)
    odds = np.empty(n)
    for seen, unseen in KFold(min(3, n), shuffle=True, random_state=draw_seed(rng)).split(odds):
        rows, domain = balanced_domains(X[seen], X_target, _MAX_ROWS, rng)
        model = _default_classifier(rows) if classifier is None else clone(classifier)
        p = map_rows(model.fit(rows, domain).predict_proba, X[unseen], stored_width(X))
        odds[unseen] = p[:, 1].clip(1e-12) / p[:, 0].clip(1e-12)
    weights = np.minimum(odds, np.sqrt(n) * odds.mean())
    return weights / weights.mean()

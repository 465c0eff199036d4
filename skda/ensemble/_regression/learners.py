"""The learners of numbers: trees, and those that go on along a line beyond the source."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.ensemble import ExtraTreesRegressor, HistGradientBoostingRegressor
from sklearn.linear_model import RidgeCV

from ..._core.domains import Domain
from ..._core.typing import Array
from .._kit import Kit

SPECTRAL = "PLS"
_PRIORS = {
    "linear": 1.0,
    "boosting": 1.0,
    "linear, then boosting": 1.0,
    "forest": 1.0,
    SPECTRAL: 5.0,
}
_TREES, _ROUNDS = 60, 160


class OnResiduals(RegressorMixin, BaseEstimator):
    """A second learner fitted to what the first leaves."""

    def __init__(self, first: Any, second: Any) -> None:
        self.first, self.second = first, second

    def fit(self, X: Array, y: Array, sample_weight: Array | None = None) -> Self:
        self.first.fit(X, y, sample_weight=sample_weight)
        self.second.fit(X, y - self.first.predict(X), sample_weight=sample_weight)
        return self

    def predict(self, X: Array) -> Array:
        return self.first.predict(X) + self.second.predict(X)


def make_learner(name: str, n_rows: int, seed: int, effort: float = 1.0) -> Any:
    """With less ``effort``, it has fewer trees and is nearly as good."""
    if name == "linear":
        return RidgeCV(np.logspace(-1, 3, 9))
    if name == "forest":
        leaf = max(min(3, n_rows // 20), n_rows // 5000, 1)
        return ExtraTreesRegressor(
            round(_TREES * effort), min_samples_leaf=leaf, max_features=0.5, random_state=seed
        )
    boosting = HistGradientBoostingRegressor(
        max_iter=round(_ROUNDS * effort),
        learning_rate=0.07 / effort,
        max_leaf_nodes=int(np.clip(n_rows // 50, 4, 31)),
        max_features=0.5,
        min_samples_leaf=int(np.clip(n_rows // 20, 1, 20)),
        l2_regularization=1.0,
        early_stopping=False,
        random_state=seed,
    )
    return (
        boosting
        if name == "boosting"
        else OnResiduals(make_learner("linear", n_rows, seed), boosting)
    )


def rmse(values: Array, rows: Domain) -> float:
    """Never quite 0, so that it has a logarithm."""
    return float(np.sqrt(np.average((values[:, 0] - rows.y) ** 2, weights=rows.weight) + 1e-12))


REGRESSORS = Kit(make_learner, _PRIORS, lambda values, rows: np.log(rmse(values, rows)), 0.15)

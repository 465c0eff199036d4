"""The base learners: linear models, boosted trees and forests, weighed on held-out source rows."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.special import softmax
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.ensemble import (
    BaseEnsemble,
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)
from sklearn.linear_model import LogisticRegression, RidgeCV

from .._core.domains import Domain
from .._core.estimators import logistic
from .._core.microaggregation import with_pooled_values
from .._core.numeric.blocks import column_moments
from .._core.robust import GROUP_SIZE
from .._core.robust_regression import weights_of_rows
from .._core.routing import fit_any
from .._core.saving import Saved
from .._core.scaling import align_domains, holds_counts
from .._core.typing import Array, Matrix
from . import _defaults as defaults
from ._members import Member, learner_outputs
from ._views import ArcsinhScaler, RobustlyScaled

#: A linear model of the columns as they are. The other learners see their long tails drawn in.
STRAIGHT = "straight line"
MAX_VALIDATION_ROWS = 20_000
_N_PERMUTED_ROWS = 5000


def make_classifier(name: str, n_rows: int = 0, seed: int = 0, effort: float = 1.0) -> Any:
    """With less ``effort``, it has fewer trees and is nearly as good."""
    deep = name.startswith("deep")
    if name.endswith("boosting"):
        rounds = defaults.DEEP_BOOSTING_ROUNDS if deep else defaults.BOOSTING_ROUNDS
        return HistGradientBoostingClassifier(
            max_iter=round(rounds * effort),
            learning_rate=0.1 / effort,
            max_depth=None if deep else 3,
            # A split that may choose among few columns spreads the model over all useful ones.
            max_features=0.3 if deep else 0.1,
            min_samples_leaf=int(np.clip(n_rows // 20, GROUP_SIZE, 20)),
            l2_regularization=1.0 if deep else 3.0,
            early_stopping=False,
            random_state=seed,
        )
    if name == "forest":
        # Leaves grow with very many rows, which bounds a tree's size.
        leaf = max(GROUP_SIZE, n_rows // 5000)
        size = round(defaults.N_TREES * effort)
        return ExtraTreesClassifier(
            size, min_samples_leaf=leaf, max_features=0.4, random_state=seed
        )
    return LogisticRegression(C=0.3, max_iter=500)


class OnResiduals(RegressorMixin, Saved, BaseEstimator):
    """A second learner fitted to what the first leaves."""

    def __init__(self, first: Any, second: Any) -> None:
        self.first, self.second = first, second

    def fit(self, X: Array, y: Array, sample_weight: Array | None = None) -> Self:
        self.first.fit(X, y, sample_weight=sample_weight)
        self.second.fit(
            with_pooled_values(X), y - self.first.predict(X), sample_weight=sample_weight
        )
        return self

    def predict(self, X: Array) -> Array:
        return self.first.predict(X) + self.second.predict(X)


class RobustRidge(RegressorMixin, Saved, BaseEstimator):
    """Ridge regression with a cross-validated penalty, in which wild rows count little."""

    def fit(self, X: Array, y: Array, sample_weight: Array | None = None) -> Self:
        X = X.astype(np.float64)
        weight = weights_of_rows(X) * (1.0 if sample_weight is None else sample_weight)
        self.ridge_ = RidgeCV(np.logspace(-1, 3, 9)).fit(X, y, sample_weight=weight.clip(1e-100))
        return self

    def predict(self, X: Array) -> Array:
        return self.ridge_.predict(X)


def make_regressor(name: str, n_rows: int, seed: int = 0, effort: float = 1.0) -> Any:
    linear = RobustRidge()
    if name in ("linear", STRAIGHT):
        return linear
    if name == "forest":
        leaf, size = max(GROUP_SIZE, n_rows // 5000), round(defaults.N_TREES * effort)
        return ExtraTreesRegressor(size, min_samples_leaf=leaf, max_features=0.5, random_state=seed)
    boosting = HistGradientBoostingRegressor(
        max_iter=round(defaults.REGRESSION_ROUNDS * effort),
        learning_rate=0.07 / effort,
        max_leaf_nodes=int(np.clip(n_rows // 50, 4, 31)),
        max_features=0.5,
        min_samples_leaf=int(np.clip(n_rows // 20, GROUP_SIZE, 20)),
        l2_regularization=1.0,
        early_stopping=False,
        random_state=seed,
    )
    return boosting if name == "boosting" else OnResiduals(linear, boosting)


def smoothed_log_loss(P: Array, rows: Domain) -> float:
    """A forest says 0 where it means "under one in a hundred"."""
    return float(np.average(-np.log(P[np.arange(len(P)), rows.y] + 0.01), weights=rows.weight))


def log_rmse(values: Array, rows: Domain) -> float:
    return float(np.log(np.average((values[:, 0] - rows.y) ** 2, weights=rows.weight) + 1e-12) / 2)


@dataclass(frozen=True)
class Learners:
    """A task's base learners, among them a "linear" one and a "forest", and how to judge them."""

    make: Callable[..., Any]
    priors: Mapping[str, float]
    #: The mean negative log-likelihood of rows, given the outputs for them.
    loss: Callable[[Array, Domain], float]
    tolerance: float

    def fit(self, name: str, rows: Domain, seed: int = 0, effort: float = 1.0) -> Any:
        weight = None if rows.weight is None else rows.weight / rows.weight.mean()
        learner = self.make(name, len(rows), seed, effort)
        is_trees = isinstance(learner, BaseEnsemble) or hasattr(learner, "max_bins")
        return learner.fit(with_pooled_values(rows.X) if is_trees else rows.X, rows.y, weight)

    def cross_validate(
        self, name: str, source: Domain, splits: list[tuple[Array, Array]], seed: int
    ) -> tuple[Array, Any]:
        """A quick learner's outputs for the test parts of ``splits``, and one of its fits."""
        fits = [self.fit(name, source.take(train), seed, 0.4) for train, _ in splits]
        pairs = zip(fits, splits, strict=True)
        return np.concatenate([learner_outputs(f, source.X[test]) for f, (_, test) in pairs]), fits[
            0
        ]

    def weigh(self, held_out: Mapping[str, Array], held: Domain) -> dict[str, float]:
        """The weights of those learners that are worth fitting."""
        losses = np.array([self.loss(P, held) for P in held_out.values()])
        weights = softmax(
            np.log([self.priors[name] for name in held_out]) - losses / self.tolerance
        )
        weights *= weights >= defaults.LEAST_LEARNER_WEIGHT
        return {n: float(w / weights.sum()) for n, w in zip(held_out, weights, strict=True) if w}

    def members(
        self,
        source: Domain,
        scaler: ArcsinhScaler,
        weights: dict[str, float],
        seed: int,
        aligned: float,
        per_domain: bool = False,
    ) -> list[Member]:
        """Two for each learner: with the target as it is, and for a part ``aligned``, aligned.

        With ``per_domain`` the latter learn from source domains that are each aligned too.
        """

        def fit_each(Z: Array, effort: float) -> dict[str, Any]:
            rows = replace(source, X=scaler.impute(Z))
            return {name: self.fit(name, rows, seed, effort) for name in weights}

        Z = scaler.scale(source.X)
        fits = [fit_each(Z, 1.0)] * 2
        if per_domain:
            fits[1] = fit_each(align_domains(Z, source.site, scaler.is_quantity), 0.5)
        views = [(RobustlyScaled(scaler, aligns),) for aligns in (False, True)]
        return [
            base_member(name, fits[aligns][name], views[aligns], part * weight, aligns)
            for name, weight in weights.items()
            for aligns, part in [(False, 1 - aligned), (True, aligned)]
        ]


CLASSIFIERS = Learners(
    make_classifier, defaults.CLASSIFIER_PRIORS, smoothed_log_loss, defaults.LOG_LOSS_TOLERANCE
)
REGRESSORS = Learners(
    make_regressor, defaults.REGRESSOR_PRIORS, log_rmse, defaults.LOG_RMSE_TOLERANCE
)


def base_member(method: str, estimator: Any, view: Any, weight: float, aligned: bool) -> Member:
    name = f"{method} ({'aligned' if aligned else 'as it is'})"
    return Member(name, "base", method, estimator, view, weight, aligned)


def model_of_words(source: Domain) -> Any:
    """For sparse counts or TF-IDF, a linear model of the rows as they are; otherwise None.

    The other members scale each column, which makes a rare word count as much as a common one.
    """
    X = source.X
    if not holds_counts(X) or (X != 0).sum() > defaults.DENSITY_OF_WORDS * np.prod(X.shape):
        return None
    mean, variance = column_moments([X])
    if np.max(mean**2 + variance) > np.sum(mean**2 + variance) / 2:  # The units differ.
        return None
    return fit_any(logistic(100, standardize=False, unit=True), X, source.y, weight=source.weight)


def permutation_importance(
    members: list[Member],
    scaler: ArcsinhScaler,
    rows: Matrix,
    owner: Array,
    rng: np.random.Generator,
) -> Array:
    """How far the base learners' outputs move when a column takes other rows' values.

    The result has an entry for each encoded column. Those of one ``owner`` move together.
    """
    Z, owners = scaler.transform(rows), owner[scaler.origins]
    distinct, first = np.unique(owners, return_index=True)
    size = min(len(Z), max(16, _N_PERMUTED_ROWS // len(distinct)))
    ours, others = (Z[rng.choice(len(Z), size, replace=False)] for _ in range(2))
    if not members:
        return np.zeros(len(owner))
    probes = np.vstack([ours, *(np.where(owners == j, others, ours) for j in distinct)])
    P = np.sum(
        [m.weight * learner_outputs(m.estimator, probes) for m in members if not m.aligned], axis=0
    )
    moves = np.abs(P[size:].reshape(len(distinct), size, -1) - P[:size]).sum(axis=(1, 2))
    return np.bincount(scaler.origins[first], moves / (moves.sum() or 1.0), len(owner))

"""Estimators that map the two domains differently, and noticing rows that get the wrong map."""

import warnings
from dataclasses import dataclass
from typing import Self

import numpy as np

from .domains import Domain, Domains
from .inputs import check_rows
from .mixins import AdapterTransformerMixin
from .numeric.blocks import column_moments, dense, spaced_rows
from .scaling import Standardize
from .screening import tame
from .source_view import changed
from .typing import Array, Data, Matrix

MISTAKEN_ROWS = (
    "These rows look like source rows, but the model maps them as target rows, so this score "
    "misleads. In a search, pass scoring=skda.model_selection.make_target_scorer(X_target); "
    "otherwise score skda.as_source(model)."
)
_MAX_ROWS, _MAX_COLUMNS = 100, 1000
_MIN_ROWS, _SURE = 10, 0.95


@dataclass(frozen=True)
class Witness:
    """A ridge classifier of the domains. In spectra it sees a gap that no one column shows."""

    scaler: Standardize
    coef: Array

    @staticmethod
    def _sample(X: Matrix) -> Array:
        return dense(
            X[spaced_rows(X.shape[0], _MAX_ROWS)][:, spaced_rows(X.shape[1], _MAX_COLUMNS)]
        )

    @classmethod
    def fit(cls, X: Matrix, X_target: Matrix) -> Self | None:
        """None unless it is right about nearly every row that it is fitted without."""
        parts = [cls._sample(rows) for rows in (X, X_target)]
        n = min(map(len, parts))
        if n < _MIN_ROWS:
            return None
        rows, side = np.vstack([part[:n] for part in parts]), np.repeat([1.0, -1.0], n)
        scaler = Standardize.pooling([rows])
        Z = scaler.transform(rows)
        # The constant term keeps a row's own side out of its prediction, which centring let in.
        inverse = np.linalg.inv(1 + Z @ Z.T / Z.shape[1] + 0.01 * np.eye(2 * n))
        dual = inverse @ side
        is_right = side * (side - dual / inverse.diagonal()) > 0
        return cls(scaler, Z.T @ dual) if is_right.mean() >= _SURE else None

    def says_source(self, X: Matrix) -> bool:
        votes = self.scaler.transform(self._sample(X)) @ self.coef > 0
        return bool(votes.sum() > 1 and votes.mean() > 0.7)


class TwoMapsMixin:
    """An estimator with one map for each domain. ``as_source`` selects the source's."""

    source_mean_: Array
    target_mean_: Array
    _source_variance_: Array
    _target_variance_: Array

    #: Columns on other scales are what these estimators are for.
    _needs_like_columns = False

    def as_source(self) -> Self:
        """A view that takes source rows."""
        return changed(self, _maps_source_=True)

    @property
    def _maps_source(self) -> bool:
        return vars(self).get("_maps_source_", False)

    def _measurable_target(self, data: Domains) -> Domain:
        """One row would be its own mean, and so be moved to the middle of the source."""
        return data.source if data.target is None or len(data.target) == 1 else data.target

    def _fit_moments(self, data: Domains) -> None:
        self.source_mean_, self._source_variance_ = column_moments([data.X], data.source.weight)
        target = self._measurable_target(data)
        if data.target is not None and target is not data.target:
            warnings.warn(
                "X_target has one row, too few to measure, so it is not adapted to.", stacklevel=4
            )
        self.target_mean_, self._target_variance_ = column_moments([target.X], target.weight)
        self._witness_ = None if target is data.source else Witness.fit(data.X, target.X)

    def _mistakes_source_rows(self, X: Data) -> bool:
        """Whether ``X`` would be mapped as target rows when it is clearly source rows."""
        X = tame(check_rows(X, "X"))
        mean, variance = column_moments([X])
        pooled = self._source_variance_ + self._target_variance_
        weight = 1 / np.where(pooled > 0, pooled, np.inf)
        to_source, to_target = (
            np.mean(weight * ((mean - m) ** 2 + (np.sqrt(variance) - np.sqrt(v)) ** 2))
            for m, v in [
                (self.source_mean_, self._source_variance_),
                (self.target_mean_, self._target_variance_),
            ]
        )
        # Sampling alone moves both distances by about 1 / rows.
        nearer = bool(to_target > 2 * to_source + 4 / X.shape[0])
        witness = vars(self).get("_witness_")
        return not self._maps_source and (
            nearer or (witness is not None and witness.says_source(X))
        )


class TwoSidedMixin(TwoMapsMixin, AdapterTransformerMixin):
    """A transformer with one map for each domain."""

"""Estimators with one map for each domain, and telling when they are given the wrong one's rows."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .._core.domains import Domain, Domains
from .._core.estimators import changed
from .._core.mixins import AdapterTransformerMixin
from .._core.numeric.blocks import column_moments, dense, lazily, spaced_rows
from .._core.saving import Saved
from .._core.typing import Array, Data, Matrix
from .._core.validation import check_rows, warn
from .ridge import leave_one_out_kernel_ridge
from .scaling import Standardize
from .tails import Tails, squash, squash_wild_columns

MISTAKEN_ROWS = (
    "These rows look like source rows, but the model maps them as target rows, so this score "
    "misleads. In a search, pass scoring=skda.model_selection.make_target_scorer(X_target); "
    "otherwise score skda.as_source(model)."
)
_MAX_ROWS = 100
_MAX_COLUMNS = 1000
_MIN_ROWS = 10
_SURE = 0.95


@dataclass(frozen=True)
class DomainClassifier(Saved):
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
        """Fit the classifier of the domains.

        Return None unless it is right about nearly every held-out row.
        """
        parts = [cls._sample(rows) for rows in (X, X_target)]
        n = min(map(len, parts))
        if n < _MIN_ROWS:
            return None
        rows = np.vstack([matrix[:n] for matrix in parts])
        side = np.repeat([1.0, -1.0], n)
        scaler = Standardize.pooling([rows])
        Z = scaler.transform(rows)
        # The constant term keeps a row's own side out of its prediction, which centring let in.
        dual, left_out = leave_one_out_kernel_ridge(1 + Z @ Z.T / Z.shape[1], side[:, None], 0.01)
        is_right = side * left_out[:, 0] > 0
        return cls(scaler, Z.T @ dual[:, 0]) if is_right.mean() >= _SURE else None

    def says_source(self, X: Matrix) -> bool:
        votes = self.scaler.transform(self._sample(X)) @ self.coef > 0
        return bool(votes.sum() > 1 and votes.mean() > 0.7)


class TwoMapsMixin:
    """An estimator with one map for each domain. ``as_source`` selects the source's."""

    _source_tails_: Tails | None
    _target_tails_: Tails | None
    source_mean_: Array
    target_mean_: Array
    _source_variance_: Array
    _target_variance_: Array

    #: Columns on other scales are what these estimators are for.
    _has_two_maps = True

    @property
    def source_bounds_(self) -> Array | None:
        return None if self._source_tails_ is None else self._source_tails_.bounds

    @property
    def target_bounds_(self) -> Array | None:
        return None if self._target_tails_ is None else self._target_tails_.bounds

    def as_source(self) -> Self:
        """Return a view that takes source rows."""
        return changed(self, _maps_source_=True)

    @property
    def _maps_source(self) -> bool:
        return vars(self).get("_maps_source_", False)

    def _measurable_target(self, data: Domains) -> Domain:
        """Return the target, or the source if the target has too few rows.

        The mean of a few rows would give them away, and would move them to the source's middle.
        """
        return data.target if data.target and data.has_measurable_target else data.source

    def _fit_tails(self, data: Domains, find: Callable[[Matrix], Tails] | None) -> Domains:
        """Return the domains, each with the tails drawn in that ``find`` gives for it."""
        self._source_tails_ = self._target_tails_ = None
        if find is None:
            return data
        self._source_tails_ = find(data.X)
        self._target_tails_ = find(self._measurable_target(data).X)

        def squashed(rows: Domain, tails: Tails | None) -> Domain:
            return replace(rows, X=lazily(functools.partial(squash, tails=tails), rows.X))

        target = None if data.target is None else squashed(data.target, self._target_tails_)
        return replace(data, source=squashed(data.source, self._source_tails_), target=target)

    def _squash(self, X: Matrix) -> Matrix:
        return squash(X, self._source_tails_ if self._maps_source else self._target_tails_)

    def _measured(self, rows: Domain) -> Domain:
        """Return the rows with one column for each statistic."""
        return rows

    def _fit_moments(self, data: Domains) -> None:
        source = self._measured(data.source)
        adapts = data.has_measurable_target
        target = self._measured(self._measurable_target(data))
        if data.target is not None and not adapts:
            warn(f"X_target has {len(data.target)} row(s), too few to measure and adapt to.")
        self.source_mean_, self._source_variance_ = column_moments([source.X], source.weight)
        self.target_mean_, self._target_variance_ = column_moments([target.X], target.weight)
        self._domain_classifier_ = DomainClassifier.fit(source.X, target.X) if adapts else None

    def _mistakes_source_rows(self, X: Data) -> bool:
        """Return whether ``X`` would be mapped as target rows when it is clearly source rows."""
        X = squash_wild_columns(check_rows(X, "X"))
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
        classifier = self._domain_classifier_
        return not self._maps_source and (
            nearer or (classifier is not None and classifier.says_source(X))
        )


class TwoSidedMixin(TwoMapsMixin, AdapterTransformerMixin):
    """A transformer with one map for each domain."""

"""Moving the target's columns to where the source's would be with its class proportions."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import OneToOneFeatureMixin
from sklearn.utils import Tags

from .._core.domains import GROUP_SIZE
from .._core.estimators import changed
from .._core.mixins import AdapterTransformerMixin, atomic_fit
from .._core.numeric.blocks import column_moments, dense, map_rows, result_dtype
from .._core.params import FLAG, NONE, Rule
from .._core.typing import Array, Data, Matrix
from .._core.validation import naming
from .._stats.label_shift import SHARES, check_shares, shares_of
from .._stats.scaling import (
    MIN_ROWS_TO_ALIGN,
    align_domains,
    has_few_values,
    measured_rows,
    stretch,
)
from .._stats.shift_model import Shift, estimate_shift
from .._stats.tails import squash_wild_columns
from ..base import BaseAdapter, Domain, Domains

_CHANCE = 4.0


def _moments_of_classes(rows: Domain, codes: Array) -> tuple[Array, Array]:
    """Return each class's mean and variance.

    Those of a few rows would give them away. So small classes are measured together, and if they
    are still too few, together with the smallest of the others.
    """
    counts = np.bincount(codes)
    order = np.argsort(counts, kind="stable")
    n_small = np.sum(counts < GROUP_SIZE)
    n_pooled = max(n_small, 1 + np.searchsorted(np.cumsum(counts[order]), GROUP_SIZE))
    groups = np.arange(len(counts))
    groups[order[:n_pooled]] = order[0]
    moments = {}
    for group in np.unique(groups):
        members = rows.take(np.flatnonzero(groups[codes] == group))
        moments[group] = column_moments([members.X], members.weight)
    means, variances = zip(*(moments[group] for group in groups), strict=True)
    return np.array(means), np.array(variances)


class MomentAligner(OneToOneFeatureMixin, AdapterTransformerMixin, BaseAdapter):
    """Give each column of the target the mean and deviation that it has in the source.

    Unlike ``DomainScaler``, it can allow for label shift: the goal is then a source with the
    target's class proportions (Zhang et al. 2013). Source rows stay as they are. So does a column
    with three values at most, and so does a target of under 20 rows.

    Parameters
    ----------
    target_shares : "source", None, dict, Series or array-like, default="source"
        The target's class proportions. None estimates them as ``ClassPriorEstimator`` does.
        "source" takes them to be unchanged, and needs no ``y``.
    with_std : bool, default=True
        Whether to match the deviations too. No column is stretched or shrunk more than threefold.
    columns : slice, default=None
        The columns to align, if not all. Only then do sparse rows stay sparse.

    Attributes
    ----------
    offset_, factor_ : ndarray of shape (n_features,)
        A target row ``x`` becomes ``x * factor_ + offset_``.
    target_shares_ : ndarray of shape (n_classes,)
        The proportions that were used. With "source", all rows are one class.

    See Also
    --------
    skda.DomainScaler : Standardises each domain by itself.
    skda.ClassPriorEstimator : Estimates the target's class proportions.

    References
    ----------
    Zhang, Schölkopf, Muandet, Wang. Domain adaptation under target and conditional shift. 2013.

    Examples
    --------
    >>> rng, y = np.random.default_rng(0), np.arange(400) % 2
    >>> X = rng.normal(4 * y)[:, None]
    >>> X_target = rng.normal(4, size=(200, 1)) + 10  # Only the second class, and an offset.
    >>> aligner = MomentAligner(target_shares=[1, 999]).fit(X, y, X_target=X_target)
    >>> round(float(aligner.transform(X_target).mean()))
    4
    """

    _rules = {
        "target_shares": SHARES,
        "with_std": FLAG,
        "columns": Rule("a slice", lambda v: isinstance(v, slice)) | NONE,
    }

    def __init__(
        self, *, target_shares: Any = "source", with_std: bool = True, columns: slice | None = None
    ) -> None:
        self.target_shares = target_shares
        self.with_std = with_std
        self.columns = columns

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = not isinstance(self.target_shares, str)
        return tags

    def fit(
        self,
        X: Data,
        y: Data = None,
        X_target: Data = None,
        *,
        sample_weight: Data = None,
        source_domain: Data = None,
    ) -> Self:
        """Measure both domains. With ``source_domain``, each of the source's is aligned first."""
        self._fit(X, y, X_target, sample_weight=sample_weight, source_domain=source_domain)
        return self

    def fit_transform(self, X: Data, y: Data = None, X_target: Data = None, **params: Any) -> Data:
        """Fit, and return the source's rows. Any source domains are aligned with one another."""
        source = self._fit(X, y, X_target, **params)
        rows = self.as_source()._map(self.validate_rows(X))
        if source.site is not None:
            rows[slice(None) if source.rows is None else source.rows] = source.X
        return rows

    @atomic_fit
    def _fit(self, X: Data, y: Data, X_target: Data, **params: Any) -> Domain:
        data = self.validate_domains(X, y, X_target, **params)
        source = data.source
        self._shift_ = None
        chosen = self.columns or slice(None)
        self._is_aligned_ = np.zeros(source.X.shape[1], bool)
        self._is_aligned_[chosen] = ~has_few_values(measured_rows(source.X[:, chosen]))
        if self._stays_sparse(source.X):
            source = replace(source, site=None)
        if source.site is not None:
            aligned = align_domains(dense(source.X), source.site, self._is_aligned_)
            source = replace(source, X=aligned)
        codes = np.zeros(len(source), int) if source.y is None else source.y
        rows = replace(source, X=self._measured(source.X))
        self._source_shares_ = shares = shares_of(codes, codes.max() + 1, source.weight)
        self._means_, self._variances_ = _moments_of_classes(rows, codes)
        if self.target_shares is None:
            target = data.target if data.has_measurable_target else data.source
            self._shift_ = estimate_shift(Domains(data.source, target), None, self.classes_)
            shares = self._shift_.shares
        elif source.y is not None:
            shares = check_shares(self.target_shares, self.classes_)
        self._align(data.X_target, shares)
        return source

    def _align(self, X_target: Matrix | None, shares: Array) -> None:
        goal = shares @ self._means_
        self.target_shares_ = shares
        self.factor_ = 0 * goal + 1
        self.offset_ = 0 * goal
        if X_target is None or X_target.shape[0] < MIN_ROWS_TO_ALIGN:
            return
        mean, variance = column_moments([self._measured(X_target)])
        if self.with_std:
            wanted = shares @ (self._variances_ + (self._means_ - goal) ** 2)
            self.factor_ = np.where(self._is_aligned_, stretch(variance, wanted), 1)
        self.offset_ = np.where(self._is_aligned_, goal - mean * self.factor_, 0)

    def adapt(self, X_target: Data, *, target_shares: Any = None) -> Self:
        """Return a copy for a new target, with its class proportions if they are known.

        It needs no source rows. Proportions that were estimated in ``fit`` are estimated again, and
        ones that were given are not kept. After a fit with "source" there are no classes to weigh.
        Under 20 rows only move the last target's offsets, and as far as they differ beyond chance.
        """
        with naming("X_target"):
            X_target = self.validate_rows(X_target)
        aligner = changed(self)
        shares = self._source_shares_
        if hasattr(self, "classes_") and not isinstance(target_shares, str):
            if target_shares is not None:
                shares = check_shares(target_shares, self.classes_)
            elif self._shift_ is not None and X_target.shape[0] < MIN_ROWS_TO_ALIGN:
                shares = self.target_shares_
            elif self._shift_ is not None:
                shares = Shift.fit(self._shift_.source, X_target, None, self.classes_).shares
        if X_target.shape[0] < MIN_ROWS_TO_ALIGN:
            aligner._nudge(X_target, shares)
        else:
            aligner._align(X_target, shares)
        return aligner

    def _nudge(self, X_target: Matrix, shares: Array) -> None:
        """Keep the factors, and move the offsets as far as a few rows' gap exceeds chance."""
        goal = shares @ self._means_
        variance = shares @ (self._variances_ + (self._means_ - goal) ** 2)
        mean = column_moments([self._measured(X_target)])[0]
        is_used = self._is_aligned_ & (variance > 0)
        gap = np.where(is_used, goal - mean * self.factor_ - self.offset_, 0)
        self.target_shares_ = shares
        if X_target.shape[0] < GROUP_SIZE or not gap.any():
            return
        # This is about 1 if the rows are of the last target, and seldom over _CHANCE.
        statistic = X_target.shape[0] * np.mean(gap[is_used] ** 2 / variance[is_used])
        self.offset_ = self.offset_ + max(0.0, 1 - _CHANCE / statistic) * gap

    def as_source(self) -> Self:
        """Return a view that takes source rows, and so changes nothing."""
        return changed(self, factor_=0 * self.factor_ + 1, offset_=0 * self.offset_)

    def _stays_sparse(self, X: Matrix) -> bool:
        return self.columns is not None and sparse.issparse(X)

    def _measured(self, X: Matrix) -> Matrix:
        return X if self._stays_sparse(X) else squash_wild_columns(X)

    def _map(self, X: Matrix) -> Matrix:
        if self._stays_sparse(X):
            offsets = sparse.csr_matrix(np.ones((X.shape[0], 1))) @ sparse.csr_matrix(self.offset_)
            return X @ sparse.diags(self.factor_) + offsets
        return map_rows(
            lambda rows: dense(rows) * self.factor_ + self.offset_, X, X.shape[1], result_dtype(X)
        )

    def transform(self, X: Data) -> Data:
        """Align target rows. For source rows use ``skda.as_source``."""
        return self._map(self.validate_rows(X))

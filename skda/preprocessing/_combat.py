"""ComBat, the empirical Bayes correction of batch effects."""

from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin

from .._core.domains import GROUP_SIZE
from .._core.mixins import atomic_fit
from .._core.numeric.blocks import dense, map_rows, result_dtype
from .._core.params import FLAG, NONE, Rule
from .._core.task import Classification, check_labels
from .._core.typing import Array, Data, Matrix
from .._core.validation import check_like_source, check_same_width, column_names
from .._stats.robust import bounds_of_wild_columns, clip
from .._stats.two_maps import TwoSidedMixin
from ..base import BaseAdapter, Domains

_MAX_STEPS = 200


class BatchEffects(NamedTuple):
    """A row ``x`` of batch ``b`` is ``e + locations[b] + scales[b] * noise``.

    Here ``e = level + covariates @ coef`` is what it would be expected to be in the reference.
    """

    level: Array
    coef: Array
    locations: Array
    scales: Array


def shrink(Z: Array) -> tuple[Array, Array]:
    """Return one batch's location and variance in each column, shrunk towards those of all columns.

    ``Z`` holds its standardised residuals, of shape (n_rows, n_features). The locations have a
    normal prior and the variances an inverse gamma one, both fitted by their moments. The posterior
    means depend on each other, and are iterated (Johnson, Li and Rabinovic 2007, equation 3.1).
    """
    n, means, variances = len(Z), Z.mean(axis=0), Z.var(axis=0, ddof=1)
    if Z.shape[1] < 3 or not variances.var():
        return means, variances
    middle, spread, m, s = means.mean(), means.var(ddof=1), variances.mean(), variances.var(ddof=1)
    shape, scale, variance = 2 + m**2 / s, m + m**3 / s, variances + 1e-12
    for _ in range(_MAX_STEPS):
        location = (n * spread * means + variance * middle) / (n * spread + variance)
        squares = (n - 1) * variances + n * (means - location) ** 2
        before, variance = variance, (scale + squares / 2) / (n / 2 + shape - 1)
        if np.allclose(variance, before, rtol=1e-8, atol=0):
            break
    return location, variance


def combat(
    X: Array, covariates: Array, batch: Array, is_reference: Array, empirical_bayes: bool
) -> BatchEffects:
    """Fit the location and the scale of each batch, against the rows marked as the reference.

    ``X`` has shape (n_rows, n_features), and ``covariates`` has shape (n_rows, n_covariates).
    ``batch`` numbers the rows' batches from 0. The reference may be several of them, and then
    supplies their pooled mean and their variance within batches.
    """
    each = [batch == b for b in range(batch.max() + 1)]
    means, covariate_means = (
        np.array([A[rows].mean(axis=0) for rows in each]) for A in (X, covariates)
    )
    within, covariates_within = X - means[batch], covariates - covariate_means[batch]
    coef = np.linalg.lstsq(covariates_within, within)[0]
    level = np.mean((X - covariates @ coef)[is_reference], axis=0)
    deviation = np.sqrt(np.mean((within - covariates_within @ coef)[is_reference] ** 2, axis=0))
    varies = deviation > 1e-12 * np.abs(level)
    locations, scales = means - covariate_means @ coef - level, np.ones_like(means)
    for b, rows in enumerate(each):
        if rows.sum() < GROUP_SIZE:
            # So few rows cannot be measured, and their mean would give them away.
            locations[b] = 0
            continue
        Z = (X[rows] - covariates[rows] @ coef - level)[:, varies] / deviation[varies]
        location, variance = shrink(Z) if empirical_bayes else (Z.mean(0), Z.var(0, ddof=1))
        locations[b, varies] = location * deviation[varies]
        scales[b, varies] = np.sqrt(np.where(variance > 1e-24, variance, 1))
    return BatchEffects(level, coef, locations, scales)


class ComBat(OneToOneFeatureMixin, TwoSidedMixin, BaseAdapter):
    """Remove a batch effect from the target, with the source as the reference batch.

    Each column of the target is given the source's mean and deviation, after allowing for any
    covariates. The columns lend each other strength, which steadies the estimates of a small batch.
    Without labelled target rows it assumes that both batches hold the same mix of classes. With
    them, it measures the effect within their classes, so a few healthy controls are enough. The
    output is dense.

    Parameters
    ----------
    covariates : list of str or int, default=None
        The names or positions of numeric columns, such as age, whose effect on the others is kept.
        They pass unchanged.
    empirical_bayes : bool, default=True
        Shrink each column's effect towards that of all columns. It takes three columns or more.
    clip : bool, default=True
        Clip each column that holds a wild value, as ``DomainScaler`` does. False is the published
        method.

    Attributes
    ----------
    location_, scale_ : ndarray of shape (n_features,)
        The target's additive effect in the columns' units, and its multiplicative one.
    coef_ : ndarray of shape (n_covariates, n_features)
        The effect of each covariate.
    source_mean_, target_mean_, source_bounds_, target_bounds_
        As in ``DomainScaler``.

    See Also
    --------
    skda.DomainScaler : Standardises each domain by itself.
    skda.MomentAligner : Aligns the target, and allows for other class proportions.

    References
    ----------
    Johnson, Li, Rabinovic. Adjusting batch effects in microarray expression data using empirical
    Bayes methods. 2007.

    Fortin and others. Harmonization of cortical thickness measurements across scanners and sites.
    2018.

    Examples
    --------
    >>> X, X_target = np.random.default_rng(0).normal(size=(2, 200, 10))
    >>> found = ComBat().fit(X, X_target=3 * X_target + 5).transform(3 * X_target + 5)
    >>> bool(abs(found.mean()) < 0.1 and abs(found.std() - 1) < 0.1)
    True
    """

    __metadata_request__fit = {"X_target_labeled": True, "y_target_labeled": True}

    _rules = {
        "covariates": Rule("a list of columns", lambda v: isinstance(v, list | tuple)) | NONE,
        "empirical_bayes": FLAG,
        "clip": FLAG,
    }

    def __init__(
        self, covariates: Any = None, *, empirical_bayes: bool = True, clip: bool = True
    ) -> None:
        self.covariates = covariates
        self.empirical_bayes = empirical_bayes
        self.clip = clip

    def fit(
        self,
        X: Data,
        y: Data = None,
        X_target: Data = None,
        *,
        source_domain: Data = None,
        X_target_labeled: Data = None,
        y_target_labeled: Data = None,
    ) -> Self:
        """Measure the target's batch effect.

        Parameters
        ----------
        X, y : array-like
            The source. Its classes are used only beside labelled target rows.
        X_target : array-like, default=None
            Unlabelled target rows.
        source_domain : array-like of shape (n_source,), default=None
            The batch of each source row. ``fit_transform`` then moves these to their pooled mean
            and deviation, which is the reference.
        X_target_labeled, y_target_labeled : array-like, default=None
            Five or more target rows with their classes. They need not be a random sample, and the
            effect is measured on them alone.
        """
        self._fit(X, y, X_target, source_domain, X_target_labeled, y_target_labeled)
        return self

    def fit_transform(self, X: Data, y: Data = None, X_target: Data = None, **params: Any) -> Data:
        """Fit, and return the source's rows, with the effects of any source domains removed."""
        names = "source_domain", "X_target_labeled", "y_target_labeled"
        if unknown := set(params) - set(names):
            raise TypeError(f"ComBat takes no {sorted(unknown)}.")
        return self._fit(X, y, X_target, *map(params.get, names))

    def _covariate_columns(self, X: Data) -> Array:
        names, width = column_names(X) or [], self.n_features_in_
        found = [names.index(c) if c in names else c for c in self.covariates or ()]
        if wrong := [
            c for c in found if not isinstance(c, int | np.integer) or not -width <= c < width
        ]:
            raise ValueError(f"covariates has {wrong[0]!r}, which is no column of X.")
        return np.unique(np.array(found, dtype=int) % width)

    def _labeled(self, X: Data, y: Data, X_labeled: Data, y_labeled: Data, data: Domains) -> Any:
        """Return the labelled target rows, and indicators of the source's and their classes."""
        if X_labeled is None or y_labeled is None:
            raise ValueError("X_target_labeled and y_target_labeled must be given together.")
        check_like_source(X, X_labeled, "X_target_labeled")
        rows = self._check_rows(X_labeled, "X_target_labeled")
        check_same_width(data.X, rows, "X_target_labeled")
        if rows.shape[0] < GROUP_SIZE:
            raise ValueError(
                f"X_target_labeled has {rows.shape[0]} row(s), and needs {GROUP_SIZE}."
            )
        task = Classification.of(ours := check_labels(y, "y", len(data.source), "X"))
        theirs = check_labels(y_labeled, "y_target_labeled", rows.shape[0], "X_target_labeled")
        codes = np.r_[task.encode(ours, "y"), task.encode(theirs, "y_target_labeled")]
        return rows, np.eye(len(task.classes))[codes][:, 1:]

    @atomic_fit
    def _fit(
        self, X: Data, y: Data, X_target: Data, sites: Data, X_labeled: Data, y_labeled: Data
    ) -> Array:
        has_labels = X_labeled is not None or y_labeled is not None
        given = self.validate_domains(
            X, None, X_labeled if X_target is None else X_target, source_domain=sites
        )
        data = self._fit_bounds(given, bounds_of_wild_columns if self.clip else None)
        self._fit_moments(data)
        n, target = len(data.source), self._measurable_target(data).X
        classes = np.zeros((n + target.shape[0], 0))
        if has_labels:
            target, classes = self._labeled(X, y, X_labeled, y_labeled, given)
        rows = np.vstack([dense(data.X[:]), dense(clip(target[:], self.target_bounds_))])
        self._covariates_ = kept = self._covariate_columns(X)
        batch = np.zeros(n, int) if data.source.site is None else data.source.site
        batch = np.r_[batch, np.full(len(rows) - n, batch.max() + 1)]
        others, design = np.setdiff1d(np.arange(rows.shape[1]), kept), np.c_[rows[:, kept], classes]
        found = combat(
            rows[:, others], design, batch, np.arange(len(rows)) < n, self.empirical_bayes
        )

        self.coef_, (self._level_, self.location_) = (
            np.zeros((len(kept), rows.shape[1])),
            np.zeros((2, rows.shape[1])),
        )
        self.coef_[:, others], self.scale_ = found.coef[: len(kept)], np.ones(rows.shape[1])
        # A new row's class is not known, so it is scaled about the labelled rows' classes.
        self._level_[others] = found.level + classes[n:].mean(axis=0) @ found.coef[len(kept) :]
        if data.has_measurable_target or has_labels:
            self.location_[others], self.scale_[others] = found.locations[-1], found.scales[-1]
        source = rows[:n]
        if batch[-1] > 1:
            expected = found.level + design[:n] @ found.coef
            noise = source[:, others] - expected - found.locations[batch[:n]]
            source[:, others] = expected + noise / found.scales[batch[:n]]
        return source.astype(result_dtype(given.X))

    def _correct(self, X: Matrix) -> Array:
        X = dense(self._clip(X))
        if self._maps_source:
            return X
        expected = self._level_ + X[:, self._covariates_] @ self.coef_
        return expected + (X - expected - self.location_) / self.scale_

    def transform(self, X: Data) -> Data:
        """Correct target rows. ``skda.as_source`` gives a view that leaves rows as they are."""
        X = self.validate_rows(X)
        return map_rows(self._correct, X, X.shape[1], result_dtype(X))

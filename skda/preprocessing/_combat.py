"""ComBat, the empirical Bayes correction of batch effects."""

from typing import Any, Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin

from .._core.domains import GROUP_SIZE, check_source_domain
from .._core.mixins import atomic_fit
from .._core.numeric.blocks import dense, lazily, map_rows, result_dtype
from .._core.params import FLAG, NONE, Rule
from .._core.task import Classification, check_labels
from .._core.typing import Array, Data, Matrix
from .._core.validation import check_like_source, check_same_width, column_names, from_tensor, warn
from .._stats.tails import Tails, squash
from .._stats.two_maps import TwoSidedMixin
from ..base import BaseAdapter, Domains
from ._batch_effects import BatchEffects, combat, is_confounded


def _distinct(source_domain: Data) -> list[Any]:
    """Return the domains' names in the order in which they first occur, as they are numbered."""
    return list(dict.fromkeys(np.asarray(from_tensor(source_domain), dtype=object).ravel()))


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
        They pass unchanged. One that varies only from batch to batch is refused.
    empirical_bayes : bool, default=True
        Shrink each column's effect towards that of all columns. It takes three columns or more.
        A column whose effect is far from the others', as in other units, takes no part.
    clip : bool, default=True
        Draw in the tails of each column that holds a wild value, as ``DomainScaler`` does. False
        is the published method.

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
    __metadata_request__transform = {"source_domain": True}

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
            and deviation, which is the reference. So does ``transform``, given their names.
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
        names = column_names(X) or []
        width = self.n_features_in_
        positions = [names.index(c) if c in names else c for c in self.covariates or ()]
        if wrong := [
            c for c in positions if not isinstance(c, int | np.integer) or not -width <= c < width
        ]:
            raise ValueError(f"covariates has {wrong[0]!r}, which is no column of X.")
        return np.unique(np.array(positions, dtype=int) % width)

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
        source_labels = check_labels(y, "y", len(data.source), "X")
        labels = check_labels(y_labeled, "y_target_labeled", rows.shape[0], "X_target_labeled")
        task = Classification.of(source_labels)
        codes = np.r_[task.encode(source_labels, "y"), task.encode(labels, "y_target_labeled")]
        return rows, np.eye(len(task.classes))[codes][:, 1:]

    @atomic_fit
    def _fit(
        self, X: Data, y: Data, X_target: Data, sites: Data, X_labeled: Data, y_labeled: Data
    ) -> Array:
        has_labels = X_labeled is not None or y_labeled is not None
        given = self.validate_domains(
            X, None, X_labeled if X_target is None else X_target, source_domain=sites
        )
        data = self._fit_tails(given, Tails.of_wild_columns if self.clip else None)
        self._fit_moments(data)
        n_source = len(data.source)
        target = self._measurable_target(data).X
        classes = np.zeros((n_source + target.shape[0], 0))
        if has_labels:
            target, classes = self._labeled(X, y, X_labeled, y_labeled, given)
            target = squash(target, self._target_tails_)
        rows = np.vstack([dense(data.X[:]), dense(target[:])])
        site = np.zeros(n_source, int) if data.source.site is None else data.source.site
        batch = np.r_[site, np.full(len(rows) - n_source, site.max() + 1)]
        adapts = data.has_measurable_target or has_labels
        is_source = np.arange(len(rows)) < n_source

        self._covariates_ = kept = self._covariate_columns(X)
        is_seen = is_source | adapts
        if is_confounded(rows[is_seen][:, kept], batch[is_seen]):
            raise ValueError(
                f"covariates={list(self.covariates)} is confounded with the batch: a covariate, or "
                "a combination of them, does not vary within any batch. Its effect cannot be told "
                "from the batch's, so leave it out."
            )
        design = np.c_[rows[:, kept], classes]
        others = np.setdiff1d(np.arange(rows.shape[1]), kept)
        effects = combat(rows[:, others], design, batch, is_source, self.empirical_bayes)
        effects = effects.among(others, rows.shape[1])
        self.coef_ = effects.coef[: len(kept)]
        class_effects = classes @ effects.coef[len(kept) :]
        # A new row's class is not known, so it is scaled about the classes of its batch's rows.
        self._level_ = effects.level + class_effects[~is_source].mean(axis=0)
        self.location_ = effects.locations[-1] if adapts else np.zeros(rows.shape[1])
        self.scale_ = effects.scales[-1] if adapts else np.ones(rows.shape[1])
        self._keep_sites(sites, site, effects, class_effects[is_source])

        source = rows[is_source]
        if site.any():
            expected = effects.level + design[is_source] @ effects.coef
            source = expected + (source - expected - effects.locations[site]) / effects.scales[site]
        return source.astype(result_dtype(given.X))

    def _keep_sites(
        self, names: Data, site: Array, effects: BatchEffects, class_effects: Array
    ) -> None:
        """Keep the level, the location and the scale of each source domain, by its name."""
        self._sites_: dict[Any, Array] = {}
        if names is None:
            return
        too_small = []
        for k, name in enumerate(_distinct(names)):
            level = effects.level + class_effects[site == k].mean(axis=0)
            self._sites_[name] = np.array([level, effects.locations[k], effects.scales[k]])
            if is_small := np.sum(site == k) < GROUP_SIZE:
                too_small.append(name)
            # The only domain is the reference, and a small one's mean would give its rows away.
            if is_small or not site.any():
                self._sites_[name] = np.outer([0.0, 0.0, 1.0], np.ones(len(level)))
        if too_small and site.any():
            warn(
                f"source_domain has under {GROUP_SIZE} rows of {too_small[:5]}. Only the offset of "
                "these rows is removed, and it is not kept, so transform leaves such a domain's "
                "new rows as they are."
            )

    def _corrected(self, X: Matrix, level: Array, location: Array, scale: Array) -> Array:
        def one_block(rows: Matrix) -> Array:
            rows = dense(rows)
            expected = level + rows[:, self._covariates_] @ self.coef_
            return expected + (rows - expected - location) / scale

        return map_rows(one_block, X, X.shape[1], result_dtype(X))

    def transform(self, X: Data, source_domain: Data = None) -> Data:
        """Correct target rows. ``skda.as_source`` gives a view that leaves rows as they are.

        Parameters
        ----------
        X : array-like
        source_domain : array-like of shape (n_rows,), default=None
            With this, the rows are new ones of the source's batches, named as in ``fit``. It is
            requested as metadata, so with routing on, cross-validation passes it for the test rows.
        """
        X = self.validate_rows(X)
        if source_domain is None:
            rows = lazily(self._squash, X)
            if self._maps_source:
                return map_rows(dense, rows, X.shape[1], result_dtype(X))
            return self._corrected(rows, self._level_, self.location_, self.scale_)
        site = check_source_domain(source_domain, X.shape[0])
        result = np.empty(X.shape, result_dtype(X))
        for k, name in enumerate(_distinct(source_domain)):
            if name not in self._sites_:
                raise ValueError(
                    f"source_domain has {name!r}, and fit had only {list(self._sites_)[:10]}. "
                    "Pass the rows of a new batch to fit, as X_target."
                )
            rows = squash(X[site == k], self._source_tails_)
            result[site == k] = self._corrected(rows, *self._sites_[name])
        return result

"""The model of the shift, as an estimator."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from .._core.domains import GROUP_SIZE
from .._core.estimators import changed
from .._core.mixins import atomic_fit
from .._core.params import FRACTION
from .._core.typing import Array, Data
from .._core.validation import naming
from .._stats.label_shift import SHARES, check_shares, shares_of
from .._stats.share_blend import intervals
from .._stats.shift_model import Shift, estimate_shift
from .._stats.source_classes import SourceClasses
from .._stats.standardizing import StandardizeMixin
from .._stats.two_sample import neighbors_differ
from ..base import BaseAdapter, Domains


class ClassPriorEstimator(ClassifierMixin, StandardizeMixin, BaseAdapter):
    """Estimate the target's class proportions, though its features may have drifted too.

    Rows become the class scores of a ridge regression. If tests find their mean where it was and
    the rows alike, the proportions are the source's.
    Otherwise a Gaussian mixture is fitted to the target's scores
    under rival explanations: the source's proportions or any, and a small drift or a large one. A
    small fitted model blends its estimate with a plain classifier's counts. The methods that allow
    for label shift keep the estimator that they used as ``prior_estimator_``.

    Parameters
    ----------
    target_shares : dict, Series, array-like or "source", default=None
        None estimates the proportions. If they are given, or are the "source"'s, then only the
        drift is fitted, for ``predict_proba``.
    standardize : bool, "auto" or "clip", default="auto"
        As in ``RLSClassifier``.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The source's labels.
    source_shares_ : ndarray of shape (n_classes,)
        The source's class proportions.
    target_shares_ : ndarray of shape (n_classes,)
        The source's, if they are likelier than not to be unchanged; otherwise the blend.
    intervals_ : ndarray of shape (n_classes, 2)
        A 90% interval for each class. ``interval`` gives any other level.
    probability_unchanged_ : float
        The probability that the proportions are the source's, to within about a fifth of each. It
        is NaN if nothing was estimated: with "source", under 5 target rows or over 150 classes.
    separation_ : float
        The part of the variance of the source's held-out class scores that its classes explain.
        Near 1 they form clusters, and near 0 they overlap.
    scaler_ : transformer or None
        What ``standardize`` fitted, with each column's ``bounds_`` and ``factor_``.

    See Also
    --------
    skda.LabelShiftClassifier : Corrects any classifier for other class proportions.

    Examples
    --------
    >>> from skda import ClassPriorEstimator
    >>> from skda.datasets import make_shift
    >>> Xs, ys, Xt, _ = make_shift("shares", n_classes=2, n_target=2000, random_state=0)
    >>> priors = ClassPriorEstimator().fit(Xs, ys, X_target=Xt)
    >>> priors.target_shares_.round(1), priors.probability_unchanged_ < 0.05
    (array([0.2, 0.8]), True)
    """

    _rules = {"target_shares": SHARES}

    def __init__(self, *, target_shares: Any = None, standardize: bool | str = "auto") -> None:
        self.target_shares = target_shares
        self.standardize = standardize

    @atomic_fit
    def fit(
        self,
        X: Data,
        y: Data,
        X_target: Data = None,
        *,
        sample_weight: Data = None,
        source_domain: Data = None,
    ) -> Self:
        """Fit on the labelled source ``X, y`` and the unlabelled ``X_target``.

        Any ``source_domain`` is checked, and the sources are pooled.
        """
        data = self.validate_domains(
            X, y, X_target, sample_weight=sample_weight, source_domain=source_domain
        )
        data = self._fit_scaler(data)
        if data.has_measurable_target:
            return self._keep(estimate_shift(data, self.target_shares, self.classes_))
        source = SourceClasses.fit(data.source)
        return self._keep(Shift.taken_as_given(source, self.target_shares, self.classes_))

    def adapt(self, X_target: Data, *, target_shares: Any = None) -> Self:
        """Return a copy for a new target. It needs no source rows.

        ``target_shares`` takes the place of the parameter, whose value was about another target.
        """
        SHARES.check("target_shares", target_shares)
        with naming("X_target"):
            X_target = self._scaled_rows(X_target)
        source = self._shift_.source
        priors = changed(self, target_shares=target_shares)
        if X_target.shape[0] < GROUP_SIZE:
            return priors._keep(Shift.taken_as_given(source, target_shares, self.classes_))
        return priors._keep(Shift.fit(source, X_target, target_shares, self.classes_))

    @property
    def separation_(self) -> float:
        return self._shift_.source.separation

    @classmethod
    def _holding(cls, shift: Shift, target_shares: Any, classes: Array) -> Self:
        """Wrap a shift that a method has fitted on rows of its own making."""
        priors = cls(target_shares=target_shares, standardize=False)
        priors.classes_ = classes
        priors.scaler_ = None
        priors.n_features_in_ = len(shift.source.origin)
        return priors._keep(shift)

    def _keep(self, shift: Shift) -> Self:
        self._shift_ = shift
        self.source_shares_ = shift.source.shares
        self.target_shares_ = shift.shares
        self.probability_unchanged_ = shift.unchanged if shift.is_measured else np.nan
        return self

    @property
    def intervals_(self) -> Array:
        return self.interval()

    def interval(self, confidence: float = 0.9) -> Array:
        """Return the lower and the upper end for each class, of shape (n_classes, 2).

        The interval follows the estimate's errors on benchmark data that were left out of its fit.
        Given proportions are their own interval, and those that were not estimated get 0 to 1.
        """
        check_is_fitted(self)
        FRACTION.check("confidence", confidence)
        shares = self.target_shares_
        if self.target_shares is not None:
            return np.c_[shares, shares]
        if self._shift_.reach is None:
            return np.tile([0.0, 1.0], (len(shares), 1))
        return intervals(shares, self._shift_.reach, confidence)

    def predict_proba(self, X: Data) -> Array:
        """Return class probabilities of target rows, by the linear model of the shift."""
        X = self._scaled_rows(X)
        return self._shift_.predict_proba(X)

    def predict(self, X: Data) -> Array:
        """Return the class of each target row."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]


def fit_class_prior(method: Any, data: Domains) -> Shift | None:
    """Set a method's ``prior_estimator_`` and ``target_shares_``, from rows that it has scaled.

    Return the shift, if the proportions are not the source's.
    """
    given = method.target_shares
    classes = method.classes_
    method.prior_estimator_ = None
    method.target_shares_ = shares_of(data.y, len(classes), data.source.weight)
    if isinstance(given, str):
        return None
    if not data.has_measurable_target:
        if given is not None:
            method.target_shares_ = check_shares(given, classes)
        return None
    shift = estimate_shift(data, given, classes)
    method.prior_estimator_ = priors = ClassPriorEstimator._holding(shift, given, classes)
    priors.standardize = method.params_["standardize"]
    priors.scaler_ = method.scaler_
    if hasattr(method, "feature_names_in_"):
        priors.feature_names_in_ = method.feature_names_in_
    if not shift.changed:
        return None
    method.target_shares_ = shift.shares
    return shift


def finds_no_shift(method: Any, data: Domains) -> bool:
    """Return whether neither the method's ``prior_estimator_`` nor a test tells the domains apart.

    There is then nothing to adapt to, and a method that reshapes the rows could only lose.
    """
    priors = method.prior_estimator_
    if priors is None or priors._shift_.changed:
        return False
    return not neighbors_differ(data.X, data.parts[-1])

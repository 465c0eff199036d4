"""Correcting a classifier for other class shares."""

from typing import Any, Self, cast

import numpy as np
from scipy.special import softmax
from sklearn.base import ClassifierMixin

from .._core.domains import GROUP_SIZE
from .._core.estimators import as_numbers, class_probabilities, clone_unchecked, steps_of
from .._core.mixins import atomic_fit
from .._core.numeric.blocks import sample_rows
from .._core.numeric.classes import logarithm
from .._core.params import integer
from .._core.routing import fit_any, target_arguments
from .._core.typing import Array, Data
from .._core.validation import take
from .._stats.calibration import calibrate
from .._stats.cross_validation import held_out_probabilities
from .._stats.label_shift import (
    SHARES,
    check_shares,
    likeliest_shares,
    offsets_for_shares,
    resample,
    shares_of,
)
from .._stats.scaling import logistic
from ..base import Domains
from ._base import BaseWrapper
from ._class_prior import ClassPriorEstimator

_MAX_TARGET_ROWS = 100_000


class LabelShiftClassifier(ClassifierMixin, BaseWrapper):
    """Correct a probabilistic classifier for a target whose class proportions differ.

    The classifier is calibrated on held-out source rows. The target's shares are then estimated
    by maximum likelihood, which assumes that each class looks the same in both domains, and the
    probabilities are rescaled to them. If the features have shifted as well, give
    ``target_shares``, or wrap an adapting estimator.

    Parameters
    ----------
    estimator : classifier, default=None
        Any classifier or pipeline with ``predict_proba`` or ``decision_function``. By default,
        logistic regression on standardised features. One that takes ``X_target`` is fitted on a
        source resampled to the target's shares, so that it does not adapt the difference away;
        unknown shares are then first estimated by ``ClassPriorEstimator``.
    target_shares : dict, Series, array-like or "source", default=None
        The target's class proportions or counts: by label, or in the order of ``classes_``.
        The mean probabilities over ``X_target`` are made to equal them. They also work with no
        ``X_target``. "source" only calibrates.
    cv : int, default=3
        The folds for calibration. Each costs one more fit.
    class_weight : dict or "balanced", default=None
        What an error on a row of each class costs. "balanced" makes each class count the same.
        The costs multiply the corrected probabilities. By default they are the estimator's own.
    random_state : int, RandomState or None, default=0

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The source's labels.
    estimator_ : classifier
        The fitted copy, before correction.
    source_shares_, target_shares_ : ndarray of shape (n_classes,)
        The source's shares, and the target's as given or estimated.
    prior_estimator_ : ClassPriorEstimator or None
        What gave the first estimate, for an estimator that takes ``X_target``.

    See Also
    --------
    skda.ImportanceWeightedClassifier : Corrects a covariate shift.
    skda.AutoAdaptClassifier : An ensemble that needs no tuning.

    References
    ----------
    Saerens, Latinne, Decaestecker. Adjusting the outputs of a classifier to new a priori
    probabilities. 2002.

    Alexandari, Kundaje, Shrikumar. Maximum likelihood with bias-corrected calibration is
    hard-to-beat at label shift adaptation. 2020.

    Examples
    --------
    >>> from skda import LabelShiftClassifier
    >>> from skda.datasets import make_shift
    >>> Xs, ys, Xt, _ = make_shift("shares", n_classes=2, n_target=2000, random_state=0)
    >>> LabelShiftClassifier().fit(Xs, ys, X_target=Xt).target_shares_.round(1)
    array([0.2, 0.8])
    """

    _rules = {"target_shares": SHARES, "cv": integer(2)}

    def __init__(
        self,
        estimator: Any = None,
        *,
        target_shares: Any = None,
        cv: int = 3,
        class_weight: Any = None,
        random_state: Any = 0,
    ) -> None:
        self.estimator = estimator
        self.target_shares = target_shares
        self.cv = cv
        self.class_weight = class_weight
        self.random_state = random_state

    @property
    def _adapts(self) -> bool:  # type: ignore[override]
        return self.target_shares is None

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
        """Fit on the source ``X, y``, and correct for the unlabelled ``X_target``.

        Any ``source_domain`` is checked, and the sources are pooled.
        """
        data = self.validate_domains(
            X, y, X_target, sample_weight=sample_weight, source_domain=source_domain
        )
        rng = self._rng()
        model = logistic() if self.estimator is None else clone_unchecked(self.estimator)
        if not (hasattr(model, "predict_proba") or hasattr(model, "decision_function")):
            raise ValueError(
                f"estimator must have predict_proba or decision_function; {model!r} has neither."
            )
        classes = self.classes_
        target = data.X_target
        weight = data.source.weight
        self.source_shares_ = shares_of(data.y, len(classes), weight)
        known = None
        unchanged = isinstance(self.target_shares, str)
        if self.target_shares is not None:
            known = self.source_shares_ if unchanged else check_shares(self.target_shares, classes)
        rows = np.arange(len(data.y))
        self.prior_estimator_ = cast(Any, None)
        if target is not None and "X_target" in target_arguments(model):
            shares = self._first_estimate(data) if known is None else known
            rows = resample(data.y, shares, rng, weight)

        P, held = held_out_probabilities(model, data.source, classes, target, self.cv, rng, rows)
        self._factor_, self._offsets_ = calibrate(
            logarithm(P), data.y[held], None if weight is None else weight[held]
        )
        train = data.source.take(rows)
        self.estimator_ = fit_any(model, train.X, classes[train.y], target, train.weight)
        # A calibration on fewer rows of a class is so far off that it looks like a label shift.
        can_estimate = np.median(np.bincount(data.y)) >= GROUP_SIZE
        is_corrected = not unchanged and (known is not None or can_estimate)
        self._correct(target if is_corrected else None, known, rng)
        if data.costs is not None:
            self._offsets_ += np.log(data.costs)
        return self

    def _class_weight(self) -> Data:
        """Return the wrapped estimator's ``class_weight``.

        Calibration undoes it, so it is applied again.
        """
        inner = getattr((steps_of(self.estimator) or [None])[-1], "class_weight", None)
        inner = "balanced" if inner == "balanced_subsample" else inner
        return inner if super()._class_weight() is None else self.class_weight

    def _first_estimate(self, data: Domains) -> Array:
        X = as_numbers(data.X)
        X_target = as_numbers(data.X_target)
        if X is None or X_target is None:
            return self.source_shares_
        priors = clone_unchecked(ClassPriorEstimator(standardize="clip"))
        y = self.classes_[data.y]
        weight = data.source.weight
        self.prior_estimator_ = priors.fit(X, y, X_target, sample_weight=weight)
        return priors.target_shares_

    def _correct(self, target: Data, known: Array | None, rng: np.random.Generator) -> None:
        """Set ``target_shares_``, and add what leads to them to the calibration's offsets."""
        shares = self.source_shares_ if known is None else known
        logits = None
        if target is not None:
            logits = self._logits(take(target, sample_rows(target.shape[0], _MAX_TARGET_ROWS, rng)))
            if known is None:
                shares = likeliest_shares(logits, self.source_shares_)
                logits = None
        self._offsets_ += offsets_for_shares(logits, shares, self.source_shares_)
        self.target_shares_ = shares

    def _logits(self, X: Data) -> Array:
        P = class_probabilities(self.estimator_, X, self.classes_)
        return self._factor_ * logarithm(P) + self._offsets_

    def predict_proba(self, X: Data) -> Array:
        """Return corrected class probabilities of target rows."""
        X = self.validate_rows(X)
        return self._map_rows(lambda rows: softmax(self._logits(rows), axis=1), X)

    def predict(self, X: Data) -> Array:
        """Return the class of each target row."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

"""Adapters that let the parts of an old ensemble stand in today's pipeline, vote and service.

They predict as they did, and cannot be fitted again. The estimator that holds them can.
"""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator

from .._core.estimators import changed, class_probabilities, source_view
from .._core.numeric.blocks import unit_rows
from .._core.task import task_of
from .._core.typing import Array, Data, Matrix
from .._stats.scaling import MIN_ROWS_TO_ALIGN
from .._stats.shift_model import Shift
from ..ensemble import AdaptiveVotingClassifier, AdaptiveVotingRegressor
from ..preprocessing import TableEncoder
from ..service._model import Reading
from ._conversion import Rescaling
from ._views import OldStep

_REFIT = "This part was saved by an earlier release. Fit the AutoAdapt estimator that holds it."


def through(view: Any, X: Matrix, is_source: bool = False) -> Matrix:
    for step in view:
        X = step(X, is_source)
    return X


class OldEstimator(OldStep, BaseEstimator):
    def __init__(self) -> None:
        self.is_source_ = False

    def fit(self, *args: Any, **params: Any) -> Self:
        raise TypeError(_REFIT)

    def as_source(self) -> Self:
        return changed(self, is_source_=True)


class OldMember(OldEstimator):
    """An estimator behind its view. A regressor's values were standardised."""

    def _rows(self, X: Matrix) -> Matrix:
        rows = through(self.view, X, self.is_source_)
        return rows.astype(np.float64) if self.role == "base" else rows

    def as_source(self) -> Self:
        return changed(self, is_source_=True, estimator=source_view(self.estimator))

    def predict_proba(self, X: Matrix) -> Array:
        if self.role == "base":
            return self.estimator.predict_proba(self._rows(X))
        factor = self.inverse_temperature
        return class_probabilities(self.estimator, self._rows(X), self.classes_, factor)

    def predict(self, X: Matrix) -> Array:
        return self.level + self.unit * self.estimator.predict(self._rows(X))

    def adapt(self, X: Matrix, target_shares: Array | None = None) -> Self:
        if not self.aligned or X.shape[0] < MIN_ROWS_TO_ALIGN:
            return self
        view: list[Any] = []
        for step in self.view:
            moves = hasattr(step, "for_target")
            view.append(step.for_target(through(view, X), target_shares) if moves else step)
        return changed(self, view=tuple(view))


class OnResiduals(OldStep):
    def predict(self, X: Array) -> Array:
        return self.first.predict(X) + self.second.predict(X)


class OldFeatures(OldEstimator):
    """A transformer of signals, whose channels were converted to the source's units first."""

    def transform(self, X: Data) -> Data:
        return self.transformer.transform(X if self.is_source_ else self.conversion.of_signals(X))


class OldTableEncoder(TableEncoder):
    """It leaves the gaps to the members, which each filled them in their own way."""

    _conversion_ = Rescaling()

    def read(self, X: Data, name: str = "X") -> Matrix:
        return self._conversion_(super().read(X, name))

    def as_source(self) -> Self:
        return changed(super().as_source(), _conversion_=self._conversion_.for_source())

    def complete(self, encoded: Matrix) -> Matrix:
        return encoded

    def _validate_as_given(self, X: Data) -> Data:
        return X


class OldVotingClassifier(AdaptiveVotingClassifier):
    """It estimates a new target's class proportions from the source's classes, if it kept them."""

    _source_classes_: Any = None
    #: Format 1 sharpened the mean of the members by this.
    _scale_ = 1.0

    def combine(self, outputs: Array) -> Array:
        task = task_of(self)
        return task.inverse_link(self._scale_ * task.link(outputs @ self.weights_) + self._offset_)

    def _follow_known(self, sample: Data, known: Any) -> None:
        self._set_shares(known)
        has_classes = self._source_classes_ is not None and self.adapts_.any()
        if known is None and sample is not None and has_classes:
            X = self._reader_.filled(sample)  # type: ignore[attr-defined]
            self.target_shares_ = Shift.fit(self._source_classes_, X, None, self.classes_).shares

    def _follow_member(self, member: Any, sample: Data) -> Any:
        return member.adapt(sample, self.target_shares_)


class OldVotingRegressor(AdaptiveVotingRegressor):
    """Its aligned members get the part of the vote that the evidence of drift gives them."""

    _axes_: Any = None

    def _weigh(self, sample: Data) -> None:
        self._offset_ = 0.0
        if self._axes_ is not None:
            aligned_share, methods = self._axes_.evidence_of_drift(sample), self._methods_  # type: ignore[attr-defined]
            totals = np.bincount(methods, self.weights_)[methods]
            self.weights_ = totals * np.where(self.aligns_, aligned_share, 1 - aligned_share)


class OldView(OldStep):
    """The embedding of an ensemble, or the map before its axes of drift."""

    def transform(self, X: Matrix) -> Matrix:
        return through(self.view, X) if self.view else np.zeros((X.shape[0], 1), np.float32)

    def __call__(self, rows: Reading) -> Matrix:
        return self.transform(rows.encoded)


class OldWrapperEmbedding(OldStep):
    def __call__(self, rows: Reading) -> Array:
        return unit_rows(np.arcsinh(self.scaler.transform(rows.filled))).astype(np.float32)


class OneLandmark(OldStep):
    """Formats 2 and 3 kept no landmarks, so every row has the same position."""

    def __call__(self, rows: Reading) -> Array:
        return np.zeros((len(rows.P), 1))


class HardVoter(OldStep):
    """A round of TrAdaBoost in format 5, which gave all of its vote to one class."""

    @property
    def classes_(self) -> Array:
        return self.estimator.classes_

    def predict(self, X: Data) -> Array:
        return self.estimator.predict(X)

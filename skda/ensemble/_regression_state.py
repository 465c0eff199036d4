"""A regressor's knowledge of its target: the correction by labels, and its likely error."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import stats

from .._core.microaggregation import similar_groups
from .._core.typing import Array, Matrix
from . import _defaults as defaults
from ._correction import MetaFeatures, ValueCorrection
from ._labels import rows_repeat
from ._members import Ensemble
from ._target import TargetState, conformal_bound

#: A label is wild if its residual is this many times as far from the median one as is usual, or
#: as half a deviation of ``y``. It then counts the less, the further it lies.
_WILD = 10
_REACH = 10
MAX_KEPT_ROWS = 2000


@dataclass(frozen=True, kw_only=True)
class RegressionState(TargetState):
    #: What takes standardised values back to the user's units.
    level: float
    unit: float
    #: The errors on the source and, as expected without labels, on the target. Both are NaN for a
    #: user's model.
    source_rmse: float
    expected_rmse: float
    #: The deviation of the latter's logarithm.
    uncertainty: float
    knows_mean: bool

    @staticmethod
    def describe(ensemble: Ensemble, groups: Array, X: Matrix, outputs: Array) -> MetaFeatures:
        """The directions are the value itself, and each group's contrast of the members."""
        values = ensemble.combine(outputs)
        return MetaFeatures(values, np.dstack([values, outputs @ groups]), ensemble.embed(X))

    @classmethod
    def observe(
        cls, ensemble: Ensemble, groups: Array, X: Matrix, outputs: Array, rng: np.random.Generator
    ) -> dict[str, Any]:
        """The fields that a target's sample gives."""
        sample = cls.describe(ensemble, groups, X, outputs)
        alike = similar_groups(sample.decision[:, 0], np.zeros(len(outputs), int))
        return {
            "groups": groups,
            "sample": sample.aggregated(alike, rng),
            "rows_repeat": rows_repeat(ensemble.inputs(X)),
        }

    def for_target(self, **fields: Any) -> Self:
        return self._for_target(np.inf, **fields)

    def updated(self, ensemble: Ensemble, X: Matrix, y: Array, hashes: Array) -> Self:
        z = (y - self.level) / self.unit
        return self._with_labels(ensemble, X, z, hashes, np.empty((len(y), 0)))._fitted()

    def _fitted(self) -> Self:
        if (labels := self.all_labels) is None:
            return replace(self, correction=None, held_out=None)
        error = np.sqrt(self.source_rmse * self.expected_rmse)
        residuals = labels.y - labels.features.decision[:, 0]
        middle = np.median(residuals)
        reach = _WILD * max(np.median(np.abs(residuals - middle)), 0.5)
        is_wild = np.abs(residuals - middle) > reach
        weights = self.weights_to_learn * (reach / np.maximum(np.abs(residuals - middle), reach))
        residuals = residuals.clip(middle - reach, middle + reach)
        y = np.where(is_wild, labels.features.decision[:, 0] + residuals, labels.y)
        if np.isnan(error):
            error = np.sqrt(np.mean(residuals**2) / 2) + self.resolution
        # The priors are multiples of it, and must reach an offset that all the labels show.
        error = max(error, abs(np.median(residuals)) / _REACH)
        correction, held_out = ValueCorrection.fit(
            labels.features, y, self.sample, error, self.knows_mean, weights
        )
        return replace(self, correction=correction, held_out=held_out)

    def _log_rmse(self) -> tuple[float, float]:
        """The mean and the deviation of the logarithm of the error on the target."""
        if self.held_out is None:
            return np.log(self.expected_rmse), self.uncertainty
        squares, w = self.held_out**2 + 1e-18, self.weights_to_judge
        n, mean = w.sum(), np.average(squares, weights=w)
        # A few residuals understate their own tails, so ten of a usual kind join them.
        tails = (w @ (squares / mean - 1) ** 2 + 10 * 4) / (n + 10)
        seen, prior = 4 * n / tails, defaults.LOOSE_RMSE_DEVIATION**-2
        if np.isnan(self.expected_rmse):
            return np.log(mean) / 2, min(seen**-0.5, 2.0)
        middle = seen * np.log(mean) / 2 + prior * np.log(self.expected_rmse)
        return middle / (seen + prior), (seen + prior) ** -0.5

    def findings(self) -> dict[str, Any]:
        values = self.sample.decision if self.correction is None else self.correction(self.sample)
        middle, spread = self._log_rmse()
        low, estimate, high = self.unit * np.exp(
            middle + spread * stats.t.ppf([0.05, 0.5, 0.95], 8)
        )
        # The other reading of a doubtful column may be the right one, until labels show otherwise.
        high = np.hypot(high, self.unit * self.sensitivity / (1 + self.n_labels))
        return {
            "target_mean": float(self.level + self.unit * values.mean()),
            "estimated_rmse": float(estimate),
            "rmse_interval": (float(low), float(high)),
            "n_labels": self.n_labels,
            "earlier_labels": float(self.earlier_weights.sum()),
        }

    def disagreement(self, outputs: Array, others: Array) -> float:
        return float(np.sqrt(np.mean((outputs - others) ** 2)))

    @property
    def is_sensitive(self) -> bool:
        return self.sensitivity > defaults.MEANS_APART * self.source_rmse

    def half_width(self, coverage: float) -> float:
        """Of an interval that holds the truth at this rate, in the user's units."""
        middle, spread = self._log_rmse()
        if np.isnan(middle):
            raise ValueError("Nothing is known of this model's errors. Pass some labels to update.")
        width = np.exp(middle + spread**2) * stats.norm.ppf((1 + coverage) / 2)
        if self.held_out is None:
            return self.unit * float(width)
        errors, w = np.abs(self.held_out), self.weights_to_judge
        if (bound := conformal_bound(errors, w, coverage)) is not None:
            return self.unit * bound
        # The labels are too few for that rank. The prior may be far too hopeful, so the interval
        # is at least Student's for them alone, each counted by its weight.
        own = np.sqrt(w @ errors**2 / max(1, w.sum()))
        student = own * stats.t.ppf((1 + coverage) / 2, max(2, w.sum() - 1))
        return self.unit * float(max(width, student))

"""What a fitted regressor knows about its target: a sample of opinions, and the labels so far."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import stats

from ..._core.typing import Array
from .._correction import Clues
from .._labels import LabelBook, Labels
from .correction import ValueCorrection

#: With labels, the prior on the error's logarithm is trusted only to within this.
_LOOSE_DOUBT = 0.5
_SENTINEL = 100


@dataclass(frozen=True)
class ValueLedger(LabelBook):
    sample: Clues
    #: What takes standardised values back to the user's units.
    level: float
    unit: float
    #: The errors on the source and, as expected without labels, on the target.
    source_rmse: float
    expected_rmse: float
    #: The deviation of the latter's logarithm.
    doubt: float
    knows_mean: bool
    rows_repeat: bool
    seed: int
    labels: Labels | None = None
    correction: ValueCorrection | None = None
    #: The labelled rows' residuals, each under a correction that did not see its label.
    held_out: Array | None = None

    def with_labels(self, new: Labels) -> "ValueLedger":
        labels = self._joined(replace(new, y=(new.y - self.level) / self.unit))
        gaps = labels.y - labels.clues.logits[:, 0]
        gaps = np.abs(gaps - np.median(gaps))
        if gaps.max() > _SENTINEL * max(1, np.median(gaps)):
            raise ValueError(
                f"The label {self.level + self.unit * labels.y[gaps.argmax()]:g} is over "
                f"{_SENTINEL} deviations of y from what the others say, as a sentinel or a wrong "
                "unit is. Correct it, or leave its row out."
            )
        error = np.sqrt(self.source_rmse * self.expected_rmse)
        correction, held_out = ValueCorrection.fit(
            labels.clues, labels.y, self.sample, error, self.knows_mean
        )
        return replace(self, labels=labels, correction=correction, held_out=held_out)

    def _log_rmse(self) -> tuple[float, float]:
        """The mean and the deviation of the logarithm of the error on the target."""
        if self.held_out is None:
            return np.log(self.expected_rmse), self.doubt
        squares, n = self.held_out**2 + 1e-18, self.n_labels
        # A few residuals understate their own tails, so ten of a usual kind join them.
        tails = (np.sum((squares / squares.mean() - 1) ** 2) + 10 * 4) / (n + 10)
        seen, guessed = 4 * n / tails, _LOOSE_DOUBT**-2
        middle = seen * np.log(squares.mean()) / 2 + guessed * np.log(self.expected_rmse)
        return middle / (seen + guessed), (seen + guessed) ** -0.5

    def findings(self) -> dict[str, Any]:
        """The fields of the report that labels change."""
        values = self.sample.logits if self.correction is None else self.correction(self.sample)
        middle, doubt = self._log_rmse()
        low, estimate, high = self.unit * np.exp(middle + doubt * stats.t.ppf([0.05, 0.5, 0.95], 8))
        return {
            "target_mean": float(self.level + self.unit * values.mean()),
            "estimated_rmse": float(estimate),
            "rmse_interval": (float(low), float(high)),
            "n_labels": self.n_labels,
        }

    def half_width(self, coverage: float) -> float:
        """Of an interval that holds the truth at this rate, in the user's units."""
        if self.held_out is not None and (rank := self._rank(coverage)) <= self.n_labels:
            return self.unit * float(np.sort(np.abs(self.held_out))[rank - 1])
        middle, doubt = self._log_rmse()
        return self.unit * float(np.exp(middle + doubt**2) * stats.norm.ppf((1 + coverage) / 2))

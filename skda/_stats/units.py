"""The one refusal that rests on the values of the data: a target that is plainly in other units."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.preprocessing import Normalizer

from .._core.numeric.blocks import column_moments, spaced_rows
from .._core.saving import Saved
from .._core.typing import Array, Data
from .._core.validation import PIPELINE_HINT, holds_numbers, holds_vectors, warn
from .robust import MIN_ROWS, quantiles, sample

#: Fifty, and a tenth more for sampling. Populations hardly differ by so much, while per cent and
#: fractions differ by 100.
REFUSED_FACTOR = 55.0
_LEVELS = (0.02, 0.25, 0.5, 0.75, 1.0)

Names = Sequence[Any] | None


@dataclass(frozen=True)
class Magnitudes(Saved):
    """This holds the sizes of each column's non-zero values, or of each channel's windows."""

    #: Their quantiles at 2%, 25%, 50%, 75% and 100%, of shape (5, n_columns). They are NaN for a
    #: column that is not measured, or has fewer than 20 such values.
    quantiles: Array

    @classmethod
    @np.errstate(over="ignore", invalid="ignore")
    def of(cls, X: Data, measured: Array | bool = True) -> Self | None:
        """Return None unless ``X`` is a dense array of numbers."""
        if not (holds_numbers(X) and isinstance(X, np.ndarray) and X.size):
            return None
        sizes = sample(X)
        if X.ndim > 2:
            squares = np.nan_to_num(sizes.astype(np.float64)) ** 2
            sizes = np.sqrt(np.mean(squares, axis=tuple(range(2, X.ndim))))
        sizes = np.abs(sizes, dtype=np.float32)
        enough = measured & (np.sum(sizes > 0, axis=0) >= MIN_ROWS)
        levels = quantiles(np.where(sizes > 0, sizes, np.nan), _LEVELS)
        return cls(np.where(enough, levels, np.nan).astype(np.float32))

    @np.errstate(all="ignore")
    def log_ratios(self, target: "Magnitudes") -> Array:
        """Return the logarithm of the target's over the source's, of shape (5, n_columns).

        The rows are for the quantiles at 2%, 25%, 50% and 75%, and for the interquartile range.
        A change of units makes them all equal.
        """
        source_levels, target_levels = (
            np.vstack([q[:4], np.where(q[3] > q[1], q[3] - q[1], np.nan)], dtype=float)
            for q in (self.quantiles, target.quantiles)
        )
        return np.log(target_levels / source_levels)

    def refuse_other_units(self, X_target: Data, names: Names) -> None:
        """Raise if the bulk of a column is over some fifty times larger or smaller in the target.

        Its quartiles must all have changed by about the same factor, and its spread and its small
        values with them, so that an offset or another population passes. A target of one extreme
        class passes too, since the source then has values like the target's.
        """
        target = Magnitudes.of(X_target)
        if target is None or target.quantiles.shape != self.quantiles.shape:
            return
        logs = self.log_ratios(target)
        median = target.quantiles[2]
        least = np.log(REFUSED_FACTOR / np.array([2, 1, 1, 1, 2]))[:, None]
        is_alike = np.ptp(logs[1:4], axis=0) < np.log(2)
        larger = is_alike & np.all(logs > least, axis=0) & (median > self.quantiles[-1])
        smaller = is_alike & np.all(logs < -least, axis=0) & (median < self.quantiles[0])
        if not (suspects := np.flatnonzero(larger | smaller).tolist()):
            return
        j = suspects[0]
        what = "column" if X_target.ndim == 2 else "channel"
        name = j if names is None else names[j]
        others = f", as are {len(suspects) - 1} more" if suspects[1:] else ""
        raise ValueError(
            f"X_target seems to be in other units than X: {what} {name!r} "
            f"is about {np.exp(abs(logs[2, j])):.3g} times {'larger' if larger[j] else 'smaller'}"
            f"{others}. Convert it to the units of X, or scale each domain by itself with "
            "skda.make_pipeline(skda.DomainScaler(), model). If the change is real, pass the "
            f"logarithm of that {what} in both domains."
        )


def warn_of_missed_scaling(X: Data, X_target: Data) -> None:
    """Warn of the commonest missed step: a source standardised exactly beside a raw target."""
    if not (holds_vectors(X) and holds_vectors(X_target)):
        return
    columns = spaced_rows(X.shape[1], 32)
    with np.errstate(over="ignore", invalid="ignore"):
        mean, variance = column_moments([X[:, columns]])
        target_mean, target_variance = column_moments([sample(X_target)[:, columns]])
        sizes = target_mean**2 + target_variance
        varies = variance > 0
    if not varies.any() or np.abs(mean).max() > 1e-4 or np.abs(variance[varies] - 1).max() > 1e-3:
        return
    if (size := np.median(sizes[varies])) <= 1 / 16 or size >= 16:
        warn(
            "X is standardised, but X_target is on a very different scale. Did X_target miss a "
            f"scaling step? {PIPELINE_HINT}"
        )


def maps_each_domain(estimator: Any) -> bool:
    """Return whether the estimator, or a step in it,
    removes a change of units between the domains.
    """
    parts = estimator, *estimator.get_params().values()
    return any(isinstance(p, Normalizer) or getattr(p, "_has_two_maps", False) for p in parts)

"""Finding what a person should look at in two domains. Nothing here changes or refuses a value.

Each finding may be a mistake in the data or a real shift, and only the user can tell which.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from scipy.optimize import linear_sum_assignment

from .._core.domains import GROUP_SIZE
from .._core.saving import Saved
from .._core.typing import Array, Matrix
from .._stats.robust import MIN_ROWS, quantiles, robust_bounds, sample
from .._stats.units import Magnitudes, Names

if TYPE_CHECKING:
    import pandas as pd

UNITS = "other units"
COUNTER = "counter"
SENTINEL = "sentinel"
CATEGORIES = "new categories"
MISSING = "missing values"
ORDER = "another order"

#: The least factor that is reported, which is that of miles against kilometres.
_LEAST_FACTOR = 1.6
#: The least difference between the domains' rates of missing values that is reported.
_MORE_GAPS = 0.1
_MAX_CHANNELS = 64
_CUSTOMARY = re.compile(r"-?(99+(\.9+)?|3276[78]|65535)")


@dataclass(frozen=True)
class Finding(Saved):
    """One thing to look at, in the column or channel at ``position``."""

    kind: str
    position: int
    detail: str
    #: The factor between the units, the target's sentinel, or the source's channel that it is like.
    value: Any = None
    #: The column's name, and "Column" or "Channel".
    name: Any = None
    noun: str = "Column"

    @property
    def sentence(self) -> str:
        return f"{self.noun} {self.name!r} {self.detail}."


def as_frame(findings: Sequence[Finding]) -> "pd.DataFrame":
    import pandas as pd

    rows = [(finding.name, finding.kind, finding.sentence) for finding in findings]
    return pd.DataFrame(rows, columns=["column", "finding", "detail"])


def findings_of_table(columns: Mapping[str, Any]) -> list[Finding]:
    """Return the new categories and the changed missingness in what ``ColumnSummary`` describes."""
    findings = []
    for j, name in enumerate(columns["column"]):
        in_source = columns["missing in source"][j]
        in_target = columns["missing in target"][j]
        if new := columns["new categories"][j]:
            detail = f"has categories that the source lacks, or has too seldom to learn: {new[:5]}"
            findings.append(Finding(CATEGORIES, j, detail, name=name))
        if abs(in_source - in_target) > _MORE_GAPS:
            detail = (
                f"is missing in {in_source:.0%} of the source and {in_target:.0%} of the target"
            )
            findings.append(Finding(MISSING, j, detail, name=name))
    return findings


def _counts_rows(values: Array) -> bool:
    """Return whether these are distinct whole numbers with few gaps between them, in any order."""
    is_whole = len(values) >= MIN_ROWS and bool(np.all(values == np.round(values)))
    return is_whole and np.ptp(values) < 3 * len(values) and len(np.unique(values)) == len(values)


@np.errstate(invalid="ignore")
def _sentinels(X: Array, measured: Array) -> Iterator[tuple[int, float, int]]:
    """Yield the column, value and count of each extreme that looks like a code for "missing".

    It lies far from the other values, and either repeats or is a customary code such as -9999.
    """
    low = np.fmin.reduce(X)
    high = np.fmax.reduce(X)
    lower, upper = robust_bounds([X])
    for end, other, is_far in (low, high, low < lower), (high, low, high > upper):
        is_end = end == X
        rest = np.where(is_end, np.nan, X)
        nearest = (np.fmin if end is low else np.fmax).reduce(rest)
        is_apart = (np.abs(end - nearest) > np.abs(other - nearest)) & (other != nearest)
        for j in np.flatnonzero(measured & (end != 0) & (is_far | is_apart)).tolist():
            count = int(is_end[:, j].sum())
            repeats = is_apart[j] and count >= GROUP_SIZE and len(np.unique(rest[:, j])) > MIN_ROWS
            if repeats or _CUSTOMARY.fullmatch(f"{end[j]:.7g}"):
                yield j, float(end[j]), count


def _signatures(X: Array) -> Array | None:
    """Return quartiles of each channel's level, deviation and roughness, as (9, n_channels)."""
    if X.ndim != 3 or not 1 < X.shape[1] <= _MAX_CHANNELS or len(X) < MIN_ROWS:
        return None
    X = np.nan_to_num(sample(X).astype(np.float64))
    deviation = X.std(axis=2) + 1e-300
    roughness = np.diff(X, axis=2).std(axis=2) / deviation
    statistics = X.mean(axis=2), np.log(deviation), np.log(roughness + 1e-300)
    return np.vstack([quantiles(values, [0.25, 0.5, 0.75]) for values in statistics])


@dataclass(frozen=True)
class ColumnProfile(Saved):
    """What the checks need to know of the source's numeric columns, or of its channels."""

    measured: Array
    magnitudes: Magnitudes
    signatures: Array | None
    #: The source's own counters and sentinels.
    findings: list[Finding]
    #: This is the mean of the last five values of each column that only ever rises from row to row.
    ends: Array

    @classmethod
    def fit(cls, X: Matrix, measured: Array | bool = True) -> Self | None:
        """Describe an encoded table or signals. Return None for sparse rows, which are counts."""
        if (magnitudes := Magnitudes.of(X, measured)) is None:
            return None
        measured = np.broadcast_to(measured, X.shape[1])
        findings = []
        ends = np.full(X.shape[1], np.nan)
        if X.ndim == 2:
            X = X.astype(np.float64, copy=False)
            maybe = measured & np.all(X[:MIN_ROWS] == np.round(X[:MIN_ROWS]), axis=0)
            maybe &= np.fmax.reduce(X) - np.fmin.reduce(X) >= len(X) - 1
            counters = [j for j in np.flatnonzero(maybe).tolist() if _counts_rows(X[:, j])]
            findings = [Finding(COUNTER, j, "may number the rows of X") for j in counters]
            rises = measured & np.all(X[1:] >= X[:-1], axis=0) & (np.mean(X[1:] > X[:-1], 0) > 0.5)
            ends = np.where(rises & (len(X) >= MIN_ROWS), X[-GROUP_SIZE:].mean(axis=0), np.nan)
        findings += cls._sentinels_in(X, measured, "X")
        return cls(measured, magnitudes, _signatures(X), findings, ends)

    @staticmethod
    def _sentinels_in(X: Array, measured: Array, name: str) -> list[Finding]:
        readings = X if X.ndim == 2 else np.moveaxis(sample(X), 1, -1).reshape(-1, X.shape[1])
        unit = "row(s)" if X.ndim == 2 else "sampled reading(s)"
        return [
            Finding(
                SENTINEL,
                j,
                f"is {value:g} in {count} {unit} of {name}, which may stand for a missing value",
                value,
            )
            for j, value, count in _sentinels(readings.astype(np.float64, copy=False), measured)
        ]

    def check(self, X_target: Matrix, names: Names) -> list[Finding]:
        """Return the findings of both domains. ``names`` are those of the columns."""
        findings = list(self.findings)
        if (magnitudes := Magnitudes.of(X_target, self.measured)) is not None:
            findings += self._clocks(X_target) + self._sentinels_in(
                X_target, self.measured, "X_target"
            )
            moved = self._other_order(X_target)
            settled = {f.position for f in findings + moved if f.kind != SENTINEL}
            findings += moved + [
                f for f in self._other_units(magnitudes) if f.position not in settled
            ]
        noun = "Column" if X_target.ndim == 2 else "Channel"
        return [
            replace(f, name=f.position if names is None else names[f.position], noun=noun)
            for f in sorted(findings, key=lambda finding: finding.position)
        ]

    def _clocks(self, X_target: Array) -> list[Finding]:
        if X_target.ndim != 2:
            return []
        runs_on = set(np.flatnonzero(np.fmin.reduce(X_target) > self.ends).tolist())
        runs_on -= {finding.position for finding in self.findings if finding.kind == COUNTER}
        detail = "rises from row to row in X and runs on in X_target, as a clock does"
        return [Finding(COUNTER, j, detail) for j in sorted(runs_on)]

    @np.errstate(all="ignore")
    def _other_units(self, target: Magnitudes) -> list[Finding]:
        """Report columns that seem to be in other units.

        Their quartiles and the range between those all scale alike.
        """
        logs = self.magnitudes.log_ratios(target)[1:]
        size = np.exp(logs[1])
        change = np.abs(logs[1])
        mismatch = np.ptp(logs, axis=0)
        return [
            Finding(
                UNITS,
                j,
                f"is about {size[j]:.3g} times as large in X_target, and may be in other units",
                float(size[j]),
            )
            for j in np.flatnonzero(
                (change > np.log(_LEAST_FACTOR)) & (mismatch < change / 2)
            ).tolist()
        ]

    def _other_order(self, X_target: Array) -> list[Finding]:
        """Report a channel that is unlike the source's own, and far more like one of its others."""
        source_signatures = self.signatures
        target_signatures = _signatures(X_target)
        if source_signatures is None or target_signatures is None:
            return []
        ranges = np.median(
            np.hstack(
                [
                    source_signatures[2::3] - source_signatures[::3],
                    target_signatures[2::3] - target_signatures[::3],
                ]
            ),
            axis=1,
        )
        gaps = (
            np.abs(target_signatures[:, :, None] - source_signatures[:, None])
            / (ranges.repeat(3) + 1e-9)[:, None, None]
        )
        costs = gaps.mean(axis=0)
        channels, matches = linear_sum_assignment(costs)
        moved = channels != matches
        as_given = costs.diagonal()[moved].sum()
        reordered = costs[channels, matches][moved].sum()
        if as_given <= max(moved.sum() / 4, 3 * reordered):
            return []
        return [
            Finding(
                ORDER, j, f"of X_target is more like channel {k} of X, so the order may differ", k
            )
            for j, k in zip(channels[moved].tolist(), matches[moved].tolist(), strict=True)
        ]

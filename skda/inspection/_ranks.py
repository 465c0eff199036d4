"""Tests of many estimators on many tasks (Demšar 2006; Benavoli, Corani and Mangili 2016)."""

from bisect import bisect_left
from typing import Any

import numpy as np
from scipy import stats

from .._core.extras import as_text
from .._core.typing import Array

#: Up to so many tasks, as in SciPy, the test tries every combination of signs.
_MAX_ENUMERATED = 13
_TINY = 1e-12


def wilcoxon(gains: Array) -> float:
    """Return the two-sided p-value of the signed-rank test on the gains that are not NaN.

    As Demšar advises, the ranks of ties are split between the two sides.
    """
    # Rounding keeps equal gains tied.
    gains = gains[~np.isnan(gains)].round(12)
    if not gains.any():
        return 1.0 if len(gains) else np.nan
    if len(gains) > _MAX_ENUMERATED:
        return float(stats.wilcoxon(gains, zero_method="zsplit").pvalue)
    # SciPy enumerates the signs too where there are ties, but takes a second over it.
    ranks = stats.rankdata(np.abs(gains))
    signs = 1 - 2 * (np.arange(2 ** len(gains))[:, None] >> np.arange(len(gains)) & 1)
    sums = signs @ (ranks * (gains != 0))
    return float(np.mean(np.abs(sums) >= abs(ranks @ np.sign(gains))))


def wilcoxon_interval(gains: Array, alpha: float) -> tuple[float, float]:
    """Return the least and the greatest typical gain that ``wilcoxon`` does not reject.

    This is the interval of Hodges and Lehmann. It holds zero exactly if the p-value is at least
    ``alpha``. So it is infinite where the tasks are too few for any p-value to be less.
    """
    gains = gains[~np.isnan(gains)]
    if not len(gains):
        return np.nan, np.nan
    # The test changes only at the means of two gains, so one point between each two is tried.
    means = np.unique((np.add.outer(gains, gains) / 2).round(12))
    edges = np.r_[-np.inf, means, np.inf]
    between = np.r_[means[0] - 1, (means[:-1] + means[1:]) / 2, means[-1] + 1]
    middle = int(np.searchsorted(means, np.median(np.add.outer(gains, gains) / 2).round(12)))

    def is_kept(i: int) -> bool:
        return wilcoxon(gains - between[i]) >= alpha

    first = bisect_left(range(middle + 1), True, key=is_kept)
    after = bisect_left(range(len(between)), True, lo=middle + 1, key=lambda i: not is_kept(i))
    low = edges[first]
    high = edges[after]
    if wilcoxon(gains) >= alpha:
        return min(low, 0.0), max(high, 0.0)
    # An end at zero is then an open one.
    return (max(low, _TINY), high) if low + high > 0 else (low, min(high, -_TINY))


def holm_factors(p_values: Array) -> Array:
    """Return the factor of Holm's correction for each p-value, among those that are not NaN."""
    count = np.sum(~np.isnan(p_values))
    order = np.argsort(p_values)[:count]
    factors = np.ones(len(p_values))
    corrected = np.maximum.accumulate(p_values[order] * np.arange(count, 0, -1))
    factors[order] = corrected / p_values[order].clip(1e-300)
    return factors


def holm(p_values: Array) -> Array:
    return (p_values * holm_factors(p_values)).clip(max=1)


def alike_runs(differs: Array) -> list[tuple[int, int]]:
    """Return the first and last position of each longest run of estimators of
    which no two differ.
    """
    runs: list[tuple[int, int]] = []
    for first in range(len(differs)):
        last = first
        while last + 1 < len(differs) and not differs[first : last + 1, last + 1].any():
            last += 1
        if last > max(first, runs[-1][1] if runs else 0):
            runs.append((first, last))
    return runs


def draw_ranks(ax: Any, names: list[Any], ranks: Array, differs: Array) -> None:
    """Draw a critical-difference diagram of estimators that come in the order of their ranks."""
    n = len(names)
    runs = alike_runs(differs)
    half = (n + 1) // 2
    reach = max(1, n - 1)
    for depth, (first, last) in enumerate(runs, start=1):
        ends = ranks[first] - 0.01 * reach, ranks[last] + 0.01 * reach
        ax.plot(ends, [-0.4 * depth] * 2, color="black", linewidth=3, zorder=3)
    top = -0.4 * len(runs) - 0.7
    for i, (name, rank) in enumerate(zip(names, ranks, strict=True)):
        is_left = i < half
        x = 1 - 0.04 * reach if is_left else n + 0.04 * reach
        y = top - (i if is_left else n - 1 - i)
        ax.plot([rank, rank, x], [0, y, y], color="0.4", linewidth=1, clip_on=False)
        label = f" {as_text(name)} ({rank:.2f}) "
        ax.text(x, y, label, ha="right" if is_left else "left", va="center")
    ax.set(xlim=(1 - 0.04 * reach, n + 0.04 * reach), ylim=(top - half + 0.5, 0), yticks=[])
    ax.set_xticks(range(1, n + 1))
    ax.xaxis.tick_top()
    ax.xaxis.set_label_position("top")
    ax.set_xlabel("average rank")
    ax.spines[["left", "right", "bottom"]].set_visible(False)
    ax.spines["top"].set_visible(True)

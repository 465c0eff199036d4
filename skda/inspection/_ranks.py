"""Tests of many estimators on many tasks (Demšar 2006; Benavoli, Corani and Mangili 2016)."""

from typing import Any

import numpy as np
from scipy import stats

from .._core.extras import as_text
from .._core.typing import Array


def mean_interval(gains: Array, confidence: float = 0.95) -> tuple[float, float]:
    """Return Student's interval for the mean of the gains that are not NaN."""
    gains = gains[~np.isnan(gains)]
    if len(gains) < 2:
        return np.nan, np.nan
    reach = stats.t.ppf((1 + confidence) / 2, len(gains) - 1) * stats.sem(gains)
    return gains.mean() - reach, gains.mean() + reach


def wilcoxon(gains: Array) -> float:
    """Return the two-sided p-value of the signed-rank test on the gains that are not NaN."""
    # Rounding keeps equal gains tied.
    gains = gains[~np.isnan(gains)].round(12)
    if not gains.any():
        return 1.0 if len(gains) else np.nan
    return float(stats.wilcoxon(gains[gains != 0]).pvalue)


def holm(p_values: Array) -> Array:
    """Return Holm's correction, among the p-values that are not NaN."""
    count = np.sum(~np.isnan(p_values))
    order, adjusted = np.argsort(p_values)[:count], p_values.astype(float)
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(count, 0, -1)).clip(max=1)
    return adjusted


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
    n, runs = len(names), alike_runs(differs)
    half, reach = (n + 1) // 2, max(1, n - 1)
    for depth, (first, last) in enumerate(runs, start=1):
        ends = ranks[first] - 0.01 * reach, ranks[last] + 0.01 * reach
        ax.plot(ends, [-0.4 * depth] * 2, color="black", linewidth=3, zorder=3)
    top = -0.4 * len(runs) - 0.7
    for i, (name, rank) in enumerate(zip(names, ranks, strict=True)):
        is_left = i < half
        x, y = (
            1 - 0.04 * reach if is_left else n + 0.04 * reach,
            top - (i if is_left else n - 1 - i),
        )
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

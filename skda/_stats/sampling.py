"""Samples of the rows that do not depend on any seed."""

from dataclasses import replace

import numpy as np

from .._core.domains import Domain
from .._core.typing import Array
from .label_shift import shares_of

MAX_SOURCE_ROWS = 1500
_MIN_ROWS_OF_A_CLASS = 20


def fixed_sample(n_rows: int, limit: int) -> Array:
    """Return the sorted positions of at most ``limit`` rows, which are the same in each call."""
    return np.sort(np.random.default_rng(0).permutation(n_rows)[:limit])


def sample_of_each_class(source: Domain, limit: int | None = None) -> Domain:
    """Return about ``limit`` rows, with enough of each class to measure it.

    Their weights have a mean of one, and keep the source's class proportions.
    """
    limit = limit or MAX_SOURCE_ROWS
    n_classes = source.y.max() + 1
    shares = shares_of(source.y, n_classes, source.weight).clip(1e-12)
    fewest = max(2, min(_MIN_ROWS_OF_A_CLASS, 2 * MAX_SOURCE_ROWS // n_classes))
    chosen = []
    for label in range(n_classes):
        members = np.flatnonzero(source.y == label)
        size = max(fewest, limit * len(members) // len(source))
        chosen.append(members[fixed_sample(len(members), size)])
    rows = source.take(np.concatenate(chosen))
    weight = rows.weight_or_ones
    class_totals = np.bincount(rows.y, weight)
    return replace(rows, weight=len(rows) * weight * shares[rows.y] / class_totals[rows.y])

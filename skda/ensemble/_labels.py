"""Labelled target rows: choosing them, knowing them again, and keeping those of earlier batches."""

import hashlib
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from .._core.numeric.blocks import dense, draw_by_weight, spaced_rows
from .._core.robust import GROUP_SIZE
from .._core.saving import Saved
from .._core.typing import Array, Data, Matrix
from .._core.validation import holds_numbers
from . import _defaults as defaults
from ._correction import MetaFeatures
from ._drift import Location

#: Of earlier batches, unless a single one had more.
_MAX_EARLIER_LABELS = 200
_N_STRATA, _LEAST_WEIGHT = 4, 0.01


def _digests(rows: Iterable[bytes]) -> Array:
    digests = b"".join(hashlib.blake2b(row, digest_size=8).digest() for row in rows)
    return np.frombuffer(digests, dtype="<i8")


def row_hashes(X: Matrix) -> Array:
    """A number for each encoded row, by which it is known again."""
    rows = (np.nan_to_num(dense(X[i : i + 1]) + 0.0, nan=np.inf) for i in range(X.shape[0]))
    return _digests(row.tobytes() for row in rows)


def hashes_as_given(X: Data) -> Array:
    """The same for rows as the user gave them, such as texts or signals."""
    if holds_numbers(X):
        return row_hashes(X)
    rows = X if isinstance(X, list | tuple) else np.asarray(X, dtype=object)
    return _digests(repr(np.asarray(row, dtype=object).tolist()).encode() for row in rows)


def file_hashes(paths: Array) -> Array:
    """The same for pictures. A file may move, and another may take its name."""
    return _digests(Path(path).read_bytes() for path in paths)


def rows_repeat(X: Matrix) -> bool:
    """Whether different cases often have equal rows."""
    hashes = row_hashes(X[spaced_rows(X.shape[0], 500)])
    return len(np.unique(hashes)) < 0.8 * len(hashes)


def stratified_sample(
    P: Array, size: int, rng: np.random.Generator, chances: Array | None = None
) -> Array:
    """Systematic sampling along the sorted predictions ``P``, in proportion to any ``chances``."""
    order = np.lexsort((rng.random(len(P)), P.max(axis=1).round(2), P.argmax(axis=1)))
    chances = np.ones(len(P)) if chances is None else chances[order]
    sure = np.zeros(len(P), dtype=bool)
    # A row cannot be drawn more than once.
    while (over := ~sure & (chances * (size - sure.sum()) > chances[~sure].sum())).any():
        sure |= over
    left = size - sure.sum()
    drawn = order[~sure][draw_by_weight(left, chances[~sure], rng)] if left else order[:0]
    return rng.permutation(np.r_[order[sure], drawn])


@dataclass(frozen=True)
class Strata:
    """Rows by how likely they are to be of a rare class. Each stratum gets as many labels."""

    shares: Array
    edges: Array
    #: Each stratum's part of the target, and a row's relative chance of being drawn there.
    parts: Array
    chances: Array

    @classmethod
    def of(cls, P: Array) -> Self:
        """For the probabilities of the target's sample."""
        shares = P.mean(axis=0) + 1 / len(P)
        rarity = np.sort(P @ (1 / shares))
        mass = np.cumsum(rarity) / rarity.sum()
        edges = np.unique(rarity[np.searchsorted(mass, np.arange(1, _N_STRATA) / _N_STRATA)])
        stratum = np.searchsorted(edges, rarity)
        counts, totals = (np.bincount(stratum, w, len(edges) + 1) for w in (None, rarity))
        return cls(shares, edges, counts / len(P), (totals + rarity[-1]) / (counts + 1))

    def __call__(self, P: Array) -> Array:
        return np.searchsorted(self.edges, P @ (1 / self.shares))

    def weights(self, P: Array) -> Array:
        """Of mean 1. They make labelled rows stand for the target, drawn in this way or evenly."""
        stratum = self(P)
        weights = self.parts[stratum].clip(1e-3) / np.bincount(stratum)[stratum]
        return weights / weights.mean()


@dataclass(frozen=True)
class Labels(Saved):
    features: MetaFeatures
    y: Array
    hashes: Array
    #: Among the landmarks of a classifier.
    positions: Array
    #: Which call of ``update`` brought each.
    calls: Array

    def __getitem__(self, rows: Array) -> "Labels":
        return Labels(*(field[rows] for field in vars(self).values()))

    def __add__(self, other: "Labels") -> "Labels":
        (ours, *these), (theirs, *those) = (vars(labels).values() for labels in (self, other))
        return Labels(ours + theirs, *map(np.concatenate, zip(these, those, strict=True)))

    def joined(self, old: "Labels | None", rows_repeat: bool) -> "Labels":
        """These labels of one call, with those of the ``old`` ones that they do not replace."""
        new = self[_last_copies(self.hashes, rows_repeat)]
        if old is not None:
            stay = np.flatnonzero(~_superseded(old, new.hashes, rows_repeat))
            new = old[stay] + replace(new, calls=new.calls + old.calls.max() + 1)
        # Sorted, so that the result does not depend on the calls that the labels came in.
        return new[np.lexsort((new.y, new.hashes))]


def _superseded(old: Labels, hashes: Array, rows_repeat: bool) -> Array:
    """Which of the old labels are of the same cases as the new rows with these hashes.

    Where different cases have equal rows, one row says nothing. But a batch that holds all of an
    earlier one, or lies within one, is that batch again.
    """
    if not rows_repeat:
        return np.isin(old.hashes, hashes)
    left, found = Counter(hashes.tolist()), np.zeros(len(old.y), dtype=bool)
    for call in np.unique(old.calls)[::-1]:
        rows = np.flatnonzero(old.calls == call)
        earlier = Counter(old.hashes[rows].tolist())
        if earlier <= left or left <= earlier:
            for row, key in zip(rows, old.hashes[rows].tolist(), strict=True):
                found[row], left[key] = left[key] > 0, max(0, left[key] - 1)
    return found


def _last_copies(hashes: Array, rows_repeat: bool) -> Array:
    """One position for each case. Equal rows may be cases, unless the whole list repeats."""
    n = len(hashes)
    if not rows_repeat:
        return n - 1 - np.unique(hashes[::-1], return_index=True)[1]
    lengths = (k for k in range(GROUP_SIZE, n) if n % k == 0 and np.ptp(hashes[:k]))
    return np.arange(n)[-next((k for k in lengths if (hashes[k:] == hashes[:-k]).all()), n) :]


def resemblance(a: Location, b: Location) -> float:
    """The part of the model's faults on one batch that those on the other explain.

    The faults are taken to grow as a random walk does, along the way that the rows have moved from
    the source. So two batches share the faults of the way that they have in common.
    """
    start = defaults.DRIFT_AT_SOURCE
    shared = start + (a.gap + b.gap - a.distance(b)) / 2
    return float(np.clip(shared / np.sqrt((start + a.gap) * (start + b.gap)), 0, 1) ** 2)


@dataclass(frozen=True)
class EarlierLabels(Saved):
    """The labels of earlier batches. Their ``calls`` number the batches, from the latest."""

    labels: Labels
    locations: list[Location]
    #: Of each batch: how many have come since, and what one of its labels counts for now.
    ages: Array
    weights: Array

    @classmethod
    def after(
        cls,
        old: "EarlierLabels | None",
        latest: Labels | None,
        was_at: Location,
        now_at: Location,
        n_known: float,
    ) -> "EarlierLabels | None":
        """Those that count most for a new batch. Codes from ``n_known`` are added classes."""
        batches = [] if latest is None else [(latest, was_at, 0)]
        if old is not None:
            each = (np.flatnonzero(old.labels.calls == k) for k in range(len(old.ages)))
            batches += zip((old.labels[i] for i in each), old.locations, old.ages, strict=True)
        if not batches:
            return None
        parts, locations, ages = zip(*batches, strict=True)
        parts = tuple(replace(p, calls=np.full(len(p.y), k)) for k, p in enumerate(parts))
        labels = sum(parts[1:], parts[0])
        weights = defaults.MEMORY ** np.array(ages) * [resemblance(at, now_at) for at in locations]
        # Labels are all that the model knows of a class that they added.
        worth = weights[labels.calls] + (labels.y >= n_known)
        limit = max(_MAX_EARLIER_LABELS, *(len(part.y) for part in parts))
        labels = labels[np.sort(np.argsort(-worth, kind="stable")[:limit])]
        kept, calls = np.unique(labels.calls, return_inverse=True)
        labels, weights = replace(labels, calls=calls), weights[kept].clip(_LEAST_WEIGHT)
        return cls(labels, [locations[k] for k in kept], np.array(ages)[kept] + 1, weights)

    def without(self, hashes: Array) -> "EarlierLabels | None":
        rows = np.flatnonzero(~np.isin(self.labels.hashes, hashes))
        return replace(self, labels=self.labels[rows]) if len(rows) else None

"""Labelled target rows: choosing them, knowing them again, and keeping those of earlier batches."""

import hashlib
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from scipy import stats

from .._core.numeric.blocks import dense, draw_by_weight, spaced_rows
from .._core.saving import Saved
from .._core.typing import Array, Data, Matrix
from .._core.validation import holds_numbers
from .._stats.gaussian import Location
from ._correction import MetaFeatures

#: A model keeps so many labels of earlier batches, unless a single batch had more.
_MAX_EARLIER_LABELS = 200
_N_STRATA, _LEAST_WEIGHT = 4, 0.01
#: A model's faults on a batch like the source, against those that one deviation of drift adds.
_DRIFT_AT_SOURCE = 1.0
#: This part of a label's weight is left with each further batch.
_DISCOUNT = 0.8
#: To a batch's interval, all earlier labels together count as at most so many of its own.
_MAX_EARLIER_WEIGHT = 15
#: The significance levels of the test of randomness: in general, and for labels of one class.
_LEVELS, _FEWEST_TESTED = (1e-3, 0.02), 8
#: A labelled row's statistics are rounded by at most this.
_ROUNDING = 0.1


def _digests(rows: Iterable[bytes]) -> Array:
    digests = b"".join(hashlib.blake2b(row, digest_size=8).digest() for row in rows)
    return np.frombuffer(digests, dtype="<i8")


def row_hashes(X: Matrix) -> Array:
    """Return a number for each encoded row, by which it is known again."""
    rows = (np.nan_to_num(dense(X[i : i + 1]) + 0.0, nan=np.inf) for i in range(X.shape[0]))
    return _digests(row.tobytes() for row in rows)


def hashes_as_given(X: Data) -> Array:
    """Return a hash of each row as the user gave it, such as a text or a signal."""
    if holds_numbers(X):
        return row_hashes(X)
    if hasattr(X, "arrays"):
        return row_hashes(np.hstack([A.reshape(len(A), -1) for A in X.arrays.values()]))
    rows = X if isinstance(X, list | tuple) else np.asarray(X, dtype=object)
    return _digests(repr(np.asarray(row, dtype=object).tolist()).encode() for row in rows)


def file_hashes(paths: Array) -> Array:
    """Return a hash of each picture's content,
    since a file may move and another may take its name.
    """
    return _digests(Path(path).read_bytes() for path in paths)


def rows_repeat(X: Matrix) -> bool:
    """Return whether different cases often have equal rows."""
    hashes = row_hashes(X[spaced_rows(X.shape[0], 500)])
    return len(np.unique(hashes)) < 0.8 * len(hashes)


def stratified_sample(
    P: Array, size: int, rng: np.random.Generator, chances: Array | None = None
) -> Array:
    """Draw a systematic sample along the sorted predictions ``P``, in proportion to any
    ``chances``.
    """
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
        """Form the strata from the probabilities of the target's sample."""
        shares = P.mean(axis=0) + 1 / len(P)
        rarity = np.sort(P @ (1 / shares))
        mass = np.cumsum(rarity) / rarity.sum()
        edges = np.unique(rarity[np.searchsorted(mass, np.arange(1, _N_STRATA) / _N_STRATA)])
        # A model may give few distinct outputs. An edge must lie between two, since labelled rows
        # are rounded.
        above = np.unique(np.searchsorted(rarity, 1.001 * edges))
        above = above[above < len(rarity)]
        edges = np.sqrt(rarity[above - 1] * rarity[above])
        stratum = np.searchsorted(edges, rarity)
        counts, totals = (np.bincount(stratum, w, len(edges) + 1) for w in (None, rarity))
        return cls(shares, edges, counts / len(P), (totals + rarity[-1]) / (counts + 1))

    def __call__(self, P: Array) -> Array:
        return np.searchsorted(self.edges, P @ (1 / self.shares))

    def weights(self, P: Array) -> Array:
        """Return weights of mean one that make labelled rows stand for the target, whether they
        were drawn by strata or evenly.
        """
        stratum = self(P)
        weights = self.parts[stratum].clip(1e-3) / np.bincount(stratum)[stratum]
        return weights / weights.mean()


@dataclass(frozen=True)
class Labels(Saved):
    """Labelled rows, as the model saw them. Each field has an entry for each row."""

    features: MetaFeatures
    y: Array
    hashes: Array
    #: Where a classifier's rows lie among its landmarks.
    positions: Array
    #: Earlier labels have the number of their batch here, counted from the latest.
    batches: Array
    #: Whether the model may learn from each, and whether its batch's labels look random.
    learns: Array
    is_fair: Array

    @classmethod
    def of(
        cls, features: MetaFeatures, y: Array, hashes: Array, positions: Array, learn: bool
    ) -> Self:
        ones = np.ones(len(y), dtype=bool)
        return cls(features, y, hashes, positions, np.zeros(len(y), int), ones & learn, ones)

    def _values(self) -> list[Any]:
        return [getattr(self, field.name) for field in fields(self)]

    def __getitem__(self, rows: Array) -> "Labels":
        return Labels(*(values[rows] for values in self._values()))

    def __add__(self, other: "Labels") -> "Labels":
        (ours, *these), (theirs, *those) = self._values(), other._values()
        return Labels(ours + theirs, *map(np.concatenate, zip(these, those, strict=True)))


def look_random(labels: Labels, weights: Array, moments: Array | None) -> bool:
    """Test whether the labelled rows could be a random sample of their batch, by its ``moments``.

    The test is a z-test of the mean of each of their statistics, with Bonferroni's correction.
    Labels that are all of one class are already suspect, and need less evidence.
    """
    if moments is None or len(labels.y) < _FEWEST_TESTED:
        return True
    mean, deviation = moments
    scale = np.hypot(deviation, _ROUNDING / 2)
    z = ((labels.features.statistics - mean) / scale).clip(-3, 3)
    # Rounding and clipping bias each mean, and no number of labels averages that away.
    bias = weights.sum() * _ROUNDING * (1 / scale + 0.5)
    largest = np.max(np.abs(weights @ z) - bias) / np.linalg.norm(weights)
    return bool(2 * len(mean) * stats.norm.sf(largest) > _LEVELS[int(np.ptp(labels.y) == 0)])


def resemblance(a: Location, b: Location) -> float:
    """Return the part of the model's faults on one batch that those on the other explain.

    The faults are taken to grow as a random walk does, along the way that the rows have moved from
    the source. So two batches share the faults of the way that they have in common.
    """
    start = _DRIFT_AT_SOURCE
    shared = start + (a.gap + b.gap - a.distance(b)) / 2
    return float(np.clip(shared / np.sqrt((start + a.gap) * (start + b.gap)), 0, 1) ** 2)


@dataclass(frozen=True)
class EarlierLabels(Saved):
    """The labels of earlier batches. Each of the other fields has an entry for each batch."""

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
        """Keep the labels that count most for a new batch.

        Codes from ``n_known`` on are of added classes.
        """
        batches = [] if latest is None else [(latest, was_at, 0)]
        if old is not None:
            each = (np.flatnonzero(old.labels.batches == k) for k in range(len(old.ages)))
            batches += zip((old.labels[i] for i in each), old.locations, old.ages, strict=True)
        if not batches:
            return None
        parts, locations, ages = zip(*batches, strict=True)
        parts = tuple(replace(p, batches=np.full(len(p.y), k)) for k, p in enumerate(parts))
        labels = sum(parts[1:], parts[0])
        weights = _DISCOUNT ** np.array(ages) * [resemblance(at, now_at) for at in locations]
        # Labels are all that the model knows of a class that they added.
        worth = weights[labels.batches] + (labels.y >= n_known)
        limit = max(_MAX_EARLIER_LABELS, *(len(part.y) for part in parts))
        labels = labels[np.sort(np.argsort(-worth, kind="stable")[:limit])]
        kept, numbers = np.unique(labels.batches, return_inverse=True)
        labels, weights = replace(labels, batches=numbers), weights[kept].clip(_LEAST_WEIGHT)
        return cls(labels, [locations[k] for k in kept], np.array(ages)[kept] + 1, weights)

    def without(self, hashes: Array) -> "EarlierLabels | None":
        rows = np.flatnonzero(~np.isin(self.labels.hashes, hashes))
        return replace(self, labels=self.labels[rows]) if len(rows) else None


@dataclass(frozen=True)
class SeenLabels(Saved):
    """The labels of the current batch, and those of the batches before it."""

    current: Labels | None = None
    earlier: EarlierLabels | None = None

    @property
    def count(self) -> int:
        return 0 if self.current is None else len(self.current.y)

    @property
    def all(self) -> Any:
        """The current labels and then the earlier ones, or None if there are none."""
        if self.earlier is None:
            return self.current
        return self.earlier.labels if self.current is None else self.current + self.earlier.labels

    @property
    def _earlier_weights(self) -> Array:
        old = self.earlier
        return np.zeros(0) if old is None else old.weights[old.labels.batches]

    @property
    def weights(self) -> Array:
        """What each of ``all`` counts for in learning."""
        return np.r_[np.ones(self.count), self._earlier_weights]

    def weights_to_judge(self, own: Array | float = 1.0) -> Array:
        """Return what each of ``all`` counts for in an estimate, given the current ones' weights.

        What a row means can change unseen, so no number of earlier labels settles this batch.
        """
        old = self._earlier_weights
        weights = np.r_[own * np.ones(self.count), old / (1 + old.sum() / _MAX_EARLIER_WEIGHT)]
        return weights * self.all.is_fair if len(weights) else weights

    def findings(self) -> dict[str, Any]:
        """Return the report's fields about the labels."""
        return {
            "n_labels": self.count,
            "earlier_labels": float(self._earlier_weights.sum()),
            "labels_look_random": self.current is None or bool(self.current.is_fair.all()),
        }

    def with_labels(self, new: Labels, rows_repeat: bool) -> Self:
        """Add labels. A row that comes again has the later label, unless equal rows are common."""
        labels, earlier = new if self.current is None else self.current + new, self.earlier
        if not rows_repeat:
            last = np.unique(labels.hashes[::-1], return_index=True)[1]
            labels, earlier = (
                labels[len(labels.y) - 1 - last],
                earlier and earlier.without(new.hashes),
            )
        # They are sorted, so that the result does not depend on the calls that they came in.
        return type(self)(labels[np.lexsort((labels.y, labels.hashes))], earlier)

    def marked(self, is_fair: bool) -> Self:
        current: Any = self.current
        return replace(self, current=replace(current, is_fair=np.full(self.count, is_fair)))

    def for_next_batch(self, was_at: Location, now_at: Location, n_known: float) -> Self:
        return type(self)(
            None, EarlierLabels.after(self.earlier, self.current, was_at, now_at, n_known)
        )

    def without_lost_classes(self, n_known: int) -> tuple[Self, Array]:
        """Return the labels with no gap in the codes of added classes, and the old codes kept."""
        y = np.zeros(0, int) if self.all is None else self.all.y
        present = np.union1d(np.arange(n_known), y[y >= 0])

        def recoded(labels: Labels) -> Labels:
            return replace(labels, y=np.where(labels.y < 0, -1, np.searchsorted(present, labels.y)))

        earlier = self.earlier and replace(self.earlier, labels=recoded(self.earlier.labels))
        return type(self)(self.current and recoded(self.current), earlier), present

    def unlabeled(self, hashes: Array, rows_repeat: bool) -> Array:
        """Return the positions of those rows that have no label yet."""
        labels = self.current if rows_repeat else self.all
        known, fresh = Counter([] if labels is None else labels.hashes.tolist()), []
        for position, key in enumerate(hashes.tolist()):
            if known[key] <= 0:
                fresh.append(position)
            elif rows_repeat:
                known[key] -= 1
        return np.array(fresh, dtype=int)

"""The labelled rows of the current batch, and those that are kept of earlier ones."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
from scipy import sparse, stats

from .._core.saving import Saved
from .._core.typing import Array
from .._stats.gaussian import Location
from ._describing import MetaFeatures
from ._digests import row_digests

#: A model keeps so many labels of earlier batches, unless a single batch had more.
_MAX_EARLIER_LABELS = 200
_LEAST_WEIGHT = 0.01
#: A model's faults on a batch like the source, against those that one deviation of drift adds.
_DRIFT_AT_SOURCE = 1.0
#: This part of a label's weight is left with each further batch.
_DISCOUNT = 0.8
#: To a batch's interval, all earlier labels together count as at most so many of its own.
_MAX_EARLIER_WEIGHT = 15
#: The significance levels of the test of randomness: in general, and for labels of one class.
_LEVELS = (1e-3, 0.02)
_FEWEST_TESTED = 8
#: A labelled row's statistics are rounded by at most this.
_ROUNDING = 0.1


@dataclass(frozen=True)
class Labels(Saved):
    """Labelled rows, as the model saw them. Each field has an entry for each row."""

    features: MetaFeatures
    y: Array
    #: The estimate uses these. They differ from ``y`` where a learned row came again, to be judged.
    scored_y: Array
    #: These are zero in a model that was saved.
    digests: Array
    #: Where a classifier's rows lie among its landmarks.
    positions: Array
    #: Earlier labels have the number of their batch here, counted from the latest.
    batches: Array
    #: Whether the model may learn from each, and whether it is of a sample that looks random.
    learns: Array
    is_fair: Array

    @classmethod
    def of(
        cls, features: MetaFeatures, y: Array, digests: Array, positions: Array, learn: bool
    ) -> Self:
        ones = np.ones(len(y), dtype=bool)
        return cls(features, y, y, digests, positions, np.zeros(len(y), int), ones & learn, ones)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"digests": np.zeros(len(self.y), int)}

    def _values(self) -> list[Any]:
        return [getattr(self, field.name) for field in fields(self)]

    def __getitem__(self, rows: Array) -> "Labels":
        return Labels(*(values[rows] for values in self._values()))

    def __add__(self, other: "Labels") -> "Labels":
        arrays = zip(self._values()[1:], other._values()[1:], strict=True)
        return Labels(self.features + other.features, *map(np.concatenate, arrays))

    def keys(self, digests: Array, features: MetaFeatures) -> tuple[Array, Array]:
        """Return a key for each label and for each given row. Equal keys mean the same row.

        A label that was saved has no digest, and is known by its rounded features. A few other
        rows may share those, so they count only if half of the rows or of such labels match.
        """
        was_saved = self.digests == 0
        label_keys = np.where(was_saved, _descriptions(self.features), self.digests)
        if not was_saved.any():
            return label_keys, digests
        descriptions = _descriptions(features)
        is_alike = np.isin(descriptions, label_keys[was_saved]) & ~np.isin(digests, label_keys)
        is_chance = is_alike.sum() < min(len(digests), was_saved.sum()) / 2
        return label_keys, digests if is_chance else np.where(is_alike, descriptions, digests)

    def superseded_by(self, new: "Labels") -> tuple["Labels", "Labels"]:
        """Return these labels and the new ones, with each row in only one of them.

        A row has its later label. But one that is not to be learned leaves a learned one in place.
        """
        old_keys, new_keys = self.keys(new.digests, new.features)
        old_rows, new_rows = np.intersect1d(old_keys, new_keys, return_indices=True)[1:]
        stays = self.learns[old_rows] & ~new.learns[new_rows]
        scored_y = self.scored_y.copy()
        scored_y[old_rows] = new.y[new_rows]
        old = replace(self, scored_y=scored_y)
        return old._without(old_rows[~stays]), new._without(new_rows[stays])

    def _without(self, rows: Array) -> "Labels":
        return self[np.delete(np.arange(len(self.y)), rows)]


def _descriptions(features: MetaFeatures) -> Array:
    """Return a number for the rounded features of each row."""
    columns = [*features.directions.T.reshape(-1, len(features.decision)), *features.scores.T]
    if not sparse.issparse(features.embedding):
        columns += list(features.embedding.T[:3])
    return row_digests(np.array(columns, dtype=np.float32).T)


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
    """The labels of earlier batches. Each of the other fields has an entry for each batch.

    On three streams with twenty labels a batch, keeping them earns 0.35 points of accuracy.
    """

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
        limit = max(_MAX_EARLIER_LABELS, *(len(of_batch.y) for of_batch in parts))
        labels = labels[np.sort(np.argsort(-worth, kind="stable")[:limit])]
        kept, numbers = np.unique(labels.batches, return_inverse=True)
        labels = replace(labels, batches=numbers)
        weights = weights[kept].clip(_LEAST_WEIGHT)
        return cls(labels, [locations[k] for k in kept], np.array(ages)[kept] + 1, weights)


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

    def weights_to_judge(self, current_weights: Array | float = 1.0) -> Array:
        """Return what each of ``all`` counts for in an estimate, given the current ones' weights.

        What a row means can change unseen, so no number of earlier labels settles this batch.
        """
        old = self._earlier_weights
        weights = np.r_[
            current_weights * np.ones(self.count), old / (1 + old.sum() / _MAX_EARLIER_WEIGHT)
        ]
        return weights * self.all.is_fair if len(weights) else weights

    def findings(self) -> dict[str, Any]:
        """Return the report's fields about the labels."""
        return {
            "n_labels": self.count,
            "earlier_labels": float(self._earlier_weights.sum()),
            "labels_look_random": self.current is None or bool(self.current.is_fair.any()),
        }

    def with_labels(self, new: Labels, rows_repeat: bool) -> Self:
        """Add labels. A row that comes again has the later label, unless equal rows are common."""
        current = self.current
        earlier = self.earlier
        if not rows_repeat:
            last = np.unique(new.digests[::-1], return_index=True)[1]
            new = new[len(new.y) - 1 - last]
            if current is not None:
                current, new = current.superseded_by(new)
            if earlier is not None and len(new.y):
                kept, new = earlier.labels.superseded_by(new)
                earlier = replace(earlier, labels=kept) if len(kept.y) else None
        labels = new if current is None else current + new
        if not len(labels.y):
            return type(self)(None, earlier)
        # They are sorted, so that the result does not depend on the calls that they came in.
        return type(self)(labels[np.lexsort((labels.y, _descriptions(labels.features)))], earlier)

    def marked(self, look_random: Callable[[Labels], bool]) -> Self:
        """Test the current labels that are learned, and by themselves those that are not."""
        if (current := self.current) is None:
            return self
        is_fair = np.ones(self.count, dtype=bool)
        for learns in np.unique(current.learns):
            rows = np.flatnonzero(current.learns == learns)
            is_fair[rows] = look_random(current[rows])
        return replace(self, current=replace(current, is_fair=is_fair))

    def for_next_batch(self, was_at: Location, now_at: Location, n_known: float) -> Self:
        return type(self)(
            None, EarlierLabels.after(self.earlier, self.current, was_at, now_at, n_known)
        )

    def without_lost_classes(self, n_known: int) -> tuple[Self, Array]:
        """Return the labels with no gap in the codes of added classes, and the old codes kept."""
        y = np.zeros(0, int) if self.all is None else self.all.y
        present = np.union1d(np.arange(n_known), y[y >= 0])

        def codes(y: Array) -> Array:
            return np.where(np.isin(y, present), np.searchsorted(present, y), -1)

        def recoded(labels: Labels) -> Labels:
            return replace(labels, y=codes(labels.y), scored_y=codes(labels.scored_y))

        earlier = self.earlier and replace(self.earlier, labels=recoded(self.earlier.labels))
        return type(self)(self.current and recoded(self.current), earlier), present

    def unlabeled(self, digests: Array, features: MetaFeatures, rows_repeat: bool) -> Array:
        """Return the positions of those rows that have no label yet."""
        labels = self.current if rows_repeat else self.all
        if labels is None:
            return np.arange(len(digests))
        label_keys, keys = labels.keys(digests, features)
        known = Counter(label_keys.tolist())
        fresh = []
        for position, key in enumerate(keys.tolist()):
            if known[key] <= 0:
                fresh.append(position)
            elif rows_repeat:
                known[key] -= 1
        return np.array(fresh, dtype=int)

"""What a fitted model knows of its target: a sample of predictions, and the labels so far."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from .._core.saving import Saved
from .._core.typing import Array, Matrix
from . import _defaults as defaults
from ._correction import MetaFeatures
from ._drift import Location
from ._labels import EarlierLabels, Labels
from ._members import Ensemble


@dataclass(frozen=True, kw_only=True)
class TargetState(Saved):
    #: Of shape (members, groups): the combinations of members that labels can move towards.
    groups: Array
    #: Stands for some rows of the target. See ``MetaFeatures.aggregated``.
    sample: MetaFeatures
    #: Whether different cases often have equal rows. If not, a row that comes twice is one case.
    rows_repeat: bool
    seed: int
    #: The step to which labelled rows' meta-features are rounded, lest they give the rows away.
    resolution: float
    location: Location = Location(np.zeros(0))
    #: Of this target, and of the batches before it.
    labels: Labels | None = None
    earlier: EarlierLabels | None = None
    correction: Any = None
    #: For each of ``all_labels``, its probabilities or residual by a correction without it.
    held_out: Any = None
    #: The ``disagreement`` with the predictions for the rows as they would be, if the columns that
    #: ``check_domains`` names were mistakes.
    sensitivity: float = 0.0

    @staticmethod
    def describe(ensemble: Ensemble, groups: Array, X: Matrix, outputs: Array) -> MetaFeatures:
        """The meta-features of encoded rows, for which the members gave ``outputs``."""
        raise NotImplementedError

    def disagreement(self, outputs: Array, others: Array) -> float:
        """Return how far two sets of probabilities or values lead to other predictions."""
        raise NotImplementedError

    @property
    def is_sensitive(self) -> bool:
        """Whether the ``sensitivity`` is large enough to warn of."""
        raise NotImplementedError

    def findings(self) -> dict[str, Any]:
        """The fields of the report that labels change."""
        raise NotImplementedError

    def updated(self, ensemble: Ensemble, X: Matrix, y: Array, hashes: Array) -> Self:
        """The state with these labels too, which are as the user gave them."""
        raise NotImplementedError

    def _fitted(self) -> Self:
        """With the correction that its labels call for."""
        raise NotImplementedError

    def chances(self, ensemble: Ensemble, X: Matrix) -> Array | None:
        """How likely each of these rows is to be suggested; None if all are alike."""
        return None

    @property
    def n_labels(self) -> int:
        return 0 if self.labels is None else len(self.labels.y)

    @property
    def all_labels(self) -> Any:
        """This target's, and then the earlier ones; None if there are none."""
        if self.earlier is None:
            return self.labels
        return self.earlier.labels if self.labels is None else self.labels + self.earlier.labels

    @property
    def earlier_weights(self) -> Array:
        old = self.earlier
        return np.zeros(0) if old is None else old.weights[old.labels.calls]

    @property
    def weights_to_learn(self) -> Array:
        return np.r_[np.ones(self.n_labels), self.earlier_weights]

    @property
    def weights_to_judge(self) -> Array:
        """What a row means can change unseen, so no number of earlier labels settles this batch."""
        old = self.earlier_weights
        return np.r_[np.ones(self.n_labels), old / (1 + old.sum() / defaults.WORTH_OF_THE_PAST)]

    def meta_features(self, ensemble: Ensemble, X: Matrix) -> MetaFeatures:
        return self.describe(ensemble, self.groups, X, ensemble.member_outputs(X))

    def _with_labels(
        self, ensemble: Ensemble, X: Matrix, y: Array, hashes: Array, positions: Array
    ) -> Self:
        features = self.meta_features(ensemble, X).coarsened(self.sample, self.resolution)
        new = Labels(features, y, hashes, positions, np.zeros(len(y), int))
        earlier = self.earlier
        if earlier is not None and not self.rows_repeat:
            earlier = earlier.without(new.hashes)
        return replace(self, labels=new.joined(self.labels, self.rows_repeat), earlier=earlier)

    def _for_target(self, n_known: float, **fields: Any) -> Self:
        """With these fields of another target, for which the labels so far are earlier ones."""
        now = fields["location"]
        earlier = EarlierLabels.after(self.earlier, self.labels, self.location, now, n_known)
        return replace(self, **fields, labels=None, earlier=earlier)._fitted()

    def unlabeled(self, hashes: Array) -> Array:
        """The positions of those rows that have no label yet."""
        labels = self.labels if self.rows_repeat else self.all_labels
        known, fresh = Counter([] if labels is None else labels.hashes.tolist()), []
        for position, key in enumerate(hashes.tolist()):
            if known[key] <= 0:
                fresh.append(position)
            elif self.rows_repeat:
                known[key] -= 1
        return np.array(fresh, dtype=int)


def conformal_bound(errors: Array, weights: Array, coverage: float) -> float | None:
    """The held-out error that bounds the next at this rate; None if they are too few."""
    order = np.argsort(errors)
    rank = np.searchsorted(np.cumsum(weights[order]), (weights.sum() + 1) * coverage - 1e-9)
    return float(errors[order[rank]]) if rank < len(errors) else None

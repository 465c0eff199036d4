"""The measurements behind the ensemble's weights and its report."""

from dataclasses import dataclass

import numpy as np

from .._core.domains import Domain
from .._core.held_out import held_out_probabilities
from .._core.numeric.blocks import sample_rows, stored_width
from .._core.params import draw_seed
from .._core.shares import shares_of
from .._core.typing import Array, Matrix
from .._core.views import View
from ..metrics import proxy_a_distance
from ._members import Member, unadapted
from ._report import AdaptationReport

_MAX_ROWS = 5000
_MAX_ENTRIES = 2 * 10**7


def sample(X: Matrix, rng: np.random.Generator) -> Array:
    return sample_rows(X.shape[0], min(_MAX_ROWS, max(100, _MAX_ENTRIES // stored_width(X))), rng)


def with_every_class(rows: Array, y: Array) -> Array:
    return np.union1d(rows, np.unique(y, return_index=True)[1])


@dataclass
class Unadapted:
    """The domains and a plain logistic regression, before any adaptation."""

    distance: float
    source_shares: Array
    source_accuracy: float
    #: The codes that it predicts for the target's sample.
    predicted: Array

    @classmethod
    def measure(cls, X: Matrix, y: Array, target: Matrix, rng: np.random.Generator) -> "Unadapted":
        """``target`` is a sample already."""
        shares, seed = shares_of(y, y.max() + 1), draw_seed(rng)
        distance = proxy_a_distance(X, target, random_state=seed) if target.shape[0] > 1 else 0.0
        rows = with_every_class(sample(X, rng), y)
        X, y, model = X[rows], y[rows], unadapted(X.shape[1])
        view = View(root=False, per_domain=False).fit(X, target)
        X = view(X, is_source=True)
        P, held = held_out_probabilities(model, Domain(X, y), np.unique(y), None, 3, rng)
        truth = y[held]
        accuracy = float(np.mean(P.argmax(axis=1) == truth)) if len(truth) else np.nan
        predicted = model.fit(X, y).predict(view(target, is_source=False))
        return cls(distance, shares, accuracy, predicted)

    def report(
        self,
        classes: Array,
        n_target: int,
        votes: list[tuple[Member, Array]],
        probabilities: Array,
        known_shares: Array | None,
        notes: list[str],
    ) -> AdaptationReport:
        """Set the ensemble's ``probabilities`` for the target's sample beside these."""
        predicted = probabilities.argmax(axis=1)
        weights = [member.weight for member, _ in votes]
        agreements = [float(np.mean(P.argmax(axis=1) == predicted)) for _, P in votes]
        shares = shares_of(predicted, len(classes)) if known_shares is None else known_shares
        return AdaptationReport(
            classes=classes,
            n_target=n_target,
            distance=self.distance,
            source_shares=self.source_shares,
            target_shares=shares,
            unadapted_shares=shares_of(self.predicted, len(classes)),
            shares_given=known_shares is not None,
            agreement=float(np.dot(weights, agreements)),
            changed=float(np.mean(predicted != self.predicted)),
            estimated_accuracy=float(probabilities.max(axis=1).mean()),
            source_accuracy=self.source_accuracy,
            notes=notes,
            _members={
                "member": [member.name for member, _ in votes],
                "weight": weights,
                "agreement": agreements,
            },
        )

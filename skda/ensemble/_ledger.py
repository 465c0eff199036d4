"""What a fitted ensemble knows about its target: a sample of opinions, and the labels so far."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._core.performance import Doubt, Judged, estimate_performance
from .._core.shares import shares_of
from .._core.typing import Array
from ._correction import Clues, Correction, Prior
from ._labels import LabelBook, Labels

#: The report's prior on the model's faults, for the plain learners and for the adapting ones.
#: The first mostly miss a change of shares. The second are too sure where they disagree and too
#: modest where they agree: by this much in log-odds for each point of agreement from the middle.
#: An average over two classes has less room to be modest in.
_PLAIN, _ADAPTING = Doubt(0.75, 0.15, 0.28, 0.15), Doubt(0.25, 0.15, 0.55)
_MODESTY, _MODESTY_FOR_TWO, _MIDDLE_AGREEMENT = 7.0, 2.5, 0.78
#: So many labels halve what is left of the prior's errors, as the correction learns from them.
_HALVING_LABELS = 25
_PLAIN_PRIOR, _ADAPTING_PRIOR = Prior(0.6, 1.0), Prior(0.2, 2.0)


def _between(plain: Any, adapting: Any, part: float) -> Any:
    pairs = zip(vars(plain).values(), vars(adapting).values(), strict=True)
    return type(plain)(*((1 - part) * a + part * b for a, b in pairs))


@dataclass(frozen=True)
class Ledger(LabelBook):
    sample: Clues
    #: For the sample: the probabilities before any label, and the codes that each member and
    #: the model without adaptation predict.
    P: Array
    votes: Array
    weights: Array
    unadapted: Array
    n_target: int
    adapting: float
    #: How often the members that adapt agree with the ensemble.
    agreement: float
    known_shares: Array | None
    costs: Array | float
    rows_repeat: bool
    seed: int
    labels: Labels | None = None
    correction: Correction | None = None
    #: The labelled rows' probabilities, each by a correction that did not see its label.
    held_out: Array | None = None

    def with_labels(self, new: Labels) -> "Ledger":
        labels = self._joined(new)
        groups = (
            np.arange(len(labels.y))
            if self.rows_repeat
            else np.unique(labels.fingerprints, return_inverse=True)[1]
        )
        prior = _between(_PLAIN_PRIOR, _ADAPTING_PRIOR, self.adapting)
        if self.known_shares is not None:
            prior = replace(prior, offsets=_ADAPTING_PRIOR.offsets)
        correction, held_out = Correction.fit(labels.clues, labels.y, groups, prior)
        return replace(self, labels=labels, correction=correction, held_out=held_out)

    def _judged(self, P: Array, y: Array | None = None) -> Judged:
        return Judged(P, (P * self.costs).argmax(axis=1), y)

    def _current(self) -> Array:
        return self.P if self.correction is None else self.correction(self.sample)

    def _doubt(self) -> Doubt:
        slope = _MODESTY if self.P.shape[1] > 2 else _MODESTY_FOR_TWO
        adapting = replace(_ADAPTING, modesty=slope * (self.agreement - _MIDDLE_AGREEMENT))
        doubt, left = (
            _between(_PLAIN, adapting, self.adapting),
            1 / (1 + self.n_labels / _HALVING_LABELS),
        )
        offsets = doubt.offsets if self.known_shares is None else _ADAPTING.offsets
        return replace(doubt, offsets=offsets * left, modesty=doubt.modesty * left)

    def findings(self) -> dict[str, Any]:
        """The fields of the report that labels change."""
        now, labeled = self._judged(self._current()), None
        if self.labels is not None and self.held_out is not None:
            labeled = self._judged(self.held_out, self.labels.y)
        estimate, *interval = estimate_performance(
            now, self.n_target or len(now.P), self._doubt(), labeled
        )
        likeliest = now.P.argmax(axis=1)
        agreements = np.mean(self.votes == likeliest, axis=1)
        return {
            "target_shares": shares_of(likeliest, now.P.shape[1])
            if self.known_shares is None
            else self.known_shares,
            "agreement": float(self.weights @ agreements),
            "changed": float(np.mean(likeliest != self.unadapted)),
            "estimated_accuracy": estimate,
            "n_labels": self.n_labels,
            "_interval": tuple(interval),
            "_agreements": agreements.tolist(),
        }

    def least_probability(self, coverage: float) -> float:
        """The threshold for a class to enter a set that holds the truth at this rate."""
        rank = self._rank(coverage)
        if self.labels is not None and self.held_out is not None and rank <= self.n_labels:
            return float(np.sort(self.held_out[np.arange(self.n_labels), self.labels.y])[-rank])
        # Too few labels for that rank, so the model's own probabilities stand in for them.
        P = self._current()
        others = np.sort(P, axis=1)[:, :-1].ravel()
        others.sort()
        n_left_out = np.searchsorted(np.cumsum(others), (1 - coverage) * len(P))
        return float(others[n_left_out]) if n_left_out < len(others) else 1.0

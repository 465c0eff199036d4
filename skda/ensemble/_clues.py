"""Describing target rows by the members' opinions, so that labels can weigh those."""

import hashlib
from collections import defaultdict

import numpy as np
from scipy.special import softmax

from .._core.calibration import centered_logits
from .._core.numeric.blocks import dense, spaced_rows
from .._core.typing import Array, Matrix
from ._correction import Clues
from ._members import Member
from ._mixture import Mixture

#: The prior deviations of the logits' factor, and of the step towards one kind of member.
_SHARPNESS, _STEP = 0.3, 0.25


def _kinds(mixture: Mixture, opinions: list[tuple[Member, Array]]) -> list[Array]:
    """The mean opinion of each kind of member: by its method, and by how it scales the rows."""
    kinds = defaultdict(list)
    for member, P in opinions:
        kinds[member.method].append((member.weight, P))
        if member.view is not None:
            kinds[str(mixture.votes[0].views[member.view].per_domain)].append((member.weight, P))
        elif hasattr(member.estimator, "coef_"):
            kinds["linear"].append((member.weight, P))
    return [
        np.average([P for _, P in pairs], axis=0, weights=[w + 1e-12 for w, _ in pairs])
        for pairs in kinds.values()
    ]


def clues_of(
    mixture: Mixture, X: Matrix, opinions: list[tuple[Member, Array]] | None = None
) -> Clues:
    """For encoded target rows, whose ``opinions`` may be known already."""
    opinions = list(mixture.each(X)) if opinions is None else opinions
    logits = centered_logits(softmax(mixture.logits(opinions), axis=1))
    steps = [_STEP * (centered_logits(P) - logits) for P in _kinds(mixture, opinions)]
    return Clues(
        logits, np.stack([_SHARPNESS * logits, *steps], axis=2, dtype=np.float32), mixture.places(X)
    )


def fingerprints(X: Matrix) -> Array:
    """A number for each encoded row, by which it is known again."""
    rows = (np.nan_to_num(dense(X[i : i + 1]) + 0.0, nan=np.inf) for i in range(X.shape[0]))
    digests = b"".join(hashlib.blake2b(row.tobytes(), digest_size=8).digest() for row in rows)
    return np.frombuffer(digests, dtype="<i8")


def rows_repeat(X: Matrix) -> bool:
    """Whether different cases often have equal rows."""
    marks = fingerprints(X[spaced_rows(X.shape[0], 500)])
    return len(np.unique(marks)) < 0.8 * len(marks)

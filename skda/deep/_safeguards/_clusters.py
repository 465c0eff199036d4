"""Whether the classes form clusters, by a small kernel model. Self-training rests on that."""

import numpy as np

from ..._core.domains import Domain
from ..._core.numeric.blocks import draw_by_weight
from ..._core.typing import Array, Matrix
from ..._stats.clusters import evidence_from_errors, evidence_from_features
from ..._stats.plain_model import plain_probabilities, strongest_columns

_MAX_ROWS = 500
#: The held-out error, as a part of a blind guess's: from classes that overlap to clusters.
_OVERLAP = (0.3, 0.15)


def probe_clusters(
    source: Domain, X_target: Matrix | None, rng: np.random.Generator
) -> tuple[float, Array]:
    """Return the evidence for clusters, from 0 to 1, and the class probabilities of ``X_target``.

    With no target, some source rows stand in.
    """
    weight = np.ones(len(source)) if source.weight is None else source.weight
    order = rng.permutation(len(source))
    drawn = order[draw_by_weight(min(len(source), _MAX_ROWS), weight[order], rng)]
    sample = source.take(np.union1d(drawn, np.unique(source.y, return_index=True)[1]))
    X, target, relevance = strongest_columns(sample, sample.X if X_target is None else X_target)
    P, P_target = plain_probabilities(X, sample.y, target)

    guessing = 1 - np.bincount(sample.y).max() / len(sample)
    error = np.mean(P.argmax(axis=1) != sample.y) / guessing
    is_quantity = np.any((X.min(axis=0) < X) & (X.max(axis=0) > X), axis=0)
    apart = evidence_from_errors(error, _OVERLAP, relevance, is_quantity)
    trust = 1.0 if apart == 1 else max(apart, evidence_from_features(source, rng))
    return trust, P_target

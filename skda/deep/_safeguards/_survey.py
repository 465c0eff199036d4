"""A first look at both domains, through a model that does not adapt.

It reads small samples, on one thread of NumPy's BLAS. Its other threads would spin for a tenth of a
second afterwards, on the cores that torch needs.
"""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np

from ..._core.domains import Domain
from ..._core.numeric.classes import logarithm
from ..._core.numeric.linalg import one_blas_thread
from ..._core.saving import Saved
from ..._core.typing import Array, Matrix
from ..._stats.source_classes import SourceClasses
from .._networks._network import Network
from .._training._frozen import Frozen
from ._clusters import probe_clusters
from ._sample import Sample


@dataclass(frozen=True)
class ShiftEstimate(Saved):
    """What a fitted network keeps, so that it can adapt with no source."""

    #: The evidence that the classes form clusters, from 0 to 1. Signals, images and tokens are
    #: taken to form them.
    trust: float = 1.0
    #: The mean probability of the predicted class that the target's rows deserve.
    confidence: float = 1.0
    #: Of the rows if they are vectors, and otherwise of the network's features.
    source: SourceClasses | None = None
    #: What the logits hold for other class shares than the source's.
    offsets: Array | float = 0.0


@dataclass(frozen=True)
class Survey:
    estimate: ShiftEstimate
    #: The sampled target rows as the model of the shift reads them, and their unadapted logits.
    vectors: Matrix
    logits: Array
    #: Whether the logits have a say in the class proportions. A model that was scaled for another
    #: target is too far off for that.
    counts: bool = True
    #: Sampled source rows, if they are vectors.
    source_vectors: Matrix | None = None


def _summary(source: Domain, target: Matrix | None = None) -> SourceClasses:
    with one_blas_thread():
        return SourceClasses.fit(source, target, dtype=np.float32)


def survey_vectors(source: Domain, target: Matrix | None, rng: np.random.Generator) -> Survey:
    """Look at sampled vectors as they are, since an offset would saturate a network's features."""
    with one_blas_thread(), ThreadPoolExecutor(1) as pool:
        probing = pool.submit(probe_clusters, source, target, rng)
        summary = SourceClasses.fit(source, target, dtype=np.float32)
        trust, P = probing.result()
    estimate = ShiftEstimate(trust, float(P.max(axis=1).mean()), summary)
    return Survey(estimate, target, logarithm(P), source_vectors=source.X)


def describe_features(sample: Sample, network: Network) -> ShiftEstimate:
    return ShiftEstimate(source=_summary(sample.source_features(network)))


def survey_network(sample: Sample, network: Network) -> Survey:
    """Look at rows that are no vectors through an unadapted network."""
    estimate = describe_features(sample, network)
    return Survey(estimate, sample.target_features(network), sample.target_logits(network))


def survey_frozen(sample: Sample, frozen: Frozen) -> Survey:
    """Look at pictures through a backbone's frozen features."""
    source = replace(sample.source, X=frozen.features[sample.source.X])
    target = frozen.features[sample.target]
    logits = replace(sample, rows=frozen.rows).target_logits(frozen.top)
    return Survey(ShiftEstimate(source=_summary(source, target)), target, logits)

"""Leaving each source domain out as if it were the target, to see which corrections help."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

from .._core.domains import Domain
from .._core.numeric.blocks import sample_rows
from .._core.scaling import MIN_ROWS_TO_ALIGN, align_domains
from .._core.typing import Array
from . import _defaults as defaults
from ._data import TrainingData
from ._learners import Learners, make_classifier
from ._members import learner_outputs
from ._views import ArcsinhScaler

#: The parts of the vote that aligned rows may get.
_PARTS = np.linspace(0, 1, 6)
_MAX_DOMAINS = 8
_MAX_ROWS = 10_000


@dataclass(frozen=True)
class DomainChoices:
    #: The part of the base learners' vote that goes to aligned rows.
    aligned: float = 0.0
    #: A factor on each source row's weight, or None.
    factor: Array | None = None
    #: Whether any domain could be left out.
    validated: bool = False

    @property
    def scales_each_domain(self) -> bool:
        return self.validated and self.aligned > 0.5


def reweighted(rows: Domain, factor: Array | None) -> Domain:
    if factor is None:
        return rows
    return replace(rows, weight=factor if rows.weight is None else factor * rows.weight)


def _similarity(rows: Domain, Z_target: Array) -> Array:
    """For each domain, halfway from 1 to the ratio of its parts of the target and the source."""
    factors = np.ones(rows.site.max() + 1)
    domains, counts = np.unique(rows.site, return_counts=True)
    if len(domains) > 1:
        P = make_classifier("linear").fit(rows.X, rows.site).predict_proba(Z_target)
        factors[domains] = (1 + P.mean(axis=0) * len(rows) / counts) / 2
    return factors


def leave_one_domain_out(
    data: TrainingData, scaler: ArcsinhScaler, Z_target: Array, learners: Learners, penalty: float
) -> DomainChoices:
    """Try alignment, and weighing the domains, with a linear model and each large domain left out.

    Beforehand, a part of the vote for aligned rows is as likely as ``exp(-penalty * part)``.
    """

    def linear_outputs(train: Domain, Z: Array) -> Array:
        return learner_outputs(learners.fit("linear", train), Z)

    source, prior = data.source, softmax(-penalty * _PARTS)
    if source.site is None:
        return DomainChoices(float(prior @ _PARTS))
    counts = np.bincount(source.site)
    large = np.argsort(-counts, kind="stable")[:_MAX_DOMAINS]
    large = large[counts[large] >= MIN_ROWS_TO_ALIGN]
    # The other domains are one, so that a column of names costs no more than a few hospitals.
    domain = np.where(np.isin(source.site, large), source.site, len(counts))
    sample = replace(source, site=domain).take(sample_rows(len(source), _MAX_ROWS, data.rng))
    Z = scaler.scale(sample.X)
    plain = replace(sample, X=scaler.impute(Z))
    aligned = replace(sample, X=scaler.impute(align_domains(Z, sample.site, scaler.is_quantity)))

    losses, gains = np.zeros(len(_PARTS)), []
    least_labels = max(2, data.task.groups(source.y).max() + 1)
    for d in large:
        train, test = np.flatnonzero(sample.site != d), np.flatnonzero(sample.site == d)
        if not len(test) or len(np.unique(sample.y[train])) < least_labels:
            continue
        others, held = plain.take(train), plain.take(test)
        as_is = linear_outputs(others, held.X)
        moved = linear_outputs(aligned.take(train), aligned.X[test])
        losses += [learners.loss((1 - part) * as_is + part * moved, held) for part in _PARTS]
        weighed = linear_outputs(
            reweighted(others, _similarity(others, held.X)[others.site]), held.X
        )
        gains.append(learners.loss(as_is, held) - learners.loss(weighed, held))

    part = float(softmax(np.log(prior) - defaults.ROWS_OF_A_DOMAIN * losses) @ _PARTS)
    if sum(gains) <= 0:
        return DomainChoices(part, None, bool(gains))
    factors, found = np.ones(len(counts) + 1), _similarity(plain, Z_target)
    factors[: len(found)] = found
    return DomainChoices(part, factors[domain], True)

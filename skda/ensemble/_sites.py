"""Letting each of several source sites play the target, to see which corrections help."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

from .._core.domains import Domain
from .._core.numeric.blocks import sample_rows
from .._core.typing import Array
from ._kit import Kit, fit_learner, outputs
from ._learners import linear
from ._taming import MIN_ROWS_TO_ALIGN, Tamer, align_sites

#: The parts of the vote that aligned rows may get.
_PARTS = np.linspace(0, 1, 6)
#: A site is one example of a shift however large it is, and counts as this many rows.
_ROWS_OF_A_SITE = 30
_MAX_SITES = 8
_MAX_ROWS = 10_000


@dataclass(frozen=True)
class SiteChoices:
    #: The part of the plain learners' vote that goes to aligned rows.
    aligned: float = 0.0
    #: A factor on each source row's weight, or None.
    weight: Array | None = None
    n_tried: int = 0

    @property
    def scales_each_site(self) -> bool:
        return self.n_tried > 0 and self.aligned > 0.5


def _likeness(rows: Domain, Z_target: Array) -> Array:
    """For each site, halfway from 1 to the ratio of its parts of the target and the source."""
    factors = np.ones(rows.site.max() + 1)
    sites, counts = np.unique(rows.site, return_counts=True)
    if len(sites) > 1:
        resembles = linear().fit(rows.X, rows.site).predict_proba(Z_target).mean(axis=0)
        factors[sites] = (1 + resembles * len(rows) / counts) / 2
    return factors


def reweighted(rows: Domain, factor: Array | None) -> Domain:
    if factor is None:
        return rows
    return replace(rows, weight=factor if rows.weight is None else factor * rows.weight)


def choose_by_sites(
    tamed: Domain,
    tamer: Tamer,
    Z_target: Array,
    kit: Kit,
    reluctance: float,
    rng: np.random.Generator,
) -> SiteChoices:
    """Try aligning, and weighing the sites, with a linear model and each large site left out.

    Beforehand, a part of the vote for aligned rows is as likely as ``exp(-reluctance * part)``.
    """

    def linear_outputs(train: Domain, Z: Array) -> Array:
        return outputs(fit_learner(kit.make("linear", len(train), 0), train), Z)

    prior, are_classes = softmax(-reluctance * _PARTS), tamed.y.dtype.kind != "f"
    if tamed.site is None:
        return SiteChoices(float(prior @ _PARTS))
    counts = np.bincount(tamed.site)
    large = np.argsort(-counts, kind="stable")[:_MAX_SITES]
    large = large[counts[large] >= MIN_ROWS_TO_ALIGN]
    # The other sites are one, so that a column of names costs no more than a few hospitals.
    site = np.where(np.isin(tamed.site, large), tamed.site, len(counts))
    sample = replace(tamed, site=site).take(sample_rows(len(tamed), _MAX_ROWS, rng))
    plain = replace(sample, X=tamer.finish(sample.X))
    aligned = replace(sample, X=tamer.finish(align_sites(sample.X, sample.site, tamer.graded)))

    losses, gain, n_tried = np.zeros(len(_PARTS)), 0.0, 0
    for s in large:
        train, test = np.flatnonzero(sample.site != s), np.flatnonzero(sample.site == s)
        least = tamed.y.max() + 1 if are_classes else 2
        if not len(test) or len(np.unique(sample.y[train])) < least:
            continue
        others, held = plain.take(train), plain.take(test)
        as_is = linear_outputs(others, held.X)
        moved = linear_outputs(aligned.take(train), aligned.X[test])
        losses += [kit.loss((1 - part) * as_is + part * moved, held) for part in _PARTS]
        weighed = reweighted(others, _likeness(others, held.X)[others.site])
        gain += kit.loss(as_is, held) - kit.loss(linear_outputs(weighed, held.X), held)
        n_tried += 1

    posterior = softmax(np.log(prior) - _ROWS_OF_A_SITE * losses)
    factors = np.ones(len(counts) + 1)
    if gain > 0:
        found = _likeness(plain, Z_target)
        factors[: len(found)] = found
    return SiteChoices(float(posterior @ _PARTS), factors[site] if gain > 0 else None, n_tried)

"""Fitting the members, and deciding how far to align the target."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from ..._core.domains import Domain, sample_domain
from ..._core.held_out import folds
from ..._core.numeric.blocks import column_moments, dense, spaced_rows
from ..._core.table import TableEncoder
from ..._core.typing import Array, Matrix
from ..._core.voices import ramp
from .._kit import MAX_REHEARSAL_ROWS
from .._members import Member
from .._plain import ALIGNED, AS_IT_IS, PlainVote
from .._sites import choose_by_sites
from .._taming import MIN_ROWS_TO_ALIGN, Tamer
from .blend import Blend, by_form
from .learners import REGRESSORS, SPECTRAL, rmse
from .spectra import Spectral

#: The gap between the means along the median principal axis of the source, in pooled deviations.
#: Another population moves along a few axes. Another instrument moves along most, and far.
_DRIFT = (1.2, 2.0)
#: A gap along so few axes may be a real change as well.
_AXES = (5, 9)
_MAX_AXES = 20
#: Aligning erases a real change of the mean, so the sites must speak clearly for it.
_RELUCTANCE = 20.0
_MAX_ROWS = 2000


def correlations(source: Domain) -> Array:
    """The part of the variance of standardised ``y`` that a line in each column explains."""
    weight = np.ones(len(source)) if source.weight is None else source.weight
    y = source.y - np.average(source.y, weights=weight)
    variance = column_moments([source.X], source.weight)[1]
    covariance = source.X.T @ (weight * y) / weight.sum()
    return np.clip(covariance**2 / np.where(variance > 0, variance, np.inf), 0, 1)


def _principal_axes(Z: Array) -> tuple[Array, Array]:
    """The leading deviations of a sample of the rows, and their axes as columns."""
    Z = Z[spaced_rows(len(Z), min(_MAX_ROWS, 200 + 10**5 // Z.shape[1]))].astype(np.float64)
    _, values, axes = linalg.svd(Z - Z.mean(axis=0), full_matrices=False)
    kept = min(_MAX_AXES, np.sum(values > 1e-4 * values[0]))
    return values[:kept] / np.sqrt(len(Z)), axes[:kept].T


def evidence_of_drift(Z: Array, Z_target: Array) -> float:
    """From 0 to 1: how surely the target's mean lies where no real rows of the source could."""
    if min(len(Z), len(Z_target)) < MIN_ROWS_TO_ALIGN or not Z.shape[1]:
        return 0.0
    deviations, axes = _principal_axes(Z)
    # A target that is far wider than the source is far from it for that reason alone.
    deviations = np.sqrt((deviations**2 + (Z_target @ axes).var(axis=0)) / 2)
    gaps = np.abs((Z_target.mean(axis=0) - Z.mean(axis=0)) @ axes) / deviations
    return ramp(float(np.median(gaps)), _DRIFT) * ramp(len(gaps), _AXES) if len(gaps) else 0.0


@dataclass(frozen=True)
class Assembled:
    blend: Blend
    #: The part of the vote that aligned rows hold.
    aligned: float
    #: The blend's error on held-out source rows.
    source_rmse: float
    #: For each encoded column: how much it says about ``y``, and how far the blend rests on it.
    strength: Array
    reliance: Array


def assemble(
    encoder: TableEncoder, source: Domain, target: Matrix, seed: int, rng: np.random.Generator
) -> Assembled:
    """``source`` and ``target``, a sample, are encoded and may have missing values."""
    filled, filled_target = replace(source, X=encoder.filled(source.X)), encoder.filled(target)
    strength = correlations(filled)
    tamer = Tamer(encoder, source.X, target, strength)
    tamed = replace(source, X=tamer.tame(source.X))
    finished = replace(tamed, X=tamer.finish(tamed.X), rows=np.arange(len(source)))
    Z_target = tamer.finish(tamer.tame(target))

    trial = sample_domain(finished, MAX_REHEARSAL_ROWS, rng, None)
    splits = list(folds(np.zeros(len(trial), int), 2 if len(trial) > 200 else 4, rng))
    held = trial.take(np.concatenate([test for _, test in splits]))
    names = [name for name in REGRESSORS.priors if name != SPECTRAL]
    held_out = {name: REGRESSORS.rehearse(name, trial, splits, seed)[0] for name in names}
    if Spectral.suits(encoder.measured, len(source)) and isinstance(source.X, np.ndarray):
        pls, predicted = Spectral.fit(filled, filled_target, encoder.measured, rng)
        held_out[SPECTRAL] = predicted[held.rows]
    weights = REGRESSORS.weigh(held_out, held)
    error = rmse(np.sum([w * held_out[name] for name, w in weights.items()], axis=0), held)

    pls_weight = weights.pop(SPECTRAL, 0.0)
    if pls_weight > 0.5:
        drift = evidence_of_drift(*(dense(X[:, pls.columns]) for X in (filled.X, filled_target)))
    else:
        graded = np.flatnonzero(tamer.graded)
        drift = evidence_of_drift(finished.X[:, graded], Z_target[:, graded])
    sites = choose_by_sites(tamed, tamer, Z_target, REGRESSORS, _RELUCTANCE, rng)
    plain = PlainVote.fit(tamed, tamer, REGRESSORS, weights, replace(sites, n_tried=0), seed)
    spectral = [
        Member(f"{SPECTRAL} ({form})", form, pls, weight=pls_weight / 2)
        for form in ((AS_IT_IS, ALIGNED) if pls_weight else ())
    ]
    reliance = (1 - pls_weight) * plain.reliance(target, encoder.owner, rng)
    if pls_weight:
        sizes = np.abs(pls.coef) * np.sqrt(column_moments([filled.X[:, pls.columns]])[1])
        reliance[pls.columns] += pls_weight * sizes / (sizes.sum() or 1.0)
    blend = Blend(encoder, plain, spectral, *_places(Z_target, reliance[tamer.origins]))

    # What the sites show may move the mean by half the model's error, and no more.
    opinions = blend.each(target)
    gap = abs(np.mean(np.subtract(*by_form(opinions))))
    aligned = max(drift, min(sites.aligned * bool(sites.n_tried), error / 2 / (gap + 1e-12)))
    for (as_is, _), (moved, _) in zip(opinions[::2], opinions[1::2], strict=True):
        total = as_is.weight + moved.weight
        as_is.weight, moved.weight = (1 - aligned) * total, aligned * total
    return Assembled(blend, aligned, error, strength, reliance)


def _places(Z: Array, reliance: Array) -> tuple[Array, Array]:
    """A mean and axes that give the rows unit variance in all, telling columns counting most."""
    importance = np.sqrt(reliance + (reliance.mean() / 2 or 1.0))
    deviations, axes = _principal_axes(Z * importance)
    return Z.mean(axis=0, dtype=float), importance[:, None] * axes / (
        np.linalg.norm(deviations) or 1
    )

"""One model of how a target differs from the source: in its class proportions, and in its features.

Label shift moves the mean of the class scores. So if one test finds that mean where it was, and
another finds the rows alike, the proportions are the source's. Otherwise a mixture is fitted to the
target's scores: with proportions near the source's or with any, and with a small drift or a large
one. The evidence of the target's mean and of its clusters weighs the four. Their estimate is then
blended with a plain model's.

``docs/shift-model.md`` derives it step by step, with the values of the constants below.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import stats
from scipy.special import expit, logsumexp, softmax

from .._core.domains import Domain, Domains
from .._core.saving import Saved
from .._core.typing import Array, Matrix
from . import share_blend
from .discriminant import linear_discriminant
from .label_shift import check_shares, share_gap, shares_of, weights_for_shares
from .plain_model import plain_probabilities, strongest_columns
from .sampling import sample_of_each_class
from .share_blend import Candidates
from .shift_mixture import MixtureFit, ShiftMixture
from .source_classes import SourceClasses, target_sample
from .two_sample import neighbors_differ

#: With more classes, the target's sample has too few rows of each to show its proportions. With
#: fewer source rows of the median class, the mixture would mistake their noise for a shift.
_MAX_CLASSES = 150
_MIN_ROWS_OF_A_CLASS = 2.5
_MAX_STARTS = 32
#: The test of the mean raises a false alarm at this rate.
_LEVEL = 0.05
#: Dirichlet priors, in rows a class: the proportions are the same within about a fifth, or are any.
_SAME = 20.0
_CHANGED = 0.5
_NEAR = 0.2
#: Under the largest drift, free proportions fit this much better by misfit alone, in nats a row.
_MISFIT = 0.5


def _best(fits: Iterable[MixtureFit]) -> MixtureFit:
    return max(fits, key=lambda fit: fit.evidence)


def _evidences(fits: Iterable[MixtureFit]) -> Array:
    return np.array([fit.evidence for fit in fits])


def _fit_unchanged(mixture: ShiftMixture, shares: Array) -> MixtureFit:
    return mixture.fit(shares, _SAME, mixture.start(shares))


def mean_has_moved(mixture: ShiftMixture) -> bool:
    """Test whether the target's mean score differs from the source's, which is zero.

    The statistic is the squared length of that mean. Its null distribution is a scaled chi-squared
    one, matched by two moments (Satterthwaite 1946), so there may be more classes than rows.
    """
    n_rows = len(mixture.Z)
    centered = mixture.Z - mixture.mean
    # One imaginary row of the source keeps the covariance of a few tied rows from vanishing.
    covariance = (centered.T @ centered + mixture.within) / n_rows
    trace = np.trace(covariance)
    scale = np.sum(covariance**2) / trace
    statistic = mixture.mean @ mixture.mean / (mixture.noise * scale)
    return bool(stats.chi2.sf(statistic, trace / scale) < _LEVEL)


def domains_differ(mixture: ShiftMixture, X: Matrix | None, X_target: Matrix) -> bool:
    """Test the mean score, and then the rows themselves if the source's are at hand."""
    return mean_has_moved(mixture) or (X is not None and neighbors_differ(X, X_target))


@dataclass(frozen=True)
class _HypothesisPair:
    """Under one prior on the drift: the fit with the source's proportions, and those with any."""

    mixture: ShiftMixture
    shares: Array
    same: MixtureFit
    changed: list[MixtureFit]

    @classmethod
    def fit(cls, mixture: ShiftMixture, shares: Array, P: Array) -> Self:
        """Fit free proportions from four starts.

        They are the fit with the source's proportions, no drift, one dominant class, and ``P``.
        """
        same = _fit_unchanged(mixture, shares)
        undrifted = mixture.start(shares, align=False)
        commonest = np.argsort(-undrifted.sum(axis=0))[:_MAX_STARTS]
        dominated = _best(
            mixture.fit(shares, _CHANGED, mixture.start(0.3 * shares + 0.7 * one_hot), steps=4)
            for one_hot in np.eye(len(shares))[commonest]
        )
        starts = same.P, undrifted, dominated.P, P
        return cls(mixture, shares, same, [mixture.fit(shares, _CHANGED, Q) for Q in starts])

    @property
    def null_evidence(self) -> float:
        """The evidence for the source's proportions, with an allowance for the mixture's misfit.

        Drift mimics label shift, though less so in a target that has lost spread, and so classes.
        It does that by moving rows between classes. So a change that both fits see is no misfit.
        """
        mixture = self.mixture
        held_shares = self.same.shares
        free_shares = _best(self.changed).shares
        change = share_gap(self.shares, free_shares)
        disputed = min(1, 2 * share_gap(held_shares, free_shares) / (change + 1e-9))
        confounding = (1 - mixture.contraction) * min(1, mixture.variances.mean()) * disputed
        allowance = _MISFIT * mixture.n_rows * confounding * (1 - 1 / len(self.shares))
        return self.same.evidence + allowance

    def fit_given(self, given: Array) -> MixtureFit:
        """Return the best fit whose proportions are near these."""
        mixture = self.mixture
        near = 0.98 * given + 0.02 * self.shares
        starts = [mixture.start(near), mixture.start(near, align=False)]
        starts += [self.same.P, _best(self.changed).P]
        return _best(mixture.fit(near, _SAME, P) for P in starts)


class _Posterior(NamedTuple):
    """The fits of the mixture, each with its probability and the proportions that it stands for."""

    fits: list[MixtureFit]
    weights: Array
    shares: Array
    #: The probability of the fits that keep the source's proportions.
    unchanged: float

    @classmethod
    def of(cls, pairs: list[_HypothesisPair]) -> "_Posterior":
        null = np.array([pair.null_evidence for pair in pairs])
        alternative = _evidences(_best(pair.changed) for pair in pairs)
        unchanged = float(expit(logsumexp(null) - logsumexp(alternative)))
        fits = [pair.same for pair in pairs]
        weights = [unchanged * softmax(null)]
        shares = [pair.shares for pair in pairs]
        for pair, probability in zip(pairs, (1 - unchanged) * softmax(alternative), strict=True):
            fits += pair.changed
            weights.append(probability * softmax(_evidences(pair.changed)))
            shares += [fit.shares for fit in pair.changed]
        return cls(fits, np.concatenate(weights), np.array(shares), unchanged)

    @property
    def mean(self) -> Array:
        return self.weights @ self.shares

    @property
    def confidence(self) -> float:
        """The mean probability of a row's likeliest class, which is near 1 for clear clusters."""
        return float(self.weights @ [fit.P.max(axis=1).mean() for fit in self.fits])

    @property
    def uncertainty(self) -> float:
        """The part of the rows that a rival explanation would put in another class, on average."""
        return float(self.weights @ [share_gap(shares, self.mean) for shares in self.shares])


def _explain(
    source: SourceClasses, mixtures: list[ShiftMixture], P: Array, differs: bool
) -> tuple[_Posterior, Candidates]:
    """Return the mixture's posterior, and the estimates that are to be blended."""
    smaller, larger = mixtures
    if differs:
        posterior = _Posterior.of([_HypothesisPair.fit(m, source.shares, P) for m in mixtures])
    else:
        posterior = _as_in_source(source, mixtures)
    spread = min(1.0, float(smaller.variances.mean()))
    features = {
        "unchanged": posterior.unchanged,
        "domains differ": float(differs),
        "contraction": larger.contraction,
        "separation": source.separation,
        "confidence of the mixture": posterior.confidence,
        "spread": spread,
        "spread by separation": spread * source.separation,
        "unchanged by separation": posterior.unchanged * source.separation,
    }
    return posterior, Candidates.of(source.shares, P, posterior.mean, features, larger.drift)


def _as_in_source(source: SourceClasses, mixtures: list[ShiftMixture]) -> _Posterior:
    """Return the posterior of a target that is taken to have the source's proportions."""
    fits = [_fit_unchanged(mixture, source.shares) for mixture in mixtures]
    return _Posterior(fits, softmax(_evidences(fits)), np.tile(source.shares, (len(fits), 1)), 1.0)


def _as_given(pairs: list[_HypothesisPair], given: Array) -> _Posterior:
    """Return the posterior of a target whose proportions are known."""
    fits = [pair.fit_given(given) for pair in pairs]
    null = _evidences(pair.same for pair in pairs)
    unchanged = float(expit(logsumexp(null) - logsumexp(_evidences(fits))))
    return _Posterior(fits, softmax(_evidences(fits)), np.tile(given, (len(fits), 1)), unchanged)


def blended(candidates: Candidates, blend: Any) -> tuple[Array, float]:
    """Return the estimate of the proportions, and the probability that they are the source's."""
    if not candidates.features["domains differ"]:
        return candidates.shares[0], 1.0
    weights = candidates.weights(blend)
    estimate = candidates.estimate(weights)
    source_shares = candidates.shares[0]
    of_source, _, _, of_mixture = weights
    # Where the blend confirms the mixture, the plain model's part in it is no doubt.
    is_near = np.all(np.abs(estimate - source_shares) < _NEAR * source_shares)
    unchanged = candidates.features["unchanged"] * (1.0 if is_near else of_source + of_mixture)
    return source_shares if unchanged >= 0.5 else estimate, float(unchanged)


@dataclass(frozen=True)
class Shift(Saved):
    """What the model makes of one target."""

    source: SourceClasses
    #: The target's class proportions: as given; the source's, if they are likelier than not to be
    #: unchanged; or else the blend.
    shares: Array
    #: The probability that they are about the source's.
    unchanged: float
    #: The part of the rows that a rival explanation would put in another class, on average.
    uncertainty: float
    #: Each explanation's probability, and its logits as a function of the scores.
    weights: Array
    slopes: Array
    intercepts: Array
    #: Whether the proportions were set against a target's rows.
    is_measured: bool = False
    #: How far each class's 90% interval reaches, if the proportions were estimated.
    reach: Array | None = None

    @classmethod
    def _of(cls, source: SourceClasses, shares: Array, posterior: _Posterior) -> Self:
        return cls(
            source=source,
            shares=shares,
            unchanged=posterior.unchanged,
            uncertainty=posterior.uncertainty if posterior.unchanged < 0.5 else 0.0,
            weights=posterior.weights,
            slopes=np.array([fit.slopes for fit in posterior.fits]),
            intercepts=np.array([fit.intercepts for fit in posterior.fits]),
        )

    @classmethod
    def fit(
        cls,
        source: SourceClasses,
        X_target: Matrix,
        target_shares: Any,
        classes: Array,
        plain: Callable[[Matrix], Array] | None = None,
        X: Matrix | None = None,
    ) -> Self:
        """Weigh the explanations of a target.

        ``target_shares`` is an estimator's parameter of that name. ``plain`` gives an unadapted
        model's probabilities for rows, and without one the mixture has the whole say. ``X`` holds
        any source rows.
        """
        if len(source.shares) > _MAX_CLASSES or np.median(1 / source.errors) < _MIN_ROWS_OF_A_CLASS:
            return cls.taken_as_given(source, target_shares, classes)
        mixtures = source.mixtures(X_target)
        if isinstance(target_shares, str):
            return cls._of(source, source.shares, _as_in_source(source, mixtures))
        if plain is None:
            P = mixtures[0].start(source.shares, align=False)
        else:
            P = plain(target_sample(X_target))
        if target_shares is not None:
            given = check_shares(target_shares, classes)
            pairs = [_HypothesisPair.fit(mixture, source.shares, P) for mixture in mixtures]
            return replace(cls._of(source, given, _as_given(pairs, given)), is_measured=True)
        differs = domains_differ(mixtures[0], X, X_target)
        posterior, candidates = _explain(source, mixtures, P, differs)
        blend = share_blend.MIXTURE_ALONE if plain is None else share_blend.BLEND
        shares, unchanged = blended(candidates, blend)
        reach = candidates.reach(shares, share_blend.REACH)
        shift = cls._of(source, shares, posterior)
        return replace(shift, unchanged=unchanged, is_measured=True, reach=reach)

    @classmethod
    def taken_as_given(cls, source: SourceClasses, target_shares: Any, classes: Array) -> Self:
        """Return a model with no drift that is sure of the given proportions or the source's."""
        is_given = not (target_shares is None or isinstance(target_shares, str))
        shares = check_shares(target_shares, classes) if is_given else source.shares
        slopes, intercepts = linear_discriminant(source.means, source.within, shares)
        return cls(source, shares, 1.0, 0.0, np.ones(1), slopes[None], intercepts[None])

    @property
    def changed(self) -> bool:
        return not np.allclose(self.shares, self.source.shares)

    def predict_proba(self, X: Matrix) -> Array:
        logits = self.source.scores(X) @ self.slopes + self.intercepts[:, None]
        return np.tensordot(self.weights, softmax(logits, axis=2), 1)

    def averaged(self, P: Array, X: Matrix, costs: Array | float) -> Array:
        """Average a method's probabilities ``P`` with this model's, as far as the shares changed.

        Each errs in its own way there: the method by what it assumes of the proportions.
        """
        of_mixture = self.predict_proba(X) * costs
        of_mixture /= of_mixture.sum(axis=1, keepdims=True)
        weight = (1 - self.unchanged) / 2
        return (1 - weight) * P + weight * of_mixture


def _plain_target_probabilities(source: Domain, X_target: Matrix) -> Array:
    rows = sample_of_each_class(source)
    X, X_target, _ = strongest_columns(rows, X_target)
    return plain_probabilities(X, rows.y, X_target, rows.weight).target


def estimate_shift(data: Domains, target_shares: Any, classes: Array) -> Shift:
    """Fit the model of the shift to a source and a target of vectors."""
    source = SourceClasses.fit(data.source, data.X_target)
    plain = partial(_plain_target_probabilities, data.source)
    return Shift.fit(source, data.X_target, target_shares, classes, plain, data.X)


def candidates_for(data: Domains) -> Candidates:
    """Return the estimates that ``estimate_shift`` blends, on which the blend is fitted."""
    source = SourceClasses.fit(data.source, data.X_target)
    P = _plain_target_probabilities(data.source, target_sample(data.X_target))
    mixtures = source.mixtures(data.X_target)
    return _explain(source, mixtures, P, domains_differ(mixtures[0], data.X, data.X_target))[1]


def with_shares(data: Domains, shares: Array) -> Domains:
    """Return the data with the source weighted to these class proportions.

    Matching the domains is then right.
    """
    source = data.source
    factor = weights_for_shares(shares, shares_of(data.y, len(shares), source.weight))[data.y]
    if np.allclose(factor, 1):
        return data
    return replace(data, source=replace(source, weight=factor * source.weight_or_ones))

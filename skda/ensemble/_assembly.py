"""Deciding which members the data call for, fitting them, and giving each its part of the vote."""

import warnings
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from sklearn.exceptions import FitFailedWarning

from .._core.calibration import calibrate, logarithm
from .._core.domains import Domain
from .._core.params import draw_seed
from .._core.shares import offsets_for_shares, resample, share_gap, shares_of
from .._core.shares_under_shift import shares_under_shift
from .._core.table import TableEncoder
from .._core.typing import Array, Matrix
from .._core.views import ARRLS_SHARPNESS, views_for
from .._core.voices import count_voices, strengths, weight_for_voices
from ._evidence import weight_for_clusters
from ._learners import CLASSIFIERS, try_learners
from ._members import Member, built_in_members, own_members, shares_of_clusters
from ._mixture import Mixture
from ._plain import AS_IT_IS, PlainVote
from ._sites import SiteChoices, choose_by_sites, reweighted
from ._taming import MIN_ROWS_TO_ALIGN, Tamer
from ._vote import Training, Vote

#: Members with less of the vote than this are not worth fitting.
_LEAST_PART = 0.1
#: Aligning mends a drifting instrument and erases a sicker population, so with no evidence it
#: gets a fifth of the plain learners' vote. Known shares put back what it erases.
_RELUCTANCE = 3.3
#: A smaller change of the shares is not worth resampling the source for.
_SAME_SHARES = 0.04
#: The baselines' part beside the adapting members: where the domains look alike, and where not.
_DISTANCES, _UNADAPTED = (0.2, 0.6), (0.4, 0.07)
#: With two classes that overlap, a wrong guess at the shares misleads every adapting member.
_UNADAPTED_FOR_TWO = 0.25
#: An average of adapting members is flatter than they are. Matching known shares undoes that.
_SHARPNESS = 1.5
#: A model's mean prediction moves with the class shares, but only about a third as far if
#: the classes overlap. So the log-odds go on by twice that move; but by no more than this, since
#: other shifts move the mean too.
_MOST_LOG_ODDS = 0.18


@dataclass
class Assembly:
    """One fit. ``source`` and ``target`` are encoded, and may have missing values."""

    params: dict[str, Any]
    classes: Array
    encoder: TableEncoder
    source: Domain
    target: Matrix | None
    #: Some rows of the target, or of the source if there is none.
    sample: Matrix
    known_shares: Array | None
    distance: float
    rng: np.random.Generator
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.seed = draw_seed(self.rng) // 2
        self.filled = replace(self.source, X=self.encoder.filled(self.source.X))
        self.shares = shares_of(self.source.y, len(self.classes), self.source.weight)
        self.n_target = 0 if self.target is None else self.target.shape[0]
        self.mixture, self.sites = Mixture(self.encoder), SiteChoices()
        #: The part of the built-in members' vote that the adapting ones hold.
        self.adapting = self.clusters = 0.0

    def fit(self) -> Mixture:
        if self.params["preset"] is not None:
            self._fit_plain()
        own = own_members(self.params["estimators"])
        built_in: list[Member] = []
        if self.adapting:
            views = views_for(self.source.X.shape[1])
            built_in, notes = built_in_members(
                self.params["preset"],
                views,
                self.filled,
                self.n_target,
                self.seed,
                self.params["device"],
                self._two_overlap,
            )
            self.notes += notes
        if own or built_in:
            self._fit_votes(
                Vote(
                    self.classes,
                    views if built_in else [],
                    built_in + own,
                    sharpness=ARRLS_SHARPNESS,
                )
            )
        self._follow_shares()
        return self.mixture

    @property
    def _two_overlap(self) -> bool:
        """Whether there are two classes, and nothing has shown them to be well apart."""
        return len(self.classes) == 2 and not self.clusters

    def _fit_plain(self) -> None:
        """Weigh the evidence for adapting, and fit the plain learners unless it is complete."""
        evidence = weight_for_voices(count_voices(self.filled, self.rng))
        self.adapting = 1.0 if evidence > 1 - _LEAST_PART else evidence
        if self.adapting == 1 and self.source.site is None:
            return
        strength = strengths(self.filled)
        tamer = Tamer(self.encoder, self.source.X, self.sample, strength)
        tamed = replace(self.source, X=tamer.tame(self.source.X))
        Z_target = tamer.finish(tamer.tame(self.sample))
        reluctance = _RELUCTANCE if self.known_shares is None else 0.0
        self.sites = choose_by_sites(tamed, tamer, Z_target, CLASSIFIERS, reluctance, self.rng)
        if self.adapting == 1:
            return
        trial = try_learners(replace(tamed, X=tamer.finish(tamed.X)), Z_target, self.seed, self.rng)
        is_quantity = np.isin(np.arange(len(strength)), tamer.columns[tamer.graded])
        self.clusters = weight_for_clusters(trial.rehearsal, strength, is_quantity)
        self.adapting = max(self.adapting, self.clusters)
        if self.adapting < _LEAST_PART or self.n_target < MIN_ROWS_TO_ALIGN:
            self.adapting = 0.0
        self.mixture.plain = PlainVote.fit(
            tamed, tamer, CLASSIFIERS, trial.weights, self.sites, self.seed
        )
        factor = calibrate(logarithm(trial.P), trial.held.y, trial.held.weight)[0]
        # A far domain deserves less confidence than the source, so it is sharpened only in part.
        factor = min(factor, factor ** (1 - self.distance / 2))
        self.mixture.sharpness = self.adapting + (1 - self.adapting) * factor

    def _training(self) -> Training:
        source, rows = reweighted(self.filled, self.sites.weight), np.arange(len(self.source))
        target = None if self.target is None else self.encoder.filled(self.target)
        shares = self.known_shares
        # The estimate needs the clusters that the adapting members do.
        if shares is None and target is not None and (self.adapting or self.mixture.plain is None):
            if self.mixture.plain is not None and len(self.classes) > 2:
                shares = shares_of_clusters(source, target)
            else:
                shares = shares_under_shift(source.X, source.y, target, self.rng, source.weight)
        if (
            target is not None
            and shares is not None
            and share_gap(shares, self.shares) > _SAME_SHARES
        ):
            rows = resample(source.y, shares, self.rng, source.weight)
        return Training(
            replace(source, y=self.classes[source.y]), target, rows, self.sites.scales_each_site
        )

    def _fit_votes(self, vote: Vote) -> None:
        failures = vote.fit(self._training(), self.params["n_jobs"], self.params["verbose"])
        plain = self.mixture.plain
        if not vote.members and plain is None:
            raise ValueError(f"Every member failed. {failures[0]}")
        for failure in failures:
            warnings.warn(failure, FitFailedWarning, stacklevel=6)
        self.notes += failures
        own = replace(vote, members=[member for member in vote.members if member.view is None])
        built_in = replace(
            vote, members=[member for member in vote.members if member.view is not None]
        )
        self.adapting *= bool(built_in.members)

        # Each of the user's members counts as one method, of which the built-in ones are three.
        theirs = len(own.members) / (len(own.members) + 3 * bool(built_in.members or plain))
        unadapted = float(np.interp(self.distance, _DISTANCES, _UNADAPTED))
        if self._two_overlap and self.known_shares is None:
            unadapted = max(unadapted, _UNADAPTED_FOR_TWO)
        built_in.weigh(unadapted, (1 - theirs) * self.adapting)
        own.weigh(0.0, theirs)
        for member in plain.members if plain else ():
            member.weight *= (1 - theirs) * (1 - self.adapting)
        self.mixture.votes = [part for part in (built_in, own) if part.members]

    def _follow_shares(self) -> None:
        mixture = self.mixture
        #: Each member's probabilities for the sample.
        self.opinions: list[tuple[Member, Array]] = list(mixture.each(self.sample))
        if self.known_shares is not None:
            mixture.sharpness *= 1 + (_SHARPNESS - 1) * self.adapting
            logits = mixture.logits(self.opinions) if self.n_target else None
            mixture.offsets = offsets_for_shares(logits, self.known_shares, self.shares)
        elif mixture.plain is not None and self.n_target >= MIN_ROWS_TO_ALIGN:
            mean = sum(m.weight * P.mean(axis=0) for m, P in self.opinions if m.method == AS_IT_IS)
            moved = 2 * logarithm(mean / np.sum(mean) / self.shares)
            moved = np.clip(moved - moved.mean(), -_MOST_LOG_ODDS / 2, _MOST_LOG_ODDS / 2)
            mixture.offsets = (1 - self.adapting) * moved

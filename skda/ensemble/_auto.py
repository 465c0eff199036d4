"""The ensemble that needs no tuning."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy.special import softmax
from sklearn.base import ClassifierMixin

from .._core.calibration import logarithm
from .._core.mixins import atomic_fit
from .._core.numeric.blocks import map_rows, sample_rows, stored_width
from .._core.params import FLAG, NONE, SEED, Rule, draw_seed, integer, make_rng, one_of
from .._core.shares import (
    SHARES,
    check_shares,
    offsets_for_shares,
    resample,
    shares_of,
)
from .._core.shares_under_shift import shares_under_shift
from .._core.typing import Array, Data
from .._core.views import views_for
from ..base import BaseAdapter, Domains
from ._diagnosis import Unadapted, sample, with_every_class
from ._members import built_in_members, own_members
from ._report import share_gap
from ._vote import Training, Vote

#: Each view is a copy, so a domain is sampled down to these sizes.
_MAX_ROWS = 100_000
_MAX_ENTRIES = 10**8
#: A smaller change of the shares is not worth resampling the source for.
_SAME_SHARES = 0.04
#: The unadapted members' part of the vote: where the domains look alike, and where they do not.
_DISTANCES, _UNADAPTED = (0.2, 0.6), (0.4, 0.07)
#: An average of probabilities is flatter than its members. Matching known shares undoes that.
_SHARPNESS = 1.5


def _limit_rows(data: Domains, rng: np.random.Generator) -> tuple[Domains, list[str]]:
    """Sample down the domains that are too large, and say which."""
    notes = []
    for field, name in ("source", "X"), ("target", "X_target"):
        domain = getattr(data, field)
        limit = np.inf if domain is None else min(_MAX_ROWS, _MAX_ENTRIES // stored_width(domain.X))
        if domain is not None and len(domain) > limit:
            kept = sample_rows(len(domain), int(limit), rng)
            kept = kept if domain.y is None else with_every_class(kept, domain.y)
            data = replace(data, **{field: domain.take(kept)})
            notes.append(f"The members learned from {len(kept):,} random rows of {name}.")
    return data, notes


class AutoAdaptClassifier(ClassifierMixin, BaseAdapter):
    """An average of adapting methods over several scalings of raw features, with a report.

    Any one method sometimes does far worse than no adaptation, and without target labels there
    is no telling when. Their average rarely does. The features are viewed raw and as square
    roots, each standardised jointly and per domain. Before the members adapt, the source is
    resampled to the target's class shares, so that they do not adapt those away. Unadapted
    logistic regressions vote too, the more so the more alike the domains are.

    Parameters
    ----------
    preset : {"best", "fast", None}, default="best"
        "fast" fits SPL, ARRLS and MEDA on each view, and does not import torch. "best" adds a
        small DTN. None fits only ``estimators``. Members that do not suit the
        data's size are left out, and ``report_`` says so.
    estimators : dict, list of (name, classifier), or list of classifiers, default=None
        Further members, adapting or not. They get the rows unscaled, as an array or sparse
        matrix. Each counts as much as one built-in method over all its views.
    target_shares : dict, Series or array-like of shape (n_classes,), default=None
        The target's class shares or counts, if known: by label, or in the order of ``classes_``.
        With two classes, this is the most useful thing to know.
    n_jobs : int, default=None
        Members fitted at once, through joblib.
    random_state : int, RandomState or None, default=None
        An int makes a CPU fit repeatable.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The source's labels.
    report_ : skda.ensemble.AdaptationReport
        What was found, in words and a table. If it has warnings, ``fit`` emits them too.

    Examples
    --------
    >>> from skda import AutoAdaptClassifier
    >>> from skda.datasets import make_shift
    >>> Xs, ys, Xt, yt = make_shift(strength=0.7, random_state=0)
    >>> model = AutoAdaptClassifier(preset="fast", random_state=0).fit(Xs, ys, X_target=Xt)
    >>> model.score(Xt, yt) > 0.95, model.report_.warnings
    (True, [])
    """

    _rules = {
        "preset": one_of("best", "fast", None),
        "estimators": Rule("a dict or a list", lambda v: isinstance(v, Mapping | list | tuple))
        | NONE,
        "target_shares": SHARES,
        "n_jobs": Rule("an integer other than 0", lambda v: integer(-(2**31)).accepts(v) and v != 0)
        | NONE,
        "random_state": SEED,
        "verbose": FLAG | integer(0),
    }

    def __init__(
        self,
        *,
        preset: str | None = "best",
        estimators: Any = None,
        target_shares: Any = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.preset = preset
        self.estimators = estimators
        self.target_shares = target_shares
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @atomic_fit
    def fit(self, X: Data, y: Data, X_target: Data = None) -> Self:
        """Fit on the labelled source ``X, y`` and the unlabelled ``X_target``."""
        if self.preset is None and not self.estimators:
            raise ValueError("With preset=None, estimators must hold at least one classifier.")
        data, rng = self.validate_domains(X, y, X_target), make_rng(self.random_state)
        known = self.target_shares
        known = None if known is None else check_shares(known, self.classes_)
        n_target = 0 if data.X_target is None else data.X_target.shape[0]
        data, notes = _limit_rows(data, rng)
        notes += self._fit_members(data, known, rng)

        # With no target, the source stands in for it, and the report says so.
        target = data.parts[-1][sample(data.parts[-1], rng)]
        unadapted = Unadapted.measure(data.X, data.y, target, rng)
        self._vote_.weigh(float(np.interp(unadapted.distance, _DISTANCES, _UNADAPTED)))
        votes = list(self._vote_.each(target))
        mean = np.sum([member.weight * P for member, P in votes], axis=0)
        self._offsets_ = None
        if known is not None:
            logits = _SHARPNESS * logarithm(mean) if n_target else None
            self._offsets_ = offsets_for_shares(logits, known, unadapted.source_shares)

        self.report_ = unadapted.report(
            self.classes_, n_target, votes, self._follow_shares(mean), known, notes
        )
        if n_target and self.report_.warnings:
            warnings.warn(" ".join([*self.report_.warnings, "See report_."]), stacklevel=3)
        return self

    def _fit_members(
        self, data: Domains, shares: Array | None, rng: np.random.Generator
    ) -> list[str]:
        X, y, X_target = data.X, data.y, data.X_target
        seed, views, rows = draw_seed(rng) // 2, views_for(X.shape[1]), np.arange(len(y))
        n_target = 0 if X_target is None else X_target.shape[0]
        members, notes = built_in_members(self.preset, views, X, n_target, seed)
        self._vote_ = Vote(self.classes_, views, members + own_members(self.estimators))
        if X_target is not None:
            shares = shares_under_shift(X, y, X_target, rng) if shares is None else shares
            if share_gap(shares, shares_of(y, len(shares))) > _SAME_SHARES:
                rows = resample(y, shares, rng)
        training = Training(X, self.classes_[y], X_target, rows)
        return notes + self._vote_.fit(training, seed, self.n_jobs, self.verbose)

    def _follow_shares(self, mean: Array) -> Array:
        if self._offsets_ is None:
            return mean
        return softmax(_SHARPNESS * logarithm(mean) + self._offsets_, axis=1)

    def _map(self, X: Data, finish: Callable[[Array], Array]) -> Array:
        X, vote = self.validate_rows(X), self._vote_
        width = 4 * max(vote.working_width(X), len(self.classes_))
        return map_rows(lambda rows: finish(self._follow_shares(vote.mean(rows))), X, width)

    def predict_proba(self, X: Data) -> Array:
        """The members' mean class probabilities for target rows."""
        return self._map(X, lambda P: P)

    def predict(self, X: Data) -> Array:
        """The class of each target row."""
        best = self._map(X, lambda P: P.argmax(axis=1))
        return self.classes_[best]

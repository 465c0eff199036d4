"""The ensemble that needs no tuning."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin

from .._core.mixins import atomic_fit
from .._core.params import FLAG, NONE, SEED, Rule, integer, make_rng, one_of
from .._core.shares import SHARES, check_shares
from .._core.table import TableEncoder
from .._core.task import task_of
from .._core.typing import Array, Data, Matrix
from ._assembly import Assembly
from ._clues import clues_of
from ._correction import Clues
from ._diagnosis import Unadapted, diagnose, sample
from ._intake import encode_domains
from ._mixture import Mixture
from ._teachable import COVERAGE, BaseTeachable

_DEVICE = Rule(
    '"auto", "cpu" or "cuda[:n]"', lambda v: bool(re.fullmatch(r"auto|cpu|cuda(:\d+)?", str(v)))
)


class AutoAdaptClassifier(ClassifierMixin, BaseTeachable):
    """A classifier for any table or feature vectors, which adapts as far as the data support.

    Pass frames as they are: with text, categories, dates and missing values. A linear model,
    boosted trees and forests predict the target as it is, and with its columns aligned. Where
    the classes form clusters, as in pixels, words, embeddings and many sensors, methods that
    learn from the target take over. ``report_`` says what moved, and how far to trust the result.

    Parameters
    ----------
    preset : {"best", "fast", None}, default="best"
        The adapting members. "fast" has SPL, ARRLS and MEDA, and does not import torch. "best"
        adds a small DTN. None fits only ``estimators``. Members that do not suit the data are
        left out, and ``report_`` says so.
    estimators : dict, list of (name, classifier), or list of classifiers, default=None
        Further members, adapting or not. They get the rows encoded, filled and unscaled, as an
        array or sparse matrix. Each counts a third as much as the built-in ones together.
    target_shares : dict, Series or array-like of shape (n_classes,), default=None
        The target's class shares or counts, if known: by label, or in the order of ``classes_``.
        With two classes, this is the most useful thing to know.
    class_weight : dict or "balanced", default=None
        What an error on a row of each class costs. The costs multiply the probabilities, so
        leave it at None if you need those as risks.
    device : str or torch.device, default="auto"
        Where any networks train. "auto" is the GPU if there is one.
    n_jobs : int, default=None
        Adapting members fitted at once, through joblib.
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
        "device": _DEVICE,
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
        class_weight: Any = None,
        device: Any = "auto",
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.preset = preset
        self.estimators = estimators
        self.target_shares = target_shares
        self.class_weight = class_weight
        self.device = device
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @atomic_fit
    def fit(
        self,
        X: Data,
        y: Data,
        X_target: Data = None,
        *,
        sample_weight: Data = None,
        source_domain: Data = None,
        X_target_labeled: Data = None,
        y_target_labeled: Data = None,
    ) -> Self:
        """Fit on the labelled source and the unlabelled target.

        Parameters
        ----------
        X : frame, array-like or sparse matrix of shape (n_source, n_features)
        y : array-like of shape (n_source,)
        X_target : frame, array-like or sparse matrix of shape (n_target, n_features)
        sample_weight : array-like of shape (n_source,), default=None
        source_domain : array-like of shape (n_source,), default=None
            The site of each source row. Each large site then plays the target once, to show
            whether to scale each site by itself, and to weigh sites by their likeness to it.
        X_target_labeled, y_target_labeled : array-like, default=None
            Any labelled target rows, as for ``update``. Labels from before this call are forgotten.
        """
        if self.preset is None and not self.estimators:
            raise ValueError("With preset=None, estimators must hold at least one classifier.")
        if str(self.device).startswith("cuda"):
            from .._core.hardware import resolve_device

            resolve_device(self.device)
        given = self.validate_domains(
            X,
            y,
            X_target,
            sample_weight=sample_weight,
            source_domain=source_domain,
            X_target_labeled=X_target_labeled,
            y_target_labeled=y_target_labeled,
        )
        known = (
            None if self.target_shares is None else check_shares(self.target_shares, self.classes_)
        )
        rng, encoder = make_rng(self.random_state), TableEncoder().fit(given.X)
        data, wild, notes = encode_domains(given, encoder, task_of(self), rng)

        # With no target, the source stands in for it, and the report says so.
        source, target = sample(data.source, rng, data.y), sample(data.target or data.source, rng)
        before = Unadapted.measure(
            replace(source, X=encoder.filled(source.X)), encoder.filled(target.X), rng
        )
        assembly = Assembly(
            self.get_params(deep=False),
            self.classes_,
            encoder,
            data.source,
            data.X_target,
            target.X,
            known,
            before.distance,
            rng,
            notes,
        )
        self._mixture_, self._costs_ = assembly.fit(), 1.0 if data.costs is None else data.costs
        tables = given.X, (given.target or given.source).X
        self._ledger_, self.report_ = diagnose(
            assembly, before, source, target, tables, wild, self._costs_
        )
        if given.labeled is not None:
            self._learn(given.labeled.X, given.labeled.y, "X_target_labeled")
        self._warn_of_report()
        return self

    def _upgrade(self, saved: int) -> None:
        if "_vote_" in vars(self):
            vote, offsets = self.__dict__.pop("_vote_"), self.__dict__.pop("_offsets_")
            shares = {} if offsets is None else {"sharpness": 1.5, "offsets": offsets}
            self._mixture_, self._costs_ = Mixture(None, votes=[vote], **shares), 1.0
            self._ledger_ = None

    def _clues(self, encoded: Matrix) -> Clues:
        return clues_of(self._mixture_, encoded)

    def predict_proba(self, X: Data) -> Array:
        """Class probabilities of target rows."""
        return self._map(
            X, lambda P: P * self._costs_ / (P * self._costs_).sum(axis=1, keepdims=True)
        )

    def predict(self, X: Data) -> Array:
        """The class of each target row."""
        best = self._map(X, lambda P: (P * self._costs_).argmax(axis=1))
        return self.classes_[best]

    def predict_set(self, X: Data, coverage: float = 0.9) -> Array:
        """The classes that each target row may have.

        With at least ``coverage / (1 - coverage)`` random labels, the sets are cross-conformal:
        on average over rows and over draws of the labels, they hold the true class at about
        this rate or more. With fewer they trust the model's probabilities, and promise nothing.

        Returns
        -------
        sets : boolean ndarray of shape (n_rows, n_classes)
            In the order of ``classes_``. The predicted class is always in.
        """
        ledger = self._current_ledger("predict_set")
        COVERAGE.check("coverage", coverage)
        least = ledger.least_probability(coverage)

        def sets(risks: Array) -> Array:
            chosen, rows = risks >= least, np.arange(len(risks))
            for scores in risks, risks * self._costs_:
                chosen[rows, scores.argmax(axis=1)] = True
            return chosen

        return self._map(X, sets)

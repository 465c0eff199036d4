"""The ensemble that needs no tuning."""

import re
import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._core.domains import Domains
from .._core.inputs import holds_vectors, take
from .._core.mixins import atomic_fit
from .._core.numeric.blocks import row_blocks, sample_rows
from .._core.params import FLAG, FRACTION, NONE, SEED, Rule, integer, make_rng, one_of
from .._core.screening import missed_scaling
from .._core.shares import SHARES, check_shares
from .._core.source_view import changed
from .._core.table import TableEncoder, check_table
from .._core.task import Classification, check_labels
from .._core.typing import Array, Data, Matrix
from ..base import BaseAdapter
from ._assembly import Assembly
from ._clues import clues_of, fingerprints
from ._diagnosis import Unadapted, diagnose, sample
from ._intake import encode_domains
from ._ledger import Labels, Ledger, spread_sample
from ._mixture import Mixture
from ._report import AdaptationReport

#: Labels are suggested from a random sample of this many rows.
_MAX_POOL = 5000

_COVERAGE = Rule("a number between 0 and 1", lambda v: FRACTION.accepts(v) and v > 0)
_DEVICE = Rule(
    '"auto", "cpu" or "cuda[:n]"', lambda v: bool(re.fullmatch(r"auto|cpu|cuda(:\d+)?", str(v)))
)


class AutoAdaptClassifier(ClassifierMixin, BaseAdapter):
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

    __metadata_request__fit = {"X_target_labeled": True, "y_target_labeled": True}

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

    _ledger_: Ledger | None
    report_: AdaptationReport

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

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _check_rows(self, X: Data, name: str) -> Matrix:
        return check_table(X, name)

    def _screen(self, data: Domains, groups: Data, names: Data) -> Domains:
        """Wild rows are sought once the table is numbers, and the report names stray columns."""
        if all(X is not None and holds_vectors(X) for X in (data.X, data.X_target)):
            with np.errstate(invalid="ignore"):  # Infinity is refused when the rows are encoded.
                messages = missed_scaling(data.X, data.X_target)
            for message in messages:
                warnings.warn(message, stacklevel=5)
        return data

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
        data, wild, notes = encode_domains(given, encoder, rng)

        # With no target, the source stands in for it, and the report says so.
        source, target = sample(data.source, rng), sample(data.target or data.source, rng)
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
        if X_target is not None and self.report_.warnings:
            warnings.warn(" ".join([*self.report_.warnings, "See report_."]), stacklevel=3)
        return self

    def _upgrade(self, saved: int) -> None:
        if "_vote_" in vars(self):
            vote, offsets = self.__dict__.pop("_vote_"), self.__dict__.pop("_offsets_")
            shares = {} if offsets is None else {"sharpness": 1.5, "offsets": offsets}
            self._mixture_, self._costs_ = Mixture(None, votes=[vote], **shares), 1.0
            self._ledger_ = None

    def as_source(self) -> Self:
        """A view that takes source rows: it does not align them, or move them to other shares."""
        return changed(self, _mixture_=replace(self._mixture_, is_source=True))

    def _probabilities(self, encoded: Matrix) -> Array:
        mixture, ledger = self._mixture_, self._ledger_
        if ledger is None or ledger.correction is None or mixture.is_source:
            return mixture(encoded)
        return ledger.correction(clues_of(mixture, encoded))

    def _map(self, X: Data, finish: Callable[[Array], Array]) -> Array:
        """Apply ``finish`` to the probabilities of each block of rows."""
        X, mixture = self.validate_rows(X), self._mixture_
        results, width = [], 4 * max(mixture.working_width(X), len(self.classes_))
        for block in row_blocks(X.shape[0], width):
            rows = (
                X if block == slice(0, X.shape[0]) else take(X, np.arange(block.start, block.stop))
            )
            results.append(finish(self._probabilities(mixture.encode(rows))))
        return np.concatenate(results)

    def predict_proba(self, X: Data) -> Array:
        """Class probabilities of target rows."""
        return self._map(
            X, lambda P: P * self._costs_ / (P * self._costs_).sum(axis=1, keepdims=True)
        )

    def predict(self, X: Data) -> Array:
        """The class of each target row."""
        best = self._map(X, lambda P: (P * self._costs_).argmax(axis=1))
        return self.classes_[best]

    def _current_ledger(self, method: str) -> Ledger:
        check_is_fitted(self)
        if self._ledger_ is None:
            raise NotFittedError(
                f"This model was saved by an earlier release, without what {method} needs. "
                "Refit it."
            )
        return self._ledger_

    def _learn(self, X: Data, y: Array, name: str) -> None:
        encoded = self._mixture_.encode(X, name)
        labels = Labels(clues_of(self._mixture_, encoded), y, fingerprints(encoded))
        ledger = self._current_ledger("update").with_labels(labels)
        self._ledger_, self.report_ = ledger, replace(self.report_, **ledger.findings())

    def update(self, X: Data, y: Data) -> Self:
        """Learn from labelled target rows, in place, and bring ``report_`` up to date.

        It needs no source data and refits no member. Labels add up over calls, and a row that
        comes again counts once. If it fails, the model is as it was.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
            Target rows, drawn at random or by ``suggest_labels``. Rows picked in another way
            also teach the model, but make the report's interval unfair.
        y : array-like of shape (n_rows,)
            Their labels, all of which the source must have had.
        """
        self._current_ledger("update")
        X = self.validate_rows(X)
        labels = check_labels(y, "y", X.shape[0], "X")
        self._learn(X, Classification(self.classes_).encode(labels, "update's y"), "X")
        return self

    def suggest_labels(self, X: Data, n: int = 20, *, random_state: Any = None) -> Array:
        """Choose which target rows to label.

        The draw is spread over the predicted classes and confidences. Every row that has no
        label yet is equally likely, so the labels judge the model fairly.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
            Target rows.
        n : int, default=20
        random_state : int, RandomState or None, default=None
            By default the draw follows from the model's seed and its number of labels.

        Returns
        -------
        positions : ndarray of shape (n,)
            Distinct positions in ``X``, as ``iloc`` takes them.
        """
        ledger, X = self._current_ledger("suggest_labels"), self.validate_rows(X)
        integer(1).check("n", n)
        rng = make_rng(ledger.seed + ledger.n_labels if random_state is None else random_state)
        pool = sample_rows(X.shape[0], max(_MAX_POOL, n) + ledger.n_labels, rng)
        encoded = self._mixture_.encode(take(X, pool))
        fresh = ledger.unlabeled(fingerprints(encoded))
        if n > len(fresh):
            raise ValueError(f"n is {n}, but X has only {len(fresh)} rows without a label.")
        return pool[fresh[spread_sample(self._probabilities(encoded[fresh]), n, rng)]]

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
        _COVERAGE.check("coverage", coverage)
        least = ledger.least_probability(coverage)

        def sets(risks: Array) -> Array:
            chosen, rows = risks >= least, np.arange(len(risks))
            for scores in risks, risks * self._costs_:
                chosen[rows, scores.argmax(axis=1)] = True
            return chosen

        return self._map(X, sets)

"""The methods by which a fitted ensemble asks for labels, learns from them, and answers."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from .._core.inputs import take
from .._core.numeric.blocks import row_blocks, sample_rows
from .._core.params import FRACTION, Rule, integer, make_rng
from .._core.task import Classification, check_labels
from .._core.typing import Array, Data, Matrix
from ..base import BaseAdapter
from ._clues import clues_of, fingerprints
from ._ledger import Labels, Ledger, spread_sample
from ._mixture import Mixture
from ._report import AdaptationReport

#: Labels are suggested from a random sample of this many rows.
_MAX_POOL = 5000

_COVERAGE = Rule("a number between 0 and 1", lambda v: FRACTION.accepts(v) and v > 0)


class BaseTeachable(BaseAdapter):
    """An ensemble after ``fit``, whose predictions take in the labels so far."""

    classes_: Array
    report_: AdaptationReport
    _mixture_: Mixture
    _costs_: Array | float
    #: None in a model of format 1.
    _ledger_: Ledger | None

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

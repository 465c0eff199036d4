"""What both ensembles do: take tables, ask for labels, learn from them, and answer."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._core.domains import Domains
from .._core.inputs import holds_vectors, take
from .._core.numeric.blocks import row_blocks, sample_rows
from .._core.params import FRACTION, Rule, integer, make_rng
from .._core.screening import missed_scaling, warn_unless_screened
from .._core.source_view import changed
from .._core.table import check_table
from .._core.task import task_of
from .._core.typing import Array, Data, Matrix
from ..base import BaseAdapter
from ._clues import fingerprints
from ._correction import Clues
from ._labels import Labels, spread_sample

#: Labels are suggested from a random sample of this many rows.
_MAX_POOL = 5000

COVERAGE = Rule("a number between 0 and 1", lambda v: FRACTION.accepts(v) and v > 0)


class BaseTeachable(BaseAdapter):
    """An ensemble that takes any table, and whose predictions take in the labels so far."""

    __metadata_request__fit = {"X_target_labeled": True, "y_target_labeled": True}

    report_: Any
    #: From encoded rows to probabilities, or to values as one column.
    _mixture_: Any
    #: None in a model of format 1.
    _ledger_: Any

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _check_rows(self, X: Data, name: str) -> Matrix:
        return check_table(X, name)

    def _screen(self, data: Domains, groups: Data, names: Data) -> Domains:
        """Wild rows are sought once the table is numbers, and the report names stray columns."""
        if all(X is not None and holds_vectors(X) for X in (data.X, data.X_target)):
            for message in missed_scaling(data.X, data.X_target):
                warn_unless_screened(message, stacklevel=5)
        return data

    def _outputs(self, encoded: Matrix) -> Array:
        mixture, ledger = self._mixture_, self._ledger_
        if ledger is None or ledger.correction is None or mixture.is_source:
            return mixture(encoded)
        return ledger.correction(self._clues(encoded))

    def _clues(self, encoded: Matrix) -> Clues:
        raise NotImplementedError

    def _warn_of_report(self) -> None:
        if self.report_.n_target and self.report_.warnings:
            warn_unless_screened(" ".join([*self.report_.warnings, "See report_."]), stacklevel=4)

    def as_source(self) -> Self:
        """A view that takes source rows: it does not align them, or move them to the target."""
        return changed(self, _mixture_=replace(self._mixture_, is_source=True))

    def _map(self, X: Data, finish: Callable[[Array], Array]) -> Array:
        """Apply ``finish`` to the outputs for each block of rows."""
        X, mixture = self.validate_rows(X), self._mixture_
        results, width = [], 4 * max(mixture.working_width(X), len(getattr(self, "classes_", ())))
        for block in row_blocks(X.shape[0], width):
            rows = (
                X if block == slice(0, X.shape[0]) else take(X, np.arange(block.start, block.stop))
            )
            results.append(finish(self._outputs(mixture.encode(rows))))
        return np.concatenate(results)

    def _current_ledger(self, method: str) -> Any:
        check_is_fitted(self)
        if self._ledger_ is None:
            raise NotFittedError(
                f"This model was saved by an earlier release, without what {method} needs. "
                "Refit it."
            )
        return self._ledger_

    def _learn(self, X: Data, y: Array, name: str) -> None:
        encoded = self._mixture_.encode(X, name)
        labels = Labels(self._clues(encoded), y, fingerprints(encoded))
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
            Their values; or their labels, all of which the source must have had.
        """
        self._current_ledger("update")
        X = self.validate_rows(X)
        task = task_of(self)
        self._learn(X, task.encode(task.check(y, "y", X.shape[0], "X"), "update's y"), "X")
        return self

    def suggest_labels(self, X: Data, n: int = 20, *, random_state: Any = None) -> Array:
        """Choose which target rows to label.

        The draw is spread over the predicted values, or classes and confidences. Every row that
        has no label yet is equally likely, so the labels judge the model fairly.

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
        return pool[fresh[spread_sample(self._outputs(encoded[fresh]), n, rng)]]

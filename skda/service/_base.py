"""The methods that every estimator in service has. They check arguments, and call the steps."""

import threading
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

from scipy.special import softmax
from sklearn.utils.validation import check_is_fitted

from .._core.domains import GROUP_SIZE
from .._core.estimators import changed
from .._core.numeric.blocks import sample_rows
from .._core.params import FLAG, FRACTION, Rule, integer, make_rng
from .._core.task import task_of
from .._core.typing import Array, Data
from .._core.validation import n_rows, naming, take, warn
from ._findings import strata_of
from ._follow import MAX_SAMPLE_ROWS, followed
from ._state import Service
from ._strata import stratified_sample
from ._update import updated

COVERAGE = Rule("a number between 0 and 1", lambda v: FRACTION.accepts(v) and v > 0)

#: An update reads the labels so far and then replaces them, so threads must take turns.
_UPDATING = threading.Lock()


class BaseService:
    """An estimator whose fitted state is one ``Service``.

    A method reads that once, so another thread's ``update`` cannot change it halfway.
    """

    _validate_as_given: Callable[[Data], Any]

    _service_: Service
    report_: Any

    def _publish(self, service: Any) -> None:
        """Take this state, and show what is public of it."""
        self._service_ = service
        self.report_ = service.report
        self.estimator_ = service.model.estimator
        if service.decider is not None:
            has_new_classes = service.novelty.new_classes is not None
            self.classes_ = service.decider.classes
            self.pos_label_ = service.decider.pos_label
            self.target_shares_ = (
                service.report if has_new_classes else service.model
            ).target_shares

    def _adapted(self, X_target: Data, known: Any) -> Self:
        check_is_fitted(self)
        with naming("X_target"):
            X = self._validate_as_given(X_target)
        service = replace(self._service_, is_source=False)
        if n_rows(X) >= GROUP_SIZE:
            service = followed(service, X, known)
        elif known is not None and not isinstance(known, str):
            raise ValueError(
                f"X_target has {n_rows(X)} row(s), and a known mean or class proportions can only "
                f"be met on {GROUP_SIZE} or more."
            )
        else:
            # A model keeps statistics of its target, which would give away so few rows.
            service = replace(service, report=replace(service.report, n_target=n_rows(X)))
        model = changed(self, _service_=service, report_=service.report)
        if service.batch is not None:
            model._publish(service)
        model._warn()
        return model

    def _warn(self) -> None:
        if self.report_.warnings:
            warn(" ".join([*self.report_.warnings, "See report_."]))

    def _with_batch(self, X: Data) -> Any:
        """Return the service. If that has seen no batch, these rows are taken for one."""
        service = self._service_
        return followed(service, X, None) if service.batch is None else service

    def _with_classes_known(self, X: Data, y: Array) -> tuple[Data, Array]:
        """Leave out the rows that are marked with any ``unknown_label``, which is no class."""
        unknown = getattr(self, "unknown_label", None)
        if unknown is None or not (is_unknown := y == unknown).any():
            return X, y
        if is_unknown.all():
            raise ValueError(
                f"Every label is the unknown_label, {unknown!r}, which is no class. Pass rows "
                "whose class is known, and give a new class its own name."
            )
        return take(X, (~is_unknown).nonzero()[0]), y[~is_unknown]

    def update(self, X: Data, y: Data, *, learn: bool = True) -> Self:
        """Take labelled target rows, in place, and bring ``report_`` up to date.

        It needs no source data and refits no member. Labels add up over calls, and a row that
        comes again has the later label. If it fails, the model is as it was. Several threads may
        call it at once.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
            Target rows, drawn at random or by ``suggest_labels``. A classifier's labels that are
            plainly no random sample teach the drift and not the class proportions, and give no
            estimate. For rows of a new batch, call ``adapt`` first.
        y : array-like of shape (n_rows,)
            Their values or labels. A label that the source did not have adds a class.
        learn : bool, default=True
            With False the labels serve the estimate alone, and no prediction changes.
        """
        FLAG.check("learn", learn)
        X = self._validate_as_given(X)
        X, y = self._with_classes_known(X, task_of(self).check(y, "y", n_rows(X), "X"))
        with _UPDATING:
            service = self._with_batch(X)
            self._publish(updated(service, X, service.model.read(X), y, bool(learn)))
        return self

    def suggest_labels(self, X: Data, n: int = 20, *, random_state: Any = None) -> Array:
        """Choose which target rows to label.

        The draw is random, and stratified by the predicted values, or classes and confidences.
        Every row without a label is equally likely, unless ``metric`` gives weight to rare classes.
        Then their likely rows are drawn more often, which the report allows for.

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
        X = self._validate_as_given(X)
        integer(1).check("n", n)
        service = self._with_batch(X)
        seen = service.labels
        rng = make_rng(service.seed + seen.count if random_state is None else random_state)
        pool = sample_rows(n_rows(X), max(MAX_SAMPLE_ROWS, n) + seen.count, rng)
        sample = take(X, pool)
        rows = service.model.read(sample)
        features = service.describer(rows)
        fresh = seen.unlabeled(
            service.model.digests(sample, rows),
            features.coarsened(service.batch.sample, service.describer.resolution),
            service.batch.rows_repeat,
        )
        if n > len(fresh):
            raise ValueError(f"n is {n}, but X has only {len(fresh)} rows without a label.")
        chances = None
        if (strata := strata_of(service)) is not None:
            chances = strata.chances[strata(softmax(features.decision[fresh], axis=1))]
        return pool[fresh[stratified_sample(service.corrected(rows)[fresh], n, rng, chances)]]

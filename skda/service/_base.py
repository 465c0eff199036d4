"""What the service does for any model: it follows a batch, asks for labels, and learns from them.

A subclass supplies the model, through ``_read`` and ``_follow_model``. A mixin supplies the task.
"""

import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._core.domains import GROUP_SIZE, Domain
from .._core.estimators import changed
from .._core.numeric.blocks import row_blocks, sample_rows
from .._core.params import FLAG, FRACTION, Rule, integer, make_rng
from .._core.saving import Saved
from .._core.task import task_of
from .._core.typing import Array, Data
from .._core.validation import n_rows, naming, take, warn
from .._stats.gaussian import Location
from .._tables.column_types import Ignored
from .._tables.reader import TableReader
from ._checks import Checks, check_table, lost_columns
from ._correction import MetaFeatures
from ._labels import Labels, SeenLabels, row_hashes, rows_repeat, stratified_sample
from ._novelty import Embedding
from ._reference import Reading, Reference

#: Labels are suggested, and a batch is described, from a random sample of this many rows.
MAX_SAMPLE_ROWS = 5000
COVERAGE = Rule("a number between 0 and 1", lambda v: FRACTION.accepts(v) and v > 0)

#: An update reads the labels so far and then replaces them, so threads must take turns.
_UPDATING = threading.Lock()


@dataclass(frozen=True, kw_only=True)
class Batch(Saved):
    """What is kept of the current target."""

    n_rows: int
    #: This stands for some of its rows. See ``MetaFeatures.aggregated``.
    sample: MetaFeatures
    #: Whether different cases often have equal rows. If not, a row that comes twice is one case.
    rows_repeat: bool
    location: Location
    distance: float
    #: The class proportions or the mean of ``y``, if the user gave them.
    known: Any
    #: If the source is known, these are the estimate without labels and the ends of its interval,
    #: and what they were computed from.
    expected: tuple[float, ...] | None = None
    features: dict[str, float] | None = None
    #: How far the predictions would change if the columns that the checks name were mistakes.
    sensitivity: float = 0.0
    #: A classifier keeps the sample's probabilities, and the unadapted model's classes for it.
    P: Any = None
    unadapted: Any = None
    #: The mean and the deviation of its rows' ``MetaFeatures.statistics``.
    moments: Array | None = None


class BaseService:
    _report_type: ClassVar[type]
    _validate_as_given: Callable[[Data], Any]

    report_: Any
    _reference_: Any = None
    _batch_: Any = None
    _embedding_: Any = None
    _labels_ = SeenLabels()
    #: What the labels teach, and each label's prediction by a correction that lacks it.
    _correction_: Any = None
    _held_out_: Any = None
    #: Of shape (n_members, n_groups): the combinations of members that labels can move towards.
    _groups_: Array
    _seed_ = 0
    #: Whether this is a view that takes source rows.
    _is_source_ = False

    # A subclass supplies the model.

    @property
    def _reader(self) -> TableReader:
        raise NotImplementedError

    @property
    def _members(self) -> dict[str, Any]:
        """Return each member's ``name`` and ``weight``, and whether it ``adapts`` or ``aligns``."""
        raise NotImplementedError

    def _read(self, X: Data, name: str = "X") -> Reading:
        """Describe and predict checked rows."""
        raise NotImplementedError

    def _follow_model(self, X: Data, known: Any) -> tuple[Reading, list[str]]:
        """Adapt the model to these rows. Return its reading of them, and notes for the report."""
        raise NotImplementedError

    def _working_width(self, X: Data) -> int:
        """Return the entries that a row takes on its way."""
        raise NotImplementedError

    def _hashes(self, X: Data, rows: Reading) -> Array:
        """Return a number for each row, by which a labelled one is known again."""
        return row_hashes(rows.encoded)

    def _check(self, X: Data, rows: Reading, columns: dict[str, Any]) -> Checks:
        reference = self._reference_
        return check_table(
            reference.profile, self._reader, reference.columns, columns, rows.encoded
        )

    def _predict_encoded(self, encoded: Any) -> Array | None:
        """Return the model's outputs for encoded rows, if it can take those."""
        return None

    # A mixin supplies the task.

    def _describe(self, rows: Reading) -> MetaFeatures:
        raise NotImplementedError

    def _observe_task(
        self, X: Data, rows: Reading, batch: dict[str, Any], source: Domain | None
    ) -> tuple[Batch, Array, dict[str, Any]]:
        """Return the batch, which of its rows are unfamiliar, and fields of the report."""
        raise NotImplementedError

    def _sensitivity(self, outputs: Array, others: Array) -> tuple[float, bool]:
        """Return how far two sets of outputs differ, and whether that is enough to warn of."""
        raise NotImplementedError

    def _new_labels(self, X: Data, rows: Reading, y: Array, learn: bool) -> Labels:
        raise NotImplementedError

    def _fit_labels(self) -> None:
        """Set the correction that the labels call for."""
        raise NotImplementedError

    def _findings(self) -> dict[str, Any]:
        """Return the fields of the report that labels change."""
        raise NotImplementedError

    def _chances(self, rows: Reading) -> Array | None:
        """Return how likely each row is to be suggested, or None if all are alike."""
        return None

    # Following a batch.

    def _adapted(self, X_target: Data, known: Any) -> Self:
        check_is_fitted(self)
        with naming("X_target"):
            X = self._validate_as_given(X_target)
        model = changed(self, _is_source_=False)
        if n_rows(X) >= GROUP_SIZE or not hasattr(self, "report_"):
            model._follow(X, known)
        elif known is None or isinstance(known, str):
            # A model keeps statistics of its target, which would give away so few rows.
            model.report_ = replace(self.report_, n_target=n_rows(X))
        else:
            raise ValueError(
                f"X_target has {n_rows(X)} row(s), and a known mean or class proportions can only "
                f"be met on {GROUP_SIZE} or more."
            )
        model._warn()
        return model

    def _warn(self) -> None:
        if self.report_.warnings:
            warn(" ".join([*self.report_.warnings, "See report_."]))

    def _follow(self, X: Data, known: Any, source: Domain | None = None) -> None:
        positions = sample_rows(n_rows(X), MAX_SAMPLE_ROWS, make_rng(self._seed_))
        rows, notes = self._follow_model(sample := take(X, positions), known)
        self._observe(sample, rows, positions, n_rows(X), known, notes, source)

    def _observe(
        self,
        X: Data,
        rows: Reading,
        positions: Array,
        n_target: int,
        known: Any,
        notes: list[str],
        source: Domain | None,
    ) -> None:
        """Make a sample of a target the current batch, and write its report.

        ``positions`` are the sample's in the target. ``source`` is a sample of the filled source,
        if that is at hand: unfamiliar rows are then found by their neighbours.
        """
        reader, is_first = self._reader, self._reference_ is None
        reference = self._reference_ = self._reference_ or Reference.of_batch(reader, rows)
        self._embedding_ = self._embedding_ or Embedding.fit(rows.filled, source and source.X)
        columns = reference.columns.describe(reader, rows.table, rows.encoded)
        location, familiarity = reference.gaussian.locate(rows.filled)
        shifts = reference.shifts(columns, reader, rows.encoded)
        checks, sensitivity, relied_on = self._check(X, rows, columns), 0.0, []
        if checks.other_reading is not None:
            ours, other = map(self._predict_encoded, (checks.as_given, checks.other_reading))
            if ours is not None and other is not None:
                sensitivity, matters = self._sensitivity(ours, other)
                relied_on = checks.relied_on * matters
        lost, findings_of_lost = lost_columns(checks.findings, columns, shifts)
        batch = {
            "n_rows": n_target or len(positions),
            "rows_repeat": rows_repeat(rows.encoded),
            "location": location,
            "distance": 0.0 if is_first else reference.distance(location, shifts),
            "known": None if isinstance(known, str) else known,
            "sensitivity": sensitivity,
            "familiarity": familiarity.clip(1) if is_first else familiarity,
            "lost": lost,
        }
        before, n_known = self._batch_, rows.P.shape[1] if rows.P.shape[1] > 1 else np.inf
        self._batch_, unfamiliar, findings = self._observe_task(X, rows, batch, source)
        if before is not None:
            self._labels_ = self._labels_.for_next_batch(before.location, location, n_known)
        self._fit_labels()
        ignored = [
            f"Column {name!r} is not used: {column.reason}."
            for name, column in zip(reader.names, reader.columns, strict=False)
            if isinstance(column, Ignored) and reference.is_source
        ]
        self.report_ = self._report_type(
            **findings,
            **self._findings(),
            n_target=n_target,
            distance=self._batch_.distance,
            notes=ignored + notes,
            unfamiliar_share=float(unfamiliar.mean()),
            knows_source=reference.is_source,
            _unfamiliar=positions[unfamiliar & (n_target >= GROUP_SIZE)],
            _columns=columns,
            _findings=checks.findings,
            _relied_on=relied_on or findings_of_lost,
        )

    def _with_batch(self, X: Data) -> Self:
        """Return the model. If it has seen no batch, return a copy whose batch is these rows."""
        model = changed(self)
        if self._batch_ is None:
            model._follow(X, None)
        return model

    # Predicting.

    def _corrected(self, rows: Reading) -> Array:
        """Return probabilities, or values as one column, as any labels correct them."""
        if self._correction_ is None or self._is_source_:
            return rows.P
        return self._correction_(self._describe(rows))

    def _map(self, X: Data, function: Callable[[Reading], Array]) -> Array:
        """Apply ``function`` to the reading of each block of rows."""
        X = self._validate_as_given(X)
        n, results = n_rows(X), []
        n_outputs = len(getattr(self, "classes_", "y")) * len(self._members["name"])
        for block in row_blocks(n, 4 * max(self._working_width(X), 16, n_outputs)):
            rows = X if block == slice(0, n) else take(X, np.arange(block.start, block.stop))
            results.append(function(self._read(rows)))
        return np.concatenate(results)

    # Labels.

    def _learn(self, X: Data, y: Array, name: str, learn: bool = True) -> None:
        rows = self._read(X, name)
        with _UPDATING:
            # All changes are made on a copy, so that a failure leaves the model as it was.
            model = self._with_batch(X)
            labels = model._new_labels(X, rows, y, learn)
            model._labels_ = model._labels_.with_labels(labels, model._batch_.rows_repeat)
            model._fit_labels()
            model.report_ = replace(model.report_, **model._findings())
            vars(self).update(vars(model))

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
        self._learn(X, task_of(self).check(y, "y", n_rows(X), "X"), "X", bool(learn))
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
        model, seen = self._with_batch(X), self._labels_
        rng = make_rng(self._seed_ + seen.count if random_state is None else random_state)
        pool = sample_rows(n_rows(X), max(MAX_SAMPLE_ROWS, n) + seen.count, rng)
        rows = self._read(sample := take(X, pool))
        fresh = seen.unlabeled(self._hashes(sample, rows), model._batch_.rows_repeat)
        if n > len(fresh):
            raise ValueError(f"n is {n}, but X has only {len(fresh)} rows without a label.")
        chances = model._chances(rows)
        chances = None if chances is None else chances[fresh]
        return pool[fresh[stratified_sample(self._corrected(rows)[fresh], n, rng, chances)]]

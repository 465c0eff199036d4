"""What both ``AutoAdapt`` estimators do: fit a pipeline of public parts, and put it in service.

The pipeline has any transformer of signals, texts or pictures, then a ``TableEncoder``, and then a
vote. ``_kinds.py`` chooses the first, and ``_recipes.py`` the members of the last.
"""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.utils import Tags

from .._core.domains import Domain, Domains, sample_domain
from .._core.estimators import changed, source_view
from .._core.mixins import atomic_fit
from .._core.numeric.blocks import stored_width
from .._core.params import DEVICE_NAME, FLAG, SEED, draw_seed, integer
from .._core.routing import fit_transform
from .._core.task import Task, task_of
from .._core.typing import Array, Data, Matrix
from .._core.validation import naming, take
from .._stats.units import warn_of_missed_scaling
from .._tables.column_types import Numbers
from .._tables.diagnostics import ColumnProfile
from .._tables.reader import TableReader
from ..base import BaseAdapter
from ..pipeline import Pipeline
from ..preprocessing import TableEncoder
from ..service import BaseService, Reading, Reference, check_signals, file_hashes, hashes_as_given
from ._kinds import CHECKS, ENCODER, choose_features, text_features
from ._recipes import is_read_as_words

#: Each member makes a copy of the rows, so a domain is sampled down to these sizes.
_MAX_ROWS, _MAX_ENTRIES = 100_000, 10**8
#: The report describes a sample of each domain.
_MAX_SAMPLE_ROWS, _MAX_SAMPLE_ENTRIES = 5000, 2 * 10**7
#: A signal, text or picture is taken to need so many entries on its way.
_EXTRACTED_WIDTH = 1024


class BaseAutoAdapt(BaseService, BaseAdapter):
    """An ensemble that takes any rows. Subclasses supply the vote."""

    __metadata_request__fit = {"X_target_labeled": True, "y_target_labeled": True}

    _rules = {
        "encoder": ENCODER,
        "device": DEVICE_NAME,
        "random_state": SEED,
        "verbose": FLAG | integer(0),
    }
    _kind_ = "table"

    preset: str | None
    encoder: Any
    device: Any
    verbose: bool
    estimator_: Pipeline

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _make_vote(self, source: Domain, has_words: bool, n_embedding: int) -> Any:
        """Return the unfitted vote for this encoded source, whose first columns may embed texts."""
        raise NotImplementedError

    def _start_task(self, data: Domains) -> None:
        """Check the parameters against ``y``, and set what the service needs of it."""
        raise NotImplementedError

    def _finish_task(self, source: Domain) -> Any:
        """Take over what the fitted vote found, and return what the user knows of the target."""
        raise NotImplementedError

    def _adapt_vote(self, vote: Any, X: Matrix, known: Any) -> Any:
        raise NotImplementedError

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
        X : frame, array-like or sparse matrix
            A table; signals of shape (rows, channels, time); texts; or paths of pictures.
        y : array-like of shape (n_source,)
        X_target : frame, array-like or sparse matrix
        sample_weight : array-like of shape (n_source,), default=None
        source_domain : array-like of shape (n_source,), default=None
            The domain of each source row, such as its site. The members that align the target then
            learn from source domains that are aligned with one another.
        X_target_labeled, y_target_labeled : array-like, default=None
            Any labelled target rows, as for ``update``. Labels from before this call are forgotten.
        """
        options = {"device": self.device, "verbose": self.verbose}
        self._kind_, features = choose_features(X, self.encoder, self.preset, **options)
        given = self.validate_domains(
            X,
            y,
            X_target,
            sample_weight=sample_weight,
            source_domain=source_domain,
            X_target_labeled=X_target_labeled,
            y_target_labeled=y_target_labeled,
        )
        self._start_task(given)
        task, rng, notes = task_of(self), self._rng(), list[str]()
        self._seed_ = draw_seed(rng) // 2

        def sampled(rows: Domain, limit: int, entries: int, width: int) -> Domain:
            limit = min(limit, max(100, entries // width))
            return sample_domain(rows, limit, rng, None if rows.y is None else task.groups(rows.y))

        # A model keeps statistics of its target, which would give away very few rows.
        has_target = given.has_measurable_target
        raw = [given.source, given.target] if has_target else [given.source]
        width = stored_width(given.X) if self._kind_ in ("table", "pixels") else 1
        raw = [sampled(rows, _MAX_ROWS, _MAX_ENTRIES, width) for rows in raw]  # type: ignore[arg-type]
        encoder = TableEncoder(
            clip=self._kind_ != "texts",
            text_features=text_features(self.encoder, **options),
            target_type="classes" if hasattr(self, "classes_") else "continuous",
        )
        tables, numbers = self._fit_encoders(features, encoder, raw, task)
        if given.target is not None and not has_target and features is None:
            encoder.reader_.check_target(given.X_target)
            encoder.read(given.X_target, "X_target")
        profile = self._fit_profile(encoder, raw, tables)

        has_words = (
            sparse.issparse(numbers[0].X)
            if self._kind_ == "texts"
            else is_read_as_words(numbers[0].X)
        )
        width = stored_width(numbers[0].X) if has_words else numbers[0].X.shape[1]
        source, *target = (sampled(rows, _MAX_ROWS, _MAX_ENTRIES, width) for rows in numbers)
        for rows, whole, name in zip(
            [source, *target], [given.source, given.target], ("X", "X_target"), strict=False
        ):
            if len(rows) < len(whole or ()):
                notes.append(f"The members learned from {len(rows):,} random rows of {name}.")
        vote = self._make_vote(source, has_words, encoder.reader_.n_dense).set_params(
            random_state=self._seed_
        )
        # This estimator has checked the rows, and has warned if there is no target.
        vote._checks_units = vote._adapts = False
        X_vote = target[0].X if target else None
        vote.fit(
            source.X,
            task.decode(source.y),
            X_vote,
            sample_weight=source.weight,
            source_domain=source.site,
        )
        del vote._adapts
        steps = [("features", features)] * (features is not None)
        self.estimator_ = Pipeline([*steps, ("encode", encoder), ("vote", vote)])
        known, held_out = self._finish_task(source), vote.held_out_ or vote._validated(source)

        # The service describes a sample of each domain. With no target, the source stands in.
        limits = _MAX_SAMPLE_ROWS, _MAX_SAMPLE_ENTRIES, stored_width(numbers[0].X)
        ours, theirs = (sampled(replace(tables[i], rows=None), *limits) for i in (0, -1))
        ours, reader = replace(ours, X=encoder.read(ours.X)), self._reader
        n_classes = len(getattr(self, "classes_", ()))
        self._reference_ = Reference.of_source(
            reader, tables[0].X, ours, n_classes, profile, held_out
        )
        positions = np.asarray(theirs.rows)
        self._observe(
            take(raw[-1].X, positions),
            self._read_table(theirs.X, "X_target"),
            np.asarray(raw[-1].rows)[positions],
            len(given.target or ()),
            known,
            notes + vote.failures_,
            replace(ours, X=reader.filled(ours.X)),
        )
        if given.labeled is not None:
            self._learn(given.labeled.X, given.labeled.y, "X_target_labeled")
        if self._checks_units and given.target is not None:
            self._warn()
        return self

    def _fit_encoders(
        self, features: Any, encoder: TableEncoder, raw: list[Domain], task: Task
    ) -> tuple[list[Domain], list[Domain]]:
        """Fit the first steps. Return the source and any target as tables, and then as numbers."""
        y, tables = task.decode(raw[0].y), [rows.X for rows in raw]
        if features is not None:
            tables[0] = fit_transform(features, tables[0], y, {})
            with naming("X_target"):
                tables[1:] = map(features.transform, tables[1:])
        encoder.set_output(transform="default")
        numbers = [encoder.fit_transform(tables[0], y, *tables[1:])]
        numbers += [encoder.complete(encoder.read(table, "X_target")) for table in tables[1:]]
        if getattr(features, "words", False):
            # Where texts have an embedding, it alone serves to describe them.
            encoder.reader_.n_dense = features.n_embedding_features_
        ours, theirs = (
            [replace(d, X=X) for d, X in zip(raw, each, strict=True)] for each in (tables, numbers)
        )
        return ours, theirs

    def _fit_profile(self, encoder: TableEncoder, raw: list[Domain], tables: list[Domain]) -> Any:
        """Describe the source's signals or table, and refuse a target in other units."""
        if self._kind_ not in ("signals", "table"):
            return None
        measured: Any
        reader, parts, measured = encoder.reader_, [rows.X for rows in raw], True
        if self._kind_ == "table":
            parts, measured = [encoder.read(rows.X) for rows in tables], reader.comes_from(Numbers)
        profile = ColumnProfile.fit(parts[0], measured)
        if self._checks_units and profile is not None:
            self._magnitudes_ = profile.magnitudes
            self._check_units_of(parts[-1], reader.output_names if self._kind_ == "table" else None)
        return profile

    def _check_rows(self, X: Data, name: str) -> Matrix:
        return CHECKS[self._kind_](X, name)

    def _encode_target_labels(self, task: Task, y: Array) -> Array:
        """Leave them to the service, since they may be of new classes."""
        return y

    def _check_units(self, data: Domains, names: Data) -> None:
        """Warn of a missed scaling. Units are compared later, once the table is numbers."""
        if self._checks_units:
            warn_of_missed_scaling(data.X, data.X_target)

    def as_source(self) -> Self:
        """Return a view that takes source rows. It does not align them, or correct them."""
        return changed(self, estimator_=source_view(self.estimator_), _is_source_=True)

    # What the service asks of its model.

    @property
    def _reader(self) -> TableReader:
        return self.estimator_[-2].reader_

    @property
    def _members(self) -> dict[str, Any]:
        vote = self.estimator_[-1]
        names = list(vote.named_estimators_)
        return {
            "name": names,
            "weight": vote.weights_,
            "adapts": vote.adapts_,
            "aligns": vote.aligns_,
        }

    def _table(self, X: Data) -> Data:
        return self.estimator_[0].transform(X) if len(self.estimator_) > 2 else X

    def _read_table(self, table: Data, name: str) -> Reading:
        encoder, vote = self.estimator_[-2], self.estimator_[-1]
        encoded = encoder.read(table, name)
        outputs = vote.predict_members(encoder.complete(encoded))
        return Reading(table, encoded, self._reader.filled(encoded), outputs, vote.combine(outputs))

    def _read(self, X: Data, name: str = "X") -> Reading:
        return self._read_table(self._table(X), name)

    def _predict_encoded(self, encoded: Matrix) -> Array:
        vote = self.estimator_[-1]
        return vote.combine(vote.predict_members(self.estimator_[-2].complete(encoded)))

    def _follow_model(self, X: Data, known: Any) -> tuple[Reading, list[str]]:
        with naming("X_target"):
            table = self._table(X)
        encoder = self.estimator_[-2].adapt(table)
        encoded, names = encoder.read(table, "X_target"), encoder.reader_.output_names
        self._check_units_of(*((X, None) if self._kind_ == "signals" else (encoded, names)))
        vote = self._adapt_vote(self.estimator_[-1], encoder.complete(encoded), known)
        steps = [*self.estimator_.steps[:-2], ("encode", encoder), ("vote", vote)]
        self.estimator_ = changed(self.estimator_, steps=steps)
        return self._read_table(table, "X_target"), []

    def _check(self, X: Data, rows: Reading, columns: dict[str, Any]) -> Any:
        if self._kind_ != "signals" or self._reference_.profile is None:
            return super()._check(X, rows, columns)
        read = self.estimator_[-2].read
        return check_signals(self._reference_.profile, X, lambda part: read(self._table(part)))

    def _hashes(self, X: Data, rows: Reading) -> Array:
        """Return a hash of each row.

        Features that a model computes vary in their last digits, so such rows are hashed as they
        were given.
        """
        if self._kind_ == "pictures":
            return file_hashes(X)
        is_computed = len(self.estimator_) > 2 or self._reader.scores_texts
        return hashes_as_given(X) if is_computed else super()._hashes(X, rows)

    def _working_width(self, X: Data) -> int:
        return self._reader.stored_width(X) if self._kind_ == "table" else _EXTRACTED_WIDTH

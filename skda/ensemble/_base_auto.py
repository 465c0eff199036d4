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
from ..base import BaseAdapter
from ..pipeline import Pipeline
from ..preprocessing import TableEncoder
from ..service import BaseService, Reference, Sample, Service, observed, updated
from ._kinds import CHECKS, ENCODER, choose_features, text_features
from ._labeled import train_on_labels
from ._recipes import is_read_as_words
from ._served import ServedPipeline

#: Each member makes a copy of the rows, so a domain is sampled down to these sizes.
_MAX_ROWS = 100_000
_MAX_ENTRIES = 10**8
#: The report describes a sample of each domain.
_MAX_SAMPLE_ROWS = 5000
_MAX_SAMPLE_ENTRIES = 2 * 10**7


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

    def _check_task(self, data: Domains) -> None:
        """Check the parameters against ``y``."""
        raise NotImplementedError

    def _make_service(self, model: ServedPipeline, data: Domains) -> tuple[Service, Any]:
        """Return a service with the parts of this task, and what the user knows of the target."""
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
            Any labelled target rows. The members train on them too, and they then
            serve as in ``update``. Labels from before this call are forgotten.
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
        self._check_task(given)
        task = task_of(self)
        rng = self._rng()
        seed = draw_seed(rng) // 2

        def sampled(rows: Any, limit: int, entries: int, width: int) -> Domain:
            limit = min(limit, max(100, entries // width))
            return sample_domain(rows, limit, rng, None if rows.y is None else task.groups(rows.y))

        # A model keeps statistics of its target, which would give away very few rows.
        has_target = given.has_measurable_target
        whole = [given.source, given.target] if has_target else [given.source]
        width = stored_width(given.X) if self._kind_ in ("table", "pixels") else 1
        raw = [sampled(rows, _MAX_ROWS, _MAX_ENTRIES, width) for rows in whole]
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

        is_texts = self._kind_ == "texts"
        has_words = sparse.issparse(numbers[0].X) if is_texts else is_read_as_words(numbers[0].X)
        width = stored_width(numbers[0].X) if has_words else numbers[0].X.shape[1]
        learned = [sampled(rows, _MAX_ROWS, _MAX_ENTRIES, width) for rows in numbers]
        notes = [
            f"The members learned from {len(rows):,} random rows of {name}."
            for rows, all_rows, name in zip(learned, whole, ("X", "X_target"), strict=False)
            if len(rows) < len(all_rows or ())
        ]
        source = replace(learned[0], y=task.decode(learned[0].y))
        vote = self._make_vote(source, has_words, encoder.reader_.n_dense)
        _fit_vote(vote.set_params(random_state=seed), source, learned[-1].X if has_target else None)
        held_out = vote.held_out_ or vote._validated(learned[0])

        def served(vote: Any) -> ServedPipeline:
            steps = [("features", features)] * (features is not None)
            pipeline = Pipeline([*steps, ("encode", encoder), ("vote", vote)])
            return ServedPipeline(pipeline, self._kind_, self._magnitudes_)

        model = served(vote)
        if given.labeled is not None:
            X_labeled, y_labeled = self._with_classes_known(given.labeled.X, given.labeled.y)
            labeled_rows = model.read(X_labeled, "X_target_labeled")
            labeled = Domain(encoder.complete(labeled_rows.encoded), y_labeled)
            vote, outputs = train_on_labels(vote, source, learned[-1].X, labeled)
            labeled_rows = labeled_rows._replace(outputs=outputs, P=vote.combine(outputs))
            model = served(vote)

        # The service describes a sample of each domain. With no target, the source stands in.
        limits = _MAX_SAMPLE_ROWS, _MAX_SAMPLE_ENTRIES, stored_width(numbers[0].X)
        source_sample = sampled(replace(tables[0], rows=None), *limits)
        target_sample = sampled(replace(tables[-1], rows=None), *limits)
        source_sample = replace(source_sample, X=encoder.read(source_sample.X))
        n_classes = len(getattr(self, "classes_", ()))
        reference = Reference.of_source(
            model.reader, tables[0].X, source_sample, n_classes, profile, held_out
        )
        service, known = self._make_service(model, replace(given, source=learned[0]))
        positions = np.asarray(target_sample.rows)
        sample = Sample(
            X=take(raw[-1].X, positions),
            rows=model.read_table(target_sample.X, "X_target"),
            positions=np.asarray(raw[-1].rows)[positions],
            n_target=len(given.target or ()),
            known=known,
            notes=notes + vote.failures_,
        )
        filled_source = replace(source_sample, X=model.reader.filled(source_sample.X))
        service = observed(replace(service, reference=reference, seed=seed), sample, filled_source)
        if given.labeled is not None:
            service = updated(service, X_labeled, labeled_rows, y_labeled, learn=True)
        self._publish(service)
        if self._checks_units and given.target is not None:
            self._warn()
        return self

    def _fit_encoders(
        self, features: Any, encoder: TableEncoder, raw: list[Domain], task: Task
    ) -> tuple[list[Domain], list[Domain]]:
        """Fit the first steps. Return the source and any target as tables, and then as numbers."""
        y = task.decode(raw[0].y)
        tables = [rows.X for rows in raw]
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
        return (
            [replace(rows, X=X) for rows, X in zip(raw, tables, strict=True)],
            [replace(rows, X=X) for rows, X in zip(raw, numbers, strict=True)],
        )

    def _fit_profile(self, encoder: TableEncoder, raw: list[Domain], tables: list[Domain]) -> Any:
        """Describe the source's signals or table, and refuse a target in other units."""
        if self._kind_ not in ("signals", "table"):
            return None
        measured: Any
        reader = encoder.reader_
        parts = [rows.X for rows in raw]
        measured = True
        if self._kind_ == "table":
            parts = [encoder.read(rows.X) for rows in tables]
            measured = reader.comes_from(Numbers)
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
        service: Any = self._service_
        model = replace(service.model, estimator=source_view(self.estimator_))
        service = replace(service, model=model, is_source=True)
        return changed(self, estimator_=model.estimator, _service_=service)


def _fit_vote(vote: Any, source: Domain, X_target: Matrix | None) -> None:
    # The estimator has checked the rows, and has warned if there is no target.
    vote._checks_units = vote._adapts = False
    vote.fit(source.X, source.y, X_target, sample_weight=source.weight, source_domain=source.site)
    del vote._adapts

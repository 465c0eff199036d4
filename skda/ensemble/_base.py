"""What both ensembles do to fit, and to follow a new batch. ``_serving.py`` has the rest.

Five things take part. The *domains* are the user's rows, and the *task* is what is predicted. An
*encoder* makes numbers of the rows, and each *member* is an estimator on a view of those. The
*target's state* is what is known of the target: a sample of predictions, and any labels.
"""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import Tags

from .._core.column_summary import ColumnSummary
from .._core.column_types import Numbers
from .._core.diagnostics import ColumnProfile
from .._core.domains import Domain, Domains
from .._core.estimators import changed
from .._core.mixins import atomic_fit
from .._core.numeric.blocks import sample_rows
from .._core.params import make_rng
from .._core.task import Task, task_of
from .._core.typing import Array, Data, Matrix
from .._core.units import warn_of_missed_scaling
from .._core.validation import naming, take, warn
from ..base import BaseAdapter
from ._checks import check_signals, check_table, lost_columns
from ._data import TrainingData
from ._drift import GaussianSummary, ignored_columns
from ._encoders import Extractor, text_features
from ._labels import file_hashes
from ._members import Ensemble
from ._serving import MAX_SAMPLE_ROWS, BaseServing, Sample
from ._target import TargetState

#: The entries that a signal, text or picture is taken to need, so that a block has 1,000.
_EXTRACTED_WIDTH = 1024


@dataclass
class Fitted:
    """What the task's part of ``fit`` returns."""

    ensemble: Ensemble
    state: TargetState
    #: Samples of the encoded domains.
    source: Domain
    target: Domain
    #: Which rows of the target's sample are out of distribution.
    unfamiliar: Array
    #: How far the model rests on each encoded column.
    reliance: Array
    #: The part of the variance of ``y`` that each explains by itself.
    relevance: Array
    #: The report's fields that only this task has, and that labels do not change.
    findings: dict[str, Any]
    gaussian: GaussianSummary


class BaseAutoAdapt(BaseServing, BaseAdapter):
    """An ensemble that takes any rows. Subclasses supply the members and the report's class."""

    __metadata_request__fit = {"X_target_labeled": True, "y_target_labeled": True}

    _report_type: ClassVar[type]
    _extractor_ = Extractor()
    _profile_: ColumnProfile | None
    preset: str | None
    encoder: Any
    device: Any
    verbose: bool
    random_state: Any

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _fit_members(self, data: TrainingData, costs: Array | None) -> Fitted:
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
            The domain of each source row, such as its site. Each large one then plays the target
            once, to show whether to scale each by itself, and to weigh them by likeness to it.
        X_target_labeled, y_target_labeled : array-like, default=None
            Any labelled target rows, as for ``update``. Labels from before this call are forgotten.
        """
        options = {"device": self.device, "verbose": self.verbose}
        self._extractor_ = Extractor.choose(X, self.encoder, self.preset, **options)
        given = self.validate_domains(
            X,
            y,
            X_target,
            sample_weight=sample_weight,
            source_domain=source_domain,
            X_target_labeled=X_target_labeled,
            y_target_labeled=y_target_labeled,
        )
        task, rng = task_of(self), self._rng()
        tables, kind = self._extractor_.fit(given, task.decode(given.y)), self._extractor_.kind
        texts = text_features(self.encoder, **options)
        data = TrainingData.encode(tables, task, rng, texts, clips=kind != "texts")
        data.width_of_embedding = self._extractor_.width_of_embedding
        self._profile_ = None
        if kind == "signals":
            self._fit_profile(given.X, given.X_target, None, True)
        elif kind == "table":
            measured, names = data.encoder.comes_from(Numbers), data.encoder.output_names
            self._fit_profile(data.source.X, data.target and data.target.X, names, measured)
        fitted = self._fit_members(data, given.costs)
        self._ensemble_, self._target_ = fitted.ensemble, fitted.state
        self._gaussian_, self.report_ = fitted.gaussian, self._report(tables, data, fitted)
        if data.target is not None:
            self._inspect(
                take(given.X_target, np.asarray(fitted.target.rows)),
                fitted.target.X,
                fitted.relevance,
            )
        if given.labeled is not None:
            self._learn(given.labeled.X, given.labeled.y, "X_target_labeled")
        if self._checks_units and data.n_target and self.report_.warnings:
            warn(" ".join([*self.report_.warnings, "See report_."]))
        return self

    def _fit_profile(self, X: Matrix, X_target: Matrix | None, names: Data, measured: Data) -> None:
        """Describe the source's signals or encoded table, and refuse a target in other units."""
        self._profile_ = ColumnProfile.fit(X, measured)
        if self._checks_units and self._profile_ is not None:
            self._magnitudes_ = self._profile_.magnitudes
            self._check_units_of(X_target, names)

    def _report(self, given: Domains, data: TrainingData, fitted: Fitted) -> Any:
        source, target, unfamiliar = fitted.source, fitted.target, fitted.unfamiliar
        table = given.X if data.target is None else given.X_target
        self._column_summary_ = ColumnSummary.fit(data.encoder, given.X, source.X, fitted.reliance)
        return self._report_type(
            **fitted.findings,
            **fitted.state.findings(),
            n_target=data.n_target,
            notes=ignored_columns(data.encoder) + data.notes,
            unfamiliar_share=float(unfamiliar.mean()),
            _unfamiliar=np.asarray(target.rows)[unfamiliar & (data.target is not None)],
            _columns=self._column_summary_.describe(data.encoder, table, target.X),
        )

    def _inspect(self, X: Data, encoded: Matrix, relevance: Array | None = None) -> None:
        """Add what ``check_domains`` finds in these target rows to the report and its interval."""
        encoder, profile, columns = self._ensemble_.encoder, self._profile_, self.report_._columns
        if self._extractor_.kind == "signals" and profile is not None:
            checks = check_signals(profile, X, self._encode)
        else:
            checks = check_table(profile, encoder, self._column_summary_, columns, encoded)
        state, sensitivity = self._target_, 0.0
        if checks.other_reading is not None:
            ours, other = self._outputs(checks.as_given), self._outputs(checks.other_reading)
            sensitivity = state.disagreement(ours, other)
        state = replace(state, sensitivity=sensitivity)
        relied_on = checks.relied_on if state.is_sensitive else []
        if relevance is not None and not relied_on:
            relied_on = lost_columns(checks.findings, encoder, encoded, relevance)
        self._set_state(state, _findings=checks.findings, _relied_on=relied_on)

    def _check_rows(self, X: Data, name: str) -> Matrix:
        return self._extractor_.check(X, name)

    def _encode_target_labels(self, task: Task, y: Array) -> Array:
        """They may be of new classes, so the target's state checks and encodes them."""
        return y

    def _check_units(self, data: Domains, names: Data) -> None:
        """Units are compared later, once the table is numbers."""
        if self._checks_units:
            warn_of_missed_scaling(data.X, data.X_target)

    def _extract(self, X: Data) -> Data:
        """Return checked rows as a table."""
        return self._extractor_(X if self._conversion_ is None else self._conversion_.of_signals(X))

    def _encode(self, X: Data, name: str = "X") -> Matrix:
        """Return checked rows as numbers."""
        return self._converted(self._ensemble_.encoder.encode(self._extract(X), name))

    @property
    def _computes_features(self) -> bool:
        return self._extractor_.transformer is not None or self._ensemble_.encoder.scores_texts

    def _hashes(self, X: Data, encoded: Matrix) -> Array:
        is_files = self._extractor_.kind == "pictures"
        return file_hashes(X) if is_files else super()._hashes(X, encoded)

    def _working_width(self, X: Data) -> int:
        is_table = self._extractor_.kind == "table"
        return self._ensemble_.working_width(X) if is_table else _EXTRACTED_WIDTH

    def as_source(self) -> Self:
        """A view that takes source rows: it does not align them, or move them to the target."""
        ensemble = replace(self._ensemble_, is_source=True)
        return changed(self, _ensemble_=ensemble)

    def _follow_members(self, sample: Sample, known: Any) -> tuple[TargetState, dict[str, Any]]:
        """Set the ensemble for a new batch. Returns its state, and fields of the report."""
        raise NotImplementedError

    def _follow(self, X: Data, known: Any) -> None:
        rng = make_rng(self._target_.seed)
        rows = sample_rows(X.shape[0], MAX_SAMPLE_ROWS, rng)
        sampled = take(X, rows)
        encoder, is_signals = self._ensemble_.encoder, self._extractor_.kind == "signals"
        with naming("X_target"):
            table = self._extract(sampled)
        encoder.check_target(table)
        encoded = self._converted(encoder.encode(table, "X_target"))
        self._check_units_of(*((sampled, None) if is_signals else (encoded, encoder.output_names)))
        self._ensemble_ = self._ensemble_.bounded(encoded)

        location, familiarity = self._gaussian_.locate(self._ensemble_.filled(encoded))
        state, findings = self._follow_members(
            Sample(encoded, X.shape[0], location, familiarity, rng), known
        )
        self._set_state(
            state,
            **findings,
            n_target=X.shape[0],
            distance=location.a_distance,
            notes=ignored_columns(encoder),
            unfamiliar_share=float(np.mean(familiarity < 1)),
            _unfamiliar=rows[familiarity < 1],
            _columns=self._column_summary_.describe(encoder, table, encoded),
        )
        self._inspect(sampled, encoded)

"""What both ensembles do to fit, and to follow a new batch. ``_serving.py`` has the rest.

Five things take part. The *domains* are the user's rows, and the *task* is what is predicted. An
*encoder* makes numbers of the rows, and each *member* is an estimator on a view of those. The
*target's state* is what is known of the target: a sample of predictions, and any labels.
"""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import Tags

from .._core.domains import Domain, Domains
from .._core.estimators import changed
from .._core.mixins import atomic_fit
from .._core.numeric.blocks import sample_rows
from .._core.outliers import is_outlier
from .._core.params import make_rng
from .._core.screening import missed_scaling
from .._core.task import Task, task_of
from .._core.typing import Array, Data, Matrix
from .._core.validation import naming, take, warn
from ..base import BaseAdapter
from ._data import TrainingData
from ._drift import ColumnSummary, GaussianSummary, ignored_columns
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
    #: The report's fields that only this task has, and that labels do not change.
    findings: dict[str, Any]
    gaussian: GaussianSummary


class BaseAutoAdapt(BaseServing, BaseAdapter):
    """An ensemble that takes any rows. Subclasses supply the members and the report's class."""

    __metadata_request__fit = {"X_target_labeled": True, "y_target_labeled": True}

    _report_type: ClassVar[type]
    _extractor_ = Extractor()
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
        task, rng = task_of(self), make_rng(self.random_state)
        self._extractor_, given, notes = self._extractor_.fit(given, task.decode(given.y))
        data = TrainingData.encode(given, task, rng, text_features(self.encoder, **options))
        data.notes += notes
        data.width_of_embedding = self._extractor_.width_of_embedding
        fitted = self._fit_members(data, given.costs)
        self._ensemble_, self._target_ = fitted.ensemble, fitted.state
        self._rescaling_, self._gaussian_ = data.rescaling, fitted.gaussian
        self.report_ = self._report(given, data, fitted)
        if given.labeled is not None:
            self._learn(given.labeled.X, given.labeled.y, "X_target_labeled")
        if self._screens and data.n_target and self.report_.warnings:
            warn(" ".join([*self.report_.warnings, "See report_."]))
        return self

    def _report(self, given: Domains, data: TrainingData, fitted: Fitted) -> Any:
        source, target, unfamiliar = fitted.source, fitted.target, fitted.unfamiliar
        rows = np.asarray(target.rows)[unfamiliar & bool(data.n_target)]
        tables = given.X, (given.target or given.source).X
        samples = [source.X, target.X]
        if not data.rescaling.is_identity:  # The report describes the columns as they were given.
            pairs = zip(tables, (source, target), strict=True)
            samples = [data.encoder.encode(take(X, np.asarray(d.rows))) for X, d in pairs]
        self._column_summary_ = ColumnSummary.fit(
            data.encoder, tables[0], samples[0], fitted.reliance
        )
        return self._report_type(
            **fitted.findings,
            **fitted.state.findings(),
            n_target=data.n_target,
            notes=ignored_columns(data.encoder) + data.notes,
            unfamiliar_share=float(unfamiliar.mean()),
            _unfamiliar=np.union1d(rows, data.outliers),
            _columns=self._column_summary_.describe(data.encoder, tables[1], samples[1]),
        )

    def _check_rows(self, X: Data, name: str) -> Matrix:
        return self._extractor_.check(X, name)

    def _encode_target_labels(self, task: Task, y: Array, y_source: Array) -> Array:
        """They may be of new classes, so the target's state checks and encodes them."""
        return y

    def _screen(self, data: Domains, groups: Data, names: Data) -> Domains:
        """Outliers are sought once the table is numbers, and the report names shifted columns."""
        for message in missed_scaling(data.X, data.X_target) if self._screens else ():
            warn(message)
        return data

    def _encode(self, X: Data, name: str = "X") -> Matrix:
        """Checked rows as numbers, in the source's units."""
        encoder = self._ensemble_.encoder
        encoded = encoder.encode(self._extractor_(X), name)
        if encoded.shape[0] > 1:
            self._rescaling_.check(encoded, encoder.output_names)
        return self._rescaling_(encoded)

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
        return changed(self, _ensemble_=ensemble, _extractor_=self._extractor_.for_source())

    def _follow_members(self, sample: Sample, known: Any) -> tuple[TargetState, dict[str, Any]]:
        """Set the ensemble for a new batch. Returns its state, and fields of the report."""
        raise NotImplementedError

    def _follow(self, X: Data, known: Any) -> None:
        rng = make_rng(self._target_.seed)
        rows = sample_rows(X.shape[0], MAX_SAMPLE_ROWS, rng)
        sampled = take(X, rows)
        self._extractor_, notes = self._extractor_.for_target(sampled)
        with naming("X_target"):
            table = self._extractor_(sampled)
        encoder = changed(old := self._ensemble_.encoder, columns=list(old.columns))
        encoder.expect_categories(table, "X_target")
        self._ensemble_ = replace(self._ensemble_, encoder=encoder, is_source=False)
        as_given = encoder.encode(table, "X_target")
        self._rescaling_ = self._rescaling_.for_target(as_given)
        notes += self._rescaling_.conversions(encoder.output_names, 2)
        encoded = self._rescaling_(as_given)

        ordinary = np.flatnonzero(~is_outlier(encoder.filled(encoded)))
        location, familiarity = self._gaussian_.locate(encoder.filled(encoded[ordinary]))
        sample = Sample(encoded[ordinary], X.shape[0], location, familiarity, rng)
        state, findings = self._follow_members(sample, known)
        self._set_state(
            state,
            **findings,
            n_target=X.shape[0],
            distance=location.a_distance,
            notes=ignored_columns(encoder) + notes,
            unfamiliar_share=float(np.mean(familiarity < 1)),
            _unfamiliar=np.delete(rows, ordinary[familiarity >= 1]),
            _columns=self._column_summary_.describe(encoder, table, as_given[ordinary]),
        )

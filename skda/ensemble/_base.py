"""What both ensembles do: fit, predict, ask for labels and learn from them.

Five things take part. The *domains* are the user's rows, and the *task* is what is predicted. An
*encoder* makes numbers of the rows, and each *member* is an estimator on a view of those. The
*target's state* is what is known of the target: a sample of predictions, and any labels.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import Tags

from .._core.domains import Domain, Domains
from .._core.estimators import changed
from .._core.mixins import atomic_fit
from .._core.numeric.blocks import row_blocks, sample_rows
from .._core.params import FRACTION, Rule, integer, make_rng
from .._core.screening import missed_scaling
from .._core.task import Task, task_of
from .._core.typing import Array, Data, Matrix
from .._core.validation import take, warn
from ..base import BaseAdapter
from ._data import TrainingData
from ._drift import describe_columns, ignored_columns
from ._encoders import Extractor, text_features
from ._members import Ensemble
from ._target import TargetState, row_hashes, stratified_sample

#: Labels are suggested from a random sample of this many rows.
_MAX_POOL = 5000

#: The entries that a signal, text or picture is taken to need, so that a block has 1,000.
_EXTRACTED_WIDTH = 1024

COVERAGE = Rule("a number between 0 and 1", lambda v: FRACTION.accepts(v) and v > 0)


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


class BaseAutoAdapt(BaseAdapter):
    """An ensemble that takes any rows. Subclasses supply the members and the report's class."""

    __metadata_request__fit = {"X_target_labeled": True, "y_target_labeled": True}

    _report_type: ClassVar[type]
    _target_: Any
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
        self._rescaling_ = data.rescaling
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
        return self._report_type(
            **fitted.findings,
            **fitted.state.findings(),
            n_target=data.n_target,
            notes=ignored_columns(data.encoder) + data.notes,
            unfamiliar_share=float(unfamiliar.mean()),
            _unfamiliar=np.union1d(rows, data.outliers),
            _columns=describe_columns(data.encoder, tables, samples, fitted.reliance),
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

    def _outputs(self, encoded: Matrix) -> Array:
        """Probabilities, or standardised values as one column, corrected by any labels."""
        ensemble, state = self._ensemble_, self._target_
        if state.correction is None or ensemble.is_source:
            return ensemble.combine(ensemble.member_outputs(encoded))
        return state.correction(state.meta_features(ensemble, encoded))

    def _predict(self, X: Data, finish: Callable[[Array], Array]) -> Array:
        return self._map(X, lambda encoded: finish(self._outputs(encoded)))

    def _map(self, X: Data, function: Callable[[Matrix], Array]) -> Array:
        """Apply ``function`` to each block of encoded rows."""
        X, ensemble = self._validate_as_given(X), self._ensemble_
        n, results = X.shape[0], []
        width = 4 * max(
            ensemble.working_width(X) if self._extractor_.kind == "table" else _EXTRACTED_WIDTH,
            16,
            len(getattr(self, "classes_", ())),
        )
        for block in row_blocks(n, width):
            rows = X if block == slice(0, n) else take(X, np.arange(block.start, block.stop))
            results.append(function(self._encode(rows)))
        return np.concatenate(results)

    def as_source(self) -> Self:
        """A view that takes source rows: it does not align them, or move them to the target."""
        ensemble = replace(self._ensemble_, is_source=True)
        return changed(self, _ensemble_=ensemble, _extractor_=self._extractor_.for_source())

    def _learn(self, X: Data, y: Array, name: str) -> None:
        state = self._target_.updated(self._ensemble_, self._encode(X, name), y)
        self._target_, self.report_ = state, replace(self.report_, **state.findings())

    def update(self, X: Data, y: Data) -> Self:
        """Learn from labelled target rows, in place, and bring ``report_`` up to date.

        It needs no source data and refits no member. Labels add up over calls, and a row that
        comes again has the later label. If it fails, the model is as it was.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
            Target rows, drawn at random or by ``suggest_labels``. Rows picked in another way
            also teach the model, but make the report's interval unfair.
        y : array-like of shape (n_rows,)
            Their values or labels. A label that the source did not have adds a class.
        """
        X = self._validate_as_given(X)
        self._learn(X, task_of(self).check(y, "y", X.shape[0], "X"), "X")
        return self

    def suggest_labels(self, X: Data, n: int = 20, *, random_state: Any = None) -> Array:
        """Choose which target rows to label.

        The draw is stratified by the predicted values, or classes and confidences. Every row that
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
        X, state = self._validate_as_given(X), self._target_
        integer(1).check("n", n)
        rng = make_rng(state.seed + state.n_labels if random_state is None else random_state)
        pool = sample_rows(X.shape[0], max(_MAX_POOL, n) + state.n_labels, rng)
        encoded = self._encode(take(X, pool))
        fresh = state.unlabeled(row_hashes(encoded))
        if n > len(fresh):
            raise ValueError(f"n is {n}, but X has only {len(fresh)} rows without a label.")
        return pool[fresh[stratified_sample(self._outputs(encoded[fresh]), n, rng)]]

"""A user's fitted model in service. It is never refitted."""

import copy
from contextlib import suppress
from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.special import softmax
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from .._core.domains import GROUP_SIZE, Domain
from .._core.estimators import changed, soft_predictions, source_view, steps_of
from .._core.metric import METRIC, Decision, check_metric, positive_label
from .._core.numeric.blocks import dense, sample_rows, spaced_rows
from .._core.numeric.classes import logarithm
from .._core.params import DEVICE_NAME, NONE, NUMBER, make_rng
from .._core.saving import Saved
from .._core.task import Classification, OneOutputRegression, check_labels, predicts_numbers
from .._core.typing import Array, Data
from .._core.validation import (
    check_like_source,
    check_order,
    column_names,
    indexable,
    n_rows,
    naming,
    take,
    warn,
)
from .._stats.held_out import HeldOut
from .._stats.label_shift import SHARES, check_shares, offsets_for_shares
from .._tables.column_types import Numbers
from .._tables.diagnostics import ColumnProfile
from .._tables.reader import TableReader
from ._base import MAX_SAMPLE_ROWS, BaseService
from ._classifier import ClassifierService
from ._labels import hashes_as_given
from ._models import Booster, cross_validated_if_trained_on, weighs_classes
from ._reference import Reading, Reference
from ._regressor import RegressorService

#: Wider rows that are no frame are read at evenly spaced entries, or summed if they are sparse.
_MAX_ENTRIES = 2048
_OPAQUE = "skda cannot look into this model, so unlabelled rows alone change no prediction."
TRAINED_ON = (
    "The model does far better on the source rows than copies that were cross-validated on them, "
    "as if it had been fitted on these rows. So the estimate starts from those copies."
)


def _as_table(X: Data, width: int) -> Data:
    if column_names(X) is not None:
        return X
    if sparse.issparse(X):
        columns = np.arange(X.shape[1])
        return dense(X @ sparse.csr_matrix((0 * columns + 1, (columns, columns % width))))
    rows = X[:] if hasattr(X, "shape") else np.array(X, dtype=object)
    if np.ndim(rows) < 2:
        raise ValueError("texts, tokens and paths have no columns.")
    rows = rows.reshape(len(rows), -1)
    return rows[:, spaced_rows(rows.shape[1], width)]


class BaseAdapted(BaseService, Saved, BaseEstimator):
    """What ``skda.adapt`` returns. It is fitted from the start, and its clone is a copy."""

    model: Any
    _column_names_: list[Any] | None = None
    #: How many entries of a row are read. With 0, as for texts, the outputs stand for the row.
    _width_ = 0
    #: This moves the model's logits or values to known class proportions, or to a known mean.
    _offset_: Array | float = 0.0
    _adapts_model_ = True

    def fit(self, X: Data, y: Data = None) -> Self:
        """Refuse, and point to ``update`` for labels and ``adapt`` for a new batch."""
        raise TypeError("This model is never refitted. Use update(X, y), or adapt(X_target).")

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_clone__(self) -> Self:
        return changed(self)

    @property
    def estimator_(self) -> Any:
        """The model that predicts, after any adaptation of its own."""
        return self._model_

    @property
    def _is_module(self) -> bool:
        return not hasattr(self.model, "predict")

    @property
    def _reader(self) -> TableReader:
        return self._reader_

    @property
    def _members(self) -> dict[str, Any]:
        never = np.zeros(1, dtype=bool)
        return {"name": ["model"], "weight": np.ones(1), "adapts": never, "aligns": never}

    def _validate_as_given(self, X: Data) -> Data:
        X = self.model.check(X) if self._is_module else indexable(X)
        if isinstance(X, str) or not n_rows(X):
            raise ValueError("X must be an array, a frame or a list of one or more rows.")
        if self._column_names_ is not None and column_names(X) not in (None, self._column_names_):
            check_order(self._column_names_, X)
            raise ValueError(f"X must have the first target's columns, {self._column_names_[:10]}.")
        return X

    def _working_width(self, X: Data) -> int:
        entries = int(np.prod(getattr(X, "shape", ())[1:]))
        return min(entries, self._width_) if sparse.issparse(X) else entries

    def _hashes(self, X: Data, rows: Reading) -> Array:
        return super()._hashes(X, rows) if self._width_ else hashes_as_given(X)

    def _outputs(self, model: Any, X: Data) -> Array:
        """Return the probabilities in the order of ``classes_``, or the values as one column."""
        raise NotImplementedError

    def _moved(self, outputs: Array) -> Array:
        raise NotImplementedError

    def _as_columns(self, outputs: Array) -> Array:
        """Return what stands for rows whose own columns cannot be read."""
        return outputs.round(7)

    def _start_task(self, X: Data) -> None:
        """Find out what the model predicts, from a sample of the first target."""
        raise NotImplementedError

    def _meet(self, outputs: Array, known: Any) -> None:
        """Set the offset for known class proportions or a known mean."""
        raise NotImplementedError

    def _checked_y(self, y: Data, n: int) -> tuple[Array, Array | None]:
        """Return the source's ``y`` as codes or values, and any classes."""
        raise NotImplementedError

    def _reading(self, X: Data, outputs: Array, name: str) -> Reading:
        if not np.isfinite(outputs).all():
            raise ValueError(
                f"Invalid {name}: the model gives NaN or infinity for some of its rows."
            )
        table = _as_table(X, self._width_) if self._width_ else self._as_columns(outputs)
        encoded = self._reader_.encode(table, name)
        filled = self._reader_.filled(encoded)
        return Reading(table, encoded, filled, outputs[..., None], self._moved(outputs))

    def _read(self, X: Data, name: str = "X") -> Reading:
        with naming(name):
            outputs = self._outputs(self._model_, X)
        return self._reading(X, outputs, name)

    def _follow_model(self, X: Data, known: Any) -> tuple[Reading, list[str]]:
        self._model_, notes = self.model, [_OPAQUE]
        if hasattr(self.model, "adapt") and self._adapts_model_:
            self._model_ = self.model.adapt(X)
            notes = self._model_.notes if self._is_module else ["The model's own adapt was used."]
        with naming("X_target"):
            outputs = self._outputs(self._model_, X)
        self._meet(np.nan_to_num(outputs), known)
        return self._reading(X, outputs, "X_target"), notes

    def _learn_to_read(self, X: Data, model: Any) -> None:
        """Fit the reader of the rows' columns, if they have any."""
        self._column_names_ = column_names(X)
        # The statistics of very few rows would give them away.
        if n_rows(X) >= GROUP_SIZE and not getattr(model, "reads_tokens", False):
            width = 256 if sparse.issparse(X) else _MAX_ENTRIES
            with suppress(TypeError, ValueError):
                self._reader_, self._width_ = (
                    TableReader(strict=False).fit(_as_table(X, width)),
                    width,
                )
                return
        self._reader_ = TableReader().fit(self._as_columns(np.nan_to_num(self._outputs(model, X))))

    def _start(self, X_target: Data, known: Any, X: Data, y: Data, names: tuple[str, str]) -> Self:
        """Take the first batch, and any source rows, whose arguments have these ``names``."""
        with naming("X_target"):
            X_target = self._validate_as_given(X_target)
            first = take(X_target, sample_rows(n_rows(X_target), MAX_SAMPLE_ROWS, make_rng(0)))
            if self._is_module:
                self.model = self.model.for_rows(first)
            self._start_task(take(first, np.arange(min(n_rows(first), 500))))
        source, notes = None, list[str]()
        if X is None:
            self._learn_to_read(first, self.model)
        else:
            source, notes = self._fit_reference(X, y, first, names)
        self._finish_task(first)
        self._follow(X_target, known, source)
        self.report_ = replace(self.report_, notes=self.report_.notes + notes)
        return self

    def _finish_task(self, X: Data) -> None:
        """Settle what depends on both the source and a sample of the first target."""

    def _fit_reference(
        self, X: Data, y: Data, X_target: Data, names: tuple[str, str]
    ) -> tuple[Domain, list[str]]:
        with naming(names[0]):
            X = self._validate_as_given(X)
            if n_rows(X) < GROUP_SIZE:
                raise ValueError(f"it has {n_rows(X)} row(s), and needs {GROUP_SIZE} or more.")
        if not self._is_module:
            check_like_source(X, X_target, "X_target")
        with naming(names[1]):
            y, classes = self._checked_y(y, n_rows(X))
        kept = sample_rows(n_rows(X), 2 * MAX_SAMPLE_ROWS, make_rng(0))
        given, model = Domain(take(X, kept), y[kept]), source_view(self.model)
        with naming(names[0]):
            self._learn_to_read(given.X, model)
            outputs = self._outputs(model, given.X)
        rows = self._reading(given.X, outputs, names[0])
        redone = cross_validated_if_trained_on(
            self.model, given, rows.filled, outputs, classes, X_target
        )
        P, held = redone or (outputs, given)
        summarise = HeldOut.of_values if classes is None else HeldOut.of_classes
        reader = self._reader_
        self._reference_ = Reference.of_source(
            reader,
            rows.table,
            replace(given, X=rows.encoded),
            0 if classes is None else len(classes),
            ColumnProfile.fit(rows.encoded, reader.comes_from(Numbers)) if self._width_ else None,
            summarise(P, held),
        )
        return replace(given, X=rows.filled), [TRAINED_ON] * (redone is not None)


class AdaptedClassifier(ClassifierService, BaseAdapted):
    """A fitted classifier in service. ``skda.adapt`` makes it, and describes its parameters.

    Attributes
    ----------
    estimator_ : object
        A copy of the model, after any adaptation of its own.
    classes_ : ndarray of shape (n_classes,)
    pos_label_ : label or None
        The class that a metric of two classes is about.
    report_ : skda.service.AdaptationReport

    See Also
    --------
    skda.adapt : Puts a fitted model to work on a target.
    """

    _groups_ = np.zeros((1, 0))

    def __init__(
        self,
        model: Any,
        metric: str | None = None,
        class_weight: Any = None,
        classes: Any = None,
        pos_label: Any = None,
    ) -> None:
        self.model = model
        self.metric = metric
        self.class_weight = class_weight
        self.classes = classes
        self.pos_label = pos_label

    def _start_task(self, X: Data) -> None:
        P = np.asarray(soft_predictions(self.model, X))
        labels = getattr(self.model, "classes_", np.arange(P.shape[-1]))
        labels = np.asarray(labels if self.classes is None else self.classes)
        if P.ndim != 2 or labels.shape != (P.shape[1],) or len(set(labels.tolist())) < len(labels):
            raise ValueError(
                f"the model gives probabilities of shape {P.shape}, and classes must name each "
                f"column once; got {labels.tolist()[:10]}."
            )
        self._order_, self._task_ = np.argsort(labels), Classification.of(labels)
        self.classes_, self.target_shares_ = self._task_.classes, P.mean(axis=0)[self._order_]
        check_metric(self._metric, len(labels))
        if isinstance(self.class_weight, str):
            raise ValueError('class_weight must be a dict here; or use metric="balanced_accuracy".')
        costs = self._task_.costs(self.class_weight, np.arange(len(labels)), None)
        self._costs_ = np.ones(len(labels)) if costs is None else costs

    def _finish_task(self, X: Data) -> None:
        shares = self._reference_.summary_of_y if self._reference_ else self.target_shares_
        self.pos_label_ = positive_label(self._metric, self.classes_, shares, self.pos_label)
        if self.metric is None and self.class_weight is None and not self._is_module:
            self._keeps_operating_point_ = weighs_classes(self.model) or self._has_own_threshold(X)

    def _has_own_threshold(self, X: Data) -> bool:
        """Return whether a model of two classes often predicts the less likely one.

        With more classes that would only be an SVC's votes.
        """
        P = self._outputs(self.model, X)
        return P.shape[1] == 2 and bool(
            np.mean(P.argmax(axis=1) != self._codes(self.model, X)) > 0.01
        )

    def _outputs(self, model: Any, X: Data) -> Array:
        return np.array(soft_predictions(model, X), dtype=float)[:, self._order_]

    def _moved(self, outputs: Array) -> Array:
        if np.isscalar(self._offset_):
            return outputs
        return softmax(logarithm(outputs) + self._offset_, axis=1)

    def _meet(self, outputs: Array, known: Any) -> None:
        self._offset_ = 0.0
        if known is not None and not isinstance(known, str):
            known = check_shares(known, self._task_.classes[: outputs.shape[1]])
            self._offset_ = offsets_for_shares(logarithm(outputs), known, known + 1e-30)
        self.target_shares_ = self._moved(outputs).mean(axis=0)

    def _checked_y(self, y: Data, n: int) -> tuple[Array, Array | None]:
        return self._task_.encode(check_labels(y, "labels", n, "the source"), "it"), self.classes_

    def _codes(self, model: Any, X: Data) -> Array:
        """Return the codes of a model's own predictions."""
        if not hasattr(model, "classes_"):
            return self._outputs(model, X).argmax(axis=1)
        task = Classification(np.asarray(model.classes_)[self._order_])
        return task.encode(np.ravel(model.predict(X)), "predict")

    def _unadapted(self, X: Data, rows: Reading) -> Array:
        return self._codes(self.model, X)

    def predict(self, X: Data) -> Array:
        """Return the class of each target row: the model's own, until something changes it."""
        is_told = self.metric is not None or self.class_weight is not None
        is_moved = self._correction_ or self._new_classes_ or not np.isscalar(self._offset_)
        if is_told or is_moved or self._is_module:
            return super().predict(X)
        return self._task_.classes[self._codes(self._model_, self._validate_as_given(X))]


class AdaptedRegressor(RegressorService, BaseAdapted):
    """A fitted regressor in service. ``skda.adapt`` makes it.

    Attributes
    ----------
    estimator_ : object
        A copy of the model, after any adaptation of its own.
    report_ : skda.service.RegressionReport

    See Also
    --------
    skda.adapt : Puts a fitted model to work on a target.
    """

    _groups_ = np.zeros((1, 1))

    def __init__(self, model: Any) -> None:
        self.model = model

    def _start_task(self, X: Data) -> None:
        values = self._outputs(self.model, X)
        if values.shape[1] > 1:
            raise ValueError(f"the model has {values.shape[1]} outputs, and adapt takes one.")
        self._level_ = float(values.mean())
        # A tree beyond its source predicts nearly one value, whose spread says nothing of y's.
        self._unit_ = max(float(values.std()), abs(self._level_) / 100) or 1.0

    def _outputs(self, model: Any, X: Data) -> Array:
        return np.asarray(model.predict(X), dtype=float).reshape(n_rows(X), -1)

    def _moved(self, outputs: Array) -> Array:
        return outputs + self._offset_

    def _as_columns(self, outputs: Array) -> Array:
        return ((outputs - self._level_) / self._unit_).round(7)

    def _meet(self, outputs: Array, known: Any) -> None:
        self._offset_ = 0.0 if known is None else known - float(outputs.mean())

    def _checked_y(self, y: Data, n: int) -> tuple[Array, Array | None]:
        return OneOutputRegression.check(y, "values", n, "the source"), None


def _readable(model: Any, device: Any) -> tuple[Any, bool]:
    """Return a copy of the model with the methods that the service calls, and if it regresses."""
    if hasattr(model, "state_dict") and not isinstance(model, type):
        from .._core.hardware import resolve_device
        from ..deep import OwnModule

        resolve_device(device)
        return OwnModule.of(model, device), False
    if Booster.is_one(model):
        booster = Booster.of(copy.deepcopy(model))
        return booster, not booster.is_classifier
    if isinstance(model, type) or not hasattr(model, "predict"):
        raise TypeError(
            "model must be a fitted classifier, regressor or pipeline, or a torch.nn.Module; got "
            f"{model!r:.80}."
        )
    if hasattr(model, "__sklearn_tags__"):
        check_is_fitted(model)
    if not (predicts_numbers(model) or hasattr(model, "classes_")):
        raise TypeError(f"model must be a classifier or a regressor; got {model!r:.80}.")
    return copy.deepcopy(model), predicts_numbers(model)


class Monitor(AdaptedClassifier):
    """A classifier whose own predictions are judged by a metric, and never changed."""

    _adapts_model_ = False

    def _best_decision(self, P: Array) -> Any:
        return super()._best_decision(P) if self._keeps_operating_point_ else Decision()

    def _finish_task(self, X: Data) -> None:
        super()._finish_task(X)
        self._keeps_operating_point_ = self._has_own_threshold(X)


def monitor(fitted: Any, X_target: Data, X: Data, y: Data, metric: str, pos_label: Any) -> Any:
    """Return a fitted classifier in service as it is, for ``estimate_accuracy``."""
    service = Monitor(fitted, metric, pos_label=pos_label)._start(X_target, None, X, y, ("X", "y"))
    if TRAINED_ON in service.report_.notes:
        warn(TRAINED_ON)
    return service


def adapt(
    model: Any,
    X_target: Data,
    *,
    X_source: Data = None,
    y_source: Data = None,
    metric: str | None = None,
    pos_label: Any = None,
    class_weight: Any = None,
    target_shares: Any = None,
    target_mean: float | None = None,
    classes: Any = None,
    device: Any = "auto",
) -> Any:
    """Put a fitted model to work on a target.

    A torch module gets the target's batch statistics, and a last layer for the target's clusters,
    if those call for it. A model that has ``adapt`` gets that. Any other predicts as it did until
    it is given labels, or the target's class proportions or mean.

    Parameters
    ----------
    model : classifier, regressor, pipeline, Booster or torch.nn.Module
        It is copied, and never changed or refitted. A module maps a batch to logits or to
        probabilities; a single output is about the second class.
    X_target : array-like
        Unlabelled rows, as the model takes them. A module also takes a tokenizer's dict.
    X_source, y_source : array-like, default=None
        Labelled source rows, of which only a summary is kept. With them, the report says how far
        the target lies from the source, and estimates the performance without target labels. Rows
        that the model was not fitted on are best. For a scikit-learn estimator, three copies are
        cross-validated on up to 3,000 of them to see; ``FrozenEstimator`` spares that.
    metric : str, default=None
        As in ``AutoAdaptClassifier``. With None the report is about accuracy, and a model with its
        own threshold or class weights keeps its operating point: labels may change which rows get
        a class, but not how many do.
    pos_label, class_weight, target_shares
        As in ``AutoAdaptClassifier``, but ``class_weight`` must be a dict. Without ``y_source``,
        the rarer class is the one with the lower mean probability.
    target_mean : float, default=None
        As in ``AutoAdaptRegressor``.
    classes : array-like, default=None
        The label of each output of a module or a booster. By default they count from 0.
    device : str or torch.device, default="auto"
        Where a module runs.

    Returns
    -------
    adapted : AdaptedClassifier or AdaptedRegressor
        It has ``predict``, ``suggest_labels``, ``update``, ``adapt`` and ``report_``; and
        ``predict_proba`` and ``predict_set``, or ``predict_interval``. Without source rows, the
        report has no estimate until there are labels, and sets later batches against this one.

    See Also
    --------
    skda.AutoAdaptClassifier : An ensemble that needs no tuning.
    skda.model_selection.estimate_accuracy : Estimates a model's accuracy on the target.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> from skda.datasets import make_shift
    >>> Xs, ys, Xt, yt = make_shift(strength=1.5, random_state=0)
    >>> model = LogisticRegression().fit(Xs, ys)
    >>> adapted = adapt(model, Xt).update(Xt[:30], yt[:30])
    >>> adapted.score(Xt[30:], yt[30:]) > model.score(Xt[30:], yt[30:])
    True
    """
    (METRIC | NONE).check("metric", metric)
    SHARES.check("target_shares", target_shares)
    (NUMBER | NONE).check("target_mean", target_mean)
    DEVICE_NAME.check("device", device)
    if (X_source is None) != (y_source is None):
        raise ValueError("X_source and y_source must be given together.")
    own, regresses = _readable(model, device)
    options = {"metric": metric, "class_weight": class_weight, "classes": classes}
    options |= {"pos_label": pos_label}
    given = {"target_shares": target_shares, "target_mean": target_mean} | options
    given |= {"metric": None} if metric == "accuracy" and regresses else {}
    given = {name: value for name, value in given.items() if value is not None}
    if wrong := [name for name in given if (name == "target_mean") != regresses]:
        raise ValueError(f"{wrong[0]} is not for a {'regressor' if regresses else 'classifier'}.")
    is_plain = X_source is None and not set(given) & set(options)
    if hasattr(model, "adapt") and isinstance(steps_of(own)[-1], BaseService) and is_plain:
        return model.adapt(X_target, **given)
    wrapper = AdaptedRegressor(own) if regresses else AdaptedClassifier(own, **options)
    known = target_mean if regresses else target_shares
    wrapper._start(X_target, known, X_source, y_source, ("X_source", "y_source"))._warn()
    return wrapper

"""A user's fitted model in service, as an ensemble of one member that is never refitted."""

import copy
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from .._core.column_summary import ColumnSummary
from .._core.diagnostics import findings_of_table
from .._core.estimators import changed, soft_predictions, steps_of
from .._core.label_shift import SHARES, check_shares, offsets_for_shares
from .._core.metric import METRIC, check_metric, shares_if_weighed
from .._core.numeric.blocks import dense, sample_rows, spaced_rows, unit_rows
from .._core.params import DEVICE_NAME, make_rng
from .._core.robust import GROUP_SIZE
from .._core.saving import Saved
from .._core.scaling import Standardize
from .._core.shift_model import RowScaler, fixed_sample
from .._core.tabular import TableEncoder
from .._core.task import Classification, OneOutputRegression, predicts_numbers
from .._core.typing import Array, Data, Matrix
from .._core.validation import check_order, column_names, indexable, n_rows, naming, take
from . import _defaults as defaults
from ._classification_state import ClassificationState
from ._drift import GaussianSummary
from ._members import Ensemble, Member
from ._open_set import MAX_ROWS, Landmarks
from ._regression_state import MAX_KEPT_ROWS, RegressionState
from ._report import OwnClassifierReport, OwnRegressorReport
from ._serving import MAX_SAMPLE_ROWS, BaseServing, Sample, ServingClassifier, ServingRegressor

#: Of rows that are no frame. Wider ones are read at evenly spaced entries, or summed if sparse.
_MAX_ENTRIES = 256
_OPAQUE = "skda cannot look into this model, so unlabelled rows alone change no prediction."


def _as_table(X: Data) -> Data:
    if column_names(X) is not None:
        return X
    if sparse.issparse(X):
        columns = np.arange(X.shape[1])
        return dense(X @ sparse.csr_matrix((0 * columns + 1, (columns, columns % _MAX_ENTRIES))))
    rows = X[:] if hasattr(X, "shape") else np.array(X, dtype=object)
    if rows.ndim == 1:
        raise ValueError("texts and paths have no columns.")
    rows = rows.reshape(len(rows), -1)
    return rows[:, spaced_rows(rows.shape[1], _MAX_ENTRIES)]


@dataclass(eq=False)
class SingleModel(Ensemble):
    """Its encoded rows are the model's outputs, and then the columns of the case."""

    n_outputs: int = 1
    scaler: Any = None

    def inputs(self, X: Matrix) -> Matrix:
        return X[:, self.n_outputs :]

    def member_outputs(self, X: Matrix) -> Array:
        return X[:, : self.n_outputs, None]

    def embed(self, X: Matrix) -> Matrix:
        return unit_rows(np.arcsinh(self.scaler.transform(self.filled(X)))).astype(np.float32)


class BaseOwnModel(BaseServing, Saved, BaseEstimator):
    """What ``skda.adapt`` returns. It is fitted from the start, and its clone is a copy."""

    _report_type: ClassVar[type]
    _ensemble_: SingleModel
    _column_names_: list[Any] | None = None
    #: If skda cannot read the rows, as with texts, the model's outputs stand for them.
    _reads_columns_ = False

    def __init__(self, model: Any) -> None:
        self.model = model

    def fit(self, X: Data, y: Data = None) -> Self:
        """Refused: use ``update`` for labels, and ``adapt`` for a new batch."""
        raise TypeError("This model is never refitted. Use update(X, y), or adapt(X_target).")

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_clone__(self) -> Self:
        return changed(self)

    @property
    def _is_module(self) -> bool:
        return not hasattr(self.model, "predict")

    def _validate_as_given(self, X: Data) -> Data:
        X = self.model.check(X) if self._is_module else indexable(X)
        if isinstance(X, str) or not n_rows(X):
            raise ValueError("X must be an array, a frame or a list of one or more rows.")
        if self._column_names_ is not None and column_names(X) not in (None, self._column_names_):
            check_order(self._column_names_, X)
            raise ValueError(f"X must have the first target's columns, {self._column_names_[:10]}.")
        return X

    def _working_width(self, X: Data) -> int:
        return _MAX_ENTRIES + int(np.prod(getattr(X, "shape", ())[1:])) * (not sparse.issparse(X))

    @property
    def _computes_features(self) -> bool:
        return not self._reads_columns_

    def _model_outputs(self, X: Data) -> Array:
        raise NotImplementedError

    def _start(self, X: Data) -> Any:
        """The task, from a sample of the first target."""
        raise NotImplementedError

    def _state_for(self, sample: Sample, X: Data, known: Any) -> tuple[Any, dict[str, Any]]:
        """The state for the sampled rows ``X``, and fields of the report."""
        raise NotImplementedError

    def _table(self, X: Data, outputs: Array) -> Data:
        return _as_table(X) if self._reads_columns_ else outputs.round(7)

    def _encode(self, X: Data, name: str = "X") -> Matrix:
        with naming(name):
            if not np.isfinite(outputs := self._model_outputs(X)).all():
                raise ValueError("the model gives NaN or infinity for some of its rows.")
        return np.hstack([outputs, self._ensemble_.encoder.encode(self._table(X, outputs), name)])

    def _learn_to_read(self, X: Data) -> None:
        """From a sample of the first target, which later batches are set against."""
        with naming("X_target"):
            task, outputs = self._start(X), np.nan_to_num(self._model_outputs(X))
        encoder, self._column_names_ = TableEncoder().fit(outputs), column_names(X)
        # The statistics of very few rows would give them away.
        if n_rows(X) >= GROUP_SIZE:
            with suppress(TypeError, ValueError):
                encoder, self._reads_columns_ = TableEncoder(strict=False).fit(_as_table(X)), True
        rows = encoder.encode(table := self._table(X, outputs))
        filled, members = encoder.filled(rows), [Member("model", "own", "model", None, ())]
        self._ensemble_ = SingleModel(
            task, encoder, members, n_outputs=outputs.shape[1], scaler=Standardize.pooling([filled])
        )
        self._gaussian_ = GaussianSummary.fit(filled, np.ones(rows.shape[1]))
        unknown = np.full(rows.shape[1], np.nan)
        self._column_summary_ = ColumnSummary.fit(encoder, table, rows, unknown)

    def _follow(self, X: Data, known: Any) -> None:
        rng, is_first = make_rng(0), not hasattr(self, "_target_")
        rows = sample_rows(n_rows(X), MAX_SAMPLE_ROWS, rng)
        sampled, self._model_, notes = take(X, rows), self.model, [_OPAQUE]
        if hasattr(self.model, "adapt"):
            self._model_ = self.model.adapt(sampled)
            notes = self._model_.notes if self._is_module else ["The model's own adapt was used."]
        if is_first:
            self._learn_to_read(sampled)
        encoded = self._encode(sampled, "X_target")
        self._ensemble_ = ensemble = replace(self._ensemble_, offset=0.0)
        location, familiarity = self._gaussian_.locate(ensemble.filled(encoded))
        familiarity = familiarity.clip(1) if is_first else familiarity
        sample = Sample(encoded, n_rows(X), location, familiarity, rng)
        self._target_, findings = self._state_for(sample, sampled, known)
        table = self._table(sampled, encoded[:, : ensemble.n_outputs])
        columns = self._column_summary_.describe(ensemble.encoder, table, ensemble.inputs(encoded))
        self.report_ = self._report_type(
            **findings,
            **self._target_.findings(),
            n_target=n_rows(X),
            distance=0.0 if is_first else location.a_distance,
            notes=notes,
            unfamiliar_share=float(np.mean(familiarity < 1)),
            _unfamiliar=rows[familiarity < 1],
            _members={"member": ["model"], "weight": [1.0]},
            _columns=columns,
            _findings=findings_of_table(columns),
        )


def _threshold_as_costs(P: Array, codes: Array) -> Array:
    """Costs that give the predictions of a model of two classes with a threshold of its own."""
    if P.shape[1] != 2 or (P.argmax(axis=1) == codes).all():
        return np.ones(P.shape[1])
    threshold = (P[codes == 0, 1].max(initial=0) + P[codes == 1, 1].min(initial=1)) / 2
    return np.array([threshold, 1 - threshold]).clip(1e-12)


class AdaptedClassifier(ServingClassifier, BaseOwnModel):
    """A user's classifier with the methods of ``AutoAdaptClassifier``. ``skda.adapt`` makes it."""

    _report_type = OwnClassifierReport

    def __init__(
        self, model: Any, metric: str = "accuracy", class_weight: Any = None, classes: Any = None
    ) -> None:
        self.model = model
        self.metric = metric
        self.class_weight = class_weight
        self.classes = classes

    def _start(self, X: Data) -> Classification:
        P = np.asarray(soft_predictions(self._model_, X))
        labels = getattr(self.model, "classes_", np.arange(P.shape[-1]))
        labels = np.asarray(labels if self.classes is None else self.classes)
        if P.ndim != 2 or labels.shape != (P.shape[1],) or len(set(labels.tolist())) < len(labels):
            raise ValueError(
                f"the model gives probabilities of shape {P.shape}, and classes must name each "
                f"column once; got {labels.tolist()[:10]}."
            )
        self._order_, task = np.argsort(labels), Classification.of(labels)
        self.classes_ = task.classes
        check_metric(self.metric, len(labels))
        if isinstance(self.class_weight, str):
            raise ValueError('class_weight must be a dict here; or use metric="balanced_accuracy".')
        costs = task.costs(self.class_weight, np.arange(len(labels)), None)
        self._costs_ = np.ones(len(labels)) if costs is None else costs
        return task

    def _model_outputs(self, X: Data) -> Array:
        P = np.array(soft_predictions(self._model_, X), dtype=float)[:, self._order_]
        if P.shape[1] > 2 and not self._is_module:
            # An SVC's votes may differ from its probabilities, and they are its predictions.
            rows, likeliest, voted = np.arange(len(P)), P.argmax(axis=1), self._codes(X)
            P[rows, voted], P[rows, likeliest] = P[rows, likeliest], P[rows, voted]
        return P

    def _codes(self, X: Data) -> Array:
        """Of the user's model's own predictions."""
        if self._is_module:
            return self.model.predict_proba(X)[:, self._order_].argmax(axis=1)
        task = Classification(np.asarray(self.model.classes_)[self._order_])
        return task.encode(np.ravel(self._model_.predict(X)), "predict")

    def _state_for(self, sample: Sample, X: Data, shares: Any) -> tuple[Any, dict[str, Any]]:
        ensemble, codes, known = self._ensemble_, self._codes(X), None
        task: Any = ensemble.task
        outputs, n_classes = ensemble.member_outputs(sample.X), len(task.classes)
        if shares is not None and not isinstance(shares, str):
            known = check_shares(shares, task.classes)
            ensemble.offset = offsets_for_shares(ensemble.decision(outputs), known, known + 1e-30)
        P = ensemble.combine(outputs)
        self.target_shares_ = P.mean(axis=0)
        findings = {"source_accuracy": np.nan, "adapting": 0.0}
        if hasattr(self, "_target_"):
            return self._follow_sample(sample, outputs, codes, known), findings

        rows = fixed_sample(len(P), MAX_ROWS)
        ensemble.doubted_shares = shares_if_weighed(self.metric, P)
        filled, groups = ensemble.filled(sample.X[rows]), np.zeros((1, 0))
        landmarks = Landmarks.fit(
            RowScaler.fit([filled]), filled, sample.familiarity[rows], P[rows]
        )
        costs = self._costs_
        if self.class_weight is None and self.metric == "accuracy" and not self._is_module:
            costs = _threshold_as_costs(outputs[..., 0], codes)
        state = ClassificationState(
            **ClassificationState.observe(
                ensemble, groups, sample.X, outputs, codes, landmarks, sample.rng
            ),
            groups=groups,
            resolution=defaults.LOGIT_RESOLUTION,
            seed=0,
            location=sample.location,
            weights=ensemble.weights,
            n_target=sample.n_target,
            adapting=0.0,
            known_shares=known,
            source_shares=np.full(n_classes, np.nan),
            task=task,
            costs=costs,
            rejects=False,
            metric=self.metric,
            is_own_model=True,
        )
        return state.decided(), findings


class AdaptedRegressor(ServingRegressor, BaseOwnModel):
    """A user's regressor with the methods of ``AutoAdaptRegressor``. ``skda.adapt`` makes it."""

    _report_type = OwnRegressorReport
    _level_, _unit_ = 0.0, 1.0

    def _start(self, X: Data) -> OneOutputRegression:
        values = self._model_outputs(X)
        if values.shape[1] > 1:
            raise ValueError(f"the model has {values.shape[1]} outputs, and adapt takes one.")
        self._level_ = float(values.mean())
        # A tree beyond its source predicts nearly one value, whose spread says nothing of y's.
        self._unit_ = max(float(values.std()), abs(self._level_) / 100) or 1.0
        return OneOutputRegression()

    def _model_outputs(self, X: Data) -> Array:
        values = np.asarray(self._model_.predict(X), dtype=float).reshape(n_rows(X), -1)
        return (values - self._level_) / self._unit_

    def _state_for(self, sample: Sample, X: Data, mean: Any) -> tuple[Any, dict[str, Any]]:
        ensemble, rows = self._ensemble_, sample.X[fixed_sample(len(sample.X), MAX_KEPT_ROWS)]
        predicted = self._level_ + self._unit_ * float(sample.X[:, 0].mean())
        ensemble.offset = 0.0 if mean is None else (mean - predicted) / self._unit_
        outputs = ensemble.member_outputs(rows)
        fields = RegressionState.observe(ensemble, np.zeros((1, 1)), rows, outputs, sample.rng)
        fields |= {"location": sample.location, "knows_mean": mean is not None}
        findings = dict.fromkeys(["source_rmse", "source_mean"], np.nan) | {
            "unaligned_mean": predicted,
            "aligned_mean": predicted,
            "mean_given": mean is not None,
            "aligned": 0.0,
        }
        if hasattr(self, "_target_"):
            return self._target_.for_target(**fields), findings
        fields |= dict.fromkeys(["source_rmse", "expected_rmse", "uncertainty"], np.nan)
        fields |= {"level": self._level_, "unit": self._unit_}
        state = RegressionState(**fields, resolution=defaults.VALUE_RESOLUTION, seed=0)
        return state, findings


def adapt(
    model: Any,
    X_target: Data,
    *,
    metric: str = "accuracy",
    class_weight: Any = None,
    target_shares: Any = None,
    target_mean: float | None = None,
    classes: Any = None,
    device: Any = "auto",
) -> Any:
    """Put a fitted model to work on a target, without its training rows.

    A torch module gets the target's batch statistics, and a last layer for the target's clusters,
    if those call for it. A model that has ``adapt`` gets that. Any other predicts as it did until
    it is given labels, or the target's class proportions or mean.

    Parameters
    ----------
    model : classifier, regressor, pipeline or torch.nn.Module
        It is copied, and never changed or refitted. A module maps a batch to logits; a single one
        is the log-odds of the second class.
    X_target : array-like
        Unlabelled rows, as the model takes them.
    metric, class_weight, target_shares
        As in ``AutoAdaptClassifier``, but ``class_weight`` must be a dict.
    target_mean : float, default=None
        As in ``AutoAdaptRegressor``.
    classes : array-like, default=None
        The label of each of a module's logits. By default they count from 0.
    device : str or torch.device, default="auto"
        Where a module runs.

    Returns
    -------
    adapted : estimator
        It has ``predict``, ``suggest_labels``, ``update``, ``adapt`` and ``report_``; and
        ``predict_proba`` and ``predict_set``, or ``predict_interval``. They are those of the
        ``AutoAdapt`` estimators. The report knows nothing of the source, so those fields are NaN,
        and its ``distance`` and ``columns`` set later batches against this one.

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
    METRIC.check("metric", metric)
    SHARES.check("target_shares", target_shares)
    DEVICE_NAME.check("device", device)
    if hasattr(model, "state_dict") and not isinstance(model, type):
        from .._core.hardware import resolve_device
        from ..deep import OwnModule

        resolve_device(device)
        own: Any = OwnModule.of(model, device)
    elif isinstance(model, type) or not hasattr(model, "predict"):
        raise TypeError(
            "model must be a fitted classifier, regressor or pipeline, or a torch.nn.Module; got "
            f"{model!r:.80}."
        )
    else:
        own = model
        if hasattr(model, "__sklearn_tags__"):
            check_is_fitted(model)
    regresses = predicts_numbers(model)
    options = {"metric": metric, "class_weight": class_weight, "classes": classes}
    given = {"target_shares": target_shares, "target_mean": target_mean} | options
    given |= {"metric": None} if metric == "accuracy" else {}
    given = {name: value for name, value in given.items() if value is not None}
    if wrong := [name for name in given if (name == "target_mean") != regresses]:
        raise ValueError(f"{wrong[0]} is not for a {'regressor' if regresses else 'classifier'}.")
    known = {name: value for name, value in given.items() if name not in options}
    is_plain = len(known) == len(given)
    if hasattr(model, "adapt") and isinstance(steps_of(own)[-1], BaseServing) and is_plain:
        return model.adapt(X_target, **known)
    if own is model and not (regresses or hasattr(model, "classes_")):
        raise TypeError(f"model must be a classifier or a regressor; got {model!r:.80}.")
    own = copy.deepcopy(model) if own is model else own
    wrapper = AdaptedRegressor(own) if regresses else AdaptedClassifier(own, **options)
    return wrapper.adapt(X_target, **known)

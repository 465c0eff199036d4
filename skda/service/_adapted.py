"""``skda.adapt``, which puts a user's fitted model in service."""

import copy
from dataclasses import replace
from typing import Any, NamedTuple, Self

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from .._core.domains import GROUP_SIZE, Domain
from .._core.estimators import changed, soft_predictions, source_view, steps_of
from .._core.metric import METRIC, check_metric, positive_label
from .._core.numeric.blocks import sample_rows
from .._core.params import DEVICE_NAME, NONE, NUMBER, make_rng
from .._core.saving import Saved
from .._core.task import Classification, OneOutputRegression, check_labels, predicts_numbers
from .._core.typing import Array, Data
from .._core.validation import (
    check_like_source,
    column_names,
    indexable,
    n_rows,
    naming,
    take,
    warn,
)
from .._stats.held_out import HeldOut
from .._stats.label_shift import SHARES
from .._tables.column_types import Numbers
from .._tables.diagnostics import ColumnProfile
from ._base import BaseService
from ._booster import Booster
from ._classifier import ClassifierService
from ._decider import Decider
from ._describing import LogitDescriber, ValueDescriber
from ._follow import MAX_SAMPLE_ROWS, followed
from ._inspecting import TRAINED_ON, honest_outputs, weighs_classes
from ._reference import Reference
from ._regressor import RegressorService
from ._state import Service
from ._wrapped import ClassOutputs, ValueOutputs, WrappedModel, is_module

#: The shape of a model's outputs is checked on so many rows.
_PROBED_ROWS = 500


class BaseAdapted(BaseService, Saved, BaseEstimator):
    """What ``skda.adapt`` returns. It is fitted from the start, and its clone is a copy."""

    model: Any
    _column_names_: list[Any] | None = None

    def fit(self, X: Data, y: Data = None) -> Self:
        """Refuse, and point to ``update`` for labels and ``adapt`` for a new batch."""
        raise TypeError("This model is never refitted. Use update(X, y), or adapt(X_target).")

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_clone__(self) -> Self:
        return changed(self)

    def _validate_as_given(self, X: Data) -> Data:
        """Check rows. Of a frame, the model gets the first frame's columns, in their order."""
        X = self.model.check(X) if is_module(self.model) else indexable(X)
        if isinstance(X, str) or not n_rows(X):
            raise ValueError("X must be an array, a frame or a list of one or more rows.")
        names = column_names(X)
        if self._column_names_ is None or names in (None, self._column_names_):
            return X
        if missing := [name for name in self._column_names_ if name not in names]:
            raise ValueError(f"X lacks the columns {missing[:10]}, which the first rows had.")
        places = [names.index(name) for name in self._column_names_]
        return nw.from_native(X, eager_only=True)[:, places].to_native()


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

    def predict(self, X: Data) -> Array:
        """Return the class of each target row: the model's own, until something changes it."""
        service: Any = self._service_
        outputs = service.model.outputs
        changes = [self.metric, self.class_weight, outputs.offset]
        changes += [service.correction, service.novelty.new_classes]
        if is_module(self.model) or any(change is not None for change in changes):
            return super().predict(X)
        return outputs.classes[outputs.codes(service.model.estimator, self._validate_as_given(X))]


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

    def __init__(self, model: Any) -> None:
        self.model = model


class _Source(NamedTuple):
    """Labelled source rows, with the names of the arguments that they came in."""

    X: Data
    y: Data
    X_name: str
    y_name: str


def _start(
    wrapper: Any, X_target: Data, known: Any, source: _Source | None, only_judges: bool = False
) -> None:
    """Give a new wrapper its service, for the first batch."""
    is_classifier = isinstance(wrapper, AdaptedClassifier)
    if source is not None:
        with naming(source.X_name):
            source = source._replace(X=wrapper._validate_as_given(source.X))
        wrapper._column_names_ = column_names(source.X)
    with naming("X_target"):
        X_target = wrapper._validate_as_given(X_target)
        sample = take(X_target, sample_rows(n_rows(X_target), MAX_SAMPLE_ROWS, make_rng(0)))
        if is_module(wrapper.model):
            wrapper.model = wrapper.model.for_rows(sample)
        probed = take(sample, np.arange(min(n_rows(sample), _PROBED_ROWS)))
        outputs: Any = (_class_outputs if is_classifier else _value_outputs)(wrapper, probed)

    if source is None:
        wrapper._column_names_ = column_names(sample)
        model = WrappedModel.of(wrapper.model, outputs, sample, wrapper.model)
        reference = filled_source = None
        notes: list[str] = []
    else:
        model, reference, filled_source, notes = _read_source(
            wrapper.model, outputs, source, sample
        )

    describer: Any
    if is_classifier:
        describer = LogitDescriber(groups=np.zeros((1, 0)))
        decider = _decider(wrapper, outputs, reference, sample, only_judges)
    else:
        describer = ValueDescriber(np.zeros((1, 1)), outputs.level, outputs.unit)
        decider = None
    model = replace(model, adapts=not only_judges)
    service = Service(model=model, describer=describer, reference=reference, decider=decider)
    service = followed(service, X_target, known, filled_source)
    report = replace(service.report, notes=service.report.notes + notes)
    wrapper._publish(replace(service, report=report))


def _class_outputs(wrapper: AdaptedClassifier, X: Data) -> ClassOutputs:
    model = wrapper.model
    if not is_module(model) and np.shape(model.predict(X))[1:] not in ((), (1,)):
        raise ValueError("the model gives several labels for a row, and adapt takes one.")
    P = np.asarray(soft_predictions(model, X))
    labels = getattr(model, "classes_", np.arange(P.shape[-1]))
    labels = np.asarray(labels if wrapper.classes is None else wrapper.classes)
    if P.ndim != 2 or labels.shape != (P.shape[1],) or len(set(labels.tolist())) < len(labels):
        raise ValueError(
            f"the model gives probabilities of shape {P.shape}, and classes must name each "
            f"column once; got {labels.tolist()[:10]}."
        )
    check_metric(wrapper.metric or "accuracy", len(labels))
    order = np.argsort(labels)
    return ClassOutputs(Classification.of(labels).classes, order, P.mean(axis=0)[order])


def _value_outputs(wrapper: AdaptedRegressor, X: Data) -> ValueOutputs:
    values = ValueOutputs.of(wrapper.model, X)
    if values.shape[1] > 1:
        raise ValueError(f"the model has {values.shape[1]} outputs, and adapt takes one.")
    level = float(values.mean())
    # A tree beyond its source predicts nearly one value, whose spread says nothing of y's.
    return ValueOutputs(level, max(float(values.std()), abs(level) / 100) or 1.0)


def _read_source(
    fitted: Any, outputs: Any, source: _Source, X_target: Data
) -> tuple[WrappedModel, Reference, Domain, list[str]]:
    """Return the model that reads such rows, their summary, a filled sample of them, and notes."""
    n_source = n_rows(source.X)
    if n_source < GROUP_SIZE:
        raise ValueError(
            f"Invalid {source.X_name}: it has {n_source} row(s), and needs {GROUP_SIZE} or more."
        )
    if not is_module(fitted):
        check_like_source(source.X, X_target, "X_target")
    classes = getattr(outputs, "classes", None)
    with naming(source.y_name):
        if classes is None:
            y = OneOutputRegression.check(source.y, "values", n_source, "the source")
        else:
            y = check_labels(source.y, "labels", n_source, "the source")
            y = Classification(classes).encode(y, "it")
    kept = sample_rows(n_source, 2 * MAX_SAMPLE_ROWS, make_rng(0))
    given = Domain(take(source.X, kept), y[kept])
    view = source_view(fitted)
    with naming(source.X_name):
        model = WrappedModel.of(fitted, outputs, given.X, view)
        P = outputs.of(view, given.X)
    rows = model.reading(given.X, P, source.X_name)
    P, held, notes = honest_outputs(fitted, given, rows.filled, P, classes, X_target)
    profile = None
    if model.n_entries:
        profile = ColumnProfile.fit(rows.encoded, model.reader.comes_from(Numbers))
    reference = Reference.of_source(
        model.reader,
        rows.table,
        replace(given, X=rows.encoded),
        0 if classes is None else len(classes),
        profile,
        HeldOut.of_values(P, held) if classes is None else HeldOut.of_classes(P, held),
    )
    return model, reference, replace(given, X=rows.filled), notes


def _decider(
    wrapper: AdaptedClassifier,
    outputs: ClassOutputs,
    reference: Reference | None,
    X: Data,
    only_judges: bool,
) -> Decider:
    model = wrapper.model
    metric = wrapper.metric or "accuracy"
    task = Classification(outputs.classes)
    if isinstance(wrapper.class_weight, str):
        raise ValueError('class_weight must be a dict here; or use metric="balanced_accuracy".')
    costs = task.costs(wrapper.class_weight, np.arange(len(task.classes)), None)
    shares = outputs.shares if reference is None else reference.summary_of_y

    def has_own_threshold() -> bool:
        # With more than two classes, a choice of a less likely one would only be an SVC's votes.
        P = outputs.of(model, X)
        return P.shape[1] == 2 and bool(np.mean(P.argmax(axis=1) != outputs.codes(model, X)) > 0.01)

    if only_judges:
        keeps_operating_point = has_own_threshold()
    elif wrapper.metric is None and wrapper.class_weight is None and not is_module(model):
        keeps_operating_point = weighs_classes(model) or has_own_threshold()
    else:
        keeps_operating_point = False
    return Decider(
        task=task,
        costs=np.ones(len(task.classes)) if costs is None else costs,
        metric=metric,
        pos_label=positive_label(metric, task.classes, shares, wrapper.pos_label),
        keeps_operating_point=keeps_operating_point,
        aims=not only_judges,
    )


def _readable(model: Any, device: Any) -> tuple[Any, bool]:
    """Return a copy of the model with the methods that the service calls, and if it regresses."""
    if hasattr(model, "state_dict") and not isinstance(model, type):
        from .._core.hardware import resolve_device
        from ..deep import OwnModule

        resolve_device(device)
        return OwnModule.of(model, device), False
    if Booster.is_one(model):
        booster = Booster.of(model)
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


def monitor(fitted: Any, X_target: Data, X: Data, y: Data, metric: str, pos_label: Any) -> Any:
    """Return a fitted classifier in service as it is, for ``estimate_accuracy``."""
    wrapper = AdaptedClassifier(fitted, metric, pos_label=pos_label)
    source = None if X is None else _Source(X, y, "X", "y")
    _start(wrapper, X_target, None, source, only_judges=True)
    if TRAINED_ON in wrapper.report_.notes:
        warn(TRAINED_ON)
    return wrapper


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
    readable, regresses = _readable(model, device)
    options = {
        "metric": None if regresses and metric == "accuracy" else metric,
        "class_weight": class_weight,
        "classes": classes,
        "pos_label": pos_label,
    }
    given = {"target_shares": target_shares, "target_mean": target_mean} | options
    given = {name: value for name, value in given.items() if value is not None}
    if wrong := [name for name in given if (name == "target_mean") != regresses]:
        raise ValueError(f"{wrong[0]} is not for a {'regressor' if regresses else 'classifier'}.")
    is_plain = X_source is None and not set(given) & set(options)
    if hasattr(model, "adapt") and isinstance(steps_of(readable)[-1], BaseService) and is_plain:
        return model.adapt(X_target, **given)
    wrapper = AdaptedRegressor(readable) if regresses else AdaptedClassifier(readable, **options)
    source = None if X_source is None else _Source(X_source, y_source, "X_source", "y_source")
    _start(wrapper, X_target, target_mean if regresses else target_shares, source)
    wrapper._warn()
    return wrapper

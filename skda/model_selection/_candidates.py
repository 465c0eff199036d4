"""The estimators of a comparison, and the plain model that stands beside them."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import takewhile
from typing import Any, NamedTuple, Self

import numpy as np
import sklearn.pipeline
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, TransformerMixin, clone
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import RidgeCV

from .._core.datasets import as_array
from .._core.domains import Domain, sample_domain
from .._core.estimators import (
    as_numbers,
    class_probabilities,
    clone_unchecked,
    soft_predictions,
    steps_of,
    stock_prefix,
)
from .._core.metric import OF_PROBABILITIES, measure
from .._core.routing import fit_any, fit_transform
from .._core.task import Classification, Regression, predicts_numbers, task_type
from .._core.typing import Array, Data, Matrix
from .._core.validation import n_rows, own_copy
from .._stats.calibration import INVERSE_TEMPERATURE
from .._stats.cross_validation import folds
from .._stats.scaling import Standardize, logistic
from .._tables.reader import TableReader, numeric_rows
from ..ensemble import AutoAdaptClassifier, AutoAdaptRegressor, make_encoder
from ..kernel import RLSClassifier
from ..pipeline import make_pipeline
from ._refit import is_same

MAX_VALIDATION_ROWS = 2000
_N_TREES = 50
BASELINE = "no adaptation"


class _Numbers(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Whatever is left after the encoding steps, as vectors."""

    def fit(self, X: Data, y: Data = None, X_target: Data = None) -> Self:
        X = as_array(X)
        plain = as_numbers(X) is not None and as_numbers(as_array(X_target)) is not None
        self.table_ = None if plain else TableReader(strict=False).fit(X)
        return self

    def transform(self, X: Data) -> Matrix:
        X = as_array(X)
        return as_numbers(X) if self.table_ is None else self.table_.transform(X)


def task_of_all(estimators: Any) -> type[Classification] | type[Regression]:
    if not isinstance(estimators, Mapping):
        raise TypeError(f"estimators must be a dict of names to estimators; got {estimators!r}.")
    for name, estimator in estimators.items():
        if isinstance(estimator, type):
            raise TypeError(
                f"estimators[{name!r}] is a class. Pass an instance, {estimator.__name__}()."
            )
    regressors = [name for name, estimator in estimators.items() if predicts_numbers(estimator)]
    if 0 < len(regressors) < len(estimators):
        raise ValueError(f"estimators mixes regressors, {regressors[:5]}, with other estimators.")
    return Regression if regressors else Classification


class BestPlain(BaseEstimator):
    """The best of a few models that do not adapt, by cross-validation on the source.

    With a ``choice``, it is the model at that position. Otherwise ``losses_`` has each one's loss.
    """

    def __init__(self, choice: int | None = None) -> None:
        self.choice = choice

    def _candidates(self) -> list[Any]:
        raise NotImplementedError

    def fit(self, X: Matrix, y: Data, X_target: Matrix | None = None) -> Self:
        task = task_type(self).of(y := np.asarray(y))
        groups = task.groups(task.encode(y, "y"))
        rng = np.random.default_rng(0)
        rows = sample_domain(Domain(X, y), MAX_VALIDATION_ROWS, rng, groups)
        splits = list(folds(groups[rows.rows], 3, rng))

        def loss(model: Any) -> float:
            predicted = [
                clone(model).fit(rows.X[i], rows.y[i]).predict(rows.X[j]) for i, j in splits
            ]
            truth = np.concatenate([rows.y[j] for _, j in splits])
            value = task.measure(truth, np.concatenate(predicted))
            return value if predicts_numbers(self) else -value

        candidates = list(map(clone_unchecked, self._candidates()))
        choice = self.choice
        if choice is None:
            self.losses_ = [loss(model) if splits else 0.0 for model in candidates]
            choice = int(np.argmin(self.losses_))
        self.estimator_ = fit_any(candidates[choice], X, y, X_target)
        self.__dict__.update(task.attributes)
        return self

    def predict(self, X: Matrix) -> Array:
        return self.estimator_.predict(X)


class BestPlainClassifier(ClassifierMixin, BestPlain):
    def _candidates(self) -> list[Any]:
        return [logistic(), RLSClassifier(), RandomForestClassifier(_N_TREES, random_state=0)]

    def predict_proba(self, X: Matrix) -> Array:
        return soft_predictions(self.estimator_, X, INVERSE_TEMPERATURE)


class BestPlainRegressor(RegressorMixin, BestPlain):
    def _candidates(self) -> list[Any]:
        ridge = sklearn.pipeline.make_pipeline(Standardize(), RidgeCV(np.logspace(-3, 3, 13)))
        return [ridge, RandomForestRegressor(_N_TREES, max_features=1 / 3, random_state=0)]


def _default_encoders(X: Data, *estimators: Any) -> list[Any]:
    """Return the encoders for signals, texts or pictures: an ensemble's own, or else one that
    downloads nothing.
    """
    last = [steps[-1] for steps in map(steps_of, estimators) if len(steps) == 1]
    ensembles = [
        step for step in last if isinstance(step, AutoAdaptClassifier | AutoAdaptRegressor)
    ]
    encoder = (
        make_encoder(X, ensembles[0].encoder, preset=ensembles[0].preset)
        if ensembles
        else make_encoder(X, preset="fast")
    )
    return [] if encoder is None else [encoder]


def as_vectors(estimator: Any, source: Domain, *targets: Data) -> list[Matrix]:
    """Convert rows that a fitted candidate takes to numbers, by which it is judged."""
    steps = steps_of(estimator)
    parts = [own_copy(as_array(X)) for X in (source.X, *targets)]
    source = replace(source, X=parts[0])
    targets = tuple(parts[1:])
    encodes = as_numbers(source.X) is None and any(hasattr(step, "transform") for step in steps)
    for encoder in () if encodes else _default_encoders(source.X, estimator):
        parts = [fit_transform(encoder, source.X, source.y, {}), *map(encoder.transform, targets)]
    return numeric_rows(steps, *parts)


def _common_start(starts: list[list[Any]]) -> list[Any]:
    columns = zip(*starts, strict=False)
    alike = takewhile(lambda steps: all(is_same(steps[0], step) for step in steps), columns)
    return [steps[0] for steps in alike]


def with_baseline(estimators: Mapping[str, Any], *domains: Data) -> dict[str, Any]:
    """Return the candidates with a plain model first.

    It gets the non-adapting steps that all candidates start with.

    Rows that are not numbers get the longest such start of any candidate.
    """
    numeric = all(as_numbers(X) is not None for X in domains)
    starts = list(map(stock_prefix, estimators.values()))
    encoders = _common_start(starts) if numeric else max(starts, key=len, default=[])
    encoders = encoders or _default_encoders(domains[0], *estimators.values())
    plain = BestPlainRegressor() if task_of_all(estimators) is Regression else BestPlainClassifier()
    return {BASELINE: make_pipeline(*encoders, _Numbers(), plain), **estimators}


def guarded(job: Callable[..., dict[str, Any]], *arguments: Any) -> dict[str, Any]:
    """Run a job, and return its error as a result, so that one candidate's failure does not end a
    comparison.
    """
    try:
        return job(*arguments)
    except Exception as error:
        return {"error": f"{type(error).__name__}: {error}"}


def fit_copy(estimator: Any, X: Data, y: Data, X_target: Data, **params: Any) -> Any:
    """Fit a clone on copies of the rows, so that a step that works in place spoils no other fit."""
    model = clone(estimator)
    X, y, X_target = map(own_copy, (X, y, X_target))
    if params.keys() <= {"sample_weight"}:
        return fit_any(model, X, y, X_target, params.get("sample_weight"))
    params = {name: own_copy(value) for name, value in params.items()}
    return model.fit(X, y, X_target=X_target, **params)


def check_target_labels(y_target: Data, X_target: Data, y: Array, task: Any) -> Array:
    """Check the labels that only score finished models."""
    y_target = task.check(y_target, "y_target", n_rows(X_target), "X_target")
    classes = getattr(task.of(y), "classes", None)
    if classes is not None and not set(y_target.tolist()) & set(classes.tolist()):
        raise ValueError(f"y_target has none of the labels of y, {classes[:5].tolist()}.")
    return y_target


def seed_names(estimator: Any) -> list[str]:
    names = estimator.get_params() if hasattr(estimator, "get_params") else ()
    return [name for name in names if name.rpartition("__")[2] == "random_state"]


class Predicted(NamedTuple):
    """What a fitted candidate says of some rows: enough to score it without the candidate."""

    values: Array
    #: A classifier's, if the metric needs them.
    classes: Array | None = None
    P: Array | None = None

    @classmethod
    def by(cls, fitted: Any, X: Data, metric: str) -> Self:
        values = fitted.predict(own_copy(X))
        if predicts_numbers(fitted) or metric == "accuracy":
            return cls(values)
        classes = np.unique(fitted.classes_)
        if metric not in OF_PROBABILITIES:
            return cls(values, classes)
        return cls(values, classes, class_probabilities(fitted, own_copy(X), classes))

    def score(self, task: Any, metric: str, y: Array, pos_label: Any) -> float:
        """Return the metric, or a regressor's RMSE."""
        if self.classes is None:
            return float(task.measure(y, self.values))
        return measure(metric, self.classes, y, self.values, self.P, pos_label=pos_label)

"""A pipeline that carries the target through its steps."""

import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import sklearn.pipeline
from sklearn import get_config
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.utils.metadata_routing import (
    MetadataRequest,
    MetadataRouter,
    process_routing,
)
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, check_memory

from ._routing import TARGET_ARGUMENTS, target_arguments
from ._typing import Data
from ._validation import check_same_columns, naming
from .base import _TwoSidedTransformer

__all__ = ["Pipeline", "make_pipeline"]

_TARGET_ROWS = ("X_target", "X_target_labeled")


def _is_active(step: Any) -> bool:
    return step is not None and not (isinstance(step, str) and step == "passthrough")


def _last_step_has(*methods: str) -> Any:
    def check(pipeline: "Pipeline") -> bool:
        last = pipeline.steps[-1][1]
        return any(hasattr(last, m) if _is_active(last) else m == "transform" for m in methods)

    return check


def _fit_transform(step: Any, X: Data, y: Data, params: dict[str, Any]) -> Data:
    if hasattr(step, "fit_transform"):
        return step.fit_transform(X, y, **params)
    return step.fit(X, y, **params).transform(X)


def _advance(
    step: Any, X: Data, y: Data, params: dict[str, Any], carried: dict[str, Data]
) -> tuple[Any, Data, dict[str, Data]]:
    """Fit a step, and take the source and the ``carried`` rows through it."""
    X = _fit_transform(step, X, y, params)
    transformed = {}
    for name, rows in carried.items():
        with naming(name):
            transformed[name] = step.transform(rows)
    return step, X, transformed


def _check_step(name: str, step: Any, is_last: bool) -> None:
    for method in ["fit"] if is_last else ["fit", "transform"]:
        if isinstance(step, type) or not hasattr(step, method):
            raise TypeError(f"Step {name!r} must be an estimator with {method}(); got {step!r}.")
    nested = step.get_params().values() if hasattr(step, "get_params") else []
    for part in [step, *nested]:
        stock = isinstance(part, ColumnTransformer | sklearn.pipeline.Pipeline)
        if stock and not isinstance(part, Pipeline) and target_arguments(part):
            raise ValueError(
                f"Step {name!r} has an adapting estimator inside sklearn's {type(part).__name__}, "
                "which would hand it an untransformed X_target. Make that estimator a step of "
                "an skda.Pipeline."
            )


class Pipeline(sklearn.pipeline.Pipeline):
    """sklearn's ``Pipeline``, with the target transformed alongside the source.

    Each step is fitted on the source, and on the target too if it takes one. The target is then
    transformed for the next step. This works with metadata routing on or off.

    Parameters
    ----------
    steps : list of (str, estimator)
        Stock scikit-learn steps and skda steps, in any order.
    transform_input : list of str, default=None
        Further routed arguments of ``fit`` to transform as target rows. ``X_target`` and
        ``X_target_labeled`` always are.
    memory : str or joblib.Memory, default=None
        Caches the fitted transformers with the transformed source and target.
    verbose : bool, default=False
        Print the time that each step takes.

    Examples
    --------
    >>> from sklearn.neighbors import KNeighborsClassifier
    >>> from skda import DomainScaler, Pipeline
    >>> model = Pipeline([("scale", DomainScaler()), ("knn", KNeighborsClassifier(1))])
    >>> model.fit([[0], [1]], ["low", "high"], X_target=[[50], [70]]).predict([[52]]).tolist()
    ['low']
    """

    def fit(self, X: Data, y: Data = None, X_target: Data = None, **params: Any) -> Self:
        """Fit every step.

        ``params`` may hold ``X_target_labeled`` and ``y_target_labeled``. Other entries go to
        the steps as in sklearn's ``Pipeline``.
        """
        self._run("fit", X, y, {**params, "X_target": X_target})
        return self

    @available_if(_last_step_has("transform", "fit_transform"))
    def fit_transform(self, X: Data, y: Data = None, X_target: Data = None, **params: Any) -> Data:
        """Fit every step, and return the transformed source rows."""
        return self._run("fit_transform", X, y, {**params, "X_target": X_target})

    @available_if(_last_step_has("fit_predict"))
    def fit_predict(self, X: Data, y: Data = None, X_target: Data = None, **params: Any) -> Data:
        """Fit the transformers, and call the last step's ``fit_predict`` on the source rows."""
        return self._run("fit_predict", X, y, {**params, "X_target": X_target})

    @available_if(_last_step_has("score"))
    def score(self, X: Data, y: Data = None, sample_weight: Data = None, **params: Any) -> float:
        """Score target rows. Warns if a step would mistake source rows for target rows."""
        check_is_fitted(self)
        if self._mistakes_source_rows(X):
            warnings.warn(
                "These rows look like source rows, but the pipeline maps them as target rows, so "
                "this score misleads. In a search, pass scoring=skda.model_selection."
                "make_target_scorer(X_target); otherwise score skda.as_source(pipeline).",
                UserWarning,
                stacklevel=2,
            )
        return super().score(X, y, sample_weight=sample_weight, **params)

    def get_metadata_routing(self) -> MetadataRouter:
        """The steps' routing, plus the pipeline's own request for the target."""
        request = MetadataRequest(owner=self)
        request.fit.add_request(param="X_target", alias=True)
        return super().get_metadata_routing().add_self_request(request)

    def __sklearn_is_fitted__(self) -> bool:
        return not vars(self).get("_unfinished") and super().__sklearn_is_fitted__()

    def _mistakes_source_rows(self, X: Data) -> bool:
        for i, (_, step) in enumerate(self.steps):
            parts = [step, *step.get_params().values()] if isinstance(step, Pipeline) else [step]
            if any(isinstance(part, _TwoSidedTransformer) for part in parts):
                return step._mistakes_source_rows(self[:i].transform(X) if i else X)
        return False

    def _run(self, method: str, X: Data, y: Data, params: dict[str, Any]) -> Data:
        # Steps of an earlier fit must not pass for a model if this one stops half way.
        self._unfinished = True
        self.steps: list[tuple[str, Any]] = list(self.steps)
        params = {k: v for k, v in params.items() if v is not None or k not in TARGET_ARGUMENTS}
        self._check_arguments(X, params)
        advance = check_memory(self.memory).cache(_advance)
        carried = {*_TARGET_ROWS, *(self.transform_input or ())} & set(params)

        for i, (name, step) in enumerate(self.steps):
            if not _is_active(step):
                continue
            with self._timing(i):
                if i < len(self.steps) - 1:
                    step, X, rows = advance(
                        step if self.memory is None else clone(step),
                        X,
                        y,
                        self._step_params(name, step, method, "fit_transform", params),
                        {key: params[key] for key in sorted(carried)},
                    )
                    self.steps[i] = (name, step)
                    params.update(rows)
                else:
                    own = self._step_params(name, step, method, method, params)
                    if method == "fit_transform":
                        X = _fit_transform(step, X, y, own)
                    else:
                        X = getattr(step, method)(X, y, **own)
        self._unfinished = False
        return X

    def _check_arguments(self, X: Data, params: dict[str, Any]) -> None:
        names = [name for name, _ in self.steps]
        if not names or len(set(names)) < len(names) or any("__" in name for name in names):
            raise ValueError(f"steps needs one or more distinct names without '__'; got {names}.")
        active = {name: step for name, step in self.steps if _is_active(step)}
        for name, step in active.items():
            _check_step(name, step, is_last=name == names[-1])
        taken = {"X_target"}.union(*map(target_arguments, active.values()))
        for key, value in params.items():
            step_name, _, argument = key.partition("__")
            if key in _TARGET_ROWS:
                check_same_columns(X, value, key)
            if argument in TARGET_ARGUMENTS:
                raise ValueError(f"Pass {argument}, not {key}, so that the steps transform it.")
            if key in TARGET_ARGUMENTS:
                if key not in taken:
                    raise ValueError(f"{key} was given, but no step of the pipeline takes it.")
            elif not get_config()["enable_metadata_routing"] and not (
                argument and step_name in names
            ):
                raise ValueError(
                    f"Pipeline.fit does not accept the {key} parameter. Address it to a step as "
                    f"step__parameter; the steps are {names}."
                )

    def _step_params(
        self, name: str, step: Any, caller: str, callee: str, params: dict[str, Any]
    ) -> dict[str, Any]:
        own = {key: params[key] for key in target_arguments(step) if key in params}
        others = {key: value for key, value in params.items() if key not in TARGET_ARGUMENTS}
        if get_config()["enable_metadata_routing"] and others:
            routed = process_routing(self, caller, **others)[name]
            return own | dict(routed.get(callee, routed.get("fit", {})))
        prefix = f"{name}__"
        return own | {k.removeprefix(prefix): v for k, v in others.items() if k.startswith(prefix)}

    @contextmanager
    def _timing(self, i: int) -> Iterator[None]:
        start = time.perf_counter()
        yield
        if self.verbose:
            place = f"step {i + 1} of {len(self.steps)}"
            print(f"[Pipeline] ({place}) {self.steps[i][0]}: {time.perf_counter() - start:.1f}s")


def make_pipeline(
    *steps: Any, memory: Any = None, transform_input: list[str] | None = None, verbose: bool = False
) -> Pipeline:
    """Build a ``Pipeline`` whose steps are named after their classes, in lower case.

    Examples
    --------
    >>> from skda import DomainScaler, RLSClassifier, make_pipeline
    >>> list(make_pipeline(DomainScaler(), RLSClassifier()).named_steps)
    ['domainscaler', 'rlsclassifier']
    """
    named = sklearn.pipeline.make_pipeline(*steps).steps
    return Pipeline(named, memory=memory, transform_input=transform_input, verbose=verbose)

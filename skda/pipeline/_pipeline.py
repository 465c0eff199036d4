"""The pipeline itself: its arguments, and the order of its steps."""

import copy
from typing import Any, Self

import sklearn.pipeline
from sklearn import config_context, get_config
from sklearn.base import clone
from sklearn.utils.metadata_routing import MetadataRequest, MetadataRouter, process_routing
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, check_memory

from .._core.estimators import changed, has_two_widths, with_source_parts
from .._core.routing import (
    OWN_ARGUMENTS,
    SOURCE_ARGUMENTS,
    STANDARDS,
    TARGET_ARGUMENTS,
    declined,
    fit_transform,
    requested,
)
from .._core.saving import Saved
from .._core.typing import Data
from .._core.validation import check_like_source, naming, warn
from .._stats.two_maps import MISTAKEN_ROWS, TwoSidedMixin
from .._stats.units import maps_each_domain
from ..base import BaseAdapter
from ._columns import InputColumns
from ._progress import Progress, with_callbacks
from ._steps import advance, check_step, is_active, is_sampler, own_arguments

_TARGET_ROWS = ("X_target", "X_target_labeled")


def _last_step_has(*methods: str) -> Any:
    def check(pipeline: "Pipeline") -> bool:
        last = pipeline.steps[-1][1]
        if is_active(last) and not is_sampler(last):
            return any(hasattr(last, method) for method in methods)
        return "transform" in methods

    return check


def _routing_for(params: dict[str, Any]) -> Any:
    """Return a context in which ``source_domain`` reaches the steps that transform by it."""
    return config_context(enable_metadata_routing="source_domain" in params or None)


def _without_samplers(name: str) -> Any:
    """Return scikit-learn's method of this name, with the samplers skipped."""

    def method(self: "Pipeline", X: Data, **params: Any) -> Data:
        if vars(self).get("_unfinished"):  # scikit-learn 1.7 would only warn.
            check_is_fitted(self)
        if name != "inverse_transform":
            self._columns.check(X)
        with _routing_for(params):
            return getattr(self._stock(), name)(X, **params)

    method.__name__ = name
    method.__qualname__ = f"Pipeline.{name}"
    method.__doc__ = f"As sklearn's ``Pipeline.{name}``, for target rows. Samplers are skipped."
    return available_if(lambda self: hasattr(self._stock(), name))(method)


class Pipeline(Saved, sklearn.pipeline.Pipeline):
    """sklearn's ``Pipeline``, with the target transformed alongside the source.

    Each step is fitted on the source, and on the target too if it takes one. The target is then
    transformed for the next step. This works with metadata routing on or off.

    Parameters
    ----------
    steps : list of (str, estimator)
        Stock scikit-learn steps, skda's and your own, in any order. imbalanced-learn's samplers
        resample the source, in ``fit`` only.
    transform_input : list of str, default=None
        Further routed arguments of ``fit`` to transform as target rows. ``X_target`` and
        ``X_target_labeled`` always are.
    memory : str or joblib.Memory, default=None
        Caches the fitted transformers with the transformed source and target.
    verbose : bool, default=False
        Print the time that each step takes.

    See Also
    --------
    skda.make_pipeline : Names the steps for you.
    skda.as_source : A view of a model that takes source rows.

    Examples
    --------
    >>> from sklearn.neighbors import KNeighborsClassifier
    >>> from skda import DomainScaler, Pipeline
    >>> model = Pipeline([("scale", DomainScaler()), ("knn", KNeighborsClassifier(1))])
    >>> model.fit([[0], [1]], ["low", "high"], X_target=[[50], [70]]).predict([[52]]).tolist()
    ['low']
    """

    _columns = InputColumns()
    #: False in a copy that is fitted on rows which another estimator has checked.
    _checks_units = True

    predict = _without_samplers("predict")
    predict_proba = _without_samplers("predict_proba")
    predict_log_proba = _without_samplers("predict_log_proba")
    decision_function = _without_samplers("decision_function")
    score_samples = _without_samplers("score_samples")
    transform = _without_samplers("transform")
    inverse_transform = _without_samplers("inverse_transform")

    def get_feature_names_out(self, input_features: Data = None) -> Data:
        """Return the names of the columns that ``transform`` returns."""
        return self._stock().get_feature_names_out(input_features)

    def fit(
        self,
        X: Data,
        y: Data = None,
        X_target: Data = None,
        *,
        sample_weight: Data = None,
        **params: Any,
    ) -> Self:
        """Fit every step.

        ``sample_weight`` goes to each step that takes it, and so do ``source_domain``,
        ``X_target_labeled``, ``y_target_labeled``, ``X_standards`` and ``X_target_standards`` in
        ``params``. Other entries go to the steps as in sklearn's ``Pipeline``.
        """
        self._run("fit", X, y, {**params, "X_target": X_target, "sample_weight": sample_weight})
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
        self._columns.check(X)
        if "source_domain" not in params and self._mistakes_source_rows(X):
            warn(MISTAKEN_ROWS)
        if sample_weight is None or params:
            with _routing_for(params):
                return self._stock().score(X, y, sample_weight=sample_weight, **params)
        return self[-1].score(self._for_last_step(X), y, sample_weight=sample_weight)

    @available_if(_last_step_has("update"))
    def update(self, X: Data, y: Data, **params: Any) -> Self:
        """Pass labelled target rows through the fitted steps to the last step's ``update``."""
        self[-1].update(self._for_last_step(X), y, **params)
        return self

    @available_if(_last_step_has("suggest_labels"))
    def suggest_labels(self, X: Data, n: int = 20, **params: Any) -> Data:
        """Return positions in ``X`` of the target rows that the last step would have labelled."""
        return self[-1].suggest_labels(self._for_last_step(X), n, **params)

    @available_if(_last_step_has("predict_set"))
    def predict_set(self, X: Data, coverage: float = 0.9) -> Data:
        """Return the last step's prediction sets for target rows."""
        return self[-1].predict_set(self._for_last_step(X), coverage)

    @available_if(_last_step_has("predict_interval"))
    def predict_interval(self, X: Data, coverage: float = 0.9) -> Data:
        """Return the last step's prediction intervals for target rows."""
        return self[-1].predict_interval(self._for_last_step(X), coverage)

    @available_if(lambda self: any(hasattr(step, "adapt") for _, step in self.steps))
    def adapt(self, X_target: Data, **params: Any) -> Self:
        """Return a copy for a new target, with no source rows.

        Each step that has ``adapt`` is adapted, such as ``DomainScaler`` and the deep classifiers.
        The others stay as they are. ``params`` go to the last step.
        """
        check_is_fitted(self)
        self._columns.check_target(X_target)
        if params and not hasattr(self[-1], "adapt"):
            raise TypeError(f"{sorted(params)} would go to the last step, which has no adapt.")
        steps = []
        for i, (name, step) in enumerate(self.steps):
            is_last = i == len(self) - 1
            if hasattr(step, "adapt"):
                step = step.adapt(X_target, **(params if is_last else {}))
            else:
                step = copy.deepcopy(step)
            if is_active(step) and not is_sampler(step) and not is_last:
                with naming("X_target"):
                    X_target = step.transform(X_target)
            steps.append((name, step))
        return changed(self, steps=steps)

    @property
    def report_(self) -> Any:
        """The last step's report."""
        return self[-1].report_

    def _for_last_step(self, X: Data) -> Data:
        check_is_fitted(self)
        return self._through(len(self) - 1, X)

    def get_metadata_routing(self) -> MetadataRouter:
        """Return the steps' routing, plus the pipeline's own request for the target and the
        weights.
        """
        request = MetadataRequest(owner=self)
        for name in {"X_target", "sample_weight"} | self._taken():
            request.fit.add_request(param=name, alias=True)
        request.score.add_request(param="sample_weight", alias=True)
        return super().get_metadata_routing().add_self_request(request)

    def __sklearn_is_fitted__(self) -> bool:
        return not vars(self).get("_unfinished") and super().__sklearn_is_fitted__()

    def _stock(self) -> Any:
        """Return this pipeline as scikit-learn's own class."""
        view = self
        if any(is_sampler(step) for _, step in self.steps):
            steps = [(name, None if is_sampler(step) else step) for name, step in self.steps]
            view = changed(self, steps=steps)
        return super(Pipeline, view)

    def _through(self, n_steps: int, X: Data) -> Data:
        self._columns.check(X)
        for _, step in self.steps[:n_steps]:
            X = step.transform(X) if is_active(step) and not is_sampler(step) else X
        return X

    def as_source(self) -> Self:
        """Return a view that takes source rows."""
        return with_source_parts(self)

    def _taken(self) -> set[str]:
        """Return those of skda's arguments that some step is handed."""
        steps = [(step, i == len(self) - 1) for i, (_, step) in enumerate(self.steps)]
        return set().union(*(own_arguments(step, last) for step, last in steps if is_active(step)))

    def _mistakes_source_rows(self, X: Data) -> bool:
        for i, (_, step) in enumerate(self.steps):
            parts = [step, *step.get_params().values()] if isinstance(step, Pipeline) else [step]
            if any(isinstance(inner, TwoSidedMixin) for inner in parts):
                return step._mistakes_source_rows(self._through(i, X))
        return False

    def _run(self, method: str, X: Data, y: Data, params: dict[str, Any]) -> Data:
        # Steps of an earlier fit must not pass for a model if this one stops half way.
        self._unfinished = True
        self.steps: list[tuple[str, Any]] = list(self.steps)
        params = {k: v for k, v in params.items() if v is not None or k not in OWN_ARGUMENTS}
        self._check_arguments(X, params)
        self._columns = InputColumns.of(X, self._checks_units and not maps_each_domain(self))
        if has_two_widths(self):
            self._columns = InputColumns()
        elif "X_target" in params:
            self._columns.check_target(params["X_target"])
        X = with_callbacks(self, Pipeline._fit_steps)(self, method, X, y, params)
        self._unfinished = False
        return X

    def _fit_steps(self, method: str, X: Data, y: Data, params: dict[str, Any]) -> Data:
        cached = check_memory(self.memory).cache(advance)
        progress = Progress(self)
        rows = {"X": X, "y": y}
        carried = {
            *_TARGET_ROWS,
            *SOURCE_ARGUMENTS,
            *STANDARDS,
            *(self.transform_input or ()),
        } & set(params)
        with progress.whole(rows):
            for i, (name, step) in enumerate(self.steps):
                final = i == len(self) - 1 and not is_sampler(step)
                if is_active(step) and not final and self.memory is not None:
                    step = clone(step)
                with progress.step(i, step, rows):
                    if not is_active(step):
                        continue
                    step_params = self._step_params(
                        i, method, method if final else "fit_transform", params
                    )
                    if not final:
                        along = {key: params[key] for key in sorted(carried)}
                        step, X, y, along = cached(step, X, y, step_params, along)
                        self.steps[i] = (name, step)
                        params.update(along)
                        rows.update(X=X, y=y)
                    elif method == "fit_transform":
                        X = fit_transform(step, X, y, step_params)
                    else:
                        X = getattr(step, method)(X, y, **step_params)
        return X

    def _check_arguments(self, X: Data, params: dict[str, Any]) -> None:
        names = [name for name, _ in self.steps]
        if not names or len(set(names)) < len(names) or any("__" in name for name in names):
            raise ValueError(f"steps needs one or more distinct names without '__'; got {names}.")
        for name, step in self.steps:
            if is_active(step):
                check_step(name, step, is_last=name == names[-1])
        taken = {"X_target"} | (self._taken() if set(params) - {"X_target"} else set())
        routed = get_config()["enable_metadata_routing"]
        for key, value in params.items():
            step_name, _, argument = key.partition("__")
            if key in _TARGET_ROWS and not has_two_widths(self):
                check_like_source(X, value, key)
            if argument in TARGET_ARGUMENTS:
                raise ValueError(f"Pass {argument}, not {key}, so that the steps transform it.")
            if key in OWN_ARGUMENTS and key not in taken:
                raise ValueError(f"{key} was given, but no step of the pipeline takes it.")
            if key not in OWN_ARGUMENTS and not routed and not (argument and step_name in names):
                raise ValueError(
                    f"Pipeline.fit does not accept the {key} parameter. Address it to a step as "
                    f"step__parameter; the steps are {names}."
                )
        # With routing on, a step that asks for the weights shows where the user wants them.
        last = self.steps[-1][1]
        weight = {"sample_weight"} & set(params)
        ignored = weight and weight - own_arguments(last, True) - declined(last, weight)
        stock = (step for _, step in self.steps if not isinstance(step, BaseAdapter))
        asked = routed and any(requested(step, weight) for step in stock)
        if hasattr(last, "predict") and ignored and not asked:
            raise ValueError(
                f"sample_weight was given, but the last step, {type(last).__name__}, does not "
                "take it. To weigh an earlier step only, address it to that step."
            )

    def _step_params(
        self, i: int, caller: str, callee: str, params: dict[str, Any]
    ) -> dict[str, Any]:
        name, step = self.steps[i]
        taken = {key: params[key] for key in own_arguments(step, i == len(self) - 1) & set(params)}
        others = {key: value for key, value in params.items() if key not in OWN_ARGUMENTS}
        if get_config()["enable_metadata_routing"] and others:
            routed = process_routing(self, caller, **others)[name]
            return taken | dict(routed.get(callee, routed.get("fit", {})))
        prefix = f"{name}__"
        return taken | {
            k.removeprefix(prefix): v for k, v in others.items() if k.startswith(prefix)
        }


def make_pipeline(
    *steps: Any, memory: Any = None, transform_input: list[str] | None = None, verbose: bool = False
) -> Pipeline:
    """Build a ``Pipeline`` whose steps are named after their classes, in lower case.

    See Also
    --------
    skda.Pipeline : A pipeline that transforms the target too.

    Examples
    --------
    >>> from skda import DomainScaler, RLSClassifier, make_pipeline
    >>> list(make_pipeline(DomainScaler(), RLSClassifier()).named_steps)
    ['domainscaler', 'rlsclassifier']
    """
    named = sklearn.pipeline.make_pipeline(*steps).steps
    return Pipeline(named, memory=memory, transform_input=transform_input, verbose=verbose)

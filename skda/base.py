"""The contract that every skda estimator keeps."""

from dataclasses import replace
from typing import Any, ClassVar, Self, TypeVar, cast

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, get_tags
from sklearn.utils.metadata_routing import MetadataRequest
from sklearn.utils.validation import check_is_fitted, validate_data

from ._core.domains import Domain, Domains, check_source_domain, check_weights
from ._core.estimators import source_view, with_source_parts
from ._core.params import ParamsMixin
from ._core.routing import SOURCE_ARGUMENTS
from ._core.saving import Saved
from ._core.task import Task, task_type
from ._core.typing import Data, Matrix
from ._core.validation import (
    check_like_source,
    check_order,
    check_rows,
    check_same_width,
    column_names,
    unnamed_by_sklearn,
    warn,
)
from ._stats.units import Magnitudes, maps_each_domain, warn_of_missed_scaling

__all__ = ["BaseAdapter", "Domain", "Domains", "FallbackWarning", "NoTargetWarning", "as_source"]

_Estimator = TypeVar("_Estimator")


class NoTargetWarning(UserWarning):
    """An adapting estimator was fitted without ``X_target``, so it did not adapt."""


class FallbackWarning(UserWarning):
    """A deep classifier fell back towards its unadapted network. See its ``adaptation_``."""


def as_source(fitted: _Estimator) -> _Estimator:
    """Return a view of a fitted estimator that takes source rows.

    ``transform`` and ``predict`` expect target rows. That matters to steps that map the two
    domains differently, such as ``DomainScaler`` and ``CORAL``. Use this view to score held-out
    source rows through them.

    Parameters
    ----------
    fitted : estimator
        A fitted estimator, pipeline or search. It is left as it is.

    Returns
    -------
    view : estimator
        Shares all learned arrays with ``fitted``, so do not refit it.

    See Also
    --------
    skda.model_selection.make_target_scorer : Scores a search for the target.

    Examples
    --------
    >>> from skda import DomainScaler, as_source
    >>> scaler = DomainScaler().fit([[0.0], [2.0]], X_target=[[10.0], [12.0]])
    >>> scaler.transform([[12.0]]), as_source(scaler).transform([[2.0]])
    (array([[1.]]), array([[1.]]))
    """
    check_is_fitted(fitted)
    return cast(_Estimator, source_view(fitted))


class BaseAdapter(ParamsMixin, Saved, BaseEstimator):
    """The base class of an estimator that is fitted on a source and a target.

    It knows no task: put ``ClassifierMixin``, ``RegressorMixin`` or ``TransformerMixin`` before
    it. It requests ``X_target``, and any ``sample_weight`` and ``source_domain``, as metadata. Its
    tags declare that sparse input is taken.

    See Also
    --------
    skda.deep.Objective : The loss of a deep method.

    Examples
    --------
    >>> from sklearn.base import RegressorMixin
    >>> class MeanOfSource(RegressorMixin, BaseAdapter):
    ...     def fit(self, X, y, X_target=None):
    ...         self.mean_ = self.validate_domains(X, y, X_target).y.mean()
    ...         return self
    ...
    ...     def predict(self, X):
    ...         return np.full(self.validate_rows(X).shape[0], self.mean_)
    >>> MeanOfSource().fit([[0], [1]], [0.5, 1.5], X_target=[[5]]).predict([[5]])
    array([1.])
    """

    __metadata_request__fit = {"X_target": True}

    #: False for baselines, which accept a target but do not miss it.
    _adapts: ClassVar[bool] = True
    #: False in a copy that is fitted on rows which another estimator has checked.
    _checks_units = True
    #: These are the sizes of the source's columns, against which a later target's are set.
    _magnitudes_: Magnitudes | None = None
    _column_names_: list[Any] | None = None

    def __sklearn_clone__(self) -> Self:
        copy = super().__sklearn_clone__()
        if not self._checks_units:
            copy._checks_units = False
        return copy

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def get_metadata_routing(self) -> Any:
        """Return scikit-learn's routing, with weights and source domains requested wherever ``fit``
        takes them.
        """
        routing = super().get_metadata_routing()
        for method in (routing.fit, routing.score) if isinstance(routing, MetadataRequest) else ():
            for name in SOURCE_ARGUMENTS:
                if method.requests.get(name, False) is None:
                    method.add_request(param=name, alias=True)
        return routing

    def as_source(self) -> Self:
        """Return a view of this fitted estimator that takes source rows, for ``skda.as_source``.

        Override it if you map the two domains differently: return a ``copy.copy`` that uses the
        source's map. By default, the estimators held in attributes are asked for theirs.
        """
        return with_source_parts(self)

    def validate_domains(
        self,
        X: Data,
        y: Data = None,
        X_target: Data = None,
        *,
        sample_weight: Data = None,
        source_domain: Data = None,
        X_target_labeled: Data = None,
        y_target_labeled: Data = None,
    ) -> Domains:
        """Check the arguments of ``fit``, and return them as ``Domains``.

        It sets ``n_features_in_``, ``feature_names_in_`` and a classifier's ``classes_``, and
        warns if there is no target. No value is changed, and only rows whose ``sample_weight`` is
        zero are left out. A target column that is fifty times larger or smaller is refused.
        """
        rows = self._check_rows(X, "X")
        names = column_names(X)
        validate_data(self, rows if names is None else X, skip_check_array=True)
        self._column_names_ = unnamed_by_sklearn(X)
        source, task = self._check_source(rows, y, sample_weight, source_domain)

        def target_rows(given: Data, name: str) -> Matrix:
            check_like_source(X, given, name)
            checked = self._check_rows(given, name)
            check_same_width(rows, checked, name)
            return checked

        data = Domains(
            source, None if X_target is None else Domain(target_rows(X_target, "X_target"))
        )
        if X_target is None and self._adapts:
            warn(
                f"{type(self).__name__} got no X_target, so it does not adapt. "
                "Call fit(X, y, X_target=...).",
                NoTargetWarning,
            )
        if (X_target_labeled is None) != (y_target_labeled is None):
            raise ValueError("X_target_labeled and y_target_labeled must be given together.")
        if X_target_labeled is not None and task is not None:
            known = target_rows(X_target_labeled, "X_target_labeled")
            name = "y_target_labeled"
            labels = task.check(y_target_labeled, name, known.shape[0], "X_target_labeled")
            if (n_target_outputs := labels[:1].size) != (n_source_outputs := data.y[:1].size):
                raise ValueError(
                    f"{name} has {n_target_outputs} column(s), but y has {n_source_outputs}."
                )
            labels = labels.reshape(-1, *data.y.shape[1:])
            labels = self._encode_target_labels(task, labels)
            data = replace(data, labeled=Domain(known, labels))
        if task is not None:
            costs = task.costs(self._class_weight(), data.y, source.weight)
            data = replace(data, costs=costs)
        self._check_units(data, names)
        return data

    def validate_rows(self, X: Data) -> Matrix:
        """Check that the estimator is fitted, and return ``X`` as an array or CSR matrix."""
        return self._validate_as_given(X)

    def _validate_as_given(self, X: Data) -> Matrix:
        check_is_fitted(self)
        check_order(self._column_names_, X)
        if column_names(X) is not None:
            # Names first: a frame reindexed to the wrong columns is all NaN.
            validate_data(self, X, skip_check_array=True, reset=False)
            return self._check_rows(X, "X")
        rows = self._check_rows(X, "X")
        return validate_data(self, rows, skip_check_array=True, reset=False)

    def _check_rows(self, X: Data, name: str) -> Matrix:
        return check_rows(X, name)

    def _encode_target_labels(self, task: Task, y: Data) -> Data:
        return task.encode(y, "y_target_labeled")

    def _class_weight(self) -> Data:
        return getattr(self, "class_weight", None)

    def _check_units(self, data: Domains, names: Data) -> None:
        if self._checks_units and not maps_each_domain(self):
            self._magnitudes_ = Magnitudes.of(data.X)
            warn_of_missed_scaling(data.X, data.X_target)
            self._check_units_of(data.X_target, names)

    def _check_units_of(self, X_target: Data, names: Data) -> None:
        if self._magnitudes_ is not None:
            self._magnitudes_.refuse_other_units(X_target, names)

    def _check_source(
        self, X: Matrix, y: Data, sample_weight: Data, source_domain: Data
    ) -> tuple[Domain, Task | None]:
        n = X.shape[0]
        kind = task_type(self) if get_tags(self).target_tags.required else None
        y = None if kind is None else kind.check(y, "y", n, "X")
        source = Domain(
            X, y, check_weights(sample_weight, n), check_source_domain(source_domain, n)
        )
        if source.weight is not None and not source.weight.all():
            source = source.take(np.flatnonzero(source.weight))
        if kind is None or source.y is None:
            return source, None
        task = kind.of(source.y)
        self.__dict__.update(task.attributes)
        return replace(source, y=task.encode(source.y, "y")), task

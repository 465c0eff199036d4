"""What is predicted. All that differs between classes and numbers is in one task object."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn.base import is_regressor
from sklearn.metrics import accuracy_score, mean_squared_error
from sklearn.utils import assert_all_finite, check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from .numeric.classes import logarithm
from .params import NON_NEGATIVE, NONE, Rule, one_of
from .saving import Saved
from .typing import Array, Data
from .validation import from_tensor, naming

#: Memory and time grow with the square of the classes.
MAX_CLASSES = 2000

_CLASS_WEIGHT = Rule("a dict", lambda v: isinstance(v, Mapping)) | one_of("balanced") | NONE


def _require(y: Data, name: str) -> Data:
    if y is None:
        raise ValueError(f"this requires {name} to be passed, but the target y is None.")
    return from_tensor(y)


def check_length(values: Array, what: str, n_rows: int, rows_name: str) -> None:
    if len(values) != n_rows:
        raise ValueError(
            f"inconsistent numbers of samples: {len(values)} {what} for the {n_rows} rows of "
            f"{rows_name}."
        )


def label_kind(label: Any) -> str:
    return "string" if isinstance(label, str) else "number"


def check_labels(y: Data, name: str, n_rows: int, rows_name: str) -> Array:
    """Check that ``y`` has one class label for each of ``n_rows`` rows,
    and return it as an array.
    """
    with naming(name):
        y = column_or_1d(_require(y, name), warn=True)
        if y.dtype == object and len({isinstance(label, str) for label in y}) > 1:
            raise ValueError("it mixes text with missing values or numbers.")
        assert_all_finite(y, input_name=name)
        if y.dtype.kind == "f" and (y != np.round(y)).any():
            raise ValueError(
                "Unknown label type: it is continuous, and this needs classes. For numbers, use "
                "a regressor, with transformers that need no labels, such as TCA or CORAL."
            )
        check_classification_targets(y)
        check_length(y, "labels", n_rows, rows_name)
    return y


@dataclass(frozen=True)
class Classification(Saved):
    """Labels, which the methods see as positions in ``classes``."""

    classes: Array

    check = staticmethod(check_labels)
    #: What ``measure`` gives.
    metric = "accuracy"

    @staticmethod
    def measure(y: Array, predicted: Array, weight: Array | None = None) -> float:
        return float(accuracy_score(y, np.ravel(predicted), sample_weight=weight))

    link = staticmethod(logarithm)

    @staticmethod
    def inverse_link(logits: Array) -> Array:
        return softmax(logits, axis=1)

    @classmethod
    def of(cls, y: Array) -> "Classification":
        classes = np.unique(y)
        if len(classes) < 2:
            raise ValueError(
                f"y has only one class, {classes.tolist()[0]!r}; at least two are needed."
            )
        if len(classes) > MAX_CLASSES:
            raise ValueError(
                f"y has {len(classes):,} classes, and the limit is {MAX_CLASSES:,}. Merge the rare "
                "ones; for a quantity, use a regressor such as AutoAdaptRegressor."
            )
        return cls(classes)

    @property
    def attributes(self) -> dict[str, Any]:
        return {"classes_": self.classes}

    def encode(self, y: Array, name: str) -> Array:
        position = {label: code for code, label in enumerate(self.classes.tolist())}
        distinct, inverse = np.unique(y, return_inverse=True)
        if unknown := [label for label in distinct.tolist() if label not in position]:
            raise ValueError(f"{name} has labels that the source's y does not have: {unknown[:5]}.")
        return np.array([position[label] for label in distinct.tolist()], dtype=int)[inverse]

    def extended(self, y: Array, name: str) -> "Classification":
        """Return the task with the new labels of ``y`` as further classes, after the others."""
        known = self.classes.tolist()
        new = [label for label in np.unique(y).tolist() if label not in known]
        spellings = {str(label).strip().casefold(): label for label in known}
        for label in new:
            if label_kind(label) != label_kind(known[0]) or isinstance(known[0], bool):
                raise ValueError(
                    f"{name} has {label!r}, but the labels are of another type: {known[:5]}."
                )
            if (same := str(label).strip().casefold()) in spellings:
                raise ValueError(
                    f"{name} has {label!r}. Spell it as the class {spellings[same]!r}."
                )
        return Classification(np.concatenate([self.classes, new])) if new else self

    def decode(self, y: Array) -> Array:
        return self.classes[y]

    def columns(self, y: Array) -> Array:
        """Return ``y`` as the columns that a least squares model is fitted to."""
        return np.eye(len(self.classes))[y][:, len(self.classes) == 2 :]

    def groups(self, y: Array) -> Array:
        """Return a group for each row. A split or a sample has to keep some rows of each group."""
        return y

    def costs(self, class_weight: Any, y: Array, weight: Array | None) -> Array | None:
        """Return the cost of an error on each class, as ``class_weight`` states it."""
        _CLASS_WEIGHT.check("class_weight", class_weight)
        if class_weight is None:
            return None
        if class_weight == "balanced":
            totals = np.bincount(y, weight)
            return totals.mean() / totals
        labels = self.classes.tolist()
        unknown = [label for label in class_weight if label not in labels]
        # As in scikit-learn, a spare entry is no mistake: a fold may lack a class.
        if unknown and any(label not in class_weight for label in labels):
            raise ValueError(f"class_weight names {unknown[:5]}, but y has {labels[:10]}.")
        for label, cost in class_weight.items():
            NON_NEGATIVE.check(f"class_weight[{label!r}]", cost)
        costs = np.array([class_weight.get(label, 1.0) for label in labels], dtype=np.float64)
        if not costs.any():
            raise ValueError("class_weight is 0 for every class.")
        return np.maximum(costs, 1e-12 * costs.max())


def check_values(y: Data, name: str, n_rows: int, rows_name: str) -> Array:
    """Check that ``y`` has one or several finite numbers for each of ``n_rows`` rows, and return it
    as an array.
    """
    with naming(name):
        y = check_array(_require(y, name), ensure_2d=False, dtype=np.float64, input_name=name)
        check_length(y, "values", n_rows, rows_name)
    return y


@dataclass(frozen=True)
class Regression(Saved):
    """Numbers, one or several to a row."""

    check = staticmethod(check_values)
    #: What ``measure`` gives.
    metric = "rmse"

    @staticmethod
    def measure(y: Array, predicted: Array, weight: Array | None = None) -> float:
        return float(np.sqrt(mean_squared_error(y, predicted, sample_weight=weight)))

    link = inverse_link = staticmethod(np.asarray)

    @classmethod
    def of(cls, y: Array) -> "Regression":
        return cls()

    @property
    def attributes(self) -> dict[str, Any]:
        return {}

    def encode(self, y: Array, name: str) -> Array:
        return y

    def decode(self, y: Array) -> Array:
        return y

    def columns(self, y: Array) -> Array:
        return y.reshape(len(y), -1)

    def groups(self, y: Array) -> Array:
        return np.zeros(len(y), dtype=int)

    def costs(self, class_weight: Any, y: Array, weight: Array | None) -> None:
        return None


class OneOutputRegression(Regression):
    """One number to a row."""

    @staticmethod
    def check(y: Data, name: str, n_rows: int, rows_name: str) -> Array:
        values = check_values(y, name, n_rows, rows_name)
        with naming(name):
            if values[0].size > 1:
                raise ValueError(f"it has {values.shape[1]} columns. Fit a model for each.")
            return column_or_1d(values, warn=True)


Task = Classification | Regression


def task_type(estimator: Any) -> type[Task]:
    """Return the kind of task that an estimator's tags state.

    It is classification if they state none.
    """
    if not (hasattr(estimator, "__sklearn_tags__") and is_regressor(estimator)):
        return Classification
    return OneOutputRegression if getattr(estimator, "_has_one_output", False) else Regression


def predicts_numbers(estimator: Any) -> bool:
    return task_type(estimator) is not Classification


def task_of(fitted: Any) -> Task:
    """Return the task of a fitted classifier or regressor."""
    kind = task_type(fitted)
    return kind() if issubclass(kind, Regression) else Classification(fitted.classes_)


def encode_known_labels(y: Data, name: str, n_rows: int, rows_name: str, classes: Array) -> Array:
    """Return the positions in ``classes`` of labels that must all occur there."""
    return Classification(classes).encode(check_labels(y, name, n_rows, rows_name), name)

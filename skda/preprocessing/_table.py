"""A transformer from a table of any columns to finite numbers."""

from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._core.datasets import from_tensor
from .._core.domains import GROUP_SIZE
from .._core.estimators import changed
from .._core.mixins import AdapterTransformerMixin, atomic_fit
from .._core.numeric.blocks import spaced_rows
from .._core.params import FLAG, NONE, TRANSFORMER, one_of
from .._core.task import Classification, Regression
from .._core.typing import Array, Data, Matrix
from .._core.validation import n_rows, naming
from .._stats.scaling import MAX_MEASURED_ROWS
from .._stats.tails import squash
from .._tables.column_types import MAX_INDICATORS, MAX_INDICATORS_WITHOUT_Y, Categories
from .._tables.reader import TableReader, check_table
from ..base import BaseAdapter, Domains
from ..text import TextFeatures

#: Whole numbers with more distinct values than this are a quantity, unless each often repeats.
_MAX_CLASSES = 100
#: Missingness is a feature if the source has more of it than the first rate, and the target's rate
#: is within the second of that. Otherwise it tells how a place keeps its records.
_LEAST_MISSING = 0.02
_LIKE_MISSING = 0.2


def _missing_rates(encoded: Matrix) -> Array:
    if sparse.issparse(encoded):
        return np.zeros(encoded.shape[1])
    return np.isnan(encoded[spaced_rows(len(encoded), MAX_MEASURED_ROWS)]).mean(axis=0)


def _is_quantity(y: Data) -> bool:
    values = np.asarray(from_tensor(y))
    if values.dtype.kind not in "iuf":
        return False
    n_distinct = len(np.unique(values))
    seldom_repeats = values.dtype.kind == "f" or n_distinct * GROUP_SIZE > values.size
    return bool((n_distinct > _MAX_CLASSES and seldom_repeats) or np.any(values % 1))


class TableEncoder(AdapterTransformerMixin, BaseAdapter):
    """Turn a table with text, categories, dates and missing values into finite numbers.

    Numbers stay as they are. A date gives its time, month, weekday and hour, and a category gives
    an indicator for each value that occurs five times. Over 100 such values give the commonest, and
    each one's mean of ``y``. Free text gives its commonest words, and the scores of a linear model
    of ``y``. A missing value or an unknown category is filled in with the source's median or
    frequencies. No format is guessed at, and no rare value is kept.

    Parameters
    ----------
    clip : bool, default=True
        Draw in the numbers beyond the bulk of both domains, by a logarithm. They keep their order.
    text_features : transformer, default=None
        It reads the columns of free text. The default is ``TextFeatures(model=None)``.
    target_type : {"auto", "classes", "continuous"}, default="auto"
        What ``y`` holds, which matters only to free text and to columns of very many categories.
        "auto" takes whole numbers for classes, unless over 100 of them are floats or seldom repeat.

    Attributes
    ----------
    bounds_ : ndarray of shape (2, n_encoded), or None
        The bounds of that bulk, for each output.
    flagged_ : ndarray
        The outputs that get an indicator of missing values, after all the others. They are those
        that are missing about as often in both domains.
    reader_ : object
        How each column is read. ``get_feature_names_out`` shows the result.

    See Also
    --------
    skda.AutoAdaptClassifier : Takes tables as they are.
    skda.metrics.check_domains : Looks for mistakes in two tables.

    Examples
    --------
    >>> import pandas as pd
    >>> frame = pd.DataFrame({"age": range(20, 30), "ward": 5 * ["heart", "lung"]})
    >>> encoder = TableEncoder().fit(frame)
    >>> encoder.get_feature_names_out().tolist()
    ['age', 'ward_heart', 'ward_lung']
    >>> encoder.transform(pd.DataFrame({"age": [22], "ward": ["eye"]})).tolist()
    [[22.0, 0.5, 0.5]]
    """

    _adapts = False
    _rules = {
        "clip": FLAG,
        "text_features": TRANSFORMER | NONE,
        "target_type": one_of("auto", "classes", "continuous"),
    }

    def __init__(
        self, *, clip: bool = True, text_features: Any = None, target_type: str = "auto"
    ) -> None:
        self.clip = clip
        self.text_features = text_features
        self.target_type = target_type

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _check_rows(self, X: Data, name: str) -> Matrix:
        return check_table(X, name)

    def _check_units(self, data: Domains, names: Data) -> None:
        """Leave the units to the next estimator, which gets numbers."""

    def fit(
        self, X: Data, y: Data = None, X_target: Data = None, *, source_domain: Data = None
    ) -> Self:
        """Learn how to read each column from the source. The target only widens the bounds.

        Any ``source_domain`` is checked, and the sources are pooled.
        """
        self._fit(X, y, X_target, source_domain)
        return self

    def fit_transform(self, X: Data, y: Data = None, X_target: Data = None, **params: Any) -> Data:
        """Fit, and return the source's rows. Each text is scored by a model that did not see it."""
        return self.complete(self._fit(X, y, X_target, **params))

    @atomic_fit
    def _fit(self, X: Data, y: Data, X_target: Data, source_domain: Data = None) -> Matrix:
        data = self.validate_domains(X, y, X_target, source_domain=source_domain)
        limit = MAX_INDICATORS_WITHOUT_Y if y is None else MAX_INDICATORS
        reader = TableReader().fit(data.X, limit)
        if y is not None and reader.can_be_scored:
            texts = self.text_features or TextFeatures(None)
            source = reader.encode_source(data.X, self._columns_of(y, n_rows(data.X)), texts)
        else:
            source = reader.encode(data.X)
        target = source
        if data.X_target is not None:
            reader.check_target(data.X_target)
            encoded = reader.encode(data.X_target, "X_target")
            target = encoded if data.has_measurable_target else source
        self.reader_ = reader.bounded(source, target) if self.clip else reader

        source_rates = _missing_rates(source)
        is_first = np.diff(reader.owner, prepend=-1) > 0
        is_alike = np.abs(source_rates - _missing_rates(target)) < _LIKE_MISSING
        self.flagged_ = np.flatnonzero(is_first & (source_rates > _LEAST_MISSING) & is_alike)
        return source

    def _columns_of(self, y: Data, n: int) -> Array:
        """Return ``y`` as the columns that a least squares model is fitted to."""
        kind = self.target_type
        if kind == "auto":
            kind = "continuous" if _is_quantity(y) else "classes"
        self._use(target_type=kind)
        if kind == "continuous":
            return Regression().columns(Regression.check(y, "y", n, "X"))
        task = Classification.of(labels := Classification.check(y, "y", n, "X"))
        return task.columns(task.encode(labels, "y"))

    @property
    def bounds_(self) -> Array | None:
        return None if self.reader_.tails is None else self.reader_.tails.bounds

    def read(self, X: Data, name: str = "X") -> Matrix:
        """Return the rows as numbers, with their tails and their missing values as they are."""
        check_is_fitted(self)
        return self.reader_.encode(X, name)

    def complete(self, encoded: Matrix) -> Matrix:
        """Squash what ``read`` returned, fill it in, and append the indicators of gaps."""
        if sparse.issparse(encoded):
            return squash(encoded, self.reader_.tails)
        filled = self.reader_.filled(encoded)
        if not len(self.flagged_):
            return filled
        return np.hstack([filled, np.isnan(encoded[:, self.flagged_])])

    def transform(self, X: Data) -> Data:
        """Return the rows of either domain as finite numbers."""
        return self.complete(self.read(self._validate_as_given(X)))

    def adapt(self, X_target: Data) -> Self:
        """Return a copy whose bounds hold the bulk of a new target. It needs no source rows."""
        with naming("X_target"):
            table = self._validate_as_given(X_target)
        self.reader_.check_target(table)
        return changed(self, reader_=self.reader_.bounded(None, self.read(table, "X_target")))

    def get_feature_names_out(self, input_features: Data = None) -> Array:
        """Return a name for each output, which starts with that of its column."""
        check_is_fitted(self)
        reader = self.reader_
        default = [f"x{j}" for j in range(self.n_features_in_)]
        fitted_names = list(getattr(self, "feature_names_in_", default))
        given = fitted_names if input_features is None else list(input_features)
        if len(given) != len(fitted_names):
            raise ValueError(f"input_features should have length equal to {len(fitted_names)}.")
        if hasattr(self, "feature_names_in_") and given != fitted_names:
            raise ValueError("input_features is not equal to feature_names_in_.")
        names = [] if reader.columns else given
        for name, column in zip(given, reader.columns, strict=False):
            parts: Any = range(column.width)
            if isinstance(column, Categories):
                parts = column.names + [f"score{k}" for k in range(len(column.scorers))]
            is_single = column.width == 1 and not isinstance(column, Categories)
            names += [name] if is_single else [f"{name}_{suffix}" for suffix in parts]
        names += [f"{given[j]}_missing" for j in reader.owner[self.flagged_]]
        return np.array(names, dtype=object)

"""Checks of a pipeline's input. Once a stock step has scaled a column, its units cannot be seen."""

from dataclasses import dataclass, replace
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np

from .._core.outliers import MIN_ROWS
from .._core.saving import Saved
from .._core.screening import Rescaling
from .._core.tabular import column_values
from .._core.typing import Data, Matrix
from .._core.units import Quantiles
from .._core.validation import (
    check_order,
    column_names,
    holds_numbers,
    naming,
    unnamed_by_sklearn,
)


def _numeric_columns(X: Data) -> list[Any] | None:
    if (names := column_names(X)) is None or len(set(names)) < len(names):
        return None
    return [name for name, dtype in nw.from_native(X).schema.items() if dtype.is_numeric()]


def _quantities(X: Data, numeric: list[Any] | None) -> Matrix | None:
    if holds_numbers(X):
        return X if min(X.shape) else None
    if not numeric or X.shape[0] < MIN_ROWS or numeric != _numeric_columns(X):
        return None
    names: Any = column_names(X)
    return np.column_stack([column_values(X, names.index(name)) for name in numeric])


@dataclass(frozen=True)
class InputColumns(Saved):
    #: The names, if scikit-learn does not check them; and those of a frame's numeric columns.
    names: list[Any] | None = None
    numeric: list[Any] | None = None
    units: Rescaling = Rescaling()

    @classmethod
    def of(cls, X: Data, checks_units: bool) -> Self:
        numeric = _numeric_columns(X)
        rows = _quantities(X, numeric) if checks_units else None
        quantiles = None if rows is None else Quantiles.of(rows)
        return cls(unnamed_by_sklearn(X), numeric, Rescaling(source=quantiles, target=quantiles))

    def _comparable(self, X: Data) -> Matrix | None:
        if (source := self.units.source) is None or not hasattr(X, "shape"):
            return None
        rows = _quantities(X, self.numeric)
        return rows if rows is not None and rows.shape[1] == source.width else None

    def for_source(self) -> Self:
        return replace(self, units=self.units.for_source())

    def for_target(self, X: Data, may_differ: bool) -> Self:
        """Other units are refused, unless a step will mend them."""
        with naming("X_target"):
            (replace(self, units=Rescaling()) if may_differ else self.for_source()).check(X)
        return replace(self, units=self.units.for_target(self._comparable(X)))

    def check(self, X: Data) -> None:
        check_order(self.names, X)
        self.units.check(self._comparable(X), self.numeric)

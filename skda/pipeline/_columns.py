"""Checks of a pipeline's input. Once a stock step has scaled a column, its units cannot be seen."""

from dataclasses import dataclass
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np

from .._core.saving import Saved
from .._core.typing import Data
from .._core.validation import (
    check_order,
    column_names,
    naming,
    unnamed_by_sklearn,
)
from .._stats.units import Magnitudes
from .._tables.reader import column_values


def _numeric_columns(X: Data) -> list[Any] | None:
    if (names := column_names(X)) is None or len(set(names)) < len(names):
        return None
    return [name for name, dtype in nw.from_native(X).schema.items() if dtype.is_numeric()]


def _quantities(X: Data, numeric: list[Any] | None) -> Data:
    """Return the numeric columns of a frame as an array, and anything else as it is."""
    names = column_names(X)
    if not numeric or names is None or not set(numeric) <= set(_numeric_columns(X) or ()):
        return X
    return np.column_stack([column_values(X, names.index(name)) for name in numeric])


@dataclass(frozen=True)
class InputColumns(Saved):
    #: The names, if scikit-learn does not check them; and those of a frame's numeric columns.
    names: list[Any] | None = None
    numeric: list[Any] | None = None
    magnitudes: Magnitudes | None = None

    @classmethod
    def of(cls, X: Data, checks_units: bool) -> Self:
        numeric = _numeric_columns(X)
        magnitudes = Magnitudes.of(_quantities(X, numeric)) if checks_units else None
        return cls(unnamed_by_sklearn(X), numeric, magnitudes)

    def check_target(self, X: Data) -> None:
        with naming("X_target"):
            self.check(X)
        if self.magnitudes is not None:
            self.magnitudes.refuse_other_units(_quantities(X, self.numeric), self.numeric)

    def check(self, X: Data) -> None:
        check_order(self.names, X)

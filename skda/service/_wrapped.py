"""A user's fitted model, as the service reads it. It is never refitted."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.special import softmax

from .._core.domains import GROUP_SIZE
from .._core.estimators import soft_predictions
from .._core.numeric.blocks import dense, spaced_rows
from .._core.numeric.classes import logarithm
from .._core.saving import Saved
from .._core.task import Classification
from .._core.typing import Array, Data
from .._core.validation import column_names, n_rows, naming
from .._stats.label_shift import check_shares, offsets_for_shares
from .._stats.scaling import MIN_ROWS_TO_ALIGN
from .._tables.reader import TableReader
from ._checks import Checks, check_table
from ._digests import digests_as_given, row_digests
from ._model import Members, Reading
from ._reference import Reference

#: Wider rows that are no frame are read at evenly spaced entries, or summed if they are sparse.
_MAX_ENTRIES = 2048
_MAX_SPARSE_ENTRIES = 256
_OPAQUE = "skda cannot look into this model, so unlabelled rows alone change no prediction."


def is_module(model: Any) -> bool:
    return not hasattr(model, "predict")


def _as_table(X: Data, width: int) -> Data:
    if column_names(X) is not None:
        return X
    if sparse.issparse(X):
        columns = np.arange(X.shape[1])
        return dense(X @ sparse.csr_matrix((0 * columns + 1, (columns, columns % width))))
    rows = X[:] if hasattr(X, "shape") else np.array(X, dtype=object)
    if np.ndim(rows) < 2:
        raise ValueError("texts, tokens and paths have no columns.")
    rows = rows.reshape(len(rows), -1)
    return rows[:, spaced_rows(rows.shape[1], width)]


@dataclass(frozen=True)
class ClassOutputs(Saved):
    """Reads a classifier's probabilities, and moves them to any known class proportions."""

    #: The sorted classes, and the model's column for each.
    classes: Array
    order: Array
    #: The mean probabilities of the target.
    shares: Array
    offset: Array | None = None

    def of(self, model: Any, X: Data) -> Array:
        return np.array(soft_predictions(model, X), dtype=float)[:, self.order]

    def codes(self, model: Any, X: Data) -> Array:
        """Return the codes of a model's own predictions."""
        if not hasattr(model, "classes_"):
            return self.of(model, X).argmax(axis=1)
        task = Classification(np.asarray(model.classes_)[self.order])
        return task.encode(np.ravel(model.predict(X)), "predict")

    def moved(self, P: Array) -> Array:
        return P if self.offset is None else softmax(logarithm(P) + self.offset, axis=1)

    def meeting(self, P: Array, known: Any) -> Self:
        outputs = replace(self, offset=None)
        if known is not None and not isinstance(known, str):
            known = check_shares(known, self.classes)
            outputs = replace(self, offset=offsets_for_shares(logarithm(P), known, known + 1e-30))
        return replace(outputs, shares=outputs.moved(P).mean(axis=0))

    def as_columns(self, P: Array) -> Array:
        return P.round(7)


@dataclass(frozen=True)
class ValueOutputs(Saved):
    """Reads a regressor's values as one column, and moves them to any known mean."""

    level: float
    unit: float
    offset: float = 0.0

    @staticmethod
    def of(model: Any, X: Data) -> Array:
        return np.asarray(model.predict(X), dtype=float).reshape(n_rows(X), -1)

    def moved(self, values: Array) -> Array:
        return values + self.offset

    def meeting(self, values: Array, known: Any) -> Self:
        return replace(self, offset=0.0 if known is None else known - float(values.mean()))

    def as_columns(self, values: Array) -> Array:
        return ((values - self.level) / self.unit).round(7)


@dataclass(frozen=True, kw_only=True)
class WrappedModel(Saved):
    #: The user's model, and that model after any adaptation of its own.
    original: Any
    estimator: Any
    outputs: Any
    reader: TableReader
    #: How many entries of a row are read. With 0, as for texts, the outputs stand for the row.
    n_entries: int
    #: False if the model is only to be judged.
    adapts: bool = True

    @classmethod
    def of(cls, model: Any, outputs: Any, X: Data, view: Any) -> Self:
        """Fit the reader of the rows' columns, if they have any. ``view`` predicts these rows."""
        common = {"original": model, "estimator": model, "outputs": outputs}
        # The statistics of very few rows would give them away.
        if n_rows(X) >= GROUP_SIZE and not getattr(model, "reads_tokens", False):
            n_entries = _MAX_SPARSE_ENTRIES if sparse.issparse(X) else _MAX_ENTRIES
            with suppress(TypeError, ValueError):
                reader = TableReader(strict=False).fit(_as_table(X, n_entries))
                return cls(**common, reader=reader, n_entries=n_entries)
        columns = outputs.as_columns(np.nan_to_num(outputs.of(view, X)))
        return cls(**common, reader=TableReader().fit(columns), n_entries=0)

    @property
    def members(self) -> Members:
        return Members.single()

    @property
    def target_shares(self) -> Array:
        return self.outputs.shares

    def reading(self, X: Data, outputs: Array, name: str) -> Reading:
        if not np.isfinite(outputs).all():
            raise ValueError(
                f"Invalid {name}: the model gives NaN or infinity for some of its rows."
            )
        table = _as_table(X, self.n_entries) if self.n_entries else self.outputs.as_columns(outputs)
        encoded = self.reader.encode(table, name)
        filled = self.reader.filled(encoded)
        return Reading(table, encoded, filled, outputs[..., None], self.outputs.moved(outputs))

    def read(self, X: Data, name: str = "X") -> Reading:
        with naming(name):
            outputs = self.outputs.of(self.estimator, X)
        return self.reading(X, outputs, name)

    def follow(self, X: Data, known: Any) -> tuple[Self, Reading, list[str]]:
        estimator = self.estimator
        if not (self.adapts and hasattr(self.original, "adapt")):
            notes = [_OPAQUE]
        elif n_rows(X) < MIN_ROWS_TO_ALIGN and estimator is not self.original:
            notes = ["The batch is too small to adapt to, so the model stays as it was."]
        else:
            estimator = self.original.adapt(X)
            notes = estimator.notes if is_module(estimator) else ["The model's own adapt was used."]
        with naming("X_target"):
            outputs = self.outputs.of(estimator, X)
        model = replace(
            self, estimator=estimator, outputs=self.outputs.meeting(np.nan_to_num(outputs), known)
        )
        return model, model.reading(X, outputs, "X_target"), notes

    def unadapted(self, X: Data, rows: Reading) -> Array:
        return self.outputs.codes(self.original, X)

    def check(
        self, X: Data, rows: Reading, reference: Reference, columns: dict[str, Any]
    ) -> Checks:
        return check_table(reference.profile, self.reader, reference.columns, columns, rows.encoded)

    def digests(self, X: Data, rows: Reading) -> Array:
        return row_digests(rows.encoded) if self.n_entries else digests_as_given(X)

    def width(self, X: Data) -> int:
        n_entries = int(np.prod(getattr(X, "shape", ())[1:]))
        return min(n_entries, self.n_entries) if sparse.issparse(X) else n_entries

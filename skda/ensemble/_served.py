"""The fitted pipeline of an ``AutoAdapt`` estimator, as the service reads it."""

from dataclasses import dataclass, replace
from typing import Any, Self

from .._core.estimators import changed
from .._core.saving import Saved
from .._core.typing import Array, Data, Matrix
from .._core.validation import n_rows, naming
from .._stats.scaling import MIN_ROWS_TO_ALIGN
from .._stats.units import Magnitudes
from .._tables.reader import TableReader
from ..pipeline import Pipeline
from ..service import (
    Checks,
    Members,
    Reading,
    Reference,
    check_signals,
    check_table,
    digests_as_given,
    file_digests,
    row_digests,
)

#: A signal, text or picture is taken to need so many entries on its way.
_EXTRACTED_WIDTH = 1024


@dataclass(frozen=True)
class ServedPipeline(Saved):
    #: Any transformer of signals, texts or pictures, then a ``TableEncoder``, and then a vote.
    estimator: Pipeline
    kind: str
    #: The sizes of the source's columns or channels, if a target in other units is refused.
    magnitudes: Magnitudes | None

    @property
    def vote(self) -> Any:
        return self.estimator[-1]

    @property
    def encoder(self) -> Any:
        return self.estimator[-2]

    @property
    def reader(self) -> TableReader:
        return self.encoder.reader_

    @property
    def members(self) -> Members:
        vote = self.vote
        return Members(list(vote.named_estimators_), vote.weights_, vote.adapts_, vote.aligns_)

    @property
    def target_shares(self) -> Array:
        return self.vote.target_shares_

    def table(self, X: Data) -> Data:
        return self.estimator[0].transform(X) if len(self.estimator) > 2 else X

    def read_table(self, table: Data, name: str) -> Reading:
        encoded = self.encoder.read(table, name)
        outputs = self.vote.predict_members(self.encoder.complete(encoded))
        filled = self.reader.filled(encoded)
        return Reading(table, encoded, filled, outputs, self.vote.combine(outputs))

    def read(self, X: Data, name: str = "X") -> Reading:
        return self.read_table(self.table(X), name)

    def follow(self, X: Data, known: Any) -> tuple[Self, Reading, list[str]]:
        with naming("X_target"):
            table = self.table(X)
        encoder = self.encoder.adapt(table)
        if n_rows(X) < MIN_ROWS_TO_ALIGN:
            encoder = self.encoder  # So few rows do not show where the bulk of a column lies.
        encoded = encoder.read(table, "X_target")
        if self.magnitudes is not None and self.kind == "signals":
            self.magnitudes.refuse_other_units(X, None)
        elif self.magnitudes is not None:
            self.magnitudes.refuse_other_units(encoded, encoder.reader_.output_names)
        name = "target_shares" if hasattr(self.vote, "classes_") else "target_mean"
        vote = self.vote.adapt(encoder.complete(encoded), **{name: known})
        steps = [*self.estimator.steps[:-2], ("encode", encoder), ("vote", vote)]
        model = replace(self, estimator=changed(self.estimator, steps=steps))
        return model, model.read_table(table, "X_target"), []

    def unadapted(self, X: Data, rows: Reading) -> Array:
        weights = self.vote.weights_ * ~self.vote.adapts_
        return (rows.outputs @ weights if weights.any() else rows.P).argmax(axis=1)

    def _predict_encoded(self, encoded: Matrix) -> Array:
        return self.vote.combine(self.vote.predict_members(self.encoder.complete(encoded)))

    def check(
        self, X: Data, rows: Reading, reference: Reference, columns: dict[str, Any]
    ) -> Checks:
        profile = reference.profile
        if self.kind == "signals" and profile is not None:
            return check_signals(profile, X, lambda signals: self.read(signals).P)
        return check_table(
            profile, self.reader, reference.columns, columns, rows.encoded, self._predict_encoded
        )

    def digests(self, X: Data, rows: Reading) -> Array:
        if self.kind == "pictures":
            return file_digests(X)
        # Features that a model computes vary in their last digits.
        is_computed = len(self.estimator) > 2 or self.reader.scores_texts
        return digests_as_given(X) if is_computed else row_digests(rows.encoded)

    def width(self, X: Data) -> int:
        return self.reader.stored_width(X) if self.kind == "table" else _EXTRACTED_WIDTH

"""All that the service asks of the model that it serves."""

from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, Self

import numpy as np

from .._core.typing import Array, Data, Matrix
from .._tables.reader import TableReader

if TYPE_CHECKING:
    from ._checks import Checks
    from ._reference import Reference


class Reading(NamedTuple):
    """Some rows, as the service describes them and as the model predicts them."""

    #: The rows as a table; that table as numbers with NaN for gaps; and those filled in.
    table: Data
    encoded: Matrix
    filled: Matrix
    #: Each member's probabilities or values, of shape (n_rows, n_outputs, n_members).
    outputs: Array
    #: The model's own, of shape (n_rows, n_outputs).
    P: Array


class Members(NamedTuple):
    """The members of a vote. A single model is its own only member."""

    names: list[str]
    weights: Array
    #: Whether each learns from the target, and whether it does so by aligning the rows.
    adapts: Array
    aligns: Array

    @classmethod
    def single(cls) -> "Members":
        never = np.zeros(1, dtype=bool)
        return cls(["model"], np.ones(1), never, never)

    @property
    def kind(self) -> str:
        return "vote" if len(self.names) > 1 else "single"


class Model(Protocol):
    """A user's ``WrappedModel``, or the ``ServedPipeline`` of an ``AutoAdapt`` estimator."""

    @property
    def estimator(self) -> Any:
        """What the user sees as ``estimator_``."""

    @property
    def reader(self) -> TableReader: ...

    @property
    def members(self) -> Members: ...

    @property
    def target_shares(self) -> Array:
        """The class proportions that a classifier expects of its target."""

    def read(self, X: Data, name: str = "X") -> Reading:
        """Describe and predict checked rows."""

    def follow(self, X: Data, known: Any) -> tuple[Self, Reading, list[str]]:
        """Return a copy that is adapted to these rows, its reading of them, and any notes."""

    def unadapted(self, X: Data, rows: Reading) -> Array:
        """Return the codes that a classifier would predict without adaptation."""

    def check(
        self, X: Data, rows: Reading, reference: "Reference", columns: dict[str, Any]
    ) -> "Checks":
        """Look for mistakes in a target's rows."""

    def digests(self, X: Data, rows: Reading) -> Array:
        """Return a number for each row, by which a labelled one is known again."""

    def width(self, X: Data) -> int:
        """Return the entries that a row takes on its way."""

"""What the service keeps of its current target."""

from dataclasses import dataclass
from typing import Any

from .._core.saving import Saved
from .._core.typing import Array
from .._stats.gaussian import Location
from ._describing import MetaFeatures


@dataclass(frozen=True, kw_only=True)
class Batch(Saved):
    """A summary of one target. It holds means of rows, and no row."""

    n_rows: int
    #: This stands for some of its rows. See ``MetaFeatures.aggregated``.
    sample: MetaFeatures
    #: Whether different cases often have equal rows. If not, a row that comes twice is one case.
    rows_repeat: bool
    location: Location
    distance: float
    #: The class proportions or the mean of ``y``, if the user gave them.
    known: Any
    #: If the source is known, these are the estimate without labels and the ends of its interval,
    #: and what they were computed from.
    expected: tuple[float, ...] | None = None
    features: dict[str, float] | None = None
    #: How far the predictions would change if the columns that the checks name were mistakes.
    sensitivity: float = 0.0
    #: A classifier keeps the sample's probabilities, and the unadapted model's classes for it.
    P: Any = None
    unadapted: Any = None
    #: The mean and the deviation of its rows' ``MetaFeatures.statistics``.
    moments: Array | None = None

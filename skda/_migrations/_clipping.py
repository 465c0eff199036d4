"""Formats up to 5 clipped their columns. Tails with a width of zero do the same."""

from typing import Any

import numpy as np

from .._core.estimators import changed, is_fitted
from .._core.typing import Array
from .._stats.tails import Tails


def clipping(bounds: Array | None) -> Tails | None:
    return None if bounds is None else Tails(bounds, np.zeros(bounds.shape))


def _with_constant_outputs(reader: Any, is_constant: Array) -> Any:
    """Return a table's reader that gives the fill for these outputs, until it is adapted."""
    bounds = [[-np.inf], [np.inf]] if reader.tails is None else reader.tails.bounds
    return changed(reader, tails=clipping(np.where(is_constant, reader.fill, bounds)))


def keep_clipping(value: Any, kinds: set[str]) -> None:
    """Turn the bounds of one loaded object into tails."""
    state = vars(value)
    if "Standardize" in kinds and is_fitted(value):
        value.tails_ = clipping(state.pop("bounds_", None))
    if "ArcsinhScaler" in kinds and is_fitted(value):
        value._tails_ = clipping(state.pop("bounds_"))
    if "TwoMapsMixin" in kinds and is_fitted(value):
        value._source_tails_ = clipping(state.pop("source_bounds_"))
        value._target_tails_ = clipping(state.pop("target_bounds_"))
    if "TableReader" in kinds:
        value.tails = clipping(state.pop("bounds", None))
        value.source_tails = clipping(state.pop("source_bounds", None))
    if "TableEncoder" in kinds and np.any(is_unused := state.pop("unused_", False)):
        value.reader_ = _with_constant_outputs(value.reader_, is_unused)
    if "Squash" in kinds:
        for name in "below", "above":
            value.register_buffer(name, value.low.new_zeros(value.low.shape))

"""Names for the kinds of array that pass through skda."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

#: Validated rows: a numpy array, which may be a read-only memory map, or a CSR matrix.
Matrix: TypeAlias = Any

#: Whatever a user may pass: arrays, lists, frames, tensors, sparse matrices.
Data: TypeAlias = Any

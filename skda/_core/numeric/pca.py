"""Principal axes of rows that may be sparse, wide or memory-mapped."""

from collections.abc import Sequence

from ..typing import Array, Matrix
from .linalg import is_significant, top_eigenpairs
from .maps import Scaling
from .solver import linear_features


def principal_axes(
    parts: Sequence[Matrix], scaling: Scaling, k: int, solver: str, weights: Array | None = None
) -> tuple[Array, Array]:
    """Variances and axes of the scaled rows: ``k`` of them, or as many as have any variance."""
    features = linear_features(parts, scaling, solver)
    values, axes = top_eigenpairs(
        features.scatter(weights), min(k, features.width, features.n_rows)
    )
    keep = is_significant(values)
    keep[0] = True
    return values[keep] / (features.n_rows if weights is None else weights.sum()), axes[:, keep]

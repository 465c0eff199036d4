"""What the ``solver`` argument of the shallow methods decides."""

from collections.abc import Sequence

import numpy as np

from ..params import one_of
from ..typing import Matrix
from .blocks import require_memory, sample_rows, stack_rows
from .features import Features
from .maps import FeatureMap, Scaling

SOLVER = one_of("auto", "exact", "scalable")
KERNEL = one_of("linear", "rbf")

#: The largest row and column counts for which ``solver="auto"`` builds a square matrix. At
#: these sizes that costs about as much as the scalable solver does with its defaults.
MAX_EXACT_ROWS = 1800
MAX_EXACT_WIDTH = 2048

#: Square matrices alive at once in the hungriest method.
_COPIES = 7


def is_exact(solver: str, size: int, limit: int) -> bool:
    """Whether to build ``size`` x ``size`` matrices. Refuses if they cannot fit."""
    exact = solver == "exact" or (solver == "auto" and size <= limit)
    if exact:
        require_memory(size, _COPIES)
    return exact


def linear_features(parts: Sequence[Matrix], scaling: Scaling, solver: str) -> Features:
    """The scaled rows themselves. Both solvers are exact here, and linear in the rows."""
    width = parts[0].shape[1]
    # Iterating gains nothing on narrow data, whatever was asked for.
    direct = width <= 256 or is_exact(solver, width, MAX_EXACT_WIDTH)
    return Features(FeatureMap(scaling), parts, implicit=not direct)


def kernel_features(
    parts: Sequence[Matrix],
    scaling: Scaling,
    gamma: float | None,
    solver: str,
    n_landmarks: int,
    rng: np.random.Generator,
) -> Features:
    """Nystroem features. The exact solver makes every row a landmark."""
    sizes = [part.shape[0] for part in parts]
    if is_exact(solver, sum(sizes), MAX_EXACT_ROWS):
        rows = stack_rows(parts)
    else:
        require_memory(min(n_landmarks, sum(sizes)), _COPIES, "Lower n_landmarks.")
        # Equal shares, smallest part first, so that a small domain is not crowded out.
        chosen: list[Matrix] = []
        for i in np.argsort(sizes):
            left = n_landmarks - sum(rows.shape[0] for rows in chosen)
            chosen.append(parts[i][sample_rows(sizes[i], left // (len(parts) - len(chosen)), rng)])
        rows = stack_rows(chosen)
    return Features(FeatureMap.nystroem(scaling, rows, gamma), parts)

"""Telling the domains apart, which both A-distances and density ratios rest on."""

from typing import Any

import numpy as np

from .logistic import logistic
from .numeric.blocks import sample_rows, stack_rows
from .typing import Array, Matrix


def balanced_domains(
    X: Matrix, X_target: Matrix, limit: int, rng: np.random.Generator
) -> tuple[Matrix, Array]:
    """Equally many rows of each domain, and labels that are 1 for the target's."""
    n = min(X.shape[0], X_target.shape[0], limit)
    rows = stack_rows([part[sample_rows(part.shape[0], n, rng)] for part in (X, X_target)])
    return rows.astype(np.float64), np.repeat([0, 1], n)


def default_domain_classifier(rows: Matrix) -> Any:
    """Logistic regression, with a penalty that grows with the width to keep it calibrated."""
    return logistic(C=min(1.0, 10 / rows.shape[1]))

"""Reading how sure a search's ``cv_results_`` are."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .typing import Array

#: A smaller lead in a target scorer's score is too often luck.
MARGIN = 0.01


def fold_scores(results: Mapping[str, Any], metric: str) -> Array:
    """Of shape (candidates, folds)."""
    if f"mean_test_{metric}" not in results:
        raise ValueError(f"metric={metric!r} is not among the search's scorers.")
    keys = [key for key in results if key.startswith("split") and key.endswith(f"_test_{metric}")]
    return np.column_stack([results[key] for key in keys])


def clear_lead(first: Array, second: Array, margin: float) -> bool:
    """Whether ``first`` is ahead over the folds by the margin, and by two standard errors."""
    gaps = first - second
    if np.isnan(gaps).any():
        return not np.isnan(first).any()
    error = gaps.std(ddof=1) / np.sqrt(len(gaps)) if len(gaps) > 1 else 0.0
    return bool(gaps.mean() > max(margin, 2 * error))


def best_of(scores: Array, candidates: Array) -> int:
    """The position of the candidate with the highest mean. One that failed comes last."""
    return int(candidates[np.nan_to_num(scores[candidates].mean(axis=1), nan=-np.inf).argmax()])

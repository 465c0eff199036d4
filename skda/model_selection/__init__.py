"""Choosing and comparing models, with no target labels or a few."""

from ._cluster import dask_cluster
from ._compare import compare
from ._compare_domains import compare_domains
from ._estimate import estimate_accuracy
from ._refit import keep_default
from ._scorers import make_target_scorer
from ._search import TargetGridSearchCV, TargetRandomizedSearchCV

__all__ = [
    "TargetGridSearchCV",
    "TargetRandomizedSearchCV",
    "compare",
    "compare_domains",
    "dask_cluster",
    "estimate_accuracy",
    "keep_default",
    "make_target_scorer",
]

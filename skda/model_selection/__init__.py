"""Choosing and comparing models without target labels."""

from ._cluster import dask_cluster
from ._compare import compare
from ._estimate import estimate_accuracy
from ._scorers import make_target_scorer

__all__ = ["compare", "dask_cluster", "estimate_accuracy", "make_target_scorer"]

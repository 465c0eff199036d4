"""Choosing and comparing models without target labels."""

from ._cluster import dask_cluster
from ._compare import compare
from ._scorers import make_target_scorer

__all__ = ["compare", "dask_cluster", "make_target_scorer"]

"""Transformers that prepare the columns of two domains."""

from ._aligner import MomentAligner
from ._columns import ArcsinhScaler, QuantileBinner, RootNormalizer
from ._scaler import DomainScaler
from ._table import TableEncoder

__all__ = [
    "ArcsinhScaler",
    "DomainScaler",
    "MomentAligner",
    "QuantileBinner",
    "RootNormalizer",
    "TableEncoder",
]

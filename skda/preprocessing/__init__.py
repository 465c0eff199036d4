"""Transformers that prepare the columns of two domains."""

from ._aligner import MomentAligner
from ._columns import ArcsinhScaler, QuantileBinner, RootNormalizer
from ._combat import ComBat
from ._instruments import PiecewiseDirectStandardization
from ._scaler import DomainScaler
from ._table import TableEncoder

__all__ = [
    "ArcsinhScaler",
    "ComBat",
    "DomainScaler",
    "MomentAligner",
    "PiecewiseDirectStandardization",
    "QuantileBinner",
    "RootNormalizer",
    "TableEncoder",
]

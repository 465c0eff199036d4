"""Preprocessing that knows about domains."""

from ._scaler import DomainScaler

__all__ = ["DomainScaler"]

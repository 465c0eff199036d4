"""The mathematics of each deep method, and the base class for a method of your own."""

from ._base import Batch, Objective, Outputs, Problem

__all__ = ["Batch", "Objective", "Outputs", "Problem"]

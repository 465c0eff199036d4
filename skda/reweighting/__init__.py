"""Correcting for a shift by weighting rows or classes."""

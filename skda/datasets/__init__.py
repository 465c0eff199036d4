"""Benchmark data, generators of shifts, and a loader for your own feature files."""

from ._digits import fetch_mnist, fetch_usps
from ._files import load_features
from ._office_caltech import fetch_office_caltech
from ._reviews import fetch_amazon_reviews
from ._synthetic import load_shifted_digits, make_shift

__all__ = [
    "fetch_amazon_reviews",
    "fetch_mnist",
    "fetch_office_caltech",
    "fetch_usps",
    "load_features",
    "load_shifted_digits",
    "make_shift",
]

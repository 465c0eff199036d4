"""The logistic regression behind every baseline, default and domain classifier."""

from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import Normalizer

from .scaling import Standardize


def logistic(C: float = 1.0, *, standardize: bool = True, unit: bool = False) -> Pipeline:
    """On standardised columns, unless they are so already; with ``unit``, on rows of length 1."""
    steps = [Standardize()] * standardize + [Normalizer()] * unit
    return make_pipeline(*steps, LogisticRegression(C=C, max_iter=1000))

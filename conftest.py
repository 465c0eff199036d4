"""Settings for the tests and for the examples in docstrings."""

import gc
import os

import pytest
import scipy.linalg  # noqa: F401  Loads the second BLAS, so that the limit below reaches it.
import torch
from threadpoolctl import threadpool_limits

from skda.ensemble import _recipes

os.environ["MPLBACKEND"] = "agg"

if "PYTEST_XDIST_WORKER" in os.environ:
    torch.set_num_threads(1)
    threadpool_limits(1)


def pytest_collection_finish():
    """Spare the garbage collector from scanning the libraries and the tests again and again."""
    gc.freeze()


@pytest.fixture
def few_trees(monkeypatch):
    """The ensemble's members with a tenth of their trees, for speed."""
    for name in "N_TREES", "BOOSTING_ROUNDS":
        monkeypatch.setattr(_recipes, name, getattr(_recipes, name) // 10)
    monkeypatch.setattr("skda.model_selection._candidates._N_TREES", 5)


@pytest.fixture(autouse=True)
def _quick_doctests(request):
    if isinstance(request.node, pytest.DoctestItem):
        request.getfixturevalue("few_trees")

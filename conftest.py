"""Settings for the tests and for the examples in docstrings."""

import os

import scipy.linalg  # noqa: F401  Loads the second BLAS, so that the limit below reaches it.
import torch
from threadpoolctl import threadpool_limits

os.environ["MPLBACKEND"] = "agg"

if "PYTEST_XDIST_WORKER" in os.environ:
    torch.set_num_threads(1)
    threadpool_limits(1)

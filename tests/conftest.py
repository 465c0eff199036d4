import os
from pathlib import Path

import pytest
import torch
from hypothesis import settings
from threadpoolctl import threadpool_limits

settings.register_profile("quick", max_examples=25, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")

if "PYTEST_XDIST_WORKER" in os.environ:
    torch.set_num_threads(1)
    threadpool_limits(1)


@pytest.fixture(scope="session")
def real_data():
    """The filled download cache. Tests never download from the internet."""
    home = os.environ.get("SKDA_DATA")
    if not home or not Path(home, "office_caltech").is_dir():
        pytest.skip("SKDA_DATA does not point at a filled download cache")
    return Path(home)

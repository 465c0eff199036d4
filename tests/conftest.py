import os
from pathlib import Path

import pytest
from hypothesis import settings

from skda.ensemble import _defaults

settings.register_profile("quick", max_examples=25, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def real_data():
    """The filled download cache. Tests never download from the internet."""
    home = os.environ.get("SKDA_DATA")
    if not home or not Path(home, "office_caltech").is_dir():
        pytest.skip("SKDA_DATA does not point at a filled download cache")
    return Path(home)


@pytest.fixture
def few_trees(monkeypatch):
    """The ensemble's learners with a tenth of their trees, as ``TINY`` shortens the networks."""
    for name in "N_TREES", "BOOSTING_ROUNDS", "DEEP_BOOSTING_ROUNDS", "REGRESSION_ROUNDS":
        monkeypatch.setattr(_defaults, name, getattr(_defaults, name) // 10)

import os
from pathlib import Path

import pytest
from hypothesis import settings

from skda.deep._training._replay import RECORDERS
from tests.graphs import Imitation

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
def graphs(monkeypatch):
    """Give the CPU an imitation of CUDA's graphs."""
    monkeypatch.setitem(RECORDERS, "cpu", imitation := Imitation())
    return imitation

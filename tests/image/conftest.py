import pytest

from tests.pictures import save_pictures, save_tiny_model


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    return save_tiny_model(tmp_path_factory.mktemp("model"))


@pytest.fixture
def folders(tmp_path):
    return save_pictures(tmp_path / "source", tmp_path / "target")

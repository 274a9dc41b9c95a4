import pytest

from support.doctor import Environment
from support.wine import wine  # noqa: F401


@pytest.fixture
def environment(tmp_path):
    return Environment(tmp_path / "Comfy UI")

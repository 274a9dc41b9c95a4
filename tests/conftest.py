import os
import sys
from pathlib import Path

import pytest

TESTS = Path(__file__).resolve().parent
# On the path, the pack's root would hide ComfyUI's `nodes` and shadow the installed `accelguard`.
sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != TESTS.parent]
sys.path.insert(0, str(TESTS))

if not os.environ.get("ACCELGUARD_TEST_GPU"):
    # Must be set before Triton is first imported. Tests that compile Triton kernels use a child process.
    os.environ["TRITON_INTERPRET"] = "1"


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """A state folder of the test's own, so that no test reads or changes the user's."""
    folder = tmp_path / "home"
    monkeypatch.setenv("ACCELGUARD_HOME", str(folder))
    return folder

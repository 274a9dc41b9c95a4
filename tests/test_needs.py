"""A run says what it left untested, and lets no test of the host skip unnoticed."""

import subprocess
import sys

import pytest

from support.comfy import SUPPORT

TESTS = """
import pytest
from support.comfy import find_comfy

@pytest.mark.host
def test_in_comfyui():
    find_comfy()
    pytest.skip("not today")
"""


@pytest.mark.skipif(sys.platform == "win32", reason="there a test of the host may skip")
@pytest.mark.parametrize(
    ("present", "status", "said"),
    [(False, 0, "Without ComfyUI (1 tests): that jobs finish right"), (True, 1, "1 failed")],
)
def test_a_missing_comfyui_is_told_last_and_a_present_one_must_be_used(
    tmp_path, monkeypatch, present, status, said
):
    (tmp_path / "test_it.py").write_text(TESTS)
    (tmp_path / "main.py").touch()
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PYTHONPATH", str(SUPPORT.parent))
    monkeypatch.setenv("COMFYUI_DIR", str(tmp_path) * present)
    if not present and (SUPPORT.parents[3] / "comfy").is_dir():
        pytest.skip("the pack sits in a ComfyUI")
    command = [sys.executable, "-m", "pytest", "-p", "support.needs", "test_it.py"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == status and said in done.stdout.splitlines()[-1]

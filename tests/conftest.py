import importlib
import os
import re
import runpy
import sys
from pathlib import Path

import pytest

TESTS = Path(__file__).resolve().parent
sys.path.insert(0, str(TESTS))
# This checkout, installed or not. It also takes the root off the path, where it would hide ComfyUI's `nodes`.
runpy.run_path(str(TESTS.parent / "__main__.py"))["load_pack"]()

if os.environ.get("PYTEST_XDIST_WORKER"):
    # Workers that each use every core spend their time spinning on one another.
    os.environ.setdefault("OMP_NUM_THREADS", "1")

if not os.environ.get("ACCELGUARD_TEST_GPU"):
    # Must be set before Triton is first imported. Tests that compile Triton kernels use a child process.
    os.environ["TRITON_INTERPRET"] = "1"


pytest.register_assert_rewrite("support.needs")


def pytest_configure(config):
    config.pluginmanager.import_plugin("support.needs")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Keep tests that share a server or compiled code in one worker, and start the long ones first."""
    lines = (TESTS / "exhaustive.txt").read_text().splitlines()
    exhaustive = re.compile("|".join(line for line in lines if line and not line.startswith("#")))
    for item in items:
        if exhaustive.search(item.nodeid):
            item.add_marker(pytest.mark.exhaustive)
        frontend = item.callspec.params.get("frontend") if hasattr(item, "callspec") else None
        item.add_marker(pytest.mark.xdist_group(frontend or f"{item.path.parent.name}/{item.path.stem}"))
    items.sort(key=lambda item: [not item.get_closest_marker(mark) for mark in ("host", "slow")])


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """A state folder of the test's own, so that no test reads or changes the user's."""
    folder = tmp_path / "home"
    monkeypatch.setenv("ACCELGUARD_HOME", str(folder))
    yield folder
    importlib.import_module("accelguard.runtime.background").drop_all()

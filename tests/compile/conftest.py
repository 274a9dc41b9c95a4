import shutil

import pytest
import torch

from accelguard import shield
from accelguard.compile.guard import CompileGuard
from accelguard.compile.tracing import TracedBlocks
from support.comfy import shared_folder


@pytest.fixture
def raised():
    shield.enable()
    yield
    shield.finish()
    shield.disable()


@pytest.fixture
def inductor(home, monkeypatch):
    """Real Inductor. Its cache, and the toolchain's trial, are shared by the whole run."""
    checked = shared_folder("checked-toolchain")
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(shared_folder("inductor")))
    monkeypatch.setenv("ACCELGUARD_HOME", str(checked))
    assert CompileGuard(on_failure="stop").begin(torch.device("cpu"))
    shutil.copytree(checked, home)
    monkeypatch.setenv("ACCELGUARD_HOME", str(home))
    monkeypatch.setattr(CompileGuard, "traced_blocks", TracedBlocks())
    with torch.inference_mode():
        yield
    torch.compiler.reset()

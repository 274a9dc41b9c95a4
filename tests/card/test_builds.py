"""Whether Sage 1 builds for a card, by the real Triton and ptxas, and what the user is told."""

import json
import os
import subprocess
import sys

import pytest

from accelguard.attention.backends.sage1 import Sage1
from accelguard.attention.call import Device
from accelguard.diagnostics.explain import explain
from support.comfy import SUPPORT, sage_release

pytestmark = pytest.mark.slow

# The most shared memory that one block may take, in KB, from the CUDA programming guide.
SHARED_MEMORY = {80: 163, 86: 99, 89: 99, 90: 227, 100: 227, 120: 99}


def build(capability, cache):
    env = {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(cache), "PYTHONPATH": str(sage_release("1.0.6"))}
    command = [sys.executable, SUPPORT / "sage_builds.py", str(capability)]
    return subprocess.run(command, env=os.environ | env, capture_output=True, text=True)


@pytest.mark.parametrize("capability", SHARED_MEMORY)
def test_the_kernels_build_and_fit_on_each_card_that_is_admitted(tmp_path, capability):
    assert Sage1().runs_on(Device("cuda", capability))
    done = build(capability, tmp_path)
    assert done.returncode == 0, done.stderr[-3000:]
    built = json.loads(done.stdout)
    assert len(built) == 3 and all(kernel["code"] > 0 for kernel in built)
    assert 0 < max(kernel["shared memory"] for kernel in built) <= SHARED_MEMORY[capability] * 1024


def test_on_sm_75_the_build_fails_and_the_cause_is_named(tmp_path):
    done = build(75, tmp_path)
    assert done.returncode != 0
    assert [found.id for found in explain(done.stderr).findings][:1] == ["gpu-too-old"]

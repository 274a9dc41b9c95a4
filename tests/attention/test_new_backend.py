"""A back end is one file and one line: a copy of the pack gets just those, and each job is a new process."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from support.comfy import PACK

pytestmark = pytest.mark.slow

LINE = '    "plain.Plain",\n'
FILE = """
import os

from .base import Kernel


class Plain(Kernel):
    name, title, module, library = "plain", "Plain attention", "torch", "PyTorch"

    def runs_on(self, device):
        return True

    def load(self, scale, causal, device):
        with open(os.environ["USERS"], "a") as file:
            print(os.getpid(), file=file)

        def attend(x):
            if os.environ["HABIT"] == "crashes":
                os.abort()
            keys = 64 if os.environ["HABIT"] == "drops keys" and x.k.shape[2] == 512 else None
            q, k, v = x.q.float(), x.k[:, :, :keys].float(), x.v[:, :, :keys].float()
            return ((q @ k.mT * scale).softmax(-1) @ v).to(x.q.dtype)

        return attend
"""
JOB = """
import json, os, torch
from accelguard.attention import AttentionGuard

guard, errors = AttentionGuard("plain"), []
for tokens in (128, 512):
    q, k, v = torch.randn(3, 1, 2, tokens, 40)
    wanted = torch.nn.functional.scaled_dot_product_attention(q, k, v)
    errors.append(float((guard(q, k, v) - wanted).norm() / wanted.norm()))
status = guard.status()
found = {one.id: bool(one.remembered) for one in status.findings}
print(json.dumps({"pid": os.getpid(), "error": max(errors), "said": status.summary, "found": found}))
"""


@pytest.fixture
def job(tmp_path):
    left_out = shutil.ignore_patterns(".*", "tests", "node_modules", "docs", "example_workflows")
    folder = shutil.copytree(PACK, tmp_path / "accelguard", ignore=left_out) / "attention/backends"
    (folder / "plain.py").write_text(FILE)
    registry = folder / "__init__.py"
    registry.write_text(registry.read_text().replace("BACKENDS = [\n", f"BACKENDS = [\n{LINE}"))

    def run(habit):
        (users := tmp_path / "users").write_text("")
        env = os.environ | {"HABIT": habit, "USERS": str(users)}
        done = subprocess.run([sys.executable, "-c", JOB], cwd=tmp_path, env=env, capture_output=True)
        assert done.returncode == 0, done.stderr.decode()
        seen = json.loads(done.stdout)
        assert seen["error"] < 0.02
        return seen | {"tried": bool(set(users.read_text().split()) - {str(seen["pid"])})}

    return run


def test_it_is_tried_once_repaired_verified_and_replaced_where_it_is_wrong(job):
    healthy, wrong = job("healthy"), job("drops keys")
    assert (healthy["tried"], healthy["found"]) == (True, {})
    assert healthy["said"].startswith("Plain attention on 2 of 2 calls")
    assert "padded the head size" in healthy["said"]
    assert (wrong["tried"], wrong["found"]) == (False, {"attention-wrong-result": False})
    assert wrong["said"].startswith("Plain attention on 1 of 2 calls")


def test_a_crash_ends_only_its_trial_and_is_remembered(job):
    first, second = job("crashes"), job("crashes")
    assert (first["tried"], second["tried"]) == (True, False)
    assert len(first["found"]) == 1 and second["found"] == dict.fromkeys(first["found"], True)
    assert "Plain attention on" not in second["said"] and "Remembered" in second["said"]

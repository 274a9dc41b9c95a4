"""Broken compilers, caches and ptxas. Each start is a new process, as it is for a user."""

import json
import os
import subprocess
import sys
import textwrap

import psutil
import pytest
import torch

from accelguard.compile import cache, guarded_compile
from accelguard.compile.guard import CompileGuard
from accelguard.runtime import child
from support.comfy import SUPPORT
from support.compiling import Stack, agrees, faults, tool

pytestmark = pytest.mark.slow
posix_only = pytest.mark.skipif(os.name == "nt", reason="the broken tools are shell scripts")

START = """
import json, os, torch
from accelguard.compile import guarded_compile
from support.compiling import *
{setup}
guarded = guarded_compile(Stack())
with torch.inference_mode(), {fault}:
    assert agrees(guarded) and agrees(guarded)
print(json.dumps(guarded.status().to_json()))
"""


def start(setup="", fault="torch.no_grad()", **env):
    script = START.format(setup=textwrap.dedent(setup), fault=fault)
    env = {**os.environ, "PYTHONPATH": str(SUPPORT.parent), **env}
    done = subprocess.run(
        [sys.executable, "-c", script], env=env, capture_output=True, text=True, cwd=SUPPORT
    )
    assert done.returncode == 0, done.stderr
    status = json.loads(done.stdout.splitlines()[-1])
    return status, [found["id"] for found in status["findings"]]


def test_no_cxx_compiler_is_seen_with_no_child_process(home):
    status, found = start(CXX="/nowhere/g++")
    assert (found, status["state"]) == (["cxx-compiler-missing"], "off")
    assert not (home / "verdicts").exists()


@posix_only
def test_the_compilers_own_message_is_kept_and_a_mended_one_is_tried_again(inductor, tmp_path, monkeypatch):
    body = 'echo "x.cpp:1:10: fatal error: Python.h: No such file or directory" >&2; exit 1'
    monkeypatch.setenv("CXX", tool(tmp_path / "g++", "g++ (GCC) 12.2.0", body))
    trials, call = [], child.Child.call
    monkeypatch.setattr(child.Child, "call", lambda *args, **more: trials.append(args) or call(*args, **more))
    for _ in range(2):
        guarded = guarded_compile(Stack())
        assert agrees(guarded)
        assert faults(guarded) == ["python-headers-missing"]
        evidence = guarded.status().findings[0].evidence
        assert "Python.h" in evidence and " -I" not in evidence  # the message, and not the command line
    assert len(trials) == 1
    monkeypatch.delenv("CXX")
    guarded = guarded_compile(Stack())
    assert agrees(guarded)
    assert (faults(guarded), guarded.status().state) == ([], "working")


@posix_only
def test_a_check_that_crashes(inductor, tmp_path, monkeypatch):
    monkeypatch.setenv("CXX", tool(tmp_path / "g++", "g++ (GCC) 12.2.0", "kill -SEGV $PPID"))
    guarded = guarded_compile(Stack())
    assert agrees(guarded)
    assert faults(guarded) == ["native-crash"]


@posix_only
def test_a_compiler_that_hangs_is_ended(inductor, tmp_path, monkeypatch):
    pid = tmp_path / "pid"
    monkeypatch.setenv("CXX", tool(tmp_path / "g++", "g++ (GCC) 12.2.0", f"echo $$ > {pid}; exec sleep 600"))
    monkeypatch.setenv("ACCELGUARD_PROBE_TIMEOUT", "20")
    guarded = guarded_compile(Stack())
    assert agrees(guarded)
    assert faults(guarded) == ["probe-hung"]
    number = int(pid.read_text())
    assert not psutil.pid_exists(number) or psutil.Process(number).status() == psutil.STATUS_ZOMBIE


def test_dynamo_cannot_be_imported(inductor):
    status, found = start("import sys; sys.modules['torch._dynamo'] = None")
    assert (len(found), status["state"]) == (1, "off")
    assert "torch._dynamo" in status["findings"][0]["evidence"]


PTXAS = "on_operator(torch.ops.aten.sin.default, lambda node: assemble())"
ASSEMBLE = "from accelguard.compile.triton_trials import assemble"


@posix_only
def test_a_failing_ptxas_is_replaced_by_another_on_the_machine(inductor, tmp_path):
    broken = tool(tmp_path / "ptxas", "Cuda compilation tools, release 12.8, V12.8.93", "exit 255")
    setup = f"os.environ['TRITON_PTXAS_PATH'] = {broken!r}\n{ASSEMBLE}"
    status, found = start(setup, PTXAS, TRITON_INTERPRET="0")
    assert (found, status["state"]) == (["compile-repaired"], "working")
    assert "[ptxas-failed]" in status["summary"]


@posix_only
def test_a_ptxas_that_always_fails_ends_in_eager(inductor, tmp_path):
    broken = tool(tmp_path / "ptxas", "Cuda compilation tools, release 12.8, V12.8.93", "exit 255")
    setup = f"""
        {ASSEMBLE} as real
        def assemble():
            os.environ["TRITON_PTXAS_PATH"] = {broken!r}
            real()
    """
    status, found = start(setup, PTXAS, TRITON_INTERPRET="0")
    assert (found[0], status["state"]) == ("ptxas-failed", "off")


def test_an_unusable_folder_then_a_state_folder_with_a_space_and_empty_libraries(tmp_path):
    home = tmp_path / "Ann O'Neil"
    (tmp_path / "file").write_text("")
    unusable = {"TORCHINDUCTOR_CACHE_DIR": str(tmp_path / "file/cache"), "ACCELGUARD_HOME": str(home)}
    status, found = start(**unusable)
    assert (found, status["state"]) == (["compile-repaired"], "working")
    assert "[cache-not-writable]" in status["summary"]

    libraries = [path for path in (home / "compiled").rglob("*.so") if b"PyInit" in path.read_bytes()]
    assert libraries
    folders = set((home / "compiled").iterdir())
    for library in libraries:
        library.write_bytes(b"")
    status, found = start(**unusable)
    assert (set(found), status["state"]) == ({"compile-repaired"}, "working")
    assert "[compile-cache-corrupt]" not in status["summary"]  # They are built again where they were.
    assert set((home / "compiled").iterdir()) == folders


def test_a_folder_whose_path_is_too_long_is_replaced(tmp_path, monkeypatch, home):
    monkeypatch.setenv(cache.VARIABLE, str(tmp_path.joinpath(*["x" * 200] * 5)))
    guard = CompileGuard()
    assert guard.begin(torch.device("cpu"))
    (found,) = guard.findings
    assert "[path-too-long]" in found.evidence and str(home) in found.evidence


@pytest.mark.parametrize(("allocator", "graphs"), [("native", True), ("cudaMallocAsync", False)])
def test_cuda_graphs_are_off_under_comfyuis_usual_allocator(monkeypatch, allocator, graphs):
    monkeypatch.setattr(torch.cuda, "get_allocator_backend", lambda: allocator)  # a stand-in for a GPU
    guard = CompileGuard(mode="reduce-overhead")
    assert (
        guard.without_clashes({"triton.cudagraphs": True}, torch.device("cuda"))["triton.cudagraphs"]
        is graphs
    )
    assert [found.id for found in guard.findings] == ([] if graphs else ["compile-repaired"])

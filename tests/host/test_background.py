"""Compiling beside the job, in a real ComfyUI, with a real g++ that can be made to hang."""

import contextlib
import os
import shutil
import signal
import threading
import time

import psutil
import pytest
import torch

from support.comfy import Comfy
from support.compiling import tool
from support.graphs import distance, node, sampling

pytestmark = [pytest.mark.host, pytest.mark.skipif(os.name == "nt", reason="the compiler is a shell script")]

SMALL = {"width": 128, "height": 128, "steps": 4}
# It notes who asks for a build. While `hang` exists, it does that in a process of its own.
COMPILER = """
cd "$(dirname "$0")"
echo $PPID >> callers
if [ -e hang ]; then sleep 900 & echo $! >> hanging; wait; fi
if [ -e fail ]; then exit 1; fi
cd - > /dev/null; exec g++ "$@"
"""


@pytest.fixture(scope="module")
def comfy(tmp_path_factory):
    if not shutil.which("g++"):
        pytest.skip("no g++")
    folder = tmp_path_factory.mktemp("background")
    env = {"CXX": tool(folder / "g++", "g++ (GCC) 12.2.0", COMPILER)}
    with Comfy(folder / "base", env=env) as server:
        server.tools = folder
        yield server


@pytest.fixture
def hang(comfy):
    """A function that waits until the compiler hangs, and gives the server's descendants."""

    def hanging():
        until((comfy.tools / "hanging").exists)
        return psutil.Process(comfy.process.pid).children(recursive=True)

    compiled(comfy)  # so that the trial has passed, and it is a real block on which it hangs
    (comfy.tools / "hang").touch()
    yield hanging
    for name in ("hang", "hanging"):
        (comfy.tools / name).unlink(missing_ok=True)


def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def gone(processes):
    def lives(process):
        with contextlib.suppress(psutil.NoSuchProcess):
            return process.status() != psutil.STATUS_ZOMBIE

    assert len(processes) >= 3  # the child, the compiler, and the compiler's own child
    until(lambda: not any(map(lives, processes)), 10)
    return True


def graph(model="wan_old", before=None, **inputs):
    return sampling(model, (before or {}) | {"compile": node("AccelGuardCompile", **inputs)}, **SMALL)


def plain(comfy, model="wan_old"):
    return comfy.finish(sampling(model, **SMALL)).latent


def compiled(comfy):
    job = comfy.finish(graph(wait=True))
    assert job.text("compile").startswith("Compiled 2 of 2 blocks")
    assert 0 < distance(job.latent, plain(comfy)) < 1e-4
    return job


def ids(job):
    """On a busy machine, so small a block can be timed as slower."""
    return [found["id"] for found in job.guard("compile")["findings"] if found["id"] != "compile-slower"]


def callers(comfy):
    return list(map(int, (comfy.tools / "callers").read_text().split()))


def test_a_job_starts_uncompiled_and_ends_compiled(comfy):
    def go_on_when_built(node_id, text):
        if "in the background" in text and not go.exists():
            comfy.wait_for_background()
            go.touch()

    go = comfy.tools / "go"
    job = comfy.finish(
        graph(before={"hold": node("TestHold", call=2, file=str(go))}), on_text=go_on_when_built
    )
    made = job.guard("compile")["figures"]
    assert (made["from_step"], made["compiled_blocks"], made["pending_blocks"]) == (2, 2, 0)
    assert "took over at step 2" in job.text("compile") and "trial_seconds" not in made
    assert 0 < distance(job.latent, plain(comfy)) < 1e-4
    assert callers(comfy) and comfy.process.pid not in callers(comfy)
    assert torch.equal(compiled(comfy).latent, compiled(comfy).latent)
    until(lambda: not psutil.Process(comfy.process.pid).children(), 30)


def test_a_cancel_ends_the_wait_and_the_compiler(comfy, hang):
    def cancel():
        seen.extend([hang(), time.monotonic()])
        comfy.post("/interrupt")

    seen = []
    threading.Thread(target=cancel).start()
    job = comfy.run(graph("wan", wait=True))
    assert job.outcome == "interrupted" and time.monotonic() - seen[1] < 2
    assert gone(seen[0]) and ids(job) == []


def test_a_child_of_low_priority_that_is_killed_costs_the_job_nothing(comfy, hang):
    # A child that a job has waited for keeps its priority, and would take this build too.
    until(lambda: not psutil.Process(comfy.process.pid).children(), 30)
    job, processes = comfy.finish(graph("wan")), hang()  # The job has ended, and the compiler has not.
    assert torch.equal(job.latent, plain(comfy, "wan")) and ids(job) == []
    assert job.guard("compile")["figures"]["pending_blocks"] == 8
    assert all(process.nice() > 0 for process in processes)
    processes[0].kill()  # as the system does when RAM runs out
    assert gone(processes)
    comfy.wait_for_background()
    (comfy.tools / "hanging").unlink()

    again = comfy.finish(graph("wan"))
    assert torch.equal(again.latent, job.latent) and "in the background" in again.text("compile")
    hang()[0].send_signal(signal.SIGSEGV)
    comfy.wait_for_background()
    crashed = comfy.finish(graph("wan"))
    assert torch.equal(crashed.latent, job.latent) and ids(crashed) == ["native-crash"]


def test_a_build_that_fails_after_its_job_is_told(comfy, hang):
    def status():
        return [one for one in comfy.get("/accelguard/state")["nodes"] if one["node"] == "compile"][-1]

    comfy.finish(graph("flux"))
    processes = hang()
    assert status()["figures"]["pending_blocks"] and not status()["findings"]
    (comfy.tools / "fail").touch()
    (comfy.tools / "hang").unlink()
    for process in processes:
        if process.name() == "sleep":
            process.kill()
    comfy.wait_for_background()
    (comfy.tools / "fail").unlink()
    assert "has failed since" in status()["summary"] and status()["findings"]
    comfy.post("/accelguard/forget")


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_an_exit_in_the_middle_leaves_no_process_and_a_restart_needs_none(comfy, hang, ending):
    comfy.finish(graph("flux"))
    processes = hang()
    comfy.process.send_signal(ending)
    comfy.process.wait(30)
    assert gone(processes)

    builds = callers(comfy)
    job = comfy.start().finish(graph())
    assert job.guard("compile")["figures"]["from_step"] == 1 and ids(job) == []
    assert callers(comfy) == builds and not psutil.Process(comfy.process.pid).children()


def test_a_library_cut_short_is_built_again(comfy):
    before = compiled(comfy)
    comfy.stop()
    for library in comfy.home.rglob("*.so"):
        os.truncate(library, library.stat().st_size // 2)
    builds = len(callers(comfy))
    assert torch.equal(compiled(comfy.start()).latent, before.latent)
    assert len(callers(comfy)) > builds


def test_a_compiler_that_hangs_is_ended_and_is_not_waited_for_again(comfy, hang):
    comfy.env["ACCELGUARD_PROBE_TIMEOUT"] = "40"
    job, processes = comfy.restart().finish(graph(sizes="fixed")), hang()
    assert torch.equal(job.latent, plain(comfy))
    comfy.wait_for_background()
    assert gone(processes)
    again = comfy.finish(graph(sizes="fixed", wait=True))
    assert torch.equal(again.latent, job.latent) and ids(again) == ["probe-hung"]
    assert not psutil.Process(comfy.process.pid).children()

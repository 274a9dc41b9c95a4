"""Probes in child processes that really crash and hang."""

import contextlib
import sys
import time

import psutil
import pytest

from accelguard.runtime import background, child
from accelguard.runtime.guard import Guard
from accelguard.runtime.host import Host
from accelguard.runtime.path import FastPath, TrialPlan
from accelguard.store.verdicts import Subject

KERNEL = Subject("test/kernel", "here", "The kernel")
TRIALS = "tests.runtime.trials"
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")


def probe(trial, host=None, timeout=60, **arguments):
    plan = TrialPlan(f"{TRIALS}:{trial}", arguments, timeout)
    return Guard(host=host).admit(FastPath(KERNEL, "attention-kernel-failed"), plan)


def remembered():
    return Guard().recall(KERNEL)


def survivors(pids):
    def running():
        for pid in map(int, pids.read_text().split()):
            with contextlib.suppress(psutil.NoSuchProcess):
                if psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
                    yield pid

    deadline = time.monotonic() + 10
    while list(running()) and time.monotonic() < deadline:
        time.sleep(0.05)
    return list(running())


def test_a_probe_runs_once(tmp_path):
    log = tmp_path / "log"
    assert [probe("echo", value={"é": 1}, log=str(log)).facts for _ in range(2)] == [{"é": 1}] * 2
    assert log.read_text() == "ran\n"


@pytest.mark.parametrize(
    ("message", "fault"),
    [("no luck", "attention-kernel-failed"), ("miopenStatusUnknownError", "miopen-failure")],
)
def test_an_error_is_named_and_remembered(message, fault):
    verdict = probe("fail", message=message)
    assert verdict.fault == fault and message in verdict.evidence
    assert remembered() == verdict


@posix
def test_a_crash_is_decoded_and_placed():
    verdict = probe("crash")
    assert verdict.fault == "native-crash"
    assert "SIGSEGV" in verdict.evidence and "the second part" in verdict.evidence
    assert remembered() == verdict


@posix
@pytest.mark.parametrize(
    ("trial", "arguments"), [("exhaust", {}), *(("signalled", {"number": n}) for n in (9, 15))]
)
def test_a_shortage_of_memory_or_a_kill_is_not_remembered(trial, arguments):
    assert probe(trial, **arguments).fault
    assert remembered() is None


def test_a_python_that_cannot_start_is_an_outcome(tmp_path):
    outcome = background.run(f"{TRIALS}:echo", {"value": 1}, timeout=60, python=str(tmp_path / "missing"))
    assert outcome.status == "not-started"


def test_a_child_that_hangs_leaves_no_process_behind(tmp_path):
    assert probe("hang", timeout=3, pids=str(tmp_path / "pids")).fault == "probe-hung"
    assert survivors(tmp_path / "pids") == []


def test_time_that_the_job_takes_from_a_low_child_is_not_held_against_it(tmp_path, monkeypatch):
    def work():
        sum(range(10**6))

    monkeypatch.setattr("os.cpu_count", lambda: 1)
    with contextlib.closing(child.Child(child.Setting.now(None), low=True)) as low:
        started, worked = time.monotonic(), time.process_time()
        outcome = low.call(
            f"{TRIALS}:hang", {"pids": str(tmp_path / "pids")}, 0.5, lambda: [work() for _ in range(4)]
        )
        spent, worked = time.monotonic() - started, time.process_time() - worked
    assert outcome.status == "hung" and worked > 0.2 and spent - worked > 0.45


def test_a_child_that_crashes_leaves_no_process_behind(tmp_path):
    assert probe("hang", pids=str(tmp_path / "pids"), then_crash=True).fault == "native-crash"
    assert survivors(tmp_path / "pids") == []


def test_a_cancel_ends_the_child_and_is_not_remembered(tmp_path):
    pids = tmp_path / "pids"

    def cancel():
        if pids.exists():
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        probe("hang", Host(check_cancel=cancel), pids=str(pids))
    assert survivors(pids) == []
    assert remembered() is None


def test_a_child_does_not_outlive_its_parent(start, tmp_path):
    pids = tmp_path / "pids"
    parent = start(f"background.run('{TRIALS}:hang', {{'pids': sys.argv[1]}}, timeout=90)", pids)
    while not pids.exists():
        assert parent.poll() is None
        time.sleep(0.05)
    parent.kill()
    assert survivors(pids) == []


def test_what_a_child_prints_or_reads_cannot_spoil_a_large_exchange(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("print('a word from the start', end='')")
    value = "\u00e9\n" * 10**6
    outcome = background.run(
        f"{TRIALS}:noisy", {"value": value}, timeout=60, env={"PYTHONPATH": str(tmp_path)}
    )
    assert (outcome.status, outcome.value == value) == ("ok", True)


def test_a_child_needs_no_folder_to_write_in(monkeypatch, tmp_path):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "missing"))
    assert probe("echo", value=7).facts == 7

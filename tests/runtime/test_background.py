"""The scheduler, with real children. Only the answer to whether memory is short is a stand-in."""

import sys
import time
import uuid

import psutil
import pytest

from accelguard.runtime import background, memory
from accelguard.runtime.path import TrialPlan
from accelguard.store.verdicts import Verdict


def task(trial="identity", arguments=None, judge=lambda outcome: Verdict(), **plan):
    plan = {"lane": "test", "shares": uuid.uuid4().hex} | plan
    return background.Task(
        uuid.uuid4().hex, TrialPlan(f"tests.runtime.trials:{trial}", arguments or {}, 60, **plan), judge
    )


def waited(one):
    """As a job waits, but not for ever."""
    deadline = time.monotonic() + 15

    def waiting():
        assert time.monotonic() < deadline, "the job hangs"

    one.wait(waiting)
    return one.outcome


@pytest.fixture
def full(monkeypatch):
    devices = {"full card"}
    monkeypatch.setattr(memory, "is_short", devices.__contains__)
    return devices


def test_a_job_does_not_hang_behind_a_task_that_is_short_of_memory(full):
    parked = background.start(task(room_on="full card", awaited=False))
    assert waited(background.start(task())).status == "ok"
    assert "too little memory" in waited(background.start(task(room_on="full card"))).error
    assert parked.state == "short of memory"
    full.clear()
    assert parked.done.wait(15) and parked.outcome.status == "ok"


@pytest.mark.skipif(sys.platform == "win32", reason="tests/runtime/test_windows.py has it")
def test_tasks_share_a_child_only_at_one_priority(full):
    answers = []
    for awaited in (False, False, True, True, False):
        one = background.start(task(shares="priorities", awaited=awaited))
        assert one.done.wait(30)
        answers.append(one.outcome.value)
    pids, low = zip(*answers, strict=True)
    assert low == (True, True, False, False, True)
    assert pids[0] == pids[1] != pids[2] == pids[3] != pids[4]


def test_an_idle_child_gives_its_memory_to_a_task_that_lacks_it(full):
    pid, _ = waited(background.start(task())).value
    parked = background.start(task(room_on="full card", awaited=False))
    while parked.state == "queued":
        time.sleep(0.01)
    assert not psutil.pid_exists(pid)


def test_an_awaited_task_goes_first_and_dropping_ends_a_child_at_once(full, tmp_path):
    pids, order = tmp_path / "pids", []
    running = background.start(task("hang", {"pids": str(pids)}, awaited=False))
    while not pids.exists():
        time.sleep(0.01)
    later = [
        background.start(task(judge=lambda _, on=on: order.append(on) or Verdict(), awaited=on))
        for on in (False, True)
    ]
    running.drop()
    assert not running.was_held and not psutil.pid_exists(int(pids.read_text().split()[0]))
    assert all(one.done.wait(30) for one in later) and order == [True, False]


def test_a_judge_that_raises_stops_no_later_task(full):
    assert "division by zero" in waited(background.start(task(judge=lambda outcome: 1 / 0))).error
    assert waited(background.start(task())).status == "ok"


def test_two_schedulers_share_nothing(full):
    one, other = background.Scheduler(), background.Scheduler()
    parked = one.start(task(room_on="full card", awaited=False))
    assert (one.unfinished(), other.unfinished(), background.unfinished()) == ([parked], [], [])
    other.drop_all()
    assert not parked.done.is_set()
    one.drop_all()
    assert parked.done.is_set() and one.unfinished() == []

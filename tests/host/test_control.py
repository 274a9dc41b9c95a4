"""Which switches a job runs with, and the one that turns all off."""

import psutil
import pytest

from support.compiling import tool
from support.graphs import node
from support.packs import switched
from support.recovery import Work, finished, fragile

pytestmark = pytest.mark.host


@pytest.fixture(scope="module")
def comfy(tmp_path_factory):
    folder = tmp_path_factory.mktemp("control")
    hanging = tool(
        folder / "slow", "g++ (GCC) 12.2.0", f"while [ ! -e {folder}/base/fail ]; do sleep 0.1; done; exit 1"
    )
    with fragile(folder / "base", {"CXX": hanging}) as made:
        yield made


def guards(work):
    return [guard["guard"] for guard in work.comfy.record(work.id)["guards"]]


def test_a_job_keeps_the_switches_that_it_was_queued_with_or_brings_its_own(comfy):
    gate, before = Work(comfy, "block").queue(), Work(comfy).queue()
    own = Work(comfy).queue(accelguard={"attention": True})
    with switched(comfy, attention=True):
        during = Work(comfy).queue()
        opted_out = Work(
            comfy, patches={"out": node("AccelGuardOptOut", attention=True, compile=True)}
        ).queue()
    gate.file.touch()
    comfy.wait_for_queue()
    assert [*map(guards, (before, own, during, opted_out))] == [[], ["attention"], ["attention"], []]


@pytest.mark.parametrize("switch", ["compile", "enabled"])
def test_turning_it_off_stops_the_compiler(comfy, switch):
    process = psutil.Process(comfy.process.pid)
    with switched(comfy, compile=True):
        finished(comfy)
        comfy.wait_until(process.children)
        comfy.post("/accelguard/settings", {switch: False})
        assert not process.children(recursive=True)
    comfy.post("/accelguard/settings", {"enabled": True})


def test_with_the_pack_off_its_nodes_do_nothing_and_nothing_is_kept(comfy):
    with switched(comfy, enabled=False):
        work = Work(comfy, "memory once", patches={"compile": node("AccelGuardCompile")})
        job = comfy.run(work.graph)
    assert (job.outcome, job.record, job.texts) == ("error", None, {})


def test_builds_that_were_stopped_do_not_make_a_later_job_wait(comfy):
    for _ in range(3):
        work = finished(comfy, patches={"compile": node("AccelGuardCompile")})
        assert "in the background" in comfy.record(work.id)["guards"][0]["summary"]
        for on in (False, True):
            comfy.post("/accelguard/settings", {"enabled": on})

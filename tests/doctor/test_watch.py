"""Why a job is slow or was killed. NVML, PDH, the event log and the control group are stand-ins."""

import ctypes
import subprocess
from dataclasses import replace

import pytest

from accelguard.diagnostics.watch import causes, nvml, pdh
from accelguard.diagnostics.watch.causes import GB, Model, Sample
from accelguard.store import exit_evidence, killers
from support.comfy import SUPPORT

HEALTHY = nvml.Reading(98, 40, 12 * GB, 11 * GB, 0x4, (11 * GB,))
LARGE, SMALL = Model(14 * GB, 6 * GB, 12 * GB, 32 * GB), Model(4 * GB, 3 * GB, 12 * GB, 32 * GB)


def test_the_counters_are_read_through_their_documented_calls(tmp_path, monkeypatch):
    subprocess.run(["cc", "-shared", "-fPIC", "-o", tmp_path / "c.so", SUPPORT / "counters.c"], check=True)
    for module in (nvml, pdh):
        monkeypatch.setattr(module, "library", lambda: ctypes.CDLL(tmp_path / "c.so"))
    monkeypatch.setattr(pdh, "_query", pdh._query.__wrapped__)
    assert (nvml.driver(), nvml.card("other")) == ("580.97", None)
    assert nvml.read(nvml.card("1234")) == nvml.Reading(99, 2, 12 * GB, 11 * GB, 0x24, (7 * GB, 4 * GB))
    assert pdh.read() == (3 * GB, 5 * GB)


def test_absent_counters_are_looked_for_once(monkeypatch):
    tried = []
    monkeypatch.setattr(ctypes, "CDLL", lambda name: tried.append(name) or open("/absent").close())
    nvml.library.cache_clear()
    assert [(nvml.driver(), nvml.card("1"), pdh.read()) for _ in range(3)] == [("", None, None)] * 3
    nvml.library.cache_clear()
    assert len(tried) == 1


def judged(model=LARGE, slowdown=1.0, gpu=None, each_step=None, **steady):
    grows = {"cpu_seconds": 1, **(each_step or {})}
    samples = [
        Sample(
            n,
            n,
            gpu=replace(HEALTHY, **(gpu or {})),
            **steady,
            **{name: n * rate for name, rate in grows.items()},
        )
        for n in range(1, 9)
    ]
    return [one.fault for one in causes.of_slowness(samples, model, slowdown) if one.severity != "info"]


@pytest.mark.parametrize(
    ("fault", "how"),
    [
        (None, {}),
        (None, {"gpu": {"busy": 50}}),  # a large model on a small card
        (None, {"spilled": 2 * GB}),  # with no slowdown
        (None, {"others": GB}),  # a desktop
        (
            None,
            {"gpu": {"busy": 30}, "each_step": {"bytes_read": 6 * GB}, "model": replace(LARGE, ram=16 * GB)},
        ),
        ("vram-spilling", {"spilled": 2 * GB, "gpu": {"memory_busy": 2}}),
        ("vram-spilling", {"spilled": 2 * GB, "slowdown": 4}),
        ("weights-from-disk", {"gpu": {"busy": 30}, "each_step": {"bytes_read": 6 * GB}}),
        ("weights-from-ram", {"gpu": {"busy": 30}, "model": SMALL}),
        ("swapping", {"each_step": {"bytes_swapped_in": GB // 4}}),
        ("swapping", {"ram_free": 0.01, "slowdown": 3}),
        ("gpu-throttled", {"gpu": {"slowed_by": 0x24}}),
        ("gpu-shared", {"others": 6 * GB}),
        ("running-on-cpu", {"gpu": {"busy": 1}, "each_step": {"cpu_seconds": 7}}),
        ("running-on-cpu", {"model": replace(LARGE, on_cpu_by_mistake=True)}),
        ("kitchen-backend-disabled", {"model": replace(LARGE, slow_kernels="int8 on cu128")}),
        ("recompiling", {"each_step": {"graphs": 1}}),
    ],
)
def test_each_cause_is_named_and_what_is_normal_is_not(fault, how):
    assert judged(**how) == [fault] * bool(fault)


def test_a_kill_for_the_containers_limit_is_told(tmp_path, monkeypatch):
    monkeypatch.setattr(killers, "CGROUP", tmp_path)
    (tmp_path / "memory.max").write_text("34359738368\n")
    (tmp_path / "memory.events").write_text("oom 0\noom_kill 0\n")
    then = exit_evidence.boot_now()
    (tmp_path / "memory.events").write_text("oom 1\noom_kill 1\n")
    assert (
        "container has passed its memory limit"
        in exit_evidence.judge(exit_evidence.marks(tmp_path), then).evidence
    )


def test_a_driver_reset_is_read_from_the_events_data(monkeypatch):
    event = (
        "<Event><System><Provider Name='nvlddmkm'/><EventID Qualifiers='49322'>153</EventID></System></Event>"
    )
    monkeypatch.setattr(killers, "_system_log", lambda query: event * ("'1970-01-01T00:01:00.000Z'" in query))
    assert (killers.driver_reset(60, 90), killers.driver_reset(61, 90)) == ("nvlddmkm, event 153", "")

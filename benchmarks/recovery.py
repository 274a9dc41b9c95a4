"""What resuming and watching cost, and the long soak test, in a real ComfyUI on the CPU.

python benchmarks/recovery.py [costs soak]
"""

import statistics
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import common
import psutil

sys.path.insert(0, str(common.ROOT / "tests"))

from support import soak as soaking
from support.graphs import node
from support.recovery import Work, fragile

VIDEO = {"width": 1280, "height": 720, "frames": 81, "steps": 9}
STEP_SECONDS = 7.0  # One pass of Wan 14B at that size is 7e15 operations, here at 1e15 a second.
Row = tuple[object, ...]


def _cpu_of_a_job(comfy: Any, work: Work) -> tuple[float, float]:
    process = psutil.Process(comfy.process.pid)
    before = sum(process.cpu_times()[:2])
    job = comfy.finish(work.graph)
    return sum(process.cpu_times()[:2]) - before, job.seconds


def _video(comfy: Any, **switches: bool) -> list[float]:
    """The model waits as it would for a GPU, and gives a result of the real size."""
    comfy.post("/accelguard/settings", switches)
    work = Work(comfy, **VIDEO)
    work.graph["fault"] = node("TestIdleModel", model=["loader", 0], seconds=STEP_SECONDS)
    return [seconds for seconds, _ in comfy.finish(work.graph).record["steps"]]


def costs() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as scratch, fragile(Path(scratch, "base")) as comfy:
        steps: dict[tuple[bool, bool], list[float]] = {
            (False, False): [],
            (True, False): [],
            (True, True): [],
        }
        for resume, shield in [*steps, *reversed(steps)]:
            steps[resume, shield] += _video(comfy, resume=resume, shield=shield)
        bare, recorded, shielded = map(statistics.median, steps.values())
        yield "A step at video size, with recording, ms", 1000 * recorded, 1000 * bare
        yield "The same, with the shield as well, ms", 1000 * shielded, 1000 * bare
        comfy.post("/accelguard/settings", {"resume": True, "shield": True})
        waiting, short = {}, {}
        for on in (False, True):
            comfy.post("/accelguard/settings", {"enabled": on})
            comfy.finish(Work(comfy).graph)
            runs = [_cpu_of_a_job(comfy, Work(comfy, steps=2, seconds=10.0)) for _ in range(2)]
            waiting[on] = min(100 * cpu / seconds for cpu, seconds in runs)
            short[on] = statistics.fmean(_cpu_of_a_job(comfy, Work(comfy, steps=1))[0] for _ in range(50))
        yield "CPU during a job that waits for 20 s, % of a core", waiting[True], waiting[False]
        yield "CPU for a job of one small step, ms", 1000 * short[True], 1000 * short[False]


def soak() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as scratch:
        yield from ((name, count, "") for name, count in soaking.run(Path(scratch, "base"), 20, 100).items())


if __name__ == "__main__":
    parts = {part.__name__: part for part in (costs, soak)}
    if set(chosen := sys.argv[1:] or list(parts)) - set(parts):
        sys.exit(__doc__)
    rows = [row for name in chosen for row in parts[name]()]
    print(common.machine(), "", common.table(("Measure", "With the pack", "Without"), rows), sep="\n")

"""Judge a job's counters. What is normal for a large model on a small card is no fault."""

import itertools
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ...faults import Verdict
from .nvml import Reading

GB = 1 << 30
# Of nvmlClocksEventReasons. The power cap, 0x4, is normal under load.
_SLOWED = {0x8: "a hardware slowdown", 0x20: "heat", 0x40: "heat", 0x80: "the power supply's brake"}
_MOST = 0.7  # of the samples


@dataclass(frozen=True)
class Sample:
    """The counts are totals since the process began."""

    time: float
    steps: int = 0
    cpu_seconds: float = 0.0
    bytes_read: int = 0  # from the disk
    bytes_swapped_in: int = 0
    ram_free: float = 1.0  # as a share
    graphs: int = 0  # that torch has compiled
    gpu: Reading | None = None
    spilled: int = 0  # shared GPU memory, less what ComfyUI has pinned
    others: int = 0  # VRAM of the largest other process


@dataclass(frozen=True)
class Model:
    size: int
    offloaded: int  # bytes that are not on its device
    room: int  # all that its device has
    ram: int
    on_cpu_by_mistake: bool = False
    slow_kernels: str = ""  # why its quantised layers have no fast ones


def of_slowness(samples: Sequence[Sample], model: Model | None, slowdown: float) -> Iterator[Verdict]:
    """`samples` span three steps or more. `slowdown` is against this sampler's best, or an earlier job's."""
    first, last = samples[0], samples[-1]
    steps, seconds = last.steps - first.steps, last.time - first.time
    gpus = [one.gpu for one in samples if one.gpu]
    busy = statistics.median(one.busy for one in gpus) if gpus else None
    cores = (last.cpu_seconds - first.cpu_seconds) / seconds

    spilled = statistics.median(one.spilled for one in samples)
    starved = gpus and sum(one.busy > 90 and one.memory_busy < 8 for one in gpus) > _MOST * len(gpus)
    if spilled > GB / 2 and (starved or slowdown > 1.5):
        yield Verdict("vram-spilling", f"{_size(spilled)} of shared memory is in use besides the pinned.")

    swapped = (last.bytes_swapped_in - first.bytes_swapped_in) / seconds
    read = (last.bytes_read - first.bytes_read) / steps
    # Windows counts no swapping. There, RAM that stays all but full has to do, with a slowdown.
    if swapped > 20 << 20 or (max(one.ram_free for one in samples) < 0.03 and slowdown > 1.5):
        yield Verdict(
            "swapping", f"{last.ram_free:.0%} of RAM is free, and {_size(swapped)} a second comes from swap."
        )
    elif model and read > model.size / 4 and (busy is None or busy < 70):
        said = f"{_size(read)} is read from disk in each step, for a model of {_size(model.size)}."
        yield Verdict("weights-from-disk", said, severity="" if model.size < 0.7 * model.ram else "info")
    if (
        model
        and model.offloaded > model.size / 4
        and model.size < model.room / 2
        and (busy is None or busy < 70)
    ):
        said = f"{_size(model.offloaded)} of a model of {_size(model.size)} is fetched in each step"
        yield Verdict("weights-from-ram", f"{said}, though the device has {_size(model.room)}.")

    if reasons := {
        why for bit, why in _SLOWED.items() if sum(bool(x.slowed_by & bit) for x in gpus) > len(gpus) / 2
    }:
        yield Verdict(
            "gpu-throttled", f"The driver has lowered its clock for {' and '.join(sorted(reasons))}."
        )
    # A desktop and a browser hold some VRAM on every machine.
    if (others := min(one.others for one in samples)) > max(2 * GB, (model.room if model else 0) / 4):
        yield Verdict("gpu-shared", f"Another process holds {_size(others)} of VRAM.")
    if model and model.on_cpu_by_mistake:
        yield Verdict("running-on-cpu", "The model is loaded on the CPU, though ComfyUI has a GPU.")
    elif busy is not None and busy < 10 and cores > 2 and last.graphs == first.graphs:
        yield Verdict("running-on-cpu", f"The GPU is {busy:.0f}% busy, while {cores:.1f} cores are.")
    if model and model.slow_kernels:
        yield Verdict("kitchen-backend-disabled", model.slow_kernels)

    at_steps = list({one.steps: one.graphs for one in samples}.values())[-5:]
    if len(at_steps) == 5 and all(a < b for a, b in itertools.pairwise(at_steps)):
        yield Verdict(
            "recompiling",
            f"torch has compiled {at_steps[-1] - at_steps[0]} graphs, some in each of the last steps.",
        )


def activity(samples: Sequence[Sample]) -> tuple[str, bool]:
    """What is at work, and whether anything is."""
    first, last = samples[0], samples[-1]
    seconds = max(last.time - first.time, 1e-3)
    cores, read = (
        (last.cpu_seconds - first.cpu_seconds) / seconds,
        (last.bytes_read - first.bytes_read) / seconds,
    )
    gpu = max((one.gpu.busy for one in samples if one.gpu), default=None)
    states = {"GPU": None if gpu is None else gpu > 20, "CPU": cores > 0.3, "disk": read > 1 << 20}
    words = {None: "not known", True: "busy", False: "idle"}
    return ", ".join(f"{name} {words[state]}" for name, state in states.items()), any(states.values())


def _size(count: float) -> str:
    return f"{count / GB:.1f} GB" if count >= GB else f"{count / 2**20:.0f} MB"

"""How the time and memory of verifying compiled graphs grow with the blocks and the tokens.

    python benchmarks/compile_verification.py

A model's first call at a new size is verified and its next is not, so the two are set side by side.
"""

import json
import os
import statistics
import tempfile
from collections.abc import Callable
from pathlib import Path

import common
import torch
from torch import Tensor, nn

from accelguard.compile.module import guarded_compile
from accelguard.isolation.timing import timed

WIDTH = 256


def block() -> nn.Module:
    return nn.Sequential(
        nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Linear(4 * WIDTH, WIDTH)
    )


def peak_megabytes(work: Callable[[], object], trace: Path) -> float:
    with torch.profiler.profile(profile_memory=True) as profile:
        work()
    profile.export_chrome_trace(str(trace))
    changes = [event for event in json.loads(trace.read_text())["traceEvents"] if event["name"] == "[memory]"]
    held = peak = 0
    for change in sorted(changes, key=lambda event: event["ts"]):
        held += change["args"]["Bytes"]
        peak = max(peak, held)
    return peak / 2**20


def added_seconds(model: nn.Module, x: Tensor) -> float:
    first, second = (timed(lambda: model(x), x.device)[1] for _ in range(2))
    return first - second


def measure(blocks: int, tokens: int, trace: Path) -> tuple[object, ...]:
    model = guarded_compile(nn.Sequential(*(block() for _ in range(blocks))), on_failure="stop")
    # The models share one graph, so each takes sizes that no other has had verified.
    sizes = (torch.randn(2, tokens + extra, WIDTH) for extra in range(blocks, blocks + 11))
    model(next(sizes))
    x = next(sizes)
    peaks = [peak_megabytes(lambda: model(x), trace) for _ in range(2)]
    added = [added_seconds(model, x) for x in sizes]
    return blocks, tokens, 1e3 * statistics.median(added), *peaks


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home, torch.inference_mode():
        os.environ["ACCELGUARD_HOME"] = home
        rows = [measure(*size, Path(home, "trace.json")) for size in ((4, 1024), (40, 1024), (4, 10240))]
    header = ("Blocks", "Tokens", "Added, ms", "Peak when verified, MB", "Peak when settled, MB")
    print(common.machine(), "", common.table(header, rows), sep="\n")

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
from accelguard.runtime.timing import timed

WIDTH = 256
SLICES_MB = 16


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.mix = nn.Sequential(
            nn.LayerNorm(WIDTH), nn.Linear(WIDTH, WIDTH), nn.GELU(), nn.Linear(WIDTH, WIDTH)
        )

    def forward(self, x: Tensor) -> Tensor:
        return x + 4 * self.mix(x)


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
    model = guarded_compile(nn.Sequential(*(Block() for _ in range(blocks))).bfloat16(), on_failure="stop")
    # The models share one graph, so each takes sizes that no other has had verified.
    sizes = (torch.randn(2, tokens + extra, WIDTH).bfloat16() for extra in range(blocks, blocks + 11))
    model(next(sizes))
    x = next(sizes)
    peaks = [peak_megabytes(lambda: model(x), trace) for _ in range(2)]
    plain = peak_megabytes(lambda: model.module(x), trace)
    # The larger of the two runs, one copy of the block's input and output, and the slices.
    bound = max(plain, peaks[1]) + 2 * x.nbytes / 2**20 + SLICES_MB
    if peaks[0] > bound or model.status().state != "working":
        raise SystemExit(f"{peaks[0]:.0f} MB, where the bound is {bound:.0f} MB. {model.status().summary}")
    added = [added_seconds(model, x) for x in sizes]
    return blocks, tokens, 1e3 * statistics.median(added), x.nbytes / 2**20, plain, *peaks, bound


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home, torch.inference_mode():
        os.environ["ACCELGUARD_HOME"] = home
        rows = [
            measure(*size, Path(home, "trace.json"))
            for size in ((4, 1024), (40, 1024), (4, 10240), (4, 102400))
        ]
    sizes = (f"{name}, MB" for name in ("Input", "Eager", "Verified", "Settled", "Bound"))
    header = ("Blocks", "Tokens", "Added, ms", *sizes)
    print(common.machine(), "", common.table(header, rows), sep="\n")

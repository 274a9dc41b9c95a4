"""The GPU tests, then PyTorch attention, each bare kernel, bare torch.compile and the guards, side by side.

    python benchmarks/gpu.py [--no-tests] [--out FILE]

It needs torch and pytest, and no network. Where it finds a ComfyUI, as the host tests do, it also samples
Wan and Flux in each form of weights. With no GPU it runs at toy sizes, and
those figures say nothing of speed.
"""

import argparse
import functools
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import common
import forms
import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention as exact

from accelguard.attention import trial
from accelguard.attention.backends import candidates
from accelguard.attention.call import Device, Inputs
from accelguard.attention.defaults import VERIFY_EVERY
from accelguard.attention.guard import AttentionGuard
from accelguard.compile.module import guarded_compile
from accelguard.runtime.compare import difference
from accelguard.runtime.timing import timed

GPU = torch.cuda.is_available()
DEVICE = torch.device("cuda:0" if GPU else "cpu")
# name: batch, heads, tokens, head size
SHAPES = {
    "SDXL": (2, 10, 4096, 64),
    "Flux": (1, 24, 4608, 128),
    "Wan 14B": (1, 40, 32760, 128),
    "MiniMax-H3": (1, 56, 37760, 128),
}
TOY = {"toy": (1, 1, 128, 64)}
Attend = Callable[[Tensor, Tensor, Tensor], Tensor]


def measure(step: Callable[[], object]) -> tuple[float, float]:
    """Milliseconds a step, over whole cycles of the guard's verification, and peak MB above the start."""
    step()
    if GPU:
        torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated() if GPU else 0

    def cycle() -> None:
        for _ in range(VERIFY_EVERY):
            step()

    times = [timed(cycle, DEVICE)[1]]
    while len(times) < 9 and sum(times) < 1:
        times.append(timed(cycle, DEVICE)[1])
    peak = (torch.cuda.max_memory_allocated() - before) / 2**20 if GPU else float("nan")
    return 1e3 * min(times) / VERIFY_EVERY, peak


def bare(name: str, size: int) -> Attend:
    """The kernel as its library offers it, with no repair and no check."""
    (kernel,) = candidates(name)
    run = kernel.load(size**-0.5, False, Device.of(DEVICE))
    # Sage 1's own smoothing, which its adapter turns off.
    return lambda q, k, v: run(Inputs(q, k.sub_(k.mean(2, True)) if name == "sage1" else k, v))


def contenders(size: int) -> dict[str, Attend]:
    found: dict[str, Attend] = {"PyTorch": exact}
    for name in trial.usable(str(DEVICE)):
        guard = AttentionGuard(name, tolerance=0.35)
        guard.selector(guard.kernel).admit(DEVICE)
        if not guard.status().findings:  # else it failed its trial, and could end this process
            found |= {f"{name}, bare": bare(name, size), f"{name}, guarded": guard}
    return found | {"auto": AttentionGuard()}


def stepping(attend: Attend, work: Callable[[], object]) -> Callable[[], object]:
    return (lambda: attend.step(work)) if isinstance(attend, AttentionGuard) else work


def attention_rows(model: str, shape: tuple[int, int, int, int]) -> list[tuple[object, ...]]:
    q, k, v = torch.randn(3, *shape, device=DEVICE, dtype=torch.bfloat16 if GPU else torch.float16)
    wanted = exact(q[:, :, :256].float(), k.float(), v.float())
    calls = 20 if GPU and shape[2] < 8192 else 1  # a step's one wait is shared by its layers
    rows: list[tuple[object, ...]] = []
    baseline = 0.0
    for name, attend in contenders(shape[3]).items():

        def layers(attend: Attend = attend) -> None:
            for _ in range(calls):
                attend(q, k, v)

        milliseconds, peak = measure(stepping(attend, layers))
        baseline = baseline or milliseconds
        error = difference([attend(q, k, v)[:, :, :256].float()], [wanted.float()])
        ran = attend.status().summary.splitlines()[0] if isinstance(attend, AttentionGuard) else ""
        rows.append((model, name, milliseconds / calls, milliseconds / baseline, peak, error, ran))
    return rows


class Block(nn.Module):
    def __init__(self, heads: int) -> None:
        super().__init__()
        width = 128 * heads
        self.attend: Attend = exact
        self.heads, self.norm = heads, nn.LayerNorm(width)
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.mix = nn.Sequential(nn.Linear(width, 4 * width), nn.GELU("tanh"), nn.Linear(4 * width, width))

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = self.qkv(self.norm(x)).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        x = x + self.out(self.attend(q, k, v).transpose(1, 2).flatten(2))
        return x + self.mix(self.norm(x))


def block_rows() -> list[tuple[object, ...]]:
    heads, tokens, count = (24, 4608, 8) if GPU else (1, 128, 2)  # Flux's width
    dtype = torch.bfloat16 if GPU else torch.float32
    model = nn.Sequential(*(Block(heads) for _ in range(count))).to(DEVICE, dtype)
    x = torch.randn(1, tokens, 128 * heads, device=DEVICE, dtype=dtype)
    guarded = guarded_compile(model)
    ways: dict[str, tuple[nn.Module, Attend]] = {
        f"eager, {name}": (model, attend)
        for name, attend in contenders(128).items()
        if GPU or "bare" not in name
    }
    ways["torch.compile"] = nn.Sequential(*(torch.compile(block, dynamic=True) for block in model)), exact
    ways["guarded compile"] = guarded, exact
    ways["both guards"] = guarded, AttentionGuard()
    wanted = model(x).float()
    rows: list[tuple[object, ...]] = []
    baseline = 0.0
    for name, (network, attend) in ways.items():
        for block in model:
            block.attend = attend
        milliseconds, peak = measure(stepping(attend, functools.partial(network, x)))
        baseline = baseline or milliseconds
        error = difference([network(x).float()], [wanted.float()])
        ran = guarded.status().summary.splitlines()[0] if network is guarded else ""
        rows.append(("Blocks", name, milliseconds / count, milliseconds / baseline, peak, error, ran))
    return rows


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--no-tests", action="store_true")
    parser.add_argument("--out", type=Path, default=Path("gpu-benchmark.md"))
    args = parser.parse_args()
    status = 0
    if not GPU:
        os.environ["TRITON_INTERPRET"] = "1"
    elif not args.no_tests:
        tests = [sys.executable, "-m", "pytest", "-q", str(common.ROOT / "tests/gpu")]
        status = subprocess.call(tests, env={**os.environ, "ACCELGUARD_TEST_GPU": "1"})
    with tempfile.TemporaryDirectory() as home, torch.inference_mode():
        os.environ["ACCELGUARD_HOME"] = home
        torch.manual_seed(0)
        rows = [row for item in (SHAPES if GPU else TOY).items() for row in attention_rows(*item)]
        rows += block_rows()
    device = torch.cuda.get_device_name() if GPU else "No GPU: toy sizes and Triton's interpreter"
    header = ("Shape", "Path", "ms", "Against PyTorch", "Peak MB", "Error", "What ran")
    text = f"{device}; {common.machine()}\n\n{common.table(header, rows)}"
    args.out.write_text(text, encoding="utf-8")  # already, in case the rest runs out of time
    text += f"\n{forms.report(GPU)}"
    args.out.write_text(text, encoding="utf-8")
    print(text)
    return status


if __name__ == "__main__":
    sys.exit(main())

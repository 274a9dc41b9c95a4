"""What the guard adds to a settled attention call, and how verification grows with the tokens.

    python benchmarks/overhead.py

The kernel's launch is replaced by a function that returns at once, so that only the guard is timed.
"""

import functools
import os
import tempfile
from collections.abc import Callable
from typing import Any

import common

os.environ["TRITON_INTERPRET"] = "1"

import sageattention
import torch
import torch._dynamo  # as in ComfyUI, where the shield has to keep it out of each call

from accelguard import shield
from accelguard.attention import call, verify
from accelguard.attention.backends import base, pytorch
from accelguard.attention.guard import AttentionGuard
from accelguard.runtime import run
from accelguard.runtime.timing import timed
from accelguard.shield.session import session

LAYERS, ROUNDS = 200, 60


def best_microseconds(*steps: Callable[[], object]) -> list[float]:
    """They take turns."""
    rounds = [[timed(step, torch.device("cpu"))[1] for step in steps] for _ in range(ROUNDS)]
    return [min(times) / LAYERS * 1e6 for times in zip(*rounds, strict=True)]


def settled() -> str:
    # One query row, so that the time is that of starting each operation, as it is with a GPU.
    q, k, v = (torch.randn(1, 1, tokens, 64).half() for tokens in (1, 64, 64))
    result = torch.nn.functional.scaled_dot_product_attention(q, k, v)

    def launch(
        q: Any,
        k: Any,
        v: Any,
        tensor_layout: str = "HND",
        is_causal: bool = False,
        sm_scale: Any = None,
        smooth_k: bool = True,
        **_: Any,
    ) -> Any:
        if smooth_k:  # as the library does; the guard turns this off and does it in a copy
            k -= k.mean(dim=2, keepdim=True)
        return result

    # The cast that lets the interpreter pass Sage's `is_cuda` assert is no part of a call on a GPU.
    base.on_the_cpu = lambda function: function
    sageattention.sageattn = launch
    shield.enable()
    run.BUDGET = run.SHARE_WITHOUT_STEPS = 0.0  # Verification has a table of its own.
    fast, exact = AttentionGuard("sage1", verify_every=10**6), AttentionGuard("pytorch")
    own_k, plain = k.clone(), torch.nn.functional.scaled_dot_product_attention

    def shielded() -> None:
        for _ in range(LAYERS):
            sageattention.sageattn(q, k, v)
        session.host().run().mark_step(1, 10**6)  # as ComfyUI does after each

    def bare() -> object:
        return [launch(q, own_k, v) for _ in range(LAYERS)]

    times = {
        "Sent to exact attention": best_microseconds(
            lambda: [plain(q, k, v) for _ in range(LAYERS)],
            lambda: exact.step(lambda: [exact(q, k, v) for _ in range(LAYERS)]),
        ),
        "On the fast kernel, watched": best_microseconds(
            bare, lambda: fast.step(lambda: [fast(q, k, v) for _ in range(LAYERS)])
        ),
        "Another pack's, through the shield": best_microseconds(bare, shielded),
    }
    for status in (fast.status(), *shield.finish()):
        if status.figures["exact"] or status.findings:
            raise SystemExit(f"The kernel did not serve every call: {status.summary}")
    rows = [(label, alone, guarded, guarded - alone) for label, (alone, guarded) in times.items()]
    return common.table(("Settled call", "Bare, us", "Guarded, us", "Added, us"), rows)


def verification() -> str:
    rows = []
    for tokens in (4096, 32760):
        q, k, v = torch.randn(3, 1, 4, tokens, 64)
        x = call.Inputs(q, k, v)

        def check(x: call.Inputs = x) -> None:
            verify.error_against(x.q, verify.reference(x))

        seconds = min(timed(check, q.device)[1] for _ in range(9))
        with torch.profiler.profile(profile_memory=True) as profile:
            check()
        allocated = sum(max(0, event.self_cpu_memory_usage) for event in profile.events())
        _, whole = timed(functools.partial(pytorch.exact, x), q.device)
        rows.append((tokens, 1e3 * seconds, 100 * seconds / whole, allocated / 2**20))
    return common.table(("Tokens", "Verification, ms", "Of exact attention, %", "Allocated, MB"), rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home, torch.inference_mode():
        os.environ["ACCELGUARD_HOME"] = home
        print(common.machine(), "", settled(), verification(), sep="\n")

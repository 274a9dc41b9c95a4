"""Each installed kernel, and the compile guard, on a real GPU. `benchmarks/gpu.py` runs these."""

import pytest
import torch

from accelguard.attention import AttentionGuard, trial
from accelguard.attention.backends import candidates, choices
from accelguard.attention.call import Inputs, call_of
from accelguard.compile import guarded_compile
from support.comfy import shared_folder
from support.compiling import InPlace, Stack, agrees, faults, figures, tokens
from support.graphs import distance
from support.sage import inputs, ran, reference

pytestmark = pytest.mark.gpu


CASES = {
    "float16": lambda q, k, v: (q, k, v, {}),
    "bfloat16": lambda *x: (*(t.bfloat16() for t in x), {}),
    "mixed dtypes": lambda q, k, v: (q.float(), k.float(), v.bfloat16(), {}),
    "head size 40": lambda *x: (*(t[..., :40] for t in x), {}),
    "scale": lambda *x: (*x, {"scale": 0.03}),
    "large v": lambda q, k, v: (q * 0.01, k, v.abs() + 2000, {}),
    "k is v": lambda q, k, v: (q, *[k + 3] * 2, {}),
    "strided": lambda *x: (*(t.mT.contiguous().mT for t in x), {}),
    "grouped": lambda q, k, v: (q, k[:, :2], v[:, :2], {"enable_gqa": True}),
}


@pytest.fixture(autouse=True)
def shared_trials(monkeypatch):
    monkeypatch.setenv("ACCELGUARD_HOME", str(shared_folder("gpu")))


@pytest.fixture(params=[name for name in choices() if name not in ("auto", "sage", "pytorch")])
def guard(request):
    if request.param not in trial.usable("cuda:0"):
        pytest.skip(f"{request.param} is not installed, or not made for this GPU")
    return AttentionGuard(request.param, tolerance=0.35 if request.param == "sage3" else 0.1)


def on_gpu():
    return [tensor.cuda() for tensor in inputs(1024, size=128, heads=4)]


@pytest.mark.parametrize("case", CASES)
def test_hard_inputs_stay_on_the_kernel(guard, case):
    q, k, v, options = CASES[case](*on_gpu())
    before = [tensor.clone() for tensor in (q, k, v)]
    error = distance(guard(q, k, v, **options), reference(*before, **options))
    assert error < (0.35 if guard.kernel == "sage3" else 0.06)
    assert ran(guard) == {guard.kernel: 1}, guard.status()
    assert all(torch.equal(now, then) for now, then in zip((q, k, v), before, strict=True))


def test_a_mask_is_honoured(guard):
    made, mask = on_gpu(), torch.arange(1024, device="cuda").view(1, 1, 1, -1) < 700
    assert distance(guard(*made, mask), reference(*made, mask)) < 0.06
    (kernel,) = candidates(guard.kernel)
    refusals = kernel.declines(call_of(Inputs(*made, mask)))
    assert ran(guard) == {refusals[0].code if refusals else guard.kernel: 1}, guard.status()


@pytest.mark.parametrize("keys", [1087, 4607])
def test_odd_key_counts_stay_on_the_kernel(guard, keys):
    made = [tensor.cuda() for tensor in inputs(keys, size=128)]
    assert distance(guard(*made), reference(*made)) < (0.35 if guard.kernel == "sage3" else 0.06)
    assert ran(guard) == {guard.kernel: 1}, guard.status()


def test_settled_calls_do_not_wait_for_the_gpu(guard):
    made = on_gpu()

    def model(strict):
        torch.cuda.set_sync_debug_mode("error" if strict else "default")
        try:
            return [guard(*made) for _ in range(3)]
        finally:
            torch.cuda.set_sync_debug_mode("default")

    for step in range(6):
        guard.step(model, step > 0)
    assert ran(guard) == {guard.kernel: 18}, guard.status()


@pytest.mark.parametrize("mode", ["default", "reduce-overhead"])
def test_compiled_blocks_match_eager(mode):
    guarded = guarded_compile(Stack(InPlace).cuda(), mode=mode)
    with torch.inference_mode():
        assert all(agrees(guarded, tokens(count).cuda()) for count in (8, 8, 8, 20))
    assert (faults(guarded), figures(guarded)["compiled_blocks"]) == ([], 3)

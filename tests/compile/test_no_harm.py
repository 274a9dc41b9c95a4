"""What a healthy set-up must not lose, and what must not be held against the compiler."""

import os

import pytest
import torch

from accelguard.compile import guarded_compile
from accelguard.runtime import background
from accelguard.store import forget_all, verdicts
from support.compiling import (
    Block,
    Stack,
    agrees,
    all_compiled,
    figures,
    needs_a_child,
    tokens,
    tool,
    unseen,
)
from support.shielding import finished

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("inductor")]


class Quantising(Block):
    """Rounds its activations to fp8, as ComfyUI's layers do on an RTX 40 or 50."""

    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(16, 256)

    def forward(self, x, options=None):
        normed = torch.nn.functional.layer_norm(self.linear(x), [256])
        return (torch.sin(normed * 1.7) * 3.3 + 0.1).to(torch.float8_e4m3fn).to(x.dtype)


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32])
def test_rounding_to_fp8_inside_a_graph_is_no_fault(dtype):
    guarded = guarded_compile(Quantising().to(dtype))
    guarded(tokens(16384).to(dtype))
    assert all_compiled(guarded) and figures(guarded)["error"] > (5e-3 if dtype is torch.float16 else 1e-4)


def test_a_graph_whose_integers_hang_on_one_rounding_runs_unverified(raised):
    compiled = torch.compile(lambda x: (torch.sin(x * 1.7) * 100).to(torch.int8))
    compiled(tokens(512).half())
    guard = finished("compile")
    assert all_compiled(guard) and "one rounding changes its result" in guard.status().summary


def test_a_wrong_result_that_an_earlier_release_stored_is_tried_again(home):
    guarded = guarded_compile(Stack())
    assert agrees(guarded)
    (path,) = guarded._guard.usage.paths
    said = "an error of 0.0098 against uncompiled code; the tolerance is 0.005"
    verdicts.remember(path.subject, verdicts.Verdict("compile-wrong-result", said))
    again = guarded_compile(guarded.module)
    assert agrees(again) and all_compiled(again) and not verdicts.failures()


@needs_a_child
@pytest.mark.parametrize("api", ["old", "new"])
def test_inductor_can_read_tf32_in_the_child_whichever_way_the_job_set_it(monkeypatch, api):
    from accelguard.compile import building

    matmul, read = torch.backends.cuda.matmul, []
    monkeypatch.setattr(background, "start", lambda task: read.append(task) or task)
    try:
        setattr(matmul, *(("allow_tf32", True) if api == "old" else ("fp32_precision", "tf32")))
        assert agrees(guarded_compile(Stack(unseen()), wait=False))
        matmul.allow_tf32 = False  # as in a new process
        with torch.inference_mode(False):
            assert not building.build(**read[-1].plan.arguments)
        assert matmul.allow_tf32 and torch.get_float32_matmul_precision() == "high"
    finally:
        matmul.allow_tf32 = False


@needs_a_child
def test_a_childs_refusal_is_forgotten_by_a_reset(monkeypatch):
    def refusing(task):
        task.plan.arguments["sizes"].append(0)  # The child cannot make the graph's inputs.
        return start(task)

    def compiled_here():
        monkeypatch.setattr(guarded._guard.traced_blocks, "_kept", {})  # as after a restart
        again = guarded_compile(guarded.module)
        assert agrees(again) and all_compiled(again)
        return "inside this process" in again.status().summary

    guarded, start = guarded_compile(Stack(unseen())), background.start
    with monkeypatch.context() as damaged:
        damaged.setattr(background, "start", refusing)
        assert agrees(guarded) and agrees(guarded)
    assert compiled_here()
    forget_all()
    assert not compiled_here()


@needs_a_child
@pytest.mark.skipif(os.name == "nt", reason="the compiler is a shell script")
def test_where_no_child_can_have_the_device_the_job_compiles_and_nothing_is_remembered(tmp_path, monkeypatch):
    busy = "CUDA error: CUDA-capable device(s) is/are busy or unavailable"
    body = f'echo "{busy}" >&2; exit 1'
    monkeypatch.setenv("CXX", tool(tmp_path / "g++", "g++ (GCC) 12.2.0", body))
    with torch._inductor.config.patch({"cpp.cxx": ("g++",)}):  # Only children read the variable.
        monkeypatch.setattr("accelguard.compile.build_request._changed_settings", dict)
        guarded = guarded_compile(Stack(unseen()))
        assert agrees(guarded) and agrees(guarded) and all_compiled(guarded)
    assert "a second process could not do it" in guarded.status().summary and not verdicts.failures()


def test_dynamo_and_the_environment_are_their_own_while_compiled_code_runs(monkeypatch):
    from torch._dynamo.symbolic_convert import InstructionTranslatorBase
    from torch._inductor.output_code import CompiledFxGraph

    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", os.environ["TORCHINDUCTOR_CACHE_DIR"] + "/.")
    launch, seen, before = CompiledFxGraph.__call__, [], dict(os.environ)
    monkeypatch.setattr(CompiledFxGraph, "__call__", lambda *a: seen.append(dict(os.environ)) or launch(*a))
    guarded = guarded_compile(Stack())
    assert agrees(guarded) and agrees(guarded) and all_compiled(guarded)
    assert seen == [before] * 6
    assert "accelguard" not in InstructionTranslatorBase.step.__code__.co_filename
    assert InstructionTranslatorBase.step.__code__.co_name == "step"


def test_a_graph_that_serves_one_block_of_many_is_not_compared_in_every_step():
    class Faint(Block):
        def forward(self, x, options=None):
            return (x + 0.01 * torch.sin(self.linear(x))).contiguous()

    guarded, x = guarded_compile(Stack(Faint, count=8)), tokens().mT.contiguous().mT
    spent = [agrees(guarded, x) and figures(guarded)["verify_seconds"] for _ in range(4)]
    assert figures(guarded)["graphs_built"] == 2 and len(set(spent)) == 1 and all_compiled(guarded)


def test_the_owners_wish_to_pass_over_errors_is_kept(raised):
    from torch._dynamo.comptime import comptime

    def untraceable(x):
        comptime(lambda context: context.no_such_thing)
        return x + 1

    def function(x):
        x = x.sin()
        torch._dynamo.graph_break()
        return untraceable(x)

    with torch._dynamo.config.patch(suppress_errors=True):
        assert torch.equal(torch.compile(function, backend="eager")(tokens()), tokens().sin() + 1)
    assert all_compiled(finished("compile"))

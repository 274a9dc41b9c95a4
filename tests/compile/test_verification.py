"""Local errors that one pooled figure would hide, healthy trained models, and too little memory."""

import pytest
import torch
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

from accelguard.compile import guarded_compile, internals, verification
from accelguard.runtime import compare
from support import trained
from support.compiling import (
    Block,
    InPlace,
    Stack,
    agrees,
    all_compiled,
    faults,
    figures,
    on_operator,
    tokens,
)

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("inductor")]

BFLOAT16 = compare.tolerance([torch.bfloat16], torch.device("cpu"))


class Gated(Block):
    def __init__(self):
        super().__init__()
        self.gate = nn.Parameter(torch.ones(16))

    def forward(self, x, options=None):
        return x + self.gate * torch.tanh(self.linear(x.clamp(-3, 3)))


def refused(model, x):
    """With tanh really miscompiled as sigmoid."""
    guarded, aten = guarded_compile(model.bfloat16()), torch.ops.aten
    with on_operator(aten.tanh.default, lambda node: setattr(node, "target", aten.sigmoid.default)):
        out = guarded(x.bfloat16())
    assert compare.difference([out], [model(x.bfloat16())]) < 0.05
    return faults(guarded) == ["compile-wrong-result"]


@pytest.mark.parametrize("place", [(0, 3, 5), (..., 5)], ids=["one activation", "one channel"])
def test_huge_activations_hide_no_error(place):
    x = tokens(32)
    x[place] = 1000
    assert refused(Stack(Gated), x)


@pytest.mark.parametrize(("quiet", "seconds"), [(1, 2.0), (4, 0.0)])
def test_blocks_that_do_little_hide_no_error(monkeypatch, quiet, seconds):
    monkeypatch.setattr(
        verification, "_FIRST_SECONDS", seconds
    )  # 0 is a large model, with no time for all blocks
    model = Stack(Gated, count=6)
    for block in model.anything[:quiet]:
        block.gate.mul_(0.02 / quiet)
    assert refused(model, tokens(32))


def test_a_later_size_is_compared_up_to_the_most_telling_block(monkeypatch):
    model, compared, real = Stack(Gated, count=6), [], compare.difference
    for block, gate in zip(model.anything, (0.01, 0.01, 0.2, 0.2, 0.01, 0.2), strict=True):
        block.linear = model.anything[0].linear
        block.gate.mul_(gate)
    monkeypatch.setattr(compare, "difference", lambda *pair: compared.append(1) or real(*pair))
    guarded = guarded_compile(model)
    assert agrees(guarded, tokens(32)) and len(compared) == 6
    assert agrees(guarded, tokens(40)) and len(compared) == 6 + 3 and all_compiled(guarded)


def counting(monkeypatch, act=lambda: None):
    """The runs of uncompiled graphs. `act` is called before each compiled run."""
    copy, build, runs = internals.eager_copy, internals.inductor, []

    def eager_copy(module):
        eager, dtypes = copy(module)
        return lambda *args: runs.append(None) or eager(*args), dtypes

    def inductor(*args, **kwargs):
        compiled = build(*args, **kwargs)
        return lambda *inputs: act() or compiled(*inputs)

    monkeypatch.setattr(internals, "eager_copy", eager_copy)
    monkeypatch.setattr(internals, "inductor", inductor)
    return runs


@pytest.mark.parametrize(("seconds", "blocks"), [(60, 8), (0, 3)])
def test_how_many_blocks_are_compared(monkeypatch, seconds, blocks):
    monkeypatch.setattr(verification, "_FIRST_SECONDS", seconds)
    runs, guarded = counting(monkeypatch), guarded_compile(Stack(count=8))
    counts = [(guarded(tokens(size)), len(runs))[1] for size in (8, 8, 9, 9)]
    assert counts == [blocks, blocks, blocks + 1, blocks + 1] and all_compiled(guarded)


def exhaust(*_):
    torch.empty(2**50)


def is_unverified(guarded):
    status = guarded.status()
    return (
        all_compiled(guarded) and status.figures["unverified_blocks"] == 3 and "unverified" in status.summary
    )


def test_running_out_of_memory_in_verification_leaves_it_compiled_and_shown_as_unverified(monkeypatch):
    runs, guarded = counting(monkeypatch), guarded_compile(Stack(), on_failure="stop")
    with monkeypatch.context() as short:
        short.setattr(compare, "difference", exhaust)
        assert all(agrees(guarded) for _ in range(10))
    assert is_unverified(guarded) and len(runs) == 1
    again = guarded_compile(guarded.module)
    assert agrees(again) and all_compiled(again) and figures(again)["unverified_blocks"] == 0


@pytest.mark.parametrize("settled", [False, True])
def test_running_out_of_memory_in_the_guards_own_copy_does_not_end_the_job(monkeypatch, settled):
    guarded, x = guarded_compile(Stack(InPlace)), tokens()
    expected = guarded.module(x.clone())
    assert agrees(guarded, tokens(8 if settled else 9))
    with monkeypatch.context() as short:
        short.setattr(verification.Snapshot, "__init__", exhaust)
        torch.testing.assert_close(guarded(x), expected)
    assert all_compiled(guarded) and figures(guarded)["unverified_blocks"] == (0 if settled else 3)


class Largest(TorchDispatchMode):
    elements = 0

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        out = func(*args, **(kwargs or {}))
        if isinstance(out, torch.Tensor) and not func.is_view and func is not torch.ops.aten.detach.default:
            self.elements = max(self.elements, out.numel())
        return out


@pytest.mark.parametrize("shape", [(3, 700, 48), (1, 1, 90, 33, 34), (100_000,), (50_000, 2)])
def test_results_are_compared_in_slices_and_to_their_last_element(monkeypatch, shape):
    monkeypatch.setattr(compare, "SLICE", 2**14)
    expected = torch.randn(shape[::-1], generator=torch.Generator().manual_seed(0)).bfloat16()
    expected = expected.permute(*reversed(range(len(shape))))
    actual, right = expected.contiguous().clone(), expected.clone()
    actual.view(-1)[-1] = 1000
    with torch.inference_mode(False), Largest() as largest:
        assert compare.difference([actual], [expected]) > BFLOAT16
        assert compare.difference([right], [expected]) == 0
        assert compare.same(right, expected) and not compare.same(actual, expected)
    assert largest.elements <= 2**14


@pytest.mark.parametrize("name", trained.MODELS)
def test_no_healthy_block_of_a_trained_model_is_refused(monkeypatch, name):
    monkeypatch.setattr(verification, "_FIRST_SECONDS", 600)
    model, run = trained.load(name)
    if name == "ddpm":  # All of it would take nine graphs, so two stages, with convolutions and attention.
        model.down_blocks[0], model.down_blocks[1] = parts = list(map(guarded_compile, model.down_blocks[:2]))
        run(model.bfloat16(), torch.bfloat16)
    else:
        parts = [guarded_compile(model.bfloat16())]
        run(parts[0], torch.bfloat16)
    assert all(map(all_compiled, parts))
    error = max(figures(part)["error"] for part in parts)
    print(f"{name}: {error:.4f}")  # for the docs
    assert error < 0.6 * BFLOAT16

"""A healthy compiler: right results, few graphs, and nothing left behind."""

import gc
import os
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch import nn

from accelguard.attention import AttentionGuard
from accelguard.compile import guarded_compile, opaque
from support import sage
from support.comfy import sage_release
from support.compiling import Block, InPlace, Stack, agrees, all_compiled, faults, figures, tokens
from support.graphs import distance

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("inductor")]


def test_one_graph_serves_every_block_size_and_weight():
    guarded = guarded_compile(Stack())
    # Sixteen tokens equal the width by chance, and must not be tied to it.
    for x in (tokens(16), tokens(9, batch=3), tokens(40)):
        assert agrees(guarded, x)
    guarded.anything[1].linear.weight.mul_(2)
    assert agrees(guarded)
    assert (figures(guarded)["graphs_built"], figures(guarded)["compiled_blocks"]) == (1, 3)
    assert guarded.status().state == "working"
    another = guarded_compile(Stack(count=5))
    assert agrees(another)
    assert (figures(another)["graphs_built"], figures(another)["compiled_blocks"]) == (0, 5)


def test_fixed_sizes_and_the_whole_model():
    guarded = guarded_compile(Stack(), whole_model=True, dynamic=False)
    assert agrees(guarded, tokens(8)) and agrees(guarded, tokens(9)) and agrees(guarded, tokens(8))
    assert (figures(guarded)["graphs_built"], figures(guarded)["blocks"]) == (2, 1)
    assert all_compiled(guarded)


def test_patches_and_hooks_are_honoured_when_added_changed_and_removed():
    def scaled(amount):
        return {"patches": [lambda x: x * amount]}

    guarded = guarded_compile(Stack())
    for options in ({}, scaled(0.5), scaled(0.25), {}):
        assert agrees(guarded, tokens(), options)
    guarded.anything[0].linear.register_forward_hook(lambda module, args, out: -out)
    assert agrees(guarded, tokens(), {})
    assert (faults(guarded), figures(guarded)["compiled_blocks"]) == ([], 3)


def test_verification_repeats_no_change_random_number_or_side_effect():
    class Noisy(Block):
        def forward(self, x, seen):
            seen.append(1)
            return x.add_(torch.randn_like(x))

    model, runs = Stack(Noisy), []
    guarded = guarded_compile(model)
    for run in (guarded, model):
        torch.manual_seed(5)
        x, seen = tokens(), []
        runs.append((run(x, seen), x, len(seen), torch.rand(1)))
    torch.testing.assert_close(*runs)
    assert figures(guarded)["compiled_blocks"] == 3


def test_a_transposed_input_is_still_changed_in_place():
    guarded = guarded_compile(Stack(InPlace))
    assert agrees(guarded, tokens().mT.contiguous().mT) and all_compiled(guarded)


def test_half_precision_is_not_a_false_alarm():
    guarded = guarded_compile(Stack().bfloat16())
    guarded(tokens().bfloat16())
    assert 1e-4 < figures(guarded)["error"] < 0.01 and all_compiled(guarded)


def test_gradients_flow():
    with torch.inference_mode(False):
        model = Stack()
        guarded, weight = guarded_compile(model), model.anything[0].linear.weight
        gradients = [torch.autograd.grad(run(tokens()).sum(), weight) for run in (guarded, model)]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)
    assert figures(guarded)["compiled_blocks"] == 3


def test_a_wrong_shape_comes_through_as_itself_and_is_not_remembered():
    guarded = guarded_compile(Stack())
    with pytest.raises(RuntimeError, match="shapes cannot be multiplied") as caught:
        guarded(torch.ones(2, 8, 5))
    assert type(caught.value) is RuntimeError
    assert agrees(guarded)
    assert (faults(guarded), figures(guarded)["compiled_blocks"]) == ([], 3)


def test_nothing_outside_changes_and_the_model_is_freed():
    def outside():
        config = torch._dynamo.config
        return dict(os.environ), config.suppress_errors, config.specialize_float

    model, before = Stack(), outside()
    guarded = guarded_compile(model)
    assert agrees(guarded)
    assert all_compiled(guarded) and outside() == before
    assert not any("forward" in vars(module) for module in model.modules())
    weight = weakref.ref(model.anything[0].linear.weight)
    del model, guarded
    gc.collect()
    assert weight() is None


class Attending(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(16, 64)

    def forward(self, x, attend):
        q = self.linear(x).unsqueeze(1)
        return x + attend(q, q, q.flip(2))[:, 0, :, :16]


def test_the_attention_guard_counts_and_falls_back_inside_one_graph(monkeypatch):
    sage.use(monkeypatch, sage_release("1.0.6"))
    import sageattention

    model, x, real, calls = Stack(Attending), tokens(64, batch=1), sageattention.sageattn, []

    def kernel(*args, **kwargs):
        calls.append(None)
        return real(*args, **kwargs) * (torch.nan if len(calls) in (5, 7) else 1)

    monkeypatch.setattr(sageattention, "sageattn", kernel)
    guarded, attention = guarded_compile(model), AttentionGuard("sage")
    expected = model(x, torch.nn.functional.scaled_dot_product_attention)
    for _ in range(3):
        assert distance(attention.step(guarded, x, attention), expected) < 0.005
    assert sage.ran(attention) == {"sage1": 7, "not-finite": 2}
    assert (figures(guarded)["graphs_built"], all_compiled(guarded)) == (1, True)
    sage.forget_sage()


class Coder(nn.Module):
    def __init__(self, decoder):
        super().__init__()
        self.encoder, self.decoder, self.tiled = nn.Linear(16, 16), decoder, False

    def enable_tiling(self):
        self.tiled = True

    def encode(self, x):
        return self.encoder(x)

    def decode(self, x):
        return self.decoder(x).tanh()


@pytest.mark.parametrize("decoder", [Stack, Block])
def test_a_method_such_as_decode_is_compiled(decoder):
    guarded = guarded_compile(Coder(decoder()))
    guarded.enable_tiling()
    assert guarded.tiled and figures(guarded)["steps"] == 0
    torch.testing.assert_close(guarded.decode(tokens()), guarded.module.decode(tokens()))
    assert all_compiled(guarded)


def test_a_method_that_calls_no_block_says_so():
    guarded = guarded_compile(Coder(Stack()))
    guarded.encode(tokens())
    assert (faults(guarded), guarded.status().state) == (["compile-not-reached"], "off")


@pytest.mark.parametrize(
    ("make", "shape"),
    [
        (lambda: nn.Linear(16, 24), (2, 5, 16)),
        (lambda: nn.GroupNorm(2, 4), (2, 4, 9)),
        (lambda: nn.Conv2d(3, 5, (3, 2), stride=(2, 1), padding=(1, 0), dilation=(1, 3)), (2, 3, 9, 8)),
        (lambda: nn.Conv1d(3, 5, 4, stride=3), (3, 20)),
    ],
)
def test_a_layer_outside_the_graph_promises_its_real_shape(make, shape, monkeypatch):
    layer, x = make(), torch.randn(shape)
    monkeypatch.setattr(opaque, "_layer", lambda handle, x, shape: tuple(shape))
    assert opaque.OpaqueLayer(layer, opaque.LayerRule())(x) == layer(x).shape


def test_bad_arguments_are_refused():
    with pytest.raises(ValueError, match="mode must be one of"):
        guarded_compile(Stack(), mode="fastest")
    with pytest.raises(TypeError, match=r"torch\.nn\.Module"):
        guarded_compile("model")


def test_two_threads_and_two_guards_leave_the_module_and_the_environment_as_they_were(monkeypatch):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", os.environ["TORCHINDUCTOR_CACHE_DIR"] + "/.")
    model, before = Stack(), dict(os.environ)
    one, other = guarded_compile(model), guarded_compile(model)
    assert agrees(one) and agrees(other)
    for pair in ((one, one), (one, other)):
        # The first thread leaves while the second is still inside.
        inside, gone = [threading.Event(), threading.Event()], threading.Event()

        def hold(module, args, inside=inside, gone=gone):
            second = inside[0].is_set()
            inside[second].set()
            assert (gone if second else inside[1]).wait(60)

        with model.register_forward_pre_hook(hold), ThreadPoolExecutor(2) as threads:
            run = torch.inference_mode()(lambda guarded: guarded(tokens()))
            first = threads.submit(run, pair[0])
            inside[0].wait(60)
            second = threads.submit(run, pair[1])
            first.result()
            gone.set()
            torch.testing.assert_close(first.result(), second.result())
        assert not any("forward" in vars(block) for block in model.anything)
        assert dict(os.environ) == before
    assert all_compiled(one) and all_compiled(other)


@pytest.mark.parametrize(
    ("timings", "eager"),
    [
        ([(1, 9)], None),
        ([(9, 9), (1, 3), (3.5, 3), (1, 3)], None),
        ([(9, 9), (1, 3), (2, 4), (1, 5)], 20 + 10 * (3 - 2)),
        ([(9, 9), (4, 1), (3, 2), (5, 1)], 20 - 10 * (3 - 2)),
    ],
    ids=["one timing", "within the spread", "faster", "slower"],
)
def test_a_gain_is_claimed_only_from_repeated_timings_beyond_their_spread(timings, eager):
    guarded = guarded_compile(Stack())
    assert agrees(guarded)
    usage = guarded._guard.usage
    (path,) = usage.paths
    (place,) = path.places.values()
    place.runs, place.timings, usage.step_seconds = 10, timings, 20
    assert figures(guarded)["eager_seconds"] == pytest.approx(eager)

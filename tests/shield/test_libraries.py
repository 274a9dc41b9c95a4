"""FlashAttention, xformers, Kitchen and torch's own kernels. All but sparse attention are stand-ins."""

import importlib
import sys
import weakref

import pytest
import torch

from accelguard import shield
from accelguard.attention import AttentionGuard
from accelguard.attention.backends import flash, kitchen, pytorch
from accelguard.runtime import child
from accelguard.runtime.host import Host
from accelguard.runtime.run import Run
from accelguard.shield import pytorch as torchs_own
from accelguard.shield import wrappers
from accelguard.shield.session import session
from support import sage
from support.comfy import SUPPORT, release, sage_release
from support.graphs import distance
from support.hazards import INT8_ERROR
from support.sage import faults, inputs, ran, reference, repairs
from support.shielding import finished

# kernel: the function, and its name for the scale
FUNCTIONS = {
    "flash2": ("flash_attn", "flash_attn_func", "softmax_scale"),
    "flash3": ("flash_attn_interface", "flash_attn_func", "softmax_scale"),
    "flash4": ("flash_attn.cute", "flash_attn_func", "softmax_scale"),
    "xformers": ("xformers.ops", "memory_efficient_attention", "scale"),
}


@pytest.fixture(autouse=True)
def induce(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(SUPPORT / "stand_ins")
    monkeypatch.setenv("KERNEL_FAULT", str(tmp_path / "fault"))
    yield (tmp_path / "fault").write_text
    for name in [name for name in sys.modules if name.startswith(("flash_attn", "xformers", "cuda_kernel"))]:
        del sys.modules[name]


@pytest.fixture
def run(monkeypatch):
    made = Run()
    monkeypatch.setattr(session, "host", lambda: Host(run=lambda: made))
    return made


def function_of(kernel):
    module, name, _ = FUNCTIONS[kernel]
    return getattr(importlib.import_module(module), name)


def heads_third(*made):
    return [tensor.transpose(1, 2).contiguous() for tensor in made]


def first(result):
    return result[0] if isinstance(result, tuple) else result


@pytest.mark.parametrize("kernel", FUNCTIONS)
def test_a_healthy_call_keeps_its_bits_and_its_form(kernel):
    function, made, scale = function_of(kernel), heads_third(*inputs(70, 77, 40)), {FUNCTIONS[kernel][2]: 0.3}
    ours, theirs = function(*made, **scale), function.accelguard_original(*made, **scale)
    assert type(ours) is type(theirs) and torch.equal(first(ours), first(theirs))
    guard = finished()
    assert (ran(guard), faults(guard)) == ({kernel: 1}, [])


@pytest.mark.parametrize(
    ("fault", "code"), [("raise", "kernel-error"), ("nan", "not-finite"), ("noise", "wrong-result")]
)
@pytest.mark.parametrize("kernel", FUNCTIONS)
def test_a_broken_kernel_gives_the_right_result_in_its_form(induce, kernel, fault, code):
    induce(f"{fault} 1")
    made = inputs(64, heads=4, key_heads=2)
    result = function_of(kernel)(*heads_third(*made), **{FUNCTIONS[kernel][2]: 0.3})
    assert isinstance(result, tuple) == (kernel == "flash4") and first(result).is_contiguous()
    assert distance(first(result).transpose(1, 2), reference(*made, scale=0.3, enable_gqa=True)) < 0.002
    guard = finished()
    assert ran(guard) == {code: 1} and len(faults(guard)) == 1


def test_the_next_best_library_takes_over_and_none_that_is_less_exact(induce, monkeypatch):
    sage.use(monkeypatch, sage_release("1.0.6"))
    monkeypatch.setattr(flash.Xformers, "runs_on", lambda self, device: True)
    monkeypatch.setattr(child.Child, "call", lambda *_: child.Outcome("ok", {}))
    function, made = function_of("flash2"), inputs(128)
    monkeypatch.setattr(sys.modules["flash_attn"], "cuda_kernel", None)
    assert distance(function(*heads_third(*made)).transpose(1, 2), reference(*made)) < 0.002
    guard = finished()
    assert ran(guard) == {"xformers": 1} and "takes its place" in guard.status().findings[0].evidence


@pytest.mark.parametrize("kernel", ["flash2", "flash3", "xformers"])
def test_the_node_can_choose_each(monkeypatch, kernel):
    for kind in (flash.Flash2, flash.Flash3, flash.Xformers):
        monkeypatch.setattr(kind, "runs_on", lambda self, device: True)
    monkeypatch.setattr(child.Child, "call", lambda *_: child.Outcome("ok", {}))
    guard, made = AttentionGuard(kernel), inputs(64, 77, 36, heads=4, key_heads=2)
    assert distance(guard(*made, enable_gqa=True), reference(*made, enable_gqa=True)) < 0.002
    assert ran(guard) == {kernel: 1} and "head-size" in repairs(guard) and not shield.finish()


@pytest.mark.parametrize(
    ("shape", "options"),
    [({}, {"softcap": 2.0}), ({"keys": 128}, {"causal": True}), ({"queries": 1, "keys": 64}, {})],
)
def test_what_the_guard_cannot_judge_goes_straight_on(shape, options):
    function, made = function_of("flash2"), heads_third(*inputs(**{"queries": 64, **shape}))
    assert torch.equal(function(*made, **options), function.accelguard_original(*made, **options))
    assert not shield.finish()


def test_xformers_takes_its_own_names_and_a_bias(induce):
    induce("nan 1")
    made, bias = inputs(64), torch.randn(1, 2, 64, 64).double()
    named = dict(zip(("query", "key", "value"), heads_third(*made), strict=True))
    out = function_of("xformers")(**named, attn_bias=bias.half())
    assert distance(out.transpose(1, 2), reference(*made, bias)) < 0.002


def test_packed_sequences_are_guarded(induce):
    function = importlib.import_module("flash_attn").flash_attn_varlen_func
    made, bounds = [x[0] for x in heads_third(*inputs(100))], torch.tensor([0, 30, 100], dtype=torch.int32)
    right = function.accelguard_original(*made, bounds, bounds, 70, 70)
    assert torch.equal(function(*made, bounds, bounds, 70, 70), right) and ran(finished()) == {"flash2": 1}
    induce("noise 1")
    assert distance(function(*made, bounds, bounds, 70, 70), right) < 0.002


def test_nan_late_in_a_job_costs_one_step(induce, run):
    induce("nan 7")
    function, made = function_of("flash2"), heads_third(*inputs(64))
    right = reference(*inputs(64)).transpose(1, 2)

    def step():
        outs = [function(*made).nan_to_num() for _ in range(2)]
        run.read()
        return outs

    assert all(distance(out, right) < 0.002 for _ in range(6) for out in run.step(step))
    assert finished().status().figures["redone_steps"] == 1


def test_compiled_code_keeps_the_guard(induce):
    induce("noise 1")
    function, made = function_of("flash2"), heads_third(*inputs(64))
    compiled = torch.compile.accelguard_original(
        lambda *x: function(*x, causal=True), backend="eager", fullgraph=True
    )
    assert distance(compiled(*made).transpose(1, 2), reference(*inputs(64), is_causal=True)) < 0.002


@pytest.fixture
def ck(monkeypatch):
    monkeypatch.syspath_prepend(release("comfy-kitchen-0.2.44"))
    library = importlib.import_module("comfy_kitchen")
    importlib.import_module("kitchen_int8").put_into(library)
    wrappers.wrap(library)
    monkeypatch.setattr(child.Child, "call", lambda *_: child.Outcome("ok", {}))
    yield library
    del sys.modules["kitchen_int8"]


@pytest.mark.parametrize("stages", [1, 2])
def test_rows_that_kitchen_refuses_are_copied_and_stay_on_it(ck, monkeypatch, stages):
    monkeypatch.setattr(kitchen.Kitchen, "runs_on", lambda self, device: True)
    made = [tensor[..., 1:] for tensor in inputs(64, size=65)]
    if stages == 1:
        out = ck.int8_attention(*made)
    else:
        out = ck.int8_attention_from_prequantized(ck.prequantize_int8_attention(*made))
    guard = finished()
    assert distance(out, reference(*made)) < 0.002
    assert (ran(guard), repairs(guard)) == ({"kitchen_int8": 1}, {"strides"})
    assert "[kitchen-attention-failed]" in guard.status().findings[0].evidence


@pytest.mark.parametrize("fault", ["none 1", "nan 3", "raise 3", "noise 1"])
def test_kitchens_two_stages_free_their_inputs_and_end_right(ck, run, induce, fault):
    induce(fault)
    storages, alive = [], []
    sys.modules["kitchen_int8"].before_second_stage.append(
        lambda: alive.append(any(one() for one in storages))
    )

    def step():
        made = inputs(64)
        storages[:] = [weakref.ref(tensor.untyped_storage()) for tensor in made]
        packed = ck.prequantize_int8_attention(*made)
        del made
        out = ck.int8_attention_from_prequantized(packed)
        run.read()
        return out

    assert all(distance(run.step(step), reference(*inputs(64))) < INT8_ERROR for _ in range(4))
    assert alive[0] is False and (fault != "none 1" or alive == [False] * 4)
    assert bool(faults(finished())) == (fault != "none 1")


def test_real_sparse_attention_is_not_judged_by_dense_attention(ck):
    made = heads_third(*inputs(512, size=128, dtype=torch.bfloat16))
    out = ck.sol_attn(*made, tau=1.5, sink_blocks=[0, 1])
    assert torch.equal(out, ck.sol_attn.accelguard_original(*made, tau=1.5, sink_blocks=[0, 1]))
    assert distance(out.transpose(1, 2), reference(*heads_third(*made))) > 0.2
    guard = finished()
    assert (ran(guard), faults(guard)) == ({"kitchen_sparse": 1}, [])


@pytest.mark.parametrize(
    ("trouble", "fault"),
    [
        (lambda q: torch.empty(2**50), "sparse-short-of-memory"),
        (lambda q: q * torch.nan, "attention-wrong-result"),
        (lambda q: q.view(7), "kitchen-attention-failed"),
    ],
)
def test_sparse_attention_that_fails_becomes_dense(ck, monkeypatch, trouble, fault):
    monkeypatch.setattr(ck.backends.eager, "sol_attn", lambda q, **rest: trouble(q))
    made = inputs(128, size=128, dtype=torch.bfloat16)
    assert distance(ck.sol_attn(*heads_third(*made)).transpose(1, 2), reference(*made)) < INT8_ERROR
    assert faults(finished()) == [fault]


@pytest.mark.parametrize("trouble", [lambda out: out * torch.nan, lambda out: out.view(7)])
def test_torchs_own_kernel_is_guarded_once_it_is_caught(monkeypatch, trouble):
    made, mask = inputs(64, heads=4, key_heads=2), torch.arange(64).expand(64, -1) < torch.arange(64)[:, None]
    right, real = reference(*made, mask, enable_gqa=True), pytorch.OPERATOR
    with torchs_own.suspected():
        attend = torch.nn.functional.scaled_dot_product_attention
        attend(*made, mask, enable_gqa=True)
        assert not shield.finish()
        monkeypatch.setattr(pytorch, "OPERATOR", lambda *args, **kwargs: trouble(real(*args, **kwargs)))
        assert distance(attend(*made, mask, enable_gqa=True), right) < 0.002
    assert len(faults(finished())) == 1
    assert torch.nn.functional.scaled_dot_product_attention is pytorch.plain_attention is real

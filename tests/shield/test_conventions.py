"""How ComfyUI and other packs call Sage. Sage 2's CUDA extensions, and Sage 3, are stand-ins."""

import importlib
import itertools
import sys

import pytest
import torch

from accelguard import shield
from accelguard.attention import AttentionGuard, layers
from accelguard.attention.call import Device
from support import sage
from support.comfy import shared_folder
from support.graphs import distance
from support.hazards import INT8_ERROR
from support.needs import lacks
from support.sage import faults, inputs, ran, reference, repairs
from support.shielding import bare, finished, served

MASK = torch.arange(128).expand(1, 1, 1, -1) < 64
SDPA = {"attn_mask": None, "dropout_p": 0.0, "is_causal": False}
# caller: its call, and what that means
CALLS = {
    "ComfyUI": (
        lambda f, *x: f(*x, is_causal=False, tensor_layout="HND", sm_scale=0.05, smooth_k=False),
        {"scale": 0.05},
    ),
    "KJNodes": (lambda f, *x: heads_second(f, *x, is_causal=False, attn_mask=None), {}),
    "WanVideoWrapper": (lambda f, *x: heads_second(f, *x, **SDPA), {}),
    "CogVideoXWrapper": (lambda f, *x: f(*x, is_causal=True, attn_mask=None), {"is_causal": True}),
    "FramePackWrapper": (lambda f, *x: heads_second(f, *x), {}),
    "diffusers": (lambda f, q, k, v: f(q=q, k=k, v=v, sm_scale=None, return_lse=False), {}),
    "in PyTorch's place": (lambda f, *x: f(*x, None, 0.0, True), {"is_causal": True}),
}


def heads_second(function, *made, **options):
    out = function(*(x.transpose(1, 2).contiguous() for x in made), tensor_layout="NHD", **options)
    assert out.is_contiguous()
    return out.transpose(1, 2)


@pytest.fixture
def sage_2(monkeypatch):
    folder = shared_folder("sage-2-sm89")
    if not any(folder.iterdir()):
        sage.sage_2(folder, "2.2.0+cu128torch2.9.0andhigher.post4", sm=89)
    sage.use(monkeypatch, folder)
    monkeypatch.setenv("ACCELGUARD_HOME", str(shared_folder("healthy-sage")))
    monkeypatch.setattr(Device, "of", lambda device: Device("cpu", 89, interpreted=True))
    return importlib.import_module("sageattention")


@pytest.mark.parametrize("library", ["1.0.3", "1.0.6"], indirect=True)
@pytest.mark.parametrize("caller", CALLS)
def test_sage_1_serves_each_callers_convention(library, caller):
    (call, meant), made = CALLS[caller], inputs(128)
    assert distance(call(library.sageattn, *made), reference(*made, **meant)) < INT8_ERROR
    guard = finished()
    assert (ran(guard), faults(guard)) == ({"sage1": 1}, [])


def test_a_mask_and_the_log_sums_that_sage_1_drops_are_honoured(library):
    q, k, v = inputs(128)
    assert distance(heads_second(library.sageattn, q, k, v, attn_mask=MASK), reference(q, k, v, MASK)) < 0.001
    out, sums = library.sageattn(q=q, k=k, v=v, return_lse=True)
    assert distance(sums, (q.double() @ k.double().mT / 8).logsumexp(3)) < 1e-4
    assert distance(out, reference(q, k, v)) < INT8_ERROR and served() == {"mask": 1, "sage1": 1}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "options", "kernel"),
    [
        ("fp16_triton", {"attn_mask": MASK}, "sage2_fp16_triton"),
        ("fp16_cuda", {"attn_mask": None, "pv_accum_dtype": "fp32"}, "sage2_fp16_cuda"),
        ("fp8_cuda", {"pv_accum_dtype": "fp32+fp32"}, "sage2_fp8_cuda"),
    ],
)
def test_a_named_kernel_gets_the_callers_own_options(sage_2, name, options, kernel):
    function, made = getattr(sage_2, f"sageattn_qk_int8_pv_{name}"), inputs(128, size=40)
    assert torch.equal(function(*made, **options), bare(function, *made, **options))
    guard = finished()
    assert (ran(guard), repairs(guard), faults(guard)) == ({kernel: 1}, set(), [])


@pytest.mark.slow
def test_sage_2_honours_a_mask_a_bias_float32_and_the_log_sums(sage_2):
    q, k, v = inputs(128)
    for function, made, mask, how in (
        (sage_2.sageattn, (q, k, v), MASK, "sage2_fp16_triton"),
        (
            sage_2.sageattn_qk_int8_pv_fp16_triton,
            (q, k, v),
            torch.randn(128, 128).half(),
            "sage2_fp16_triton",
        ),
        (sage_2.sageattn_qk_int8_pv_fp8_cuda, (q, k, v), MASK, "mask"),  # No other kernel was asked for.
        (sage_2.sageattn_qk_int8_pv_fp16_cuda, (q.float(), k.float(), v), None, "sage2_fp16_cuda"),
    ):
        assert distance(function(*made, attn_mask=mask), reference(*made, mask)) < INT8_ERROR
        assert served() == {how: 1}
    _, sums = sage_2.sageattn_qk_int8_pv_fp16_triton(q=q, k=k, v=v, return_lse=True)
    assert 1e-6 < distance(sums, (q.double() @ k.double().mT / 8).logsumexp(3)) < 0.01  # the kernel's own


@pytest.mark.slow
def test_an_accumulator_that_would_trap_is_not_passed_on(tmp_path, monkeypatch):
    sage.use(monkeypatch, sage.sage_2(tmp_path, "2.2.0+cu126torch2.9.0andhigher.post4", sm=89, cuda=126))
    monkeypatch.setattr(Device, "of", lambda device: Device("cpu", 89, interpreted=True))
    from sageattention import sageattn_qk_int8_pv_fp8_cuda as function

    made = inputs(128)
    assert distance(function(*made, pv_accum_dtype="fp32+fp16"), reference(*made)) < 0.05
    assert served() == {"sage2_fp8_cuda": 1}


SAGE_3 = """
import torch
def sageattn3_blackwell(q, k, v, attn_mask=None, is_causal=False, per_block_mean=True, **kwargs):
    k -= k.mean(dim=-2, keepdim=True)
    return torch._C._nn.scaled_dot_product_attention(q, k, v, is_causal=is_causal) * (1 + per_block_mean / 64)
"""


def test_sage_3_gets_its_options_and_a_copy_of_k(tmp_path, monkeypatch):
    (tmp_path / "sageattn3.py").write_text(SAGE_3)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(Device, "of", lambda device: Device("cpu", 120))
    function, made = importlib.import_module("sageattn3").sageattn3_blackwell, inputs(128)
    try:
        for option in (True, False):
            out = function(*made, is_causal=False, attn_mask=None, per_block_mean=option)
            assert torch.equal(out, bare(function, *made, per_block_mean=option))
        assert distance(function(*made, attn_mask=MASK), reference(*made, MASK)) < 0.001
        assert torch.equal(made[1], inputs(128)[1]) and served() == {"sage3": 2, "mask": 1}
    finally:
        del sys.modules["sageattn3"]


def packed(*lengths, dtype=torch.float16):
    """The arguments of `sageattn_varlen`, and the right result."""
    parts = [inputs(length, heads=1, dtype=dtype, seed=length) for length in lengths]
    q, k, v, right = (
        torch.cat(tensors, 2)[0].transpose(0, 1).contiguous()
        for tensors in (*zip(*parts, strict=True), [reference(*part) for part in parts])
    )
    bounds = torch.tensor([0, *itertools.accumulate(lengths)], dtype=torch.int32)
    return (q, k, v, bounds, bounds, max(lengths), max(lengths)), right


@pytest.mark.parametrize("more", [(), (False, 0.125)], ids=["HunyuanVideoWrapper", "SeedVR2"])
def test_healthy_packed_sequences_keep_every_bit(library, monkeypatch, more):
    monkeypatch.setattr(layers, "FIRST_CALLS", 1)
    arguments, right = packed(128, 64)
    wanted = bare(library.sageattn_varlen, *arguments, *more)
    assert all(torch.equal(library.sageattn_varlen(*arguments, *more), wanted) for _ in range(2))
    assert distance(wanted, right) < INT8_ERROR and served() == {"sage1": 2}


def test_only_the_sequence_that_the_kernel_mishandles_leaves_it(library):
    arguments, right = packed(128, 13)
    assert distance(bare(library.sageattn_varlen, *arguments), right) > 0.1
    assert distance(library.sageattn_varlen(*arguments), right) < INT8_ERROR
    assert served() == {"sage1": 1, "key-count": 1}


@pytest.mark.slow
def test_sage_2s_packed_form_in_half_precision_and_in_float32(sage_2):
    for dtype, calls in ((torch.float16, 1), (torch.float32, 2)):
        arguments, right = packed(100, 13, dtype=dtype)
        assert distance(sage_2.sageattn_varlen(*arguments), right) < INT8_ERROR
        assert served() == {"sage2_fp16_triton": calls}


@pytest.mark.parametrize("around", ["nothing", "its own operator", "compiler.disable", "packed"])
def test_a_call_inside_compiled_code_is_shielded_and_counted_once(library, around):
    def attend(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
        if around == "packed":
            return library.sageattn_varlen(q, k, v, *rest, False, 0.125)
        return library.sageattn(q, k, v, sm_scale=40**-0.5, tensor_layout="HND", **SDPA)

    if around == "its own operator":
        attend = torch.library.custom_op("other_pack::sageattn", attend, mutates_args=())
        attend.register_fake(lambda q, k, v: torch.empty_like(q))
    elif around == "compiler.disable":
        attend = torch.compiler.disable(attend)
    made = inputs(128, size=40)
    right = reference(*made)
    if around == "packed":
        (*made, a, b, c, d), right = packed(128, 64)
        rest = (a, b, c, d)
    whole = around != "compiler.disable"
    compiled = torch.compile(lambda *x: 2 * attend(*x), backend="aot_eager", fullgraph=whole, dynamic=True)
    assert all(distance(compiled(*made), 2 * right) < INT8_ERROR for _ in range(2))
    statuses = {status.guard: status for status in shield.finish()}
    assert [(status.state, status.findings) for status in statuses.values()] == [("working", ())] * 2
    assert statuses["attention"].figures["calls"] == statuses["attention"].figures["kernels"][0]["calls"] == 2
    torch.compiler.reset()


def test_below_a_frame_that_dynamo_has_skipped_the_guard_is_not_traced(library):
    graphs, made, attend = [], inputs(128), library.sageattn
    torch._dynamo.eval_frame.skip_code(attend.__code__)
    caller = torch.compiler.disable(lambda *x: attend(*x), recursive=False)
    compiled = torch.compile.accelguard_original(
        lambda *x: caller(*x), backend=lambda graph, _: graphs.append(graph) or graph
    )
    try:
        assert distance(compiled(*made), reference(*made)) < INT8_ERROR
    finally:
        torch._C._dynamo.eval_frame.reset_code(attend.__code__)
        torch.compiler.reset()
    assert (graphs, served()) == ([], {"sage1": 1})


@pytest.mark.parametrize(("largest", "kernel"), [(256, "sage2_fp16_triton"), (128, "head-size")])
def test_head_size_256_is_for_the_installed_build_to_say(tmp_path, monkeypatch, largest, kernel):
    """woct0rdho's source takes it, and thu-ml's does not."""
    core = sage.sage_2(tmp_path, sm=86) / "sageattention/core.py"
    source = core.read_text()
    if "head_dim_og > 256" not in source:
        lacks("Sage 2's source", "head size 256 is only in woct0rdho's")
    core.write_text(source.replace("head_dim_og > 256", f"head_dim_og > {largest}"))
    sage.use(monkeypatch, tmp_path)
    function = importlib.import_module("sageattention").sageattn_qk_int8_pv_fp16_triton
    made, guard = inputs(128, size=256, heads=1), AttentionGuard("sage2_fp16_triton", on_failure="stop")
    assert all(distance(attend(*made), reference(*made)) < 0.05 for attend in (function, guard))
    assert [(ran(one), faults(one)) for one in (finished(), guard)] == [({kernel: 1}, [])] * 2

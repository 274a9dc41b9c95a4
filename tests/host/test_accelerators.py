"""The other accelerators in a real ComfyUI. Tests are named after the public reports that they induce."""

import time

import pytest
import torch

from support import sage
from support.comfy import SUPPORT, Comfy, release, sage_release
from support.forms import in_form
from support.graphs import distance, node, sampling
from support.packs import ids, switched, with_packs

pytestmark = pytest.mark.host

SMALL = {"width": 128, "height": 128, "tokens": 128}
HALF = {"half": node("ModelComputeDtype", dtype="fp16")}
MEMORY_SAVING = {"kj": node("WanVideoMemoryEfficientSageAttentionPatch")}
NODES, STAND_INS = SUPPORT / "kernel_nodes", SUPPORT / "stand_ins"


def induced(kind):
    return {"fault": node("TestKernels", kind=kind)}


def sidebar(comfy):
    """The faults on nodes, as the page gets them."""
    state = comfy.get("/accelguard/state")
    return {found["id"] for one in state["nodes"] for found in one["findings"]}


@pytest.fixture(scope="module")
def flash(tmp_path_factory):
    folder = tmp_path_factory.mktemp("flash")
    env = {"KERNEL_FAULT": str(folder / "fault"), "TRITON_INTERPRET": "1"}
    options = {"env": env, "path": [STAND_INS, sage_release("1.0.6")], "args": ["--use-flash-attention"]}
    with with_packs(folder / "base", NODES, **options) as server:
        server.fault = folder / "fault"
        yield server


def test_flash_v100_ltx_nan(flash):
    healthy = flash.finish(sampling("wan", HALF, **SMALL))
    assert healthy.guard("sampler")["summary"].startswith("FlashAttention on 32 of 32 calls")
    with switched(flash, shield=False):
        assert torch.equal(flash.finish(sampling("wan", HALF, **SMALL)).latent, healthy.latent)
    flash.fault.write_text(f"nan {2 * 32 + 20}")
    job = flash.finish(sampling("wan", HALF, **SMALL))
    flash.fault.unlink()
    assert (
        distance(job.latent, healthy.latent) < 0.002 and job.guard("sampler")["figures"]["redone_steps"] == 1
    )
    assert "FlashAttention" in job.guard("sampler")["findings"][0]["evidence"]
    assert sidebar(flash) == {"attention-wrong-result"}


def test_h3_memeff_sage1(flash):
    job, plain = (
        flash.finish(sampling("wan", HALF | more, **SMALL, steps=1)) for more in (MEMORY_SAVING, {})
    )
    assert 0 < distance(job.latent, plain.latent) < 0.01
    assert job.guard("sampler")["summary"].startswith("Sage 1.0.6 on 16 of 16 calls")
    assert ids(job.guard("sampler")) == ["sage-private-missing"]
    with switched(flash, shield=False):
        assert "not new enough" in flash.run(sampling("wan", MEMORY_SAVING)).error["exception_message"]


def test_a_packs_own_thread_reaches_the_sidebar(flash):
    flash.finish({"thread": node("TestOwnThread", file=str(flash.fault))})
    flash.fault.with_name("new").write_text("noise 1")
    flash.fault.with_name("new").rename(flash.fault)
    ends = time.monotonic() + 30
    while not (found := flash.get("/accelguard/state")["outside"]) and time.monotonic() < ends:
        time.sleep(0.1)
    flash.fault.unlink()
    assert [one["id"] for one in found] == ["attention-wrong-result"]


def test_the_switch_composes_with_another_override(flash):
    patch = {"patch": node("TestPatch", kind="override", amount=-1.0)}
    alone = flash.finish(sampling("wan", patch, **SMALL))
    with switched(flash, attention=True):
        job = flash.finish(sampling("wan", patch, **SMALL))
    assert distance(job.latent, alone.latent) < 1e-5 and "no fast" not in job.log
    assert {row["code"] for row in job.guard("sampler")["figures"]["exact"]} >= {"not-faster"}


@pytest.fixture(scope="module")
def kitchen(tmp_path_factory):
    """The real Kitchen 0.2.44, with a stand-in for its INT8 attention, and Sage 2's real Triton kernels."""
    folder = tmp_path_factory.mktemp("kitchen")
    env = {"STAND_IN": "comfy_kitchen", "TRITON_INTERPRET": "1"}
    path = [STAND_INS, release("comfy-kitchen-0.2.44"), sage.sage_2(folder / "sage", sm=75)]
    with open(path[-1] / "sageattention/core.py", "a") as core:
        core.write("\nget_cuda_arch_versions = lambda: ['sm75']\n")
    with with_packs(folder / "base", NODES, env=env, path=path, args=["--use-ck-attention"]) as server:
        yield server


def test_kitchen_attention_alignment(kitchen):
    healthy, job = (kitchen.finish(sampling("minimax", more, **SMALL)) for more in ({}, induced("unaligned")))
    assert healthy.guard("sampler")["summary"].startswith("Comfy Kitchen INT8 on")
    assert not ids(healthy.guard("sampler")) and distance(job.latent, healthy.latent) < 0.01
    assert "kitchen-attention-failed" in sidebar(kitchen)


def test_h3_sparse_oom(kitchen):
    options = {"width": 256, "height": 256, "steps": 3}
    dense, job = (kitchen.finish(sampling("wan", more, **options)) for more in ({}, induced("sparse_oom")))
    assert 0 < distance(job.latent, dense.latent) < 0.1
    assert "Comfy Kitchen sparse on 8 of" in job.guard("sampler", "attention")["summary"]
    assert job.guard("sampler", "recovery")["summary"].startswith("Step 2 failed")
    assert sidebar(kitchen) == {"sparse-short-of-memory"}


@pytest.mark.parametrize("card", ["turing", "rdna2"], ids=["kitchen-int8-t4", "rx6800-h3-int8"])
def test_quantised_layers_are_dequantised_where_their_kernel_fails(kitchen, card):
    healthy, job, again = (
        kitchen.finish(in_form("wan_4", "int8", more, **SMALL)) for more in ({}, induced(card), {})
    )
    assert 0 < distance(job.latent, healthy.latent) < 0.02 and torch.equal(again.latent, healthy.latent)
    assert ids(job.guard("sampler", "recovery")) == ["kitchen-kernel-failed"]
    with switched(kitchen, shield=False):
        assert kitchen.run(in_form("wan_4", "int8", induced(card), **SMALL)).outcome == "error"


def test_kjnodes_memory_saving_patch_keeps_its_bits_and_its_saving(kitchen):
    def graph():
        return sampling("wan_old", HALF | MEMORY_SAVING | induced("turing_sage"), **SMALL)

    job = kitchen.finish(graph())
    assert job.guard("sampler")["summary"].startswith("Sage 2.2.0 memory-saving on 8 of 8 calls")
    assert job.log.count("freed before the kernel") == 8 and "held before" not in job.log
    with switched(kitchen, shield=False):
        assert torch.equal(kitchen.finish(graph()).latent, job.latent)


def test_xformers_no_attribute(tmp_path):
    env, path = {"STAND_IN": "comfy.model_management xformers"}, [release("xformers-0.0.36")]
    with Comfy(tmp_path, env=env, path=path, packs=[NODES], args=["--dont-upcast-attention"]) as comfy:
        assert "Using xformers" not in comfy.log
        assert comfy.finish(sampling("wan", **SMALL)).latent.isfinite().all()
        assert [found["id"] for found in comfy.get("/accelguard/state")["startup"]] == ["xformers-mismatch"]


@pytest.mark.parametrize(
    ("flag", "fault"),
    [
        ("--use-flash-attention", "flash-attn-mismatch"),
        ("--use-ck-attention", "kitchen-attention-unavailable"),
    ],
)
def test_a_flag_whose_library_is_not_usable_does_not_end_comfyui(tmp_path, flag, fault):
    (tmp_path / "flash_attn.py").write_text(
        "raise OSError('flash_attn_2_cuda.so: undefined symbol: _ZN3c10')"
    )
    with Comfy(tmp_path / "base", path=[tmp_path], args=[flag]) as comfy:
        assert comfy.finish(sampling("wan", **SMALL)).latent.isfinite().all()
        (found,) = comfy.get("/accelguard/state")["startup"]
    assert found["id"] == fault and flag in found["impact"]


def test_nan_from_torchs_own_kernel_is_gone_round(tmp_path):
    with Comfy(tmp_path, packs=[NODES]) as comfy:
        healthy, job = (comfy.finish(sampling("wan", more, **SMALL)) for more in ({}, induced("broken_sdpa")))
        assert distance(job.latent, healthy.latent) < 1e-4
        assert sidebar(comfy) == {"attention-wrong-result", "step-redone"}

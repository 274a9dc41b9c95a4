"""Workflows with no node of ours, in a real ComfyUI with the real KJNodes and CogVideoXWrapper."""

import json
import urllib.error
import uuid

import pytest
import torch

from support import sage
from support.comfy import SUPPORT, Comfy, sage_release, shared_folder
from support.graphs import distance, node, sampling
from support.packs import KJ_SAGE, STOCK_COMPILE, cogvideox, ids, kj_compile, switched, with_packs
from support.vae_graphs import coding

pytestmark = pytest.mark.host

SMALL = {"width": 128, "height": 128}
NO_COMPILER = {"CXX": "/nowhere/g++", "TRITON_INTERPRET": "1"}


def process(comfy):
    return comfy.finish({"look": node("TestProcess", nonce=uuid.uuid4().hex)}).outputs["look"]


@pytest.fixture(scope="module")
def comfy(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shield")
    env = {"TRITON_INTERPRET": "1", "TORCHINDUCTOR_CACHE_DIR": str(shared_folder("inductor"))}
    with with_packs(folder, env=env, path=[sage_release("1.0.6")]) as server:
        yield server


def test_one_line_says_that_the_shield_is_on_and_nothing_is_turned_on(comfy):
    assert comfy.log.count("the shield is on") == 1 and "Torch already imported" not in comfy.log
    assert process(comfy)["changed"] == ["compile", "sample", "decode", "sageattn", "meta_path"]
    assert comfy.finish(sampling("wan", **SMALL)).guards == []


def test_cogvideoxwrapper_on_float32_runs_the_real_kernel(comfy):
    job, plain = comfy.finish(cogvideox("sageattn")), comfy.finish(cogvideox("sdpa"))
    assert 0 < distance(job.latent, plain.latent) < 0.01
    assert job.guard("cog")["summary"].startswith("Sage 1.0.6 on 2 of 2 calls")


def test_kjnodes_sage_on_sd15_is_repaired_and_fails_with_the_switch_off(comfy):
    job, plain = (comfy.finish(sampling("sd15", nodes, **SMALL, tokens=77)) for nodes in (KJ_SAGE, None))
    assert 0 < distance(job.latent, plain.latent) < 0.005
    said = job.guard("sampler")["summary"]
    assert said.startswith("Sage 1.0.6 on 4 of 8 calls; 4 exact: 77 keys") and "padded the head size" in said
    with switched(comfy, shield=False):
        assert comfy.run(sampling("sd15", KJ_SAGE, **SMALL, tokens=77)).outcome == "error"


def test_a_patch_added_after_kjnodes_has_compiled_takes_effect(comfy):
    patch, latents = {"patch": node("TestPatch", kind="override", amount=-1.0)}, []
    for later in ({}, patch):
        job = comfy.settled(lambda later=later: sampling("wan_old", kj_compile() | later, **SMALL))
        plain = comfy.finish(sampling("wan_old", later, **SMALL))
        assert distance(job.latent, plain.latent) < 1e-4
        assert job.guard("sampler")["summary"].startswith("Compiled 2 of 2 blocks")
        latents.append(job.latent)
    assert distance(*latents) > 0.005


def test_every_model_and_its_controlnet_get_the_attention_guard_unless_a_node_wins(comfy):
    def controlled(patches=None):
        graph = sampling("sd15", patches, **SMALL, steps=1)
        graph["net"] = node("TestControlNet")
        inputs = {"conditioning": ["text", 0], "control_net": ["net", 0], "image": ["net", 1]}
        graph["apply"] = node("ControlNetApply", **inputs, strength=1.0)
        graph["sampler"]["inputs"]["positive"] = ["apply", 0]
        return comfy.finish(graph)

    plain, ours = controlled(), {"guard": node("AccelGuardAttention", kernel="sage")}
    with switched(comfy, attention=True):
        alone = comfy.finish(sampling("sd15", **SMALL, steps=1))
        job, by_node, by_kj = controlled(), controlled(ours), controlled(KJ_SAGE)
    assert [one.guard("sampler")["figures"]["calls"] for one in (alone, job)] == [4, 6]
    assert torch.equal(job.latent, plain.latent)  # `auto` finds nothing faster on a CPU
    assert [guard["node"] for guard in by_node.record["guards"]] == ["guard"]
    assert by_node.guard("guard")["summary"].startswith("Sage 1.0.6 on 6 of 6 calls")
    assert 0 < distance(by_node.latent, plain.latent) < 0.005
    assert by_kj.guard("sampler")["summary"].startswith("Sage 1.0.6 on 4 of 6 calls")  # not the ControlNet
    assert controlled().guards == []


def test_every_model_is_compiled_and_every_vae_guarded_unless_a_node_wins(comfy):
    graphs = (lambda: sampling("wan_old", **SMALL), lambda: coding("decode", "1x16x1x4x4", guard=None))
    plain = [comfy.finish(graph()).latent for graph in graphs]
    with switched(comfy, compile=True, vae=True):
        sampled, decoded = comfy.settled(graphs[0]), comfy.finish(graphs[1]())
        by_node = comfy.finish(sampling("wan_old", {"compile": node("AccelGuardCompile")}, **SMALL))
        by_vae_node = comfy.finish(coding("decode", "1x16x1x4x4"))
    assert sampled.guard("sampler")["summary"].startswith("Compiled 2 of 2 blocks")
    assert distance(sampled.latent, plain[0]) < 1e-4 and torch.equal(decoded.latent, plain[1])
    assert decoded.guard("work")["summary"].startswith("Decode: as usual")
    assert [[g["node"] for g in job.record["guards"]] for job in (by_node, by_vae_node)] == [
        ["compile"],
        ["guard"],
    ]


@pytest.fixture(scope="module")
def broken(tmp_path_factory):
    """No compiler, and a Sage whose library an update has broken."""
    folder = tmp_path_factory.mktemp("broken")
    path = [sage.altered(folder / "sage", "import ctypes; ctypes.CDLL(__file__)")]
    with with_packs(folder / "base", env=NO_COMPILER, path=path, args=["--use-sage-attention"]) as server:
        yield server


def test_comfyui_starts_with_the_flag_and_a_broken_sage_which_packs_find_absent(broken):
    (found,) = broken.get("/accelguard/state")["startup"]
    assert "invalid ELF header" in found["evidence"] and "exact attention" in found["impact"]
    assert process(broken)["sage"] == [False]
    assert broken.finish(sampling("wan", **SMALL)).latent.isfinite().all()


@pytest.mark.parametrize("nodes", [STOCK_COMPILE, kj_compile(), kj_compile(fullgraph=True), None], ids=str)
def test_with_no_compiler_each_packs_job_finishes_as_if_uncompiled(broken, nodes):
    if nodes:
        job, plain = (broken.finish(sampling("wan", patches, **SMALL)) for patches in (nodes, None))
    else:
        job, plain = (broken.finish(cogvideox("sdpa", compile)) for compile in ("yes", ""))
    assert torch.equal(job.latent, plain.latent)
    assert ids(job.guard("sampler" if nodes else "cog")) == ["cxx-compiler-missing"]


def test_with_the_variable_off_the_process_is_as_it_is_without_the_pack(tmp_path):
    env = NO_COMPILER | {"ACCELGUARD_SHIELD": "0"}
    with Comfy(tmp_path, env=env, path=[sage_release("1.0.6")], packs=[SUPPORT / "shield_nodes"]) as off:
        assert process(off) == {"changed": [], "sage": [True]} and "shield is on" not in off.log
        with pytest.raises(urllib.error.HTTPError) as refusal:
            off.post("/accelguard/settings", {"shield": True})
        assert "ACCELGUARD_SHIELD" in json.load(refusal.value)["error"]

"""Compiling does no harm: in a real ComfyUI, with real Inductor, through KJNodes and through the node."""

import uuid

import pytest
import torch

from support.comfy import SUPPORT, Comfy, find_pack, shared_folder
from support.forms import ARGS, in_form
from support.graphs import distance, node, sampling
from support.needs import lacks
from support.packs import kj_compile, switched

pytestmark = pytest.mark.host

SMALL = {"width": 128, "height": 128, "steps": 6}
KJ = kj_compile()
# The node that compiles, and the one under which the job's record has the guard.
WAYS = {"shield": (KJ, "sampler"), "node": ({"compile": node("AccelGuardCompile", wait=True)}, "compile")}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    if not (pack := find_pack("ComfyUI-KJNodes")):
        lacks("other packs", "set COMFYUI_PACKS_DIR to a folder with KJNodes")
    env, packs = (
        {"TORCHINDUCTOR_CACHE_DIR": str(shared_folder("inductor"))},
        [pack, SUPPORT / "compile_nodes"],
    )
    with Comfy(tmp_path_factory.mktemp("harm"), env=env, packs=packs, args=ARGS) as server:
        yield server


@pytest.fixture
def comfy(server):
    yield server
    for file in server.home.glob("verdicts/*.json"):
        if "compile/toolchain" not in file.read_text():
            file.unlink()


def ids(job, where="sampler"):
    return [found["id"] for found in job.guard(where, "compile")["findings"]]


def faulty(fault, step):
    return {"fault": node("TestFaultyGraphs", fault=fault, step=step)}


@pytest.mark.parametrize("model", ["wan_old", "flux"])
def test_another_packs_first_job_is_compiled_with_the_bits_that_it_has_without_the_shield(comfy, model):
    first, second, plain = (comfy.finish(sampling(model, nodes, **SMALL)) for nodes in (KJ, KJ, None))
    with switched(comfy, shield=False):
        without = comfy.finish(sampling(model, KJ, **SMALL))
    assert without.guards == [] and not torch.equal(without.latent, plain.latent)
    assert torch.equal(first.latent, without.latent) and torch.equal(second.latent, without.latent)
    made = first.guard("sampler")["figures"]
    assert made["compiled_blocks"] == made["blocks"] and made["error"] < 1e-4 and "trial_seconds" not in made


def test_a_healthy_fp8_wan_is_not_refused(comfy):
    half = {"half": node("ModelComputeDtype", dtype="fp16")}
    job = comfy.settled(lambda: in_form("wan_4", "fp8 fast", half | KJ, width=128, height=128))
    assert ids(job) == [] and job.guard("sampler")["summary"].startswith("Compiled 4 of 4 blocks")


def test_what_fits_only_compiled_runs_and_is_shown_as_unverified(comfy):
    graph = {"sparse": node("TestSparseAttention", nonce=uuid.uuid4().hex)}
    job = comfy.finish(graph | {"save": node("SaveLatent", samples=["sparse", 0], filename_prefix="sparse")})
    assert distance(*job.latent) < 1e-5
    assert "is unverified: there is too little memory" in job.guard("sparse")["summary"]


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(
    ("model", "fault", "found"),
    [
        ("wan_old", "nan", "compile-wrong-result"),
        ("wan_old", "-inf", "compile-wrong-result"),
        ("flux", "error", "compile-failed"),
    ],
)
def test_a_settled_graph_that_goes_wrong_costs_one_step(comfy, way, model, fault, found):
    nodes, where = WAYS[way]
    comfy.settled(lambda: sampling(model, nodes, **SMALL))
    job = comfy.finish(sampling(model, nodes | faulty(fault, 4), **SMALL))
    assert distance(job.latent, comfy.finish(sampling(model, **SMALL)).latent) < 1e-4
    assert set(ids(job, where)) == {found}


@pytest.mark.parametrize("way", WAYS)
def test_a_graph_that_fails_at_a_later_size_has_the_sampling_start_again(comfy, way):
    def with_a_later_prompt(nodes, tokens):
        graph = sampling("wan_old", nodes, **SMALL)
        graph["other"] = node("TestConditioning", tokens=tokens, width=4096, nonce="")
        for name, text, start, end in (("early", "text", 0.0, 0.7), ("late", "other", 0.7, 1.0)):
            graph[name] = node("ConditioningSetTimestepRange", conditioning=[text, 0], start=start, end=end)
        graph["both"] = node("ConditioningCombine", conditioning_1=["early", 0], conditioning_2=["late", 0])
        graph["sampler"]["inputs"]["positive"] = ["both", 0]
        return graph

    nodes, where = WAYS[way]
    comfy.settled(lambda: sampling("wan_old", nodes, **SMALL))
    job = comfy.finish(with_a_later_prompt(nodes | faulty("skew", 3), 71))
    assert distance(job.latent, comfy.finish(with_a_later_prompt(None, 71)).latent) < 1e-4
    assert set(ids(job, where)) == {"compile-wrong-result", "shield-found-late"}


def test_a_node_that_saves_is_not_run_again_and_fails_with_the_cause(comfy):
    job = comfy.run({"saving": node("TestSavingCompiled", nonce=uuid.uuid4().hex)})
    assert job.outcome == "error" and "against uncompiled code" in job.error["exception_message"]


@pytest.mark.parametrize("way", WAYS)
def test_nan_that_comes_in_stops_the_job_and_is_not_held_against_the_compiler(comfy, way):
    nodes, where = WAYS[way]
    comfy.settled(lambda: sampling("wan_old", nodes, **SMALL))
    job = comfy.run(sampling("wan_old", nodes | {"bad": node("TestBadInput", step=4)}, **SMALL))
    assert job.outcome == "error" and ids(job, where) == ["sampler-not-finite"]
    after = comfy.finish(sampling("wan_old", nodes, **SMALL))
    assert ids(after, where) == [] and after.guard(where)["figures"]["compiled_blocks"] == 2


@pytest.mark.parametrize("fault", ["shape", "raise"])
def test_an_error_that_only_tracing_brings_about_does_not_end_the_job(comfy, fault):
    nodes = {"patch": node("TestOnlyWhenTraced", fault=fault)} | KJ
    job, plain = (comfy.finish(sampling("wan_old", patches, **SMALL)) for patches in (nodes, None))
    assert distance(job.latent, plain.latent) < 1e-4
    assert ids(job) == ["dynamo-unsupported"]

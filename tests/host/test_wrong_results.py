"""No wrong result finishes as a success. The real Sage kernel goes wrong, in a real ComfyUI."""

import uuid

import pytest
import torch

from support.comfy import SUPPORT, sage_release
from support.graphs import distance, node, sampling
from support.packs import KJ_SAGE, ids, switched, with_packs

pytestmark = pytest.mark.host

SMALL = {"width": 128, "height": 128}
HAZARDS = pytest.mark.parametrize("hazard", ["overflow", "outliers"])
RIGHT = 0.05  # for the loop, whose result is nothing but attention
NAN_LORA = {"lora": node("LoraLoaderModelOnly", lora_name="wan-nan.safetensors", strength_model=1.0)}


def guard(**options):
    return {"guard": node("AccelGuardAttention", kernel="sage", **options)}


@pytest.fixture(scope="module")
def comfy(tmp_path_factory):
    options = {"env": {"TRITON_INTERPRET": "1"}, "path": [sage_release("1.0.5")]}  # It runs on a CPU unaided.
    with with_packs(tmp_path_factory.mktemp("wrong"), SUPPORT / "late_nodes", **options) as server:
        yield server


def loop(hazard, habit="", kind=""):
    made = node(f"TestOwnLoop{kind}", hazard=hazard, habit=habit, nonce=uuid.uuid4().hex)
    return {"loop": made, "save": node("SaveLatent", samples=["loop", 0], filename_prefix=uuid.uuid4().hex)}


def runs(comfy, graph):
    asked = node("TestRuns", nonce=graph["loop"]["inputs"]["nonce"], again=uuid.uuid4().hex)
    return comfy.finish({"count": asked}).outputs["count"]["runs"][0]


def saved(comfy, graph):
    return list((comfy.base / "output").rglob(graph["save"]["inputs"]["filename_prefix"] + "*"))


@HAZARDS
def test_without_the_shield_the_job_succeeds_and_is_wrong(comfy, hazard):
    with switched(comfy, shield=False):
        job, exact = (comfy.finish(loop(hazard, habit)) for habit in ("", "exact"))
    assert not distance(job.latent, exact.latent) < 4 * RIGHT


@HAZARDS
@pytest.mark.parametrize("habit", ["no steps", "steps", "swallows"])
def test_another_packs_node_is_run_again_and_only_the_right_result_is_cached(comfy, hazard, habit):
    graph = loop(hazard, habit)
    job = comfy.finish(graph)
    graph["save"]["inputs"]["filename_prefix"] = "again"
    cached = comfy.finish(graph)
    assert runs(comfy, graph) == 2 and torch.equal(cached.latent, job.latent)
    assert distance(job.latent, comfy.finish(loop(hazard, "exact")).latent) < RIGHT
    shown = job.guard("loop")
    assert "shield-found-late" in ids(shown) and shown["figures"]["calls"] == 100
    assert shown["figures"]["kernels"][0]["calls"] >= 69  # The healthy calls keep the kernel.


@pytest.mark.parametrize(("kind", "hazard"), [("ThatSaves", "overflow"), ("ThatPays", "outliers")])
def test_a_node_that_saves_or_pays_runs_once_and_fails_the_job_and_the_next_job_is_right(comfy, kind, hazard):
    comfy.post("/accelguard/forget")
    graph = loop(hazard, kind=kind)
    failed = comfy.run(graph)
    assert (failed.outcome, failed.error["node_id"], saved(comfy, graph)) == ("error", "loop", [])
    assert "[shield-found-late]" in failed.error["exception_message"]
    job = comfy.finish(graph)  # the very same graph, which ComfyUI would take from its cache
    assert runs(comfy, graph) == 2
    assert distance(job.latent, comfy.finish(loop(hazard, "exact")).latent) < RIGHT


@HAZARDS
@pytest.mark.parametrize("way", ["shield", "node"])
def test_a_sampler_whose_kernel_goes_wrong_late_ends_right(comfy, hazard, way):
    late = {"late": node("TestLateHazard", hazard=hazard)}

    def sampled(patches, run=comfy.finish):
        return run(sampling("flux", patches, **SMALL, steps=5))

    job, plain = sampled(KJ_SAGE | late if way == "shield" else late | guard()), sampled(late)
    with switched(comfy, shield=False):
        bare = sampled(KJ_SAGE | late, comfy.run)  # Once a node of ours has run, NaN stops this one too.
    error = distance(job.latent, plain.latent)
    assert 0 < error < 0.01
    assert bare.outcome == "error" or not distance(bare.latent, plain.latent) < 3 * error
    shown = job.guard("sampler" if way == "shield" else "guard")
    assert "attention-not-the-cause" not in ids(shown)
    figures = shown["figures"]
    assert figures["redone_steps"] or figures["restarted"]
    assert figures["calls"] == 40 and figures["kernels"][0]["calls"] >= 16


@pytest.mark.parametrize(
    "patches", [{}, KJ_SAGE, guard(), guard(on_failure="stop")], ids=["plain", "shield", "node", "stop"]
)
def test_nan_in_a_lora_stops_the_job_at_its_first_step_and_the_file_is_named(comfy, patches):
    graph = sampling("wan", NAN_LORA | patches, **SMALL, steps=6)
    graph["save"]["inputs"]["filename_prefix"] = "wan nan"  # The user's words are not cut from the pack's.
    job = comfy.run(graph)
    assert (job.outcome, saved(comfy, graph)) == ("error", [])
    said = job.error["exception_message"]
    assert "Step 1 of 6" in said and "LoRA wan-nan.safetensors" in said and "Download it again" in said
    found = {one for shown in job.record["guards"] for one in ids(shown)}
    assert found == {"sampler-not-finite"}
    assert job.record["state"] != "working" and "wan-nan.safetensors" in str(job.record)


def batch(bad, patches, value="nan"):
    graph = sampling("wan_old", patches, **SMALL)
    graph["empty"] = node("TestBatch", bad=bad, value=value)
    graph["sampler"]["inputs"]["denoise"] = 0.8
    return graph


@pytest.mark.parametrize("patches", [{}, KJ_SAGE], ids=["plain", "shield"])
def test_the_good_items_of_a_batch_are_finished_and_the_bad_one_is_named_in_every_job(comfy, patches):
    graph, healthy = batch("2", patches), comfy.finish(batch("", patches))
    for job in (comfy.finish(graph), comfy.finish(graph)):
        assert distance(job.latent[::2], healthy.latent[::2]) < 0.005
        (found,) = (one for one in job.guard("sampler")["findings"] if one["severity"] != "info")
        assert found["id"] == "batch-item-not-finite"
        assert "item 2 of 3" in found["evidence"] and "already in the latent" in found["evidence"]


@pytest.mark.parametrize("value", ["inf", "-inf"])
def test_infinity_in_the_latent_is_not_laid_to_the_model(comfy, value):
    assert "already in the latent" in comfy.run(batch("123", {}, value)).error["exception_message"]


def test_stop_ends_the_job_for_one_bad_item(comfy):
    job = comfy.run(batch("3", guard(on_failure="stop")))
    assert job.outcome == "error" and "item 3 of 3" in job.error["exception_message"]

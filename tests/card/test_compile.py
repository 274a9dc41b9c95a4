"""Each way in to compile, in a real ComfyUI on the simulated card, beside torch.compile with the pack off."""

import json
import time

import psutil
import pytest
import torch

from support import card
from support.card_steps import assert_settled
from support.comfy import SUPPORT, Comfy, shared_folder
from support.graphs import distance, node, sampling
from support.packs import switched

pytestmark = pytest.mark.host

SMALL = {"width": 64, "height": 64, "steps": 4}
SLOTS = 2 * 512  # bytes for the extremes of results and the checksum: the smallest blocks that torch gives
# Whether another pack compiles the blocks, the workflow's patches, the switches, and who shows the status.
WAYS = {
    "shield": (True, {}, {}, "sampler"),
    "node": (False, {"compile": node("AccelGuardCompile", wait=True)}, {}, "compile"),
    "switch": (False, {}, {"compile": True}, "sampler"),
}


@pytest.fixture(scope="module")
def comfy(tmp_path_factory):
    env = {"TORCHINDUCTOR_CACHE_DIR": str(shared_folder("inductor"))}
    with Comfy(tmp_path_factory.mktemp("card"), env=env, packs=[SUPPORT / "card_compile_nodes"]) as server:
        yield server


def sampled(comfy, size, file, theirs, patches, **switches):
    on_card = {"card": node("TestBlocksOnCard", size=size, file=str(file), compile=theirs)}
    with switched(comfy, **switches):
        job = comfy.finish(sampling("wan_old", on_card | patches, **SMALL))
    return job, json.loads(file.read_text())


@pytest.mark.parametrize("size", card.SIZES)
@pytest.mark.parametrize("way", WAYS)
def test_a_settled_step_takes_no_more_memory_makes_no_copy_and_waits_once(comfy, tmp_path, way, size):
    compile, patches, switches, shown_on = WAYS[way]
    bare = sampled(comfy, size, tmp_path / "bare", True, {}, enabled=False)[1]
    job, readings = sampled(comfy, size, tmp_path / "guarded", compile, patches, **switches)
    assert job.guard(shown_on)["summary"].startswith("Compiled 2 of 2 blocks")
    assert len(readings["steps"]) == SMALL["steps"]
    for number in (-2, -1):
        assert_settled(readings, bare, number, size, spare=SLOTS)
    if way != "switch":  # The card is too full to verify, so even the first step takes no more.
        assert readings["steps"][0]["peak"] <= bare["steps"][0]["peak"] + SLOTS
        assert job.guard(shown_on)["figures"]["unverified_blocks"] == 2


def on_a_full_card(comfy, free, gives_way, **inputs):
    """Each gives jobs whose graph is in no cache."""
    patches = {
        "full": node("TestFullCard", free=free, gives_way=gives_way),
        "patch": node("TestPatch", kind="override", amount=1 + time.time() % 1),
    }
    plain = comfy.finish(sampling("wan_old", patches, **SMALL)).latent
    while psutil.Process(comfy.process.pid).children():  # One that lingers has its room already.
        time.sleep(0.2)
    compile = {"compile": node("AccelGuardCompile", **inputs)}
    return plain, lambda: comfy.finish(sampling("wan_old", patches | compile, **SMALL))


def is_compiled(job, plain, here):
    guard = job.guard("compile")
    assert guard["figures"]["compiled_blocks"] == 2 and not guard["findings"]
    assert 0 < distance(job.latent, plain) < 1e-4
    return ("compiled inside this process" in guard["summary"]) is here


def test_on_a_full_card_the_child_builds_once_sampling_has_ended(comfy):
    plain, job = on_a_full_card(comfy, card.FREE[1], gives_way=True)
    assert torch.equal(job().latent, plain)
    comfy.wait_for_background(200)
    assert is_compiled(job(), plain, here=False)


@pytest.mark.parametrize("wait", [False, True])
def test_on_a_card_that_stays_full_the_job_compiles_by_itself(comfy, wait):
    plain, job = on_a_full_card(comfy, card.FREE[0], gives_way=False, wait=wait)
    assert wait or torch.equal(job().latent, plain)
    assert is_compiled(job(), plain, here=True)
    assert not psutil.Process(comfy.process.pid).children()

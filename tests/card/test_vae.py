"""Each way in to the VAE's guard, in a real ComfyUI on the simulated card, beside the pack turned off."""

import uuid

import pytest

from support import card
from support.comfy import SUPPORT, Comfy
from support.graphs import node
from support.packs import switched

pytestmark = pytest.mark.host


@pytest.fixture(scope="module")
def comfy(tmp_path_factory):
    with Comfy(tmp_path_factory.mktemp("card"), packs=[SUPPORT / "card_vae_nodes"]) as server:
        yield server


def coded(comfy, kind, method, with_node=False, **switches):
    graph = {"vae": node("TestVAEOnCard", kind=kind)}
    if with_node:
        graph["guard"] = node("AccelGuardVAE", vae=["vae", 0])
    inputs = {"vae": [[*graph][-1], 0], "kind": kind, "method": method, "nonce": uuid.uuid4().hex}
    with switched(comfy, **switches):
        job = comfy.finish(graph | {"work": node("TestCodingOnCard", **inputs)})
    return job, job.outputs["work"]["readings"]


@pytest.mark.parametrize("method", ["encode", "decode"])
@pytest.mark.parametrize("kind", ["wan", "flux"])
def test_a_call_takes_no_more_memory_makes_no_copy_and_adds_no_wait(comfy, kind, method):
    bare = coded(comfy, kind, method, enabled=False)[1][1]
    assert bare["peak"] > 10 * card.LARGE
    for way, shown_on in (({}, None), ({"with_node": True}, "guard"), ({"vae": True}, "work")):
        job, (first, second) = coded(comfy, kind, method, **way)
        assert not shown_on or "as usual (bfloat16 on cuda:0" in job.guard(shown_on)["summary"]
        assert max(first["peak"], second["peak"]) <= bare["peak"] and first["copies"] == bare["copies"]
        same = ("copies", "operations", "stalls", "fetched")
        assert [second[name] for name in same] == [bare[name] for name in same]

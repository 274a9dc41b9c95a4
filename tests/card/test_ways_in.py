"""Each way in to attention, in a real ComfyUI on the simulated card, beside KJNodes' Sage with no shield."""

import json

import pytest

from support import card
from support.comfy import SUPPORT, sage_release
from support.graphs import node, sampling
from support.packs import KJ_SAGE, switched, with_packs

pytestmark = pytest.mark.host

STEPS = 4
# The workflow's patches, the switches, and the node that shows the status.
WAYS = {
    "shield": (KJ_SAGE, {}, "sampler"),
    "node": ({"guard": node("AccelGuardAttention", kernel="sage")}, {}, "guard"),
    "switch": ({}, {"attention": True}, "sampler"),
}


@pytest.fixture(scope="module")
def comfy(tmp_path_factory):
    base, env = tmp_path_factory.mktemp("card"), {"TRITON_INTERPRET": "1"}
    with with_packs(base, SUPPORT / "card_nodes", env=env, path=[sage_release("1.0.6")]) as server:
        yield server


def sampled(comfy, size, patches, file, **switches):
    on_card = {"card": node("TestOnCard", size=size, file=str(file))}
    with switched(comfy, **switches):
        job = comfy.finish(sampling("wan_old", on_card | patches, width=64, height=64, steps=STEPS))
    return job, json.loads(file.read_text())


@pytest.mark.parametrize("size", card.SIZES)
@pytest.mark.parametrize("way", WAYS)
def test_a_settled_step_takes_no_more_memory_makes_no_copy_and_waits_once(comfy, tmp_path, way, size):
    patches, switches, shown_on = WAYS[way]
    bare = sampled(comfy, size, KJ_SAGE, tmp_path / "bare", shield=False)[1]["calls"][0]
    job, readings = sampled(comfy, size, patches, tmp_path / "guarded", **switches)
    assert job.guard(shown_on)["summary"].startswith(f"Sage 1.0.6 on {2 * STEPS} of {2 * STEPS} calls")
    assert bare["launches"] > 0 and bare["peak"] > card.LARGE
    for calls, step in zip(readings["calls"][1:], readings["steps"][1:], strict=True):
        assert (calls["syncs"], step["syncs"], calls["launches"]) == (0, 1, bare["launches"])
        assert calls["copies"] <= bare["copies"]
    # The first step too, which verifies. Scores take one or two of torch's smallest blocks.
    assert max(step["peak"] for step in readings["steps"]) <= bare["peak"] + 1024

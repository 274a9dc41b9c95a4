"""Each way in to attention, in a real ComfyUI on the simulated card, beside KJNodes' Sage by itself."""

import json

import pytest

from support import card
from support.card_steps import assert_settled
from support.comfy import SUPPORT, sage_release
from support.graphs import node, sampling
from support.packs import KJ_SAGE, switched, with_packs

pytestmark = pytest.mark.host

STEPS = 4
SCORES = 3 * 512  # bytes for results' extremes, their errors and the checksum: the smallest blocks of torch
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
    bare = sampled(comfy, size, KJ_SAGE, tmp_path / "bare", enabled=False)[1]
    job, readings = sampled(comfy, size, patches, tmp_path / "guarded", **switches)
    assert job.guard(shown_on)["summary"].startswith(f"Sage 1.0.6 on {2 * STEPS} of {2 * STEPS} calls")
    assert bare["calls"][0]["launches"] > 0 and len(readings["steps"]) == STEPS
    for number in range(1, STEPS):
        assert_settled(readings, bare, number, size, spare=SCORES)
    assert readings["steps"][0]["peak"] <= bare["steps"][0]["peak"] + SCORES  # It verifies.

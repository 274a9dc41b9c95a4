"""The main job, as a user runs it, with the real Sage kernel and graphs that Inductor has really built."""

import pytest
from safetensors.torch import load_file

from support import browser
from support.comfy import sage_release, shared_folder
from support.graphs import distance, sampling
from support.packs import KJ_SAGE, kj_compile, with_packs

from .test_templates import SHRINK, open_template

pytestmark = [pytest.mark.browser, pytest.mark.host]

# The interpreter is too slow for `auto` to choose Sage, and Sage 1 needs a multiple of 64 tokens.
_ON_SAGE = """() => {
    const wanted = { kernel: "sage", wait: true, width: 128, height: 128, length: 1, steps: 2 };
    wanted.control_after_generate = "fixed";
    for (const node of app.graph.nodes)
        for (const widget of node.widgets ?? []) widget.value = wanted[widget.name] ?? widget.value;
    const save = LiteGraph.createNode("SaveLatent");
    app.graph.add(save);
    app.graph.findNodesByType("KSampler")[0].connect(0, save, 0);
}"""
_BYPASS = """(prefixes) => {
    for (const node of app.graph.nodes) if (prefixes.some((one) => node.type.startsWith(one))) node.mode = 4;
}"""


@pytest.fixture(scope="module")
def comfy(tmp_path_factory):
    env = {"TRITON_INTERPRET": "1", "TORCHINDUCTOR_CACHE_DIR": str(shared_folder("inductor"))}
    base = tmp_path_factory.mktemp("main")
    with with_packs(base, browser.PAGE_NODES, env=env, path=[sage_release("1.0.5")]) as server:
        yield server


@pytest.fixture
def page(chromium, comfy):
    page = browser.Page(chromium, comfy.url)
    yield page
    page.context.close()
    assert page.errors == []


def run(page, comfy):
    job = page.run()["prompt_id"]
    page.toasts()
    outputs = comfy.get(f"/history/{job}")[job]["outputs"].values()
    (saved,) = (one for output in outputs for one in output.get("latents", ()))
    record = next((one for one in comfy.get("/accelguard/jobs")["jobs"] if one["job"] == job), {})
    latent = load_file(comfy.base / "output" / saved["subfolder"] / saved["filename"])["latent_tensor"]
    return latent, {guard["guard"]: guard for guard in record.get("guards", ())}


def ends_right_on_both_fast_paths(page, comfy, *accelerators):
    latent, guards = run(page, comfy)
    assert {name: guard["state"] for name, guard in guards.items()} == {
        "attention": "working",
        "compile": "working",
    }
    assert guards["attention"]["summary"].startswith("Sage 1.0.5 on ")
    assert guards["compile"]["summary"].startswith("Compiled 8 of 8 blocks")
    page.js(_BYPASS, accelerators)
    plain, unguarded = run(page, comfy)
    assert unguarded == {} and 0 < distance(latent, plain) < 0.02


def test_a_template(page, comfy):
    open_template(page, "Guarded Wan video")
    page.js(SHRINK, "wan")
    page.js(_ON_SAGE)
    ends_right_on_both_fast_paths(page, comfy, "AccelGuard")


def test_a_kjnodes_workflow(page, comfy):
    page.open_prompt(sampling("wan", KJ_SAGE | kj_compile(), width=128, height=128), "KJNodes")
    ends_right_on_both_fast_paths(page, comfy, "PathchSage", "TorchCompile")

"""The templates, opened from ComfyUI's browser and run with small checkpoints."""

import pytest
from playwright.sync_api import expect

pytestmark = [pytest.mark.browser, pytest.mark.host]

SHRINK = """(model) => {
    const graph = app.graph;
    const standIns = { CLIPLoader: "StandInTextEncoder", DualCLIPLoader: "StandInTextEncoder" };
    standIns.CheckpointLoaderSimple = "StandInCheckpoint";
    if (model === "flux") standIns.VAELoader = "StandInFluxVAE";
    const small = {
        ...{ unet_name: `${model}.safetensors`, vae_name: "wan_vae.safetensors", image: "start.png" },
        lora_name: "wan.safetensors",
        ...{ width: 64, height: 64, length: 5, steps: 1 },
    };
    for (const node of [...graph.nodes]) {
        if (node.type in standIns) {
            const standIn = LiteGraph.createNode(standIns[node.type]);
            graph.add(standIn);
            for (const link of [...graph.links.values()].filter((link) => link.origin_id === node.id))
                standIn.connect(link.origin_slot, graph.getNodeById(link.target_id), link.target_slot);
        }
        if (node.type === "KSamplerAdvanced") continue;
        if (node.type in standIns || node.type.startsWith("CLIPVision")) graph.remove(node);
        else for (const widget of node.widgets ?? []) widget.value = small[widget.name] ?? widget.value;
    }
}"""


def open_template(page, name):
    page.command("Comfy.BrowseTemplates")
    dialog = page.tab.get_by_role("dialog")
    dialog.get_by_text("accelguard", exact=True).first.click()
    thumbnail = dialog.get_by_test_id(f"template-workflow-{name}").locator("img").first
    page.tab.wait_for_function("(image) => image.naturalWidth > 0", arg=thumbnail.element_handle())
    thumbnail.click(force=True)
    tab = page.tab.locator(".workflow-tabs").get_by_text(name, exact=True)
    offer = dialog.get_by_role("button", name="Just open")  # Newer frontends first list the models.
    tab.or_(offer).first.wait_for()
    if offer.count():
        offer.click()
    page.tab.wait_for_function(
        "(name) => app.extensionManager.workflow.activeWorkflow.filename === name", arg=name
    )
    types = page.js(
        "() => app.graph.nodes.map((node) => [node.type, node.type in LiteGraph.registered_node_types])"
    )
    assert types and all(known for _, known in types), types


@pytest.mark.parametrize(
    ("name", "model", "guards"),
    [
        ("Guarded Wan video", "wan", ["attention", "compile"]),
        ("Guarded Wan 2.2 video", "wan", ["attention", "attention", "compile", "compile"]),
        ("Guarded Qwen-Image", "wan", ["attention", "compile"]),  # whose latent and VAE it shares
        ("Guarded SDXL image", "", ["attention", "compile"]),
        ("Guarded Flux image", "flux", ["attention", "compile"]),
        ("Guarded Wan image to video", "wan_i2v", ["attention", "compile", "vae"]),
    ],
)
def test_a_guarded_template_runs(page, server, name, model, guards):
    page.tab.screenshot(
        path=server.base / "input/start.png", clip={"x": 0, "y": 0, "width": 64, "height": 64}
    )
    open_template(page, name)
    page.js(SHRINK, model)
    job = page.run()["prompt_id"]
    page.toasts()
    (output,) = server.get(f"/history/{job}")[job]["outputs"].values()
    (saved,) = output["images"]
    assert (server.base / "output" / saved["subfolder"] / saved["filename"]).stat().st_size > 0
    reported = [
        status["guard"] for status in server.get("/accelguard/state")["nodes"] if status["job"] == job
    ]
    assert sorted(reported) == guards
    page.focus_on_guards()
    expect(page.node("compile").first).to_contain_text("no working C++ compiler")


def test_check_my_machine_shows_its_findings_in_the_node(page):
    open_template(page, "Check my machine")
    check = "app.graph.findNodesByType('AccelGuardDiagnostics')[0].widgets[0].value"
    assert page.js(check) == "full"
    page.js(f"{check} = 'quick'")  # A full check takes half a minute, and is drawn in the same way.
    page.run()
    page.focus_on_guards()
    card = page.node("diagnostics").locator("[data-finding=cxx-compiler-missing]")
    expect(card).to_have_count(1)
    expect(card).to_contain_text("Fix")
    assert page.toasts() == []

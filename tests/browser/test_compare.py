"""Compare, with the real Sage kernel, a real compile and the real KJNodes."""

import math
import re
import time
import urllib.error

import pytest
import torch
from PIL import Image
from playwright.sync_api import expect

from support import browser, card
from support.comfy import SUPPORT, Comfy, find_pack, sage_release, shared_folder
from support.comparing import compared, ended
from support.graphs import node, sampling
from support.needs import lacks
from support.packs import kj_compile

pytestmark = [pytest.mark.browser, pytest.mark.host]

NODES = {"guard": node("AccelGuardAttention", kernel="sage"), "compile": node("AccelGuardCompile")}


@pytest.fixture(scope="module")
def comfy(tmp_path_factory):
    env = {"TRITON_INTERPRET": "1", "TORCHINDUCTOR_CACHE_DIR": str(shared_folder("inductor"))}
    packs = [
        pack
        for pack in (browser.PAGE_NODES, SUPPORT / "recovery_nodes", find_pack("ComfyUI-KJNodes"))
        if pack
    ]
    with Comfy(
        tmp_path_factory.mktemp("compare"), env=env, path=[sage_release("1.0.6")], packs=packs
    ) as server:
        yield server


def video(patches=None, steps=8):
    graph = sampling("wan_old", patches, width=128, height=64, frames=5, steps=steps)
    graph["vae"] = node("VAELoader", vae_name="wan_vae.safetensors")
    graph["decode"] = node("VAEDecode", samples=["sampler", 0], vae=["vae", 0])
    return graph | {"save": node("SaveImage", images=["decode", 0], filename_prefix="mine")}


def test_the_page_compares_shows_the_video_and_applies_what_it_recommends(comfy, chromium):
    # The shield tries Sage while ComfyUI is idle. Here the comparison has to wait for a trial of its own.
    comfy.wait_until(
        lambda: any("attention/sage1" in f.read_text() for f in comfy.home.glob("verdicts/*.json"))
    )
    comfy.post("/accelguard/forget", {})
    page = browser.Page(chromium, comfy.url)
    page.open_prompt(video(NODES), "mine")
    page.open_panel()
    workflow, logged = page.js("async () => (await app.graphToPrompt()).output"), len(comfy.log)
    box = page.panel.locator(".ag-compare")
    box.get_by_role("button", name="Compare this workflow").click()
    box.get_by_role("button", name="Start 3 runs").click()
    expect(box).to_contain_text("Run 2 of 3: Fast attention")
    result = ended(comfy)["result"]
    plain, fast, compiled = result["runs"]
    assert fast["summary"].startswith("Sage 1.0.6 on 32 of 32") and compiled["summary"].startswith(
        "Compiled 2 of 2"
    )
    assert 30 < fast["psnr"] < 100 and len(plain["images"]) == 5 and plain["peak_bytes"] > 2**28

    # ComfyUI's own log has each run's time, and the time of its sampler's bar.
    log = comfy.log[logged:]
    totals = map(float, re.findall(r"Prompt executed in ([\d.]+) seconds", log))
    assert [run["seconds"][0] for run in result["runs"]] == pytest.approx(list(totals), abs=0.15)
    rate, unit = re.findall(r"8/8 \[[^\]]*, +([\d.]+)(s/it|it/s)\]", log.split("Prompt executed")[1])[-1]
    assert fast["step_seconds"] == pytest.approx(float(rate) ** (1 if unit == "s/it" else -1), rel=0.35)
    assert fast["steps"] == 7 and fast["trial_seconds"] > 0.5 and compiled["compile_seconds"] > 0.5
    assert 8 * compiled["step_seconds"] + compiled["compile_seconds"] < 1.05 * compiled["seconds"][0]

    expect(box.locator(".ag-advice")).to_contain_text(re.compile(r"Fast attention made a step \d+% slower"))
    box.get_by_role("button", name="Show the pictures").click()
    viewer = page.tab.locator(".ag-viewer")
    expect(viewer.locator("img")).to_have_count(3)
    brightest = "(canvas) => Math.max(...canvas.getContext('2d').getImageData(0, 0, 128, 64).data.filter((_, n) => n % 4 < 3))"
    seen = {}
    for view, caption in (("slider", "Plain | Fast attention"), ("difference", "Black is the same")):
        viewer.get_by_label("View").select_option(view)
        expect(viewer).to_contain_text(caption)
        seen[view] = viewer.locator("canvas").evaluate(brightest)
    assert 0 < seen["difference"] < seen["slider"]
    expect(viewer.locator("output")).to_have_text("1 / 5")
    viewer.get_by_role("button", name="Close").click()
    box.get_by_role("button", name="Copy as Markdown").click()
    expect(box).to_contain_text("Copied")
    assert page.clipboard() == result["markdown"] and "| Compiled as well |" in result["markdown"]

    assert page.js("async () => (await app.graphToPrompt()).output") == workflow
    assert not list((comfy.base / "output").glob("mine*")) and comfy.get("/history") == {}
    assert comfy.get("/accelguard/jobs") == {"jobs": []}
    assert 'against the run "Plain"' in result["recommendation"]["text"]

    def mode():
        return page.js("() => app.graph.findNodesByType('AccelGuardAttention')[0].mode")

    def switch():
        return comfy.get("/accelguard/state")["settings"]["on"]["attention"]

    comfy.post("/accelguard/settings", {"attention": True})
    page.tab.wait_for_timeout(1500)  # for the frontend to store its draft
    page.reload()
    page.open_panel()
    expect(box).to_contain_text("Result for mine")
    expect(box.locator("li")).to_contain_text(
        ["Bypass AccelGuard Attention #4", "Turn off “Accelerate every model: fast"]
    )
    for undo in (box.get_by_role("button", name="Undo").click, lambda: page.command("Comfy.Undo")):
        box.get_by_role("button", name="Apply").click()
        expect(box).to_contain_text("Applied.")
        assert (mode(), switch()) == (4, False)
        undo()
        expect(box).to_contain_text("All is as it was.")
        assert (mode(), switch()) == (0, True)
    comfy.post("/accelguard/settings", {"attention": False})
    expect(box.locator(".ag-apply")).not_to_contain_text("Turn off")

    # The page hears of a switch only after a moment, and Apply may come first.
    page.js("() => app.api.addEventListener('accelguard.changed', (e) => e.stopImmediatePropagation(), true)")
    comfy.post("/accelguard/settings", {"attention": True})
    box.get_by_role("button", name="Apply").click()
    expect(box).to_contain_text("Applied.")
    assert (mode(), switch()) == (4, False)
    page.open_prompt(video(), "another")
    expect(box.locator(".ag-apply")).to_have_text("Open mine to apply this.")
    assert page.errors == []
    page.context.close()


def test_another_packs_nodes_are_compared_through_the_shield_and_no_run_gets_anothers_result(comfy):
    if not find_pack("ComfyUI-KJNodes"):
        lacks("other packs", "set COMFYUI_PACKS_DIR to a folder with KJNodes")
    theirs = {"sage": node("PathchSageAttentionKJ", sage_attention="auto"), **kj_compile()}
    graph = video(theirs, steps=3)
    assert comfy.post("/accelguard/compare", {"prompt": graph, "dry_run": True}) == {"runs": 6}
    result = compared(comfy, graph)
    plain, fast, compiled = result["runs"]
    assert [plain["steps"], fast["steps"]] == [4, 4] and fast["step_seconds"] > 2 * plain["step_seconds"]
    assert fast["summary"].startswith("Sage 1.0.6") and compiled["summary"].startswith("Compiled 2 of 2")
    assert not fast["identical"] and "sage" in result["recommendation"]["bypass"]
    assert comfy.finish(graph).guard("sampler", "attention")["summary"].startswith("Sage 1.0.6 on 12 of 12")


def test_a_workflow_with_nothing_is_accelerated_only_while_it_is_compared(comfy):
    def latent():
        return comfy.finish(sampling("wan_old", width=128, height=64, frames=5))

    before, result = latent(), compared(comfy, sampling("wan_old", width=128, height=64, frames=5, steps=8))
    assert result["runs"][1]["verdict"] == "did not run"  # `auto` finds nothing faster on a CPU
    assert result["runs"][2]["summary"].startswith("Compiled 2 of 2") and "no picture" in result["notes"][0]
    after = latent()
    assert after.guards == [] and torch.equal(after.latent, before.latent)


def test_a_cancel_a_failure_and_what_cannot_be_compared(comfy):
    def refusal(prompt):
        with pytest.raises(urllib.error.HTTPError) as refused:
            comfy.post("/accelguard/compare", {"prompt": prompt})
        return refused.value.read().decode()

    assert "API format" in refusal({"1": 2}) and "not installed" in refusal({"1": node("Absent")})
    assert "no sampler" in refusal({"1": node("OtherPackNode", action="nothing")})
    assert "ComfyUI refuses" in refusal(video(steps=-5))
    for cancel in ("/accelguard/compare/cancel", "/interrupt"):
        comfy.post("/accelguard/compare", {"prompt": video(steps=9999)})
        assert "already running" in refusal(video())
        while not comfy.get("/accelguard/compare")["progress"]["share"]:
            time.sleep(0.05)
        comfy.post(cancel)
        assert (
            ended(comfy)["state"] == "cancelled" and comfy.get("/prompt")["exec_info"]["queue_remaining"] == 0
        )
    comfy.post("/accelguard/compare", {"prompt": video({"bad": node("TestQuotingError", text="this")})})
    assert ended(comfy)["error"] == 'The run "Plain" failed in KSampler #sampler: cannot draw <text>'
    comfy.finish(video(steps=1))


def test_the_page_tells_before_the_runs_what_they_cannot_show_and_saves_nothing(comfy, chromium):
    page = browser.Page(chromium, comfy.url)
    page.open_panel()
    box = page.panel.locator(".ag-compare")

    def offer(graph, name):
        page.open_prompt(graph, name)
        page.tab.wait_for_timeout(400)
        box.get_by_role("button", name="Compare this workflow").click()

    missing = video()
    missing["loader"]["inputs"]["unet_name"] = "absent.safetensors"
    offer(missing, "missing")
    expect(box).to_contain_text("UNETLoader #1, unet_name: Value not in list")
    page.errors.clear()  # The browser logs the refusal.
    page.open_prompt(video(), "healthy")
    expect(box).not_to_contain_text("refuses")

    paid = video()
    paid["paid"] = node("TestPaidFault", samples=["sampler", 0], fault="none", file=str(comfy.base / "paid"))
    paid["decode"]["inputs"]["samples"] = ["paid", 0]
    offer(paid, "paid")
    expect(box).to_contain_text("has a paid API node")
    assert not (comfy.base / "paid.runs").exists()
    page.errors.clear()
    offer(video({"bad": node("TestQuotingError", text="this")}), "failing")
    box.get_by_role("button", name="Start 3 runs").click()
    expect(box).to_contain_text('The run "Plain" failed in KSampler #5')

    comfy.post("/accelguard/settings", {"shield": False})
    offer(video({"theirs": node("TorchCompileModel", backend="inductor")}), "unshielded")
    expect(box).to_contain_text("The shield is off")
    comfy.post("/accelguard/settings", {"shield": True})
    compiled_vae = video() | {"compiled": node("CompileVAEInPlace", vae=["vae", 0])}
    compiled_vae["decode"]["inputs"]["vae"] = ["compiled", 0]
    offer(compiled_vae, "vae")
    expect(box).to_contain_text("A node compiles the VAE")

    graph = video(steps=1)
    graph["first"] = node("SaveAndHandOn", images=["decode", 0], filename_prefix="first")
    graph["quiet"] = node("WritesUnannounced", images=["first", 0])
    graph["larger"] = node("ImageScaleBy", image=["quiet", 0], upscale_method="area", scale_by=2.0)
    graph["save"]["inputs"]["images"] = ["larger", 0]
    graph["other"] = graph["sampler"] | {"inputs": graph["sampler"]["inputs"] | {"seed": 5}}
    graph["other save"] = node("SaveLatent", samples=["other", 0], filename_prefix="other")
    before = set((comfy.base / "output").rglob("*"))
    offer(graph, "one step")
    expect(box).to_contain_text("a first step cannot be timed")
    expect(box).to_contain_text("Left out: KSampler #11")
    page.js("() => (app.graph.findNodesByType('ImageScaleBy')[0].widgets[1].value = 3)")
    box.get_by_role("button", name="Start 6 runs").click()
    expect(box.locator(".ag-advice")).to_have_text("These runs give no ground for advice.")
    expect(box.locator("[data-run=attention]")).to_contain_text("was not in use")
    assert not box.get_by_role("button", name="Apply").count() and "how it runs now" not in box.text_content()
    (picture, *_) = ended(comfy)["result"]["runs"][0]["images"]
    assert Image.open(comfy.base / "temp" / picture["filename"]).width == 3 * 128
    assert set((comfy.base / "output").rglob("*")) == before and page.errors == []
    page.context.close()


def test_the_copied_markdown_has_the_pages_warning_of_a_wrong_result(tmp_path, chromium):
    env = {"TRITON_INTERPRET": "1", "CXX": "/nonexistent"}
    with Comfy(tmp_path, env=env, path=[sage_release("1.0.6")]) as comfy:
        page = browser.Page(chromium, comfy.url)
        strict = node("AccelGuardAttention", kernel="sage", tolerance=0.001)
        page.open_prompt(video({"guard": strict}), "strict")
        page.open_panel()
        box = page.panel.locator(".ag-compare")
        box.get_by_role("button", name="Compare this workflow").click()
        box.get_by_role("button", name="Start 3 runs").click()
        (found,) = ended(comfy)["result"]["runs"][1]["findings"]
        expect(box).to_contain_text(found["title"])
        box.get_by_role("button", name="Copy as Markdown").click()
        expect(box).to_contain_text("Copied")
        assert found["id"] == "attention-wrong-result" and found["title"] in page.clipboard()
        page.context.close()


def test_on_the_simulated_card_it_shows_vram_and_advises_fast_attention(tmp_path, chromium):
    """The card's exact attention is slow by design, so this tests the advice and says nothing of speed."""

    def on_card(size):
        patch = node("TestOnCard", size=size, file=str(tmp_path / "readings"))
        return sampling("wan_old", {"card": patch}, width=64, height=64, steps=8)

    env = {"TRITON_INTERPRET": "1", "CXX": "/nonexistent", "COMPARE_ON_THE_CARD": "1"}
    options = {"env": env, "path": [sage_release("1.0.6")], "packs": [SUPPORT / "card_nodes"]}
    with Comfy(tmp_path / "base", **options) as comfy:
        page = browser.Page(chromium, comfy.url)
        page.open_prompt(on_card("Flux at 1024"), "flux")
        page.open_panel()
        box = page.panel.locator(".ag-compare")
        box.get_by_role("button", name="Compare this workflow").click()
        comfy.queue(on_card("Wan 14B at 720p"))  # Its peak is no part of the comparison's.
        box.get_by_role("button", name="Start 3 runs").click()
        expect(box.locator(".ag-advice")).to_contain_text("Use fast attention, and leave compile off.")
        result = ended(comfy)["result"]
        plain, fast, _ = result["runs"]
        # Q, K, the fused layer's result that holds V, and the output. Sage adds its own 8-bit Q and K.
        tensor = 2 * math.prod(card.SIZES["Flux at 1024"])
        sampler = 12 * 4 * math.prod(card.LATENTS["Flux at 1024"]) + 52  # its latents, and a few numbers
        assert plain["peak_bytes"] == 6 * tensor + sampler
        assert 7 * tensor <= fast["peak_bytes"] - sampler < 9 * tensor
        assert (result["memory"], result["device"]) == ("VRAM", "cuda:0 Simulated card")
        expect(box).to_contain_text("VRAM")
        expect(box.locator("[data-run=plain]")).to_contain_text("175 MB")
        box.get_by_role("button", name="Apply").click()
        expect(box).to_contain_text("Applied.")
        on = comfy.get("/accelguard/state")["settings"]["on"]
        assert (on["attention"], on["compile"], page.errors) == (True, False, [])
        page.context.close()

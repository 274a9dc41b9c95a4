"""What the page says stays true, it answers its three questions, and it resumes jobs."""

import os
import re
import subprocess

import pytest
import torch
from playwright.sync_api import expect

from support import browser
from support.comfy import SUPPORT, find_pack, sage_release
from support.graphs import node, sampling
from support.logs import LOGS
from support.needs import lacks
from support.packs import kj_compile, switched
from support.recovery import Work, finished

pytestmark = [pytest.mark.browser, pytest.mark.host]

SMALL = {"width": 64, "height": 64}


@pytest.fixture(scope="module")
def comfy(tmp_path_factory):
    if not (kjnodes := find_pack("ComfyUI-KJNodes")):
        lacks("other packs", "set COMFYUI_PACKS_DIR to a folder with KJNodes")
    folder = tmp_path_factory.mktemp("trust")
    env = {"CXX": "/nonexistent", "TRITON_INTERPRET": "1", "ACCELGUARD_KEEP_AFTER": "0"}
    packs = [browser.PAGE_NODES, SUPPORT / "recovery_nodes", kjnodes]
    with browser.FixedPortComfy(folder, env=env, path=[sage_release("1.0.6")], packs=packs) as server:
        yield server


@pytest.fixture
def page(own_page):
    return own_page


def card(page, fault):
    return page.panel.locator(f".ag-findings [data-finding={fault}]")


def button(page, name):
    return page.panel.get_by_role("button", name=name, exact=True)


def test_a_second_log_replaces_the_first_and_its_copied_command_works(page, tmp_path):
    box = page.panel.locator(".ag-explain")
    for log in ("gcc-python-h", "cache-json-empty"):
        page.js("(text) => navigator.clipboard.writeText(text)", LOGS[log])
        box.locator("textarea").press("Control+End")
        box.locator("textarea").press("Control+v")
    expect(box.locator("article")).to_have_attribute("data-finding", "compile-cache-corrupt")
    box.get_by_role("button", name="Copy").click()
    (cache := tmp_path / f"torchinductor_{subprocess.getoutput('id -un')}").mkdir()
    env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "TMPDIR": str(tmp_path)}
    subprocess.run(page.clipboard(), shell=True, env=env, check=True)
    assert not cache.exists()
    button(page, "Clear").click()
    expect(box.locator("textarea")).to_have_value("")
    expect(box.locator("article")).to_have_count(0)


def test_a_failures_card_lasts_just_as_long_as_its_cause(page):
    page.open_prompt(
        {
            "a": node("OtherPackNode", action="import absent sageattention"),
            "b": node("OtherPackNode", action="nothing"),
        },
        "failing",
    )
    page.queue()
    expect(card(page, "sage-missing")).to_contain_text("needs a GPU")
    expect(page.panel.locator(".ag-now")).to_contain_text("In OtherPackNode #1")
    button(page, "Check this machine").click()
    button(page, "Cancel the check").click()
    expect(page.panel.locator(".ag-progress")).to_have_text("The check was cancelled.")
    button(page, "Check this machine").click()
    expect(page.panel.locator(".ag-progress")).to_contain_text("checks passed")
    expect(card(page, "sage-missing")).to_have_count(1)
    assert "cxx-compiler-missing" not in page.panel.locator(".ag-machine").text_content()
    page.js("() => (app.graph.getNodeById(1).widgets[0].value = 'import absent xformers')")
    page.queue()
    expect(card(page, "xformers-missing")).to_have_count(1)
    expect(card(page, "sage-missing")).to_have_count(0)
    page.js("() => (app.graph.getNodeById(1).mode = 4)")
    page.run()
    expect(card(page, "xformers-missing")).to_have_count(0)
    expect(page.panel.locator(".ag-now .ag-mark")).to_have_text("Finished")


def test_the_bug_report_has_what_explain_has_shown_and_copied_goes_away(page):
    page.panel.locator(".ag-explain textarea").fill(LOGS["vbar-vgpu"])
    button(page, "Explain").click()
    expect(page.panel.locator(".ag-explain article")).to_have_count(1)
    button(page, "Copy bug report").click()
    expect(page.panel).to_contain_text("Copied, with user names")
    assert "dynamic-vram-failed" in page.clipboard()
    expect(page.panel).not_to_contain_text("Copied, with user names")


def test_the_shield_reaches_a_cached_model_and_points_to_the_node_that_compiles(page, comfy):
    page.open_prompt(sampling("wan_old", kj_compile(), **SMALL), "theirs")
    with switched(comfy, shield=False):
        assert page.queue()["end"] == "error"
    page.run()
    expect(card(page, "cxx-compiler-missing")).to_contain_text("Node #4")
    expect(page.panel.locator(".ag-job summary").first).to_contain_text("TorchCompileModelAdvanced #4")
    badges = "() => app.graph.getNodeById(4).badges.map((one) => (one.call ? one() : one).text).join()"
    assert "Show the fix" in page.js(badges)
    comfy.post("/accelguard/forget")
    button(page, "Forget remembered failures").click()
    expect(page.panel).to_contain_text("forgotten: 0")  # A missing compiler is looked for anew each time.
    expect(card(page, "cxx-compiler-missing")).to_contain_text("Node #4")


def test_a_status_is_in_plain_words_and_a_scripts_job_leaves_the_page_alone(page, comfy):
    graph = sampling("wan_old", {"guard": node("AccelGuardAttention", kernel="sage")}, **SMALL)
    page.open_prompt(graph, "plain words")
    for seed in (2, 3):
        page.js("(seed) => (app.graph.getNodeById(5).widgets[0].value = seed)", seed)
        page.run()
    expect(page.node("attention").locator(".ag-mark")).to_have_count(1)
    expect(page.node("attention")).to_contain_text("That is fine.")
    expect(page.node("attention").locator(".ag-summary")).to_be_hidden()
    widgets = "() => app.graph.getNodeById(4).widgets.length"
    before, (prompt,) = page.js(widgets), page.js("async () => [(await app.graphToPrompt()).output]")
    prompt["5"]["inputs"]["seed"] = 9
    comfy.queue(prompt)
    page.toasts()
    assert page.js(widgets) == before


def test_a_job_that_died_is_told_resumed_and_counted_and_another_is_discarded(page, comfy):
    right, work = finished(comfy), Work(comfy, "kill once")
    page.open_prompt(work.graph, "overnight")
    page.js("() => app.queuePrompt(0)")
    comfy.process.wait(120)
    comfy.start()
    now = page.panel.locator(".ag-now")
    expect(now.locator(".ag-offer")).to_contain_text(
        re.compile("overnight.*In KSampler #5, after step 3 of 6")
    )
    expect(page.panel.locator(".ag-job summary").first).to_contain_text(
        re.compile("overnight.*ended in it.*after step 3")
    )
    button(page, "Resume").press("Enter")
    expect(page.panel.locator("[data-saved=steps_kept] dd")).to_have_text("3")
    expect(now.locator(".ag-mark")).to_have_text("Finished")
    assert torch.equal(work.latent, right.latent)
    page.panel.locator(".ag-job summary").first.click()
    expect(page.panel.locator(".ag-job").first.locator(".ag-plot")).to_have_count(2)

    unwanted = Work(comfy, "kill once").queue()
    comfy.process.wait(120)
    comfy.start()
    button(page, "Discard").click()
    expect(now.locator(".ag-offer")).to_have_count(0)
    assert comfy.post("/accelguard/resume")["resumed"] == [] and unwanted.count() == 4


def test_the_three_answers_fit_on_one_screen_and_the_keyboard_opens_the_rest(page, comfy):
    page.open_panel(tools=False)
    expect(page.panel.locator("h3:visible")).to_have_text(
        ["Is my job all right?", "What should I do?", "What did AccelGuard do for me?"]
    )
    (comfy.home / "compiled").mkdir(exist_ok=True)
    (comfy.home / "compiled/kernel").write_bytes(bytes(3 << 20))
    page.panel.get_by_text("Switches", exact=True).press("Enter")
    page.panel.get_by_label("AccelGuard is on").press("Space")
    expect(page.panel.locator(".ag-now")).to_contain_text("AccelGuard is off")
    page.panel.get_by_label("AccelGuard is on").press("Space")
    expect(page.panel.locator(".ag-now")).not_to_contain_text("AccelGuard is off")
    button(page, "Clear it").click()
    expect(page.panel.locator(".ag-cache")).to_contain_text(": 0 MB")
    assert not (comfy.home / "compiled/kernel").exists()

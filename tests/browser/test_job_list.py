"""The job list and the switches, over jobs that die, fail, wait and compile; and the narrowest panel."""

import os
import shutil

import psutil
import pytest
from playwright.sync_api import expect

from support import browser
from support.comfy import SUPPORT
from support.compiling import tool
from support.graphs import node, sampling
from support.logs import LOGS
from support.recovery import Work

pytestmark = [pytest.mark.browser, pytest.mark.host]

# Those that reach beyond the panel's right edge, other than in a box that scrolls.
OVERFLOWING = """(panel) => [...panel.querySelectorAll("*")]
    .filter((one) => one.checkVisibility() && !one.parentElement.closest("pre"))
    .filter((one) => one.getBoundingClientRect().right > panel.getBoundingClientRect().right + 1)
    .map((one) => one.outerHTML.slice(0, 120))"""
BRIGHTNESS = (
    r"(one) => getComputedStyle(one).color.match(/[\d.]+/g).slice(0, 3).reduce((a, b) => a + b / 3, 0)"
)


@pytest.fixture(scope="module")
def comfy(tmp_path_factory):
    """Its compiler waits for as long as the file `hang` exists."""
    if os.name == "nt" or not shutil.which("g++"):
        pytest.skip("the compiler is a shell script around g++")
    folder = tmp_path_factory.mktemp("list")
    waits = f'while [ -e {folder}/base/hang ]; do sleep 0.1; done; exec g++ "$@"'
    env = {"CXX": tool(folder / "g++", "g++ (GCC) 12.2.0", waits)}
    packs = [browser.PAGE_NODES, SUPPORT / "recovery_nodes"]
    with browser.FixedPortComfy(folder / "base", env=env, packs=packs) as server:
        yield server


@pytest.fixture
def page(own_page):
    return own_page


def row(page, job):
    return page.panel.locator(f'.ag-job[data-job="{job}"]')


def test_a_job_that_died_or_failed_outside_a_guard_keeps_its_reason_after_twenty_more(page, comfy):
    dead = Work(comfy, "kill once").queue()
    comfy.process.wait(120)
    comfy.start().post("/accelguard/discard")
    failed = comfy.run({"7": node("OtherPackNode", action="divide by zero")})
    first, *_, last = (comfy.finish({"1": node("OtherPackNode", action="nothing")}) for _ in range(22))
    expect(row(page, last.id)).to_contain_text("Finished")
    expect(row(page, first.id)).to_have_count(0)
    expect(row(page, dead.id)).to_contain_text("KSampler #sampler, after step 3 of 6")
    expect(row(page, failed.id)).to_contain_text("OtherPackNode #7")
    row(page, failed.id).locator("summary").click()
    expect(row(page, failed.id)).to_contain_text("ZeroDivisionError")
    expect(page.panel.locator(".ag-jobs")).to_contain_text("Of the last 24 jobs, fell back or failed: 2.")


def test_a_switch_leaves_queued_jobs_alone_and_turning_compile_off_stops_the_compiler(page, comfy):
    switch, process = page.panel.get_by_label("every model: compile"), psutil.Process(comfy.process.pid)
    (comfy.base / "hang").touch()
    gate, before = Work(comfy, "block").queue(), Work(comfy).queue()
    switch.click()
    comfy.wait_until(lambda: comfy.get("/accelguard/state")["settings"]["on"]["compile"])
    after = Work(comfy).queue()
    gate.file.touch()
    expect(row(page, after.id)).to_contain_text("Getting ready")
    assert comfy.record(before.id)["guards"] == []
    comfy.wait_until(process.children)
    switch.click()
    comfy.wait_until(lambda: not process.children(recursive=True), 10)
    (comfy.base / "hang").unlink()


def test_a_first_job_is_getting_ready_and_its_row_gives_the_step_at_which_compiled_code_took_over(
    page, comfy
):
    (comfy.base / "hang").touch()
    small, compiling = {"width": 64, "height": 64, "steps": 4}, {"compile": node("AccelGuardCompile")}
    page.open_prompt(sampling("wan_old", compiling, **small), "first")
    page.run()
    expect(page.node("compile").locator(".ag-mark")).to_have_text("Getting ready")
    expect(page.node("compile")).to_contain_text("The job does not wait")
    hold = {"hold": node("TestHold", call=2, file=str(comfy.base / "go"))}
    job = comfy.queue(sampling("wan_old", hold | compiling, **small))
    expect(page.panel.locator(".ag-now")).to_contain_text("step 1 of 4")
    (comfy.base / "hang").unlink()
    comfy.wait_for_background()
    (comfy.base / "go").touch()
    page.toasts()
    row(page, job).locator("summary").first.click()
    expect(row(page, job)).to_contain_text("Compiled code took over at step 2.")


def test_forget_counts_the_card_that_it_removes(page, comfy):
    comfy.post("/accelguard/forget")
    browser.crash_once(comfy.home)
    comfy.restart()
    card = page.panel.locator(".ag-findings [data-finding=native-crash]")
    expect(card).to_have_count(1)
    page.panel.get_by_role("button", name="Forget remembered failures").click()
    expect(page.panel).to_contain_text("forgotten: 1.")
    expect(card).to_have_count(0)


@pytest.mark.parametrize(("theme", "language"), [("dark", "en"), ("light", "zh")])
def test_nothing_leaves_the_narrowest_panel_and_its_text_suits_the_theme(page, theme, language):
    page.set("Comfy.ColorPalette", theme)
    page.set("Comfy.Locale", language)
    page.reload()
    page.open_prompt({"a": node("OtherPackNode", action="import absent triton")}, "a_long_name_" * 6)
    page.queue()
    page.open_panel()
    page.panel.locator(".ag-explain textarea").fill(LOGS["gcc-python-h"])
    page.panel.locator(".ag-explain .ag-actions button").first.click()
    expect(page.panel.locator(".ag-explain article")).to_have_count(1)
    page.panel.evaluate("(panel) => panel.querySelectorAll('details').forEach((one) => (one.open = true))")
    page.tab.locator(".p-splitter-gutter:visible").first.hover()
    page.tab.mouse.down()
    page.tab.mouse.move(0, 400, steps=12)
    page.tab.mouse.up()
    assert page.panel.bounding_box()["width"] <= 320
    assert page.panel.get_attribute("lang") == language and page.panel.evaluate(OVERFLOWING) == []
    assert (page.panel.locator("h3").first.evaluate(BRIGHTNESS) < 128) == (theme == "light")

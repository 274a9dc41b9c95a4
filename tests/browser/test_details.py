"""What works, the set-up button, dropped files, and the pack's place in ComfyUI's own page."""

import pytest
from playwright.sync_api import expect

from support.graphs import node, sampling

pytestmark = [pytest.mark.browser, pytest.mark.host]

NO_SAGE, NO_VRAM = "ModuleNotFoundError: No module named 'sageattention'", "RuntimeError: CUDA out of memory."


def drop(page, target, *paths):
    """As the operating system does it, so that a folder is a folder."""
    target.scroll_into_view_if_needed()
    box, session = target.bounding_box(), page.context.new_cdp_session(page.tab)
    data = {"items": [], "files": list(map(str, paths)), "dragOperationsMask": 1}
    for kind in ("dragEnter", "dragOver", "drop"):
        session.send(
            "Input.dispatchDragEvent", {"type": kind, "x": box["x"] + 9, "y": box["y"] + 9, "data": data}
        )


def test_the_panel_opens_with_what_works_and_is_not_green_before_a_check(page):
    page.open_panel()
    expect(page.panel.locator(".ag-ability[data-ability=Compile]")).to_contain_text("no working C++ compiler")
    expect(page.panel.locator(".ag-left-out")).to_contain_text("run a 3D convolution")
    unchecked = """async () => {
        const { Panel } = await import("/extensions/accelguard/panel.js");
        const state = (await import("/extensions/accelguard/server.js")).current();
        const [panel, progress] = [new Panel(), { done: 0, total: 3, step: "", waiting: false }];
        panel.paint({ ...state, nodes: [], failures: [], crashes: [], check: { progress, result: null } });
        return [panel.root.querySelectorAll(".ag-ok").length, panel.root.querySelector(".ag-abilities").textContent];
    }"""
    assert page.js(unchecked) == [0, "Checking…"]
    page.set("Comfy.Sidebar.Size", "normal")
    label = page.tab.locator(".side-bar-button:has(.pi-shield)").get_by_text("AccelGuard")
    assert label.evaluate("(e) => e.clientHeight < 1.9 * parseFloat(getComputedStyle(e).fontSize)")


def test_the_set_up_button_saves_a_script_or_says_why_not(page, server):
    page.open_panel()
    button = page.panel.get_by_role("button", name="Save the set-up script")
    button.click()
    expect(page.panel).to_contain_text("torch uses no GPU here")
    # A stand-in for a GPU, for which the server would have steps.
    reply = server.get("/accelguard/setup") | {
        "steps": [{"id": "a", "title": "Install Triton 3.8", "command": "x"}]
    }
    page.tab.route("**/accelguard/setup", lambda route: route.fulfill(json=reply), times=1)
    with page.tab.expect_download() as saved:
        button.click()
    assert saved.value.suggested_filename == "accelguard-setup.sh"
    assert saved.value.path().read_text() == reply["script"] and reply["script"].startswith("#!/bin/sh")


def test_a_chosen_file_two_files_a_folder_and_a_file_beside_the_box_are_read(page, tmp_path):
    (tmp_path / "empty").mkdir()
    (first := tmp_path / "first.log").write_text(NO_SAGE)
    (second := tmp_path / "second.txt").write_text(NO_VRAM)
    page.open_panel()
    box, answer = page.panel.locator(".ag-explain"), page.panel.locator(".ag-answer")
    box.locator("input[type=file]").set_input_files(first)
    with page.tab.expect_response("**/accelguard/explain"):
        box.get_by_role("button", name="Explain", exact=True).click()
    expect(answer.locator("> h4, article")).to_contain_text(["first.log", "SageAttention is not installed"])
    drop(page, page.panel.locator("h2"), second)
    expect(answer.locator("> h4")).to_have_text(["second.txt"])
    drop(page, box, first, second)
    expect(answer.locator("article")).to_have_count(2)
    drop(page, box, tmp_path / "empty")
    expect(answer).to_contain_text("holds no .log")
    drop(page, box, tmp_path)
    expect(answer.locator("article")).to_have_count(2)
    assert len(page.context.pages) == 1


def test_an_address_is_a_link_and_only_a_command_has_a_copy_button(page):
    drawn = page.js(
        """async (fixes) => {
            const { fixBlock } = await import("/extensions/accelguard/findings.js");
            const blocks = fixes.map((fix) => fixBlock(fix, ""));
            return blocks.map((block) => [block.querySelector("a")?.href ?? "", block.querySelectorAll("button").length]);
        }""",
        ["Nothing needs doing.", "See https://www.nvidia.com/drivers.\n    run", "In https://example.org/a."],
    )
    assert drawn == [["", 0], ["https://www.nvidia.com/drivers", 1], ["", 0]]


def test_the_toast_leaves_comfyuis_error_card_readable(page):
    page.open_prompt({"other": node("OtherPackNode", action="import absent triton")}, "other")
    page.queue()
    assert len(page.toasts()) == 1
    card = page.tab.get_by_test_id("error-overlay")
    toast = page.tab.locator(".p-toast-message, [data-testid=toast]").filter(has_text="AccelGuard")
    expect(card).to_be_visible()
    page.tab.wait_for_timeout(600)
    a, b = card.bounding_box(), toast.bounding_box()
    apart = (("x", "width"), ("y", "height"))
    assert any(a[at] + a[size] <= b[at] or b[at] + b[size] <= a[at] for at, size in apart), (a, b)
    page.context.request.post(f"{page.url}/accelguard/forget", data={})


def test_an_old_error_goes_and_a_double_click_starts_one_check(page, server):
    page.open_panel()
    expect(page.panel.locator(".ag-progress")).to_contain_text("Only versions and files were read")
    page.tab.route("**/accelguard/report", lambda route: route.abort(), times=1)
    page.panel.get_by_role("button", name="Copy bug report").click()
    expect(page.panel).to_contain_text("cannot be reached")
    page.errors.clear()  # The browser logs the request.
    server.post("/accelguard/settings", {"vae": False})
    expect(page.panel).not_to_contain_text("cannot be reached")
    page.panel.get_by_role("button", name="Check this machine").dblclick(delay=150)
    expect(page.panel.locator(".ag-progress")).to_contain_text("Trial 2")
    page.panel.get_by_role("button", name="Cancel the check").click()
    expect(page.panel.get_by_role("button", name="Check this machine")).to_be_visible()


def test_the_bug_report_has_each_fault_once_with_comfyuis_version_and_the_node(page, server):
    page.open_prompt(
        sampling("wan", {"guard": node("AccelGuardCompile")}, width=64, height=64, seed=9), "report"
    )
    page.run()
    page.toasts()
    text, version = server.get("/accelguard/report")["markdown"], server.get("/system_stats")["system"]
    assert text.count("(`cxx-compiler-missing`)") == 1
    assert f"ComfyUI: {version['comfyui_version']}" in text and "Failed node 4: AccelGuardCompile" in text


@pytest.mark.parametrize(
    ("words", "name"), [("sage", "AccelGuard Attention"), ("torch compile", "AccelGuard Compile")]
)
def test_the_node_search_finds_ours(page, words, name):
    page.command("Workspace.SearchBox.Toggle")
    search = page.tab.get_by_role("dialog").locator("input").first
    search.fill(words)
    expect(page.tab.get_by_role("option").filter(has_text=name)).to_be_visible()
    page.tab.keyboard.press("Escape")


def test_the_side_panel_has_no_status_input_and_its_help_fits(page):
    page.open_prompt(sampling("wan", {"guard": node("AccelGuardAttention")}), "help")
    page.js("() => app.canvas.selectItems(app.graph.findNodesByType('AccelGuardAttention'))")
    side = page.tab.get_by_test_id("properties-panel")
    page.tab.get_by_role("button", name="Toggle properties panel").click()
    expect(side).to_contain_text("on_failure")
    expect(side).not_to_contain_text("accelguard_status")
    side.get_by_role("tab", name="Info").click()
    expect(side).to_contain_text("What the node shows")
    wide = "(side) => [...side.querySelectorAll('li, td, p')].filter((e) => e.getBoundingClientRect().right > innerWidth).length"
    assert side.evaluate(wide) == 0
    side.get_by_role("button", name="Toggle properties panel").click()
    page.errors[:] = [
        said for said in page.errors if not said.endswith("/en.md")
    ]  # It tries that name first.

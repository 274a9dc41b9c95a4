"""A guard node shows its own state, whatever the user does with the workflow."""

import pytest
from playwright.sync_api import expect

from support.graphs import node, sampling

pytestmark = [pytest.mark.browser, pytest.mark.host]

CAUSE = "torch.compile has no working C++ compiler"
GUARD = 4  # its id: the loader, the text and the latent come first


def compiling(**inputs):
    return sampling("wan", {"guard": node("AccelGuardCompile", **inputs)}, width=64, height=64, steps=1)


def exact():
    return sampling(
        "wan", {"guard": node("AccelGuardAttention", kernel="pytorch")}, width=64, height=64, steps=1
    )


def as_workflow(page, prompt):
    page.open_prompt(prompt, "scratch")
    return page.js("() => JSON.parse(JSON.stringify({ ...app.graph.serialize(), id: undefined }))")


def test_a_broken_compiler_is_named_on_the_node_in_one_toast_and_in_the_sidebar(page):
    page.open_prompt(compiling(), "broken")
    expect(page.node("compile")).to_contain_text("Not run yet")
    page.run()
    expect(page.node("compile")).to_have_attribute("data-state", "off")
    expect(page.node("compile")).to_contain_text(CAUSE)
    assert [CAUSE in toast for toast in page.toasts()] == [True]
    widgets = page.js("(id) => app.graph.getNodeById(id).widgets.map((widget) => widget.name)", GUARD)
    assert widgets == ["scope", "sizes", "mode", "on_failure", "wait", "accelguard_status"]

    page.node("compile").get_by_role("button", name="Show the fix").press("Enter")
    card = page.panel.locator(".ag-findings [data-finding=cxx-compiler-missing]")
    expect(card).to_be_focused()
    expect(page.panel.locator(".ag-guard[data-guard=compile]")).to_contain_text("Off")
    expect(page.panel.locator(".ag-machine")).to_contain_text("Libraries")  # its check may reword the fix
    page.tab.keyboard.press("Tab")
    page.tab.keyboard.press("Enter")
    expect(card.get_by_role("button")).to_have_text("Copied")
    assert page.clipboard() == card.locator(".ag-command pre").inner_text()
    evidence = card.get_by_text("/nonexistent")
    expect(evidence).to_be_hidden()
    page.tab.keyboard.press("Tab")
    page.tab.keyboard.press("Space")
    expect(evidence).to_be_visible()

    page.run()
    assert len(page.toasts()) == 1


def test_the_state_outlasts_saving_a_reload_and_reopening_and_is_not_saved(page, server):
    page.open(as_workflow(page, compiling(sizes="fixed")), "draft")
    page.run()
    page.toasts()
    # With the timers stopped, the reload always comes before the page has noticed the save.
    page.js("() => { for (let id = setInterval(() => {}); id > 0; id--) clearInterval(id) }")
    page.js("() => { app.extensionManager.command.execute('Comfy.SaveWorkflow') }")
    name = page.tab.get_by_role("dialog").get_by_role("textbox")
    name.fill("kept")
    name.press("Enter")
    page.tab.wait_for_function("() => !app.extensionManager.workflow.activeWorkflow.isTemporary")
    saved = server.get("/userdata/workflows%2Fkept.json")
    guard = next(node for node in saved["nodes"] if node["id"] == GUARD)
    assert guard["widgets_values"] == ["blocks", "fixed", "default", "fallback", False]
    assert "accelguard_" not in str(saved)

    page.reload()
    expect(page.tab.locator(".ag-node")).to_contain_text(CAUSE)
    assert page.toasts() == []

    page.reset()
    page.command("Workspace.ToggleSidebarTab.workflows")
    page.tab.locator(".sidebar-content-container").get_by_text("kept").first.click()
    expect(page.tab.locator(".ag-node")).to_contain_text(CAUSE)


def test_copies_of_one_workflow_keep_their_own_states_and_a_cached_run_shows_one(page):
    workflow = as_workflow(page, exact())
    workflow["id"] = "0b0e7a52-5d0c-4a57-9a39-3c1b5a1f6e11"
    page.open(workflow, "first")
    page.run()
    page.focus_on_guards()
    expect(page.node("attention")).to_contain_text("16 exact")

    page.open(workflow, "second")
    page.focus_on_guards()
    expect(page.node("attention")).to_contain_text("Not run yet")
    job = page.run()
    cached = dict(
        page.context.request.get(f"{page.url}/history").json()[job["prompt_id"]]["status"]["messages"]
    )
    assert "5" in cached["execution_cached"]["nodes"], "the sampler should not have run"
    expect(page.node("attention")).to_contain_text("16 exact")

    page.js("() => { app.graph.getNodeById(5).widgets.find(({ name }) => name === 'steps').value = 3 }")
    page.run()
    expect(page.node("attention")).to_contain_text("48 exact")
    page.switch_to("first")
    page.focus_on_guards()
    expect(page.node("attention")).to_contain_text("16 exact")
    assert page.toasts() == []


def test_a_guard_inside_a_subgraph_shows_its_state_in_the_vue_renderer(page):
    page.set("Comfy.VueNodes.Enabled", True)
    page.set("Comfy.ColorPalette", "light")
    page.open_prompt(compiling(), "nested")
    page.js(
        """(id) => {
            const { subgraph, node } = app.graph.convertToSubgraph(new Set([app.graph.getNodeById(id)]));
            app.canvas.openSubgraph(subgraph, node);
        }""",
        GUARD,
    )
    page.run()
    page.focus_on_guards()
    body = page.tab.locator(".lg-node .ag-node")
    expect(body).to_contain_text(CAUSE)
    assert ":" in page.context.request.get(f"{page.url}/accelguard/state").json()["nodes"][-1]["node"]
    assert body.bounding_box()["height"] > 50
    brightness = "(body) => Math.max(...getComputedStyle(body).color.match(/\\d+/g).slice(0, 3))"
    assert body.evaluate(brightness) < 100, "dark text on the light theme"


def test_nodes_and_panel_speak_chinese(page):
    page.set("Comfy.Locale", "zh")
    page.reload()  # The frontend translates node definitions only as it starts.
    page.open_prompt(compiling(), "chinese")
    page.run()
    page.open_panel()
    assert page.js("(id) => app.graph.getNodeById(id).widgets[0].label", GUARD) == "范围"
    assert page.js("() => LiteGraph.createNode('AccelGuardCompile').title") == "AccelGuard 编译"
    expect(page.node("compile")).to_contain_text("没有可用的 C++ 编译器")
    expect(page.panel.locator(".ag-guard[data-guard=compile]")).to_contain_text("未启用")
    expect(page.panel.locator("[data-finding=cxx-compiler-missing]")).to_contain_text(
        "环境变量 CXX 指向的编译器不存在"
    )
    expect(page.panel.locator(".ag-machine")).to_contain_text("已安装的库")
    assert ["没有可用的 C++ 编译器" in toast for toast in page.toasts()] == [True]

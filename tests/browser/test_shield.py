"""The shield on the page: a badge and a toast on another pack's node, and the switches."""

import pytest
from playwright.sync_api import expect

from support.graphs import node

pytestmark = [pytest.mark.browser, pytest.mark.host]

BADGED = "() => app.graph.nodes[0].badges.at(-1)().text.includes('Show the fix')"


def test_another_packs_node_gets_a_badge_and_a_toast_until_it_no_longer_compiles(page):
    page.set("Comfy.VueNodes.Enabled", True)
    page.open_prompt({"other": node("OtherPackNode", action="compile")}, "other")
    page.run()
    (toast,) = page.toasts()
    assert "no working C++ compiler" in toast and "Node #1" in toast
    badge = page.tab.locator(".lg-node").get_by_text("Show the fix")
    expect(badge).to_be_visible()
    assert page.js(BADGED) and "AccelGuard" not in page.js("() => JSON.stringify(app.graph.serialize())")
    page.js("() => app.graph.nodes[0].badges.at(-1)().onClick()")
    expect(page.panel.locator(".ag-findings [data-finding=cxx-compiler-missing]")).to_contain_text("Node #1")

    page.js("() => { app.graph.nodes[0].widgets[0].value = 'nothing' }")
    page.run()
    expect(badge).to_have_count(0)


def test_the_switch_takes_the_shield_down_and_up_again(page, server):
    page.open_prompt({"other": node("OtherPackNode", action="compile")}, "other")
    page.open_panel()
    switches = page.panel.get_by_role("switch")
    assert [box.is_checked() for box in switches.all()] == list(
        server.get("/accelguard/state")["settings"]["on"].values()
    )
    for on, end in ((False, "error"), (True, "success")):
        with page.tab.expect_response("**/accelguard/settings"):
            switches.nth(1).press("Space")
        assert server.get("/accelguard/state")["settings"]["on"]["shield"] is on
        assert page.queue()["end"] == end
        page.toasts()
        page.tab.keyboard.press("Escape")
    server.post("/accelguard/forget")

"""The sidebar, and the toasts that lead to it."""

import pytest
from playwright.sync_api import expect

from support import browser
from support.graphs import node, sampling

pytestmark = [pytest.mark.browser, pytest.mark.host]

MARKUP = "<img src=x onerror=window.injected=1><script>window.injected=1</script>"
MISSING_SAGE = "ModuleNotFoundError: No module named 'sageattention'"


def other_pack(page, action):
    page.open_prompt({"other": node("OtherPackNode", action=action)}, "other")
    return page.queue()["end"]


def test_another_packs_known_fault_gives_one_toast_and_an_unknown_one_none(page):
    page.open_panel()
    card = page.panel.locator(".ag-findings [data-finding=flash-attn-missing]")
    assert other_pack(page, "divide by zero") == "error"
    assert page.toasts() == []

    for _ in range(2):
        assert other_pack(page, "import absent flash_attn") == "error"
        (toast,) = page.toasts()
    assert "flash-attn, which is not installed" in toast and "OtherPackNode" in toast
    expect(card).to_contain_text("OtherPackNode failed")

    page.js("() => { app.graph.nodes[0].widgets[0].value = 'nothing' }")
    page.run()
    expect(card).to_have_count(0)


def test_the_setting_turns_toasts_off(page):
    page.set("AccelGuard.Toasts", False)
    page.open_panel()
    other_pack(page, "import absent flash_attn")
    expect(page.panel.locator(".ag-findings [data-finding=flash-attn-missing]")).to_be_visible()
    assert page.toasts() == []
    page.panel.get_by_role("button", name="Forget remembered failures").click()
    expect(page.panel).to_contain_text("Remembered results forgotten")
    expect(page.panel.locator(".ag-findings [data-finding=flash-attn-missing]")).to_be_visible()  # not mended


def test_html_in_a_pasted_log_stays_text(page):
    page.open_panel()
    page.js("(text) => navigator.clipboard.writeText(text)", f"{MISSING_SAGE} {MARKUP}")
    box = page.panel.get_by_role("textbox", name="Explain a log")
    box.fill("")
    box.press("Control+v")
    expect(page.panel.locator(".ag-answer [data-finding=sage-missing] details")).to_contain_text(MARKUP)
    box.fill(f"ValueError: {MARKUP}")
    page.panel.get_by_role("button", name="Explain", exact=True).click()
    expect(page.panel.locator(".ag-answer .ag-summary")).to_contain_text(MARKUP)
    expect(page.panel.locator("img, script")).to_have_count(0)
    assert page.js("() => window.injected") is None


def test_a_dropped_log_over_the_limit_is_read_from_its_ends(page):
    page.open_panel()
    dropped = page.tab.evaluate_handle(
        """(last) => {
            const text = "\\ufeff" + "loading a model, step by step\\r\\n".repeat(50000) + last;
            const utf16 = Uint16Array.from({ length: text.length }, (_, index) => text.charCodeAt(index));
            const transfer = new DataTransfer();
            transfer.items.add(new File([utf16], "comfyui.log"));
            return transfer;
        }""",
        "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB",
    )
    page.panel.locator(".ag-explain").dispatch_event("drop", {"dataTransfer": dropped})
    expect(page.panel.locator(".ag-answer [data-finding=vram-exhausted]")).to_be_visible()
    expect(page.panel.locator(".ag-answer")).to_contain_text("only its start and its end")


def test_the_last_run_draws_what_was_measured_and_nothing_else(page):
    guard = node("AccelGuardAttention", kernel="sage", first_step=2)
    page.open_prompt(sampling("flux", {"guard": guard}, width=128, height=128), "sage")
    page.run()
    page.open_panel()
    expect(page.panel.locator(".ag-guard[data-guard=attention]")).to_contain_text(
        "Fast attention did 50% of the calls"
    )
    run = page.panel.locator(".ag-run[data-guard=attention]")
    expect(run.locator(".ag-bar")).to_contain_text(["Sage 1.0.68 · 50%", "Exact attention:"])
    expect(run).to_contain_text("Largest measured error")
    expect(run.locator("figure")).to_have_count(1)  # Only `auto` times the kernels.
    assert page.toasts() == []


@pytest.mark.parametrize(
    ("compiled", "sentence"),
    [(6.0, "after 8 jobs"), (11.0, "did not make this job faster"), (None, "Spent compiling30 s")],
)
def test_compile_time_is_set_against_the_time_saved(page, compiled, sentence):
    figures = {"compile_seconds": 30, "compiled_seconds": compiled, "eager_seconds": compiled and 10}
    drawn = page.js(
        """async (figures) => {
            const { runCard } = await import("/extensions/accelguard/charts.js");
            return runCard({ guard: "compile", figures }, false).textContent;
        }""",
        figures,
    )
    assert sentence in drawn
    assert ("Saved in this job" in drawn) == (compiled is not None)


def test_a_redrawn_finding_keeps_its_button_until_the_fix_changes(shared_page):
    kept = shared_page.js(
        """async () => {
            const { findingCard, keepingPlace } = await import("/extensions/accelguard/findings.js");
            const list = document.body.appendChild(document.createElement("div"));
            const finding = { id: "a", severity: "error", title: "", impact: "", evidence: "" };
            const draw = (fix, ...sources) => {
                keepingPlace(list, () => list.replaceChildren(findingCard({ ...finding, fix }, sources)));
                return list.querySelector("button");
            };
            const first = draw("    one");
            first.focus();
            const seen = (button) => [button === first, button === document.activeElement];
            const kept = [seen(draw("    one", "check")), seen(draw("    two"))];
            list.remove();
            return kept;
        }"""
    )
    assert kept == [[True, True], [False, True]]


def test_a_check_shows_progress_and_can_be_cancelled_and_the_report_is_copied(page):
    page.open_panel()
    expect(page.panel.locator(".ag-machine")).to_contain_text("Libraries")
    page.panel.get_by_role("button", name="Check this machine").click()
    expect(page.panel.locator(".ag-progress")).to_contain_text("Trial ")
    page.panel.get_by_role("button", name="Cancel the check").click()
    expect(page.panel.get_by_role("button", name="Check this machine")).to_be_visible()

    # As over plain HTTP on a home network.
    page.js("() => { navigator.clipboard.writeText = undefined }")
    page.panel.get_by_role("button", name="Copy bug report").click()
    expect(page.panel).to_contain_text("Copied, with user names")
    page.js("() => { delete navigator.clipboard.writeText }")
    assert page.clipboard().startswith("## AccelGuard report") and "cxx-compiler-missing" in page.clipboard()


def test_after_a_crash_the_open_page_gives_one_toast_and_drops_old_states(page, server):
    page.open_prompt(sampling("wan", {"guard": node("AccelGuardCompile")}, width=64, height=64), "crash")
    page.run()
    page.open_panel()
    expect(page.node("compile")).to_have_attribute("data-state", "off")
    earlier = len(page.toasts())

    server.stop()
    expect(page.panel).to_contain_text("cannot be reached")
    browser.crash_once(server.home)
    server.start()
    card = page.panel.locator(".ag-findings [data-finding=native-crash]")
    expect(card).to_contain_text("Earlier run")
    expect(page.node("compile")).to_contain_text("Not run yet")
    assert ["crashed in native code" in toast for toast in page.toasts()[earlier:]] == [True]
    assert server.log.count("[native-crash]") == 1

    page.errors.clear()  # The browser logs each request that the stopped server did not answer.
    page.panel.get_by_role("button", name="Forget remembered failures").click()
    expect(card).to_have_count(0)

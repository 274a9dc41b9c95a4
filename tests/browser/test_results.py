"""What the page says of NaN, of work that could not be verified, and of old records, in both languages."""

import json
import re
import time

import pytest
from playwright.sync_api import expect

from support.comfy import SUPPORT
from support.graphs import node, sampling

pytestmark = [pytest.mark.browser, pytest.mark.host]

SMALL = {"width": 64, "height": 64, "steps": 2}
# All that is on view or in a fold, but for evidence and commands.
WORDS = """() => [...document.querySelectorAll(".ag")].map((root) => {
    const copy = root.cloneNode(true);
    for (const part of copy.querySelectorAll("pre, code, a, textarea")) part.remove();
    return copy.textContent;
}).join("\\n")"""


def in_chinese(page):
    page.set("Comfy.Locale", "zh")
    page.reload()


def row_of(page, job):
    return page.panel.locator(f".ag-job[data-job='{job}']")


def test_a_bad_item_of_a_batch_is_told_in_every_job_and_is_no_fallback(page):
    graph = sampling("wan", {}, **SMALL) | {"empty": node("BatchWithNaN")}
    graph["sampler"]["inputs"]["denoise"] = 0.8
    page.open_prompt(graph, "batch")
    for count in (1, 2):
        job = page.run()
        assert ["One part of the batch" in toast for toast in page.toasts()] == [True] * count
    page.open_panel()
    expect(page.panel.locator(".ag-findings [data-finding=batch-item-not-finite]")).to_contain_text(
        "item 2 of 2"
    )
    row = row_of(page, job["prompt_id"])
    expect(row).to_contain_text("Partly broken")
    row.locator("summary").press("Enter")
    expect(row).to_contain_text(re.compile(r"Sampler #\d+: One part of the batch"))


def test_what_could_not_be_compared_is_labelled_unverified_and_is_no_fault(page):
    page.open_prompt({"other": node("OtherPackNode", action="compile noise")}, "other")
    job = page.run()
    assert page.toasts() == []
    assert page.js("() => app.graph.nodes[0].badges.at(-1)().text") == "AccelGuard: Unverified"
    page.open_panel()
    expect(page.panel.locator(".ag-guard[data-guard=compile]")).to_contain_text("Unverified")
    expect(page.panel.locator(".ag-run[data-guard=compile]")).to_contain_text("Unverified blocks1")
    expect(row_of(page, job["prompt_id"])).to_contain_text("Unverified")


def test_no_english_is_left_after_a_guarded_job_a_nan_and_an_explained_log(page):
    in_chinese(page)
    guard = {"guard": node("AccelGuardAttention", kernel="sage", first_step=2)}
    page.open_prompt(sampling("flux", guard, width=128, height=128), "sage")
    page.run()
    page.open_panel()
    expect(page.node("attention")).to_contain_text("8 次调用使用精确注意力：不在步数范围内")
    expect(page.panel.locator(".ag-machine")).to_contain_text("已安装的库")
    seen = page.js(WORDS)

    lora = {"lora": node("LoraLoaderModelOnly", lora_name="wan-nan.safetensors", strength_model=1.0)}
    page.open_prompt(sampling("wan", lora, **SMALL), "nan")
    assert page.queue()["end"] == "error"
    assert ["采样算出了非数值" in toast for toast in page.toasts()] == [True]
    page.tab.keyboard.press("Escape")
    page.open_panel()
    card = page.panel.locator(".ag-findings [data-finding=sampler-not-finite]")
    expect(card).to_contain_text("LoRA 已损坏")
    expect(card).to_contain_text("wan-nan.safetensors")
    page.panel.locator(".ag-explain textarea").fill("KeyError: 'x'")
    page.panel.locator(".ag-explain").get_by_role("button", name="解读", exact=True).press("Enter")
    expect(page.panel.locator(".ag-answer")).to_contain_text("最后一个错误不在已知范围内：KeyError")
    assert re.findall(r"\b[a-z]{2,} [a-z]{2,} [a-z]{2,}\b.{0,40}", seen + page.js(WORDS)) == []


def test_a_record_with_no_ids_is_shown_as_it_was_written(page, server):
    (stored,) = (SUPPORT.parent / "runtime/in_the_cache/jobs").iterdir()
    record = json.loads(stored.read_bytes()) | {"time": time.time()}
    (server.home / "jobs").mkdir(parents=True, exist_ok=True)
    (server.home / f"jobs/{int(1000 * record['time']):015}-0.json").write_text(json.dumps(record))
    in_chinese(page)
    page.open_panel()
    row = row_of(page, "earlier")
    expect(row.locator("summary").first).to_contain_text("模型自身")
    row.locator("summary").press("Enter")
    expect(row.locator("[data-finding=model-failed]")).to_contain_text("No fast path was the cause")

"""Take the guide's pictures of the real page, in a real ComfyUI on the CPU. It needs what browser tests need.

Run it on Linux with the Python of the pack's `.venv`. The model is a small one with random weights.
"""

import io
import runpy
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

from PIL import Image

PACK = Path(__file__).resolve().parent.parent
runpy.run_path(str(PACK / "__main__.py"))["load_pack"]()
sys.path.insert(0, str(PACK / "tests"))

from support import browser  # noqa: E402
from support.comfy import Comfy, sage_release  # noqa: E402
from support.graphs import node, sampling  # noqa: E402

WINDOW = (1280, 640)
SAGE = {"TRITON_INTERPRET": "1"}
# The named nodes stand in a row beside the sidebar, and all others out of view.
_LINE_UP = """(types) => {
    let x = 0;
    for (const node of app.graph.nodes)
        node.pos = [node.type === "SaveLatent" ? 1100 : -900, 60 * node.id];
    for (const type of types) {
        const node = app.graph.nodes.find((node) => node.type === type);
        node.pos = [x, 0];
        x += node.size[0] + 50;
    }
    Object.assign(app.canvas.ds, { scale: 1, offset: [470, 290] });
    app.canvas.setDirty(true, true);
}"""


def save(part: Any, name: str, **options: Any) -> None:
    picture = Image.open(io.BytesIO(part.screenshot(**options))).convert("RGB")
    picture.quantize(256, Image.Quantize.FASTOCTREE).save(PACK / "docs/images" / f"{name}.png", optimize=True)


def run(page: browser.Page, patches: dict[str, Any], *shown: str) -> None:
    page.open_prompt(sampling("wan", patches, width=128, height=128), "My workflow")
    page.js(_LINE_UP, shown)
    page.run()
    page.toasts()
    page.tab.mouse.move(WINDOW[0] - 300, 20)
    page.tab.wait_for_timeout(5000)  # for ComfyUI's own "Job completed" to go


def check(page: browser.Page) -> None:
    page.open_panel()
    page.panel.get_by_text("Only versions and files were read").wait_for()
    page.panel.get_by_role("button", name="Check this machine").click()
    page.panel.get_by_text("Checked at").wait_for(timeout=900_000)


def all_well(page: browser.Page) -> None:
    """Sage is turned on by ComfyUI's own flag, and the workflow has no node of ours."""
    check(page)
    run(page, {}, "UNETLoader", "KSampler")
    save(page.panel.locator(".ag-switches"), "switches")
    page.open_panel(tools=False)
    save(page.panel.locator("section:has(.ag-guards)"), "last-run")
    page.panel.locator("h2").scroll_into_view_if_needed()
    save(page.tab, "sidebar")


def no_compiler(page: browser.Page) -> None:
    """ComfyUI's own compile node, on a machine with no C++ compiler."""
    page.open_panel(tools=False)
    run(page, {"compile": node("TorchCompileModel", backend="inductor")}, "TorchCompileModel", "KSampler")
    card = page.panel.locator(".ag-findings [data-finding=cxx-compiler-missing]")
    card.evaluate("(card) => card.scrollIntoView({ block: 'center' })")
    save(page.tab, "fallback")


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch, browser.chromium() as chromium:
        tools = Path(scratch, "bin")
        tools.mkdir()
        for tool in ("gcc", "as", "ld"):
            (tools / tool).symlink_to(shutil.which(tool) or tool)
        scenes: dict[Any, dict[str, Any]] = {
            all_well: {"env": SAGE, "path": [sage_release("1.0.6")], "args": ["--use-sage-attention"]},
            no_compiler: {"env": {"PATH": str(tools)}},
        }
        for scene, options in scenes.items():
            with Comfy(Path(scratch, scene.__name__), **options) as server:
                page = browser.Page(chromium, server.url, WINDOW)
                scene(page)
                page.context.close()


if __name__ == "__main__":
    main()

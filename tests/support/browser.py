"""Drive a real ComfyUI's page with Chromium."""

import contextlib
import io
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image, PngImagePlugin

from .comfy import SUPPORT, Comfy
from .needs import lacks

PAGE_NODES = SUPPORT.parent / "browser/page_nodes"
PATIENCE_MS = 120_000
SETTINGS = {
    "Comfy.TutorialCompleted": True,
    "Comfy.Locale": "en",
    "Comfy.ColorPalette": "dark",
    "Comfy.VueNodes.Enabled": False,
    "Comfy.Minimap.Visible": False,
    "LiteGraph.Canvas.MaximumFps": 10,  # With no GPU, drawing takes a whole core.
    "AccelGuard.Toasts": True,
}
_CRASH = """
import faulthandler
from accelguard.store import journal
from accelguard.store.verdicts import Subject
with journal.risky(Subject("test", "any", "A test kernel")):
    faulthandler._sigsegv()
"""
# Toasts go away by themselves, so each is noted as it appears.
_NOTE_TOASTS = """
window.toasts = [];
const noted = new WeakSet();
new MutationObserver(() => {
    for (const toast of document.querySelectorAll(".p-toast-message, [data-testid=toast]"))
        if (toast.textContent.trim().match(/^AccelGuard[:\\uff1a]/) && !noted.has(toast)) {
            noted.add(toast);
            toasts.push(toast.textContent.trim());
        }
}).observe(document, { childList: true, subtree: true });
"""


def newest_frontend():
    default = Path.home() / ".cache/accelguard-tests/frontend"
    folder = Path(os.environ.get("COMFYUI_FRONTEND_DIR") or default, "comfyui_frontend_package/static")
    if not folder.is_dir():
        lacks("the newest frontend", f"pip install --no-deps --target {default} comfyui-frontend-package")
    return folder


def crash_once(home):
    """Let a process die in the middle of a journalled first run."""
    env = {**os.environ, "ACCELGUARD_HOME": str(home)}
    done = subprocess.run([sys.executable, "-c", _CRASH], env=env, cwd=home.parent, capture_output=True)
    assert done.returncode not in (0, 1), done.stderr


class FixedPortComfy(Comfy):
    """Comes back on the same port after a restart, so that an open page reconnects."""

    port = property(lambda self: self._port, lambda self, port: vars(self).setdefault("_port", port))


@contextlib.contextmanager
def chromium():
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not program:
        lacks("Chromium", "put it on the PATH")
    playwright = pytest.importorskip("playwright.sync_api")
    playwright.expect.set_options(timeout=PATIENCE_MS)
    # The frontend asks outside hosts for news and fonts; a test must reach only its own server.
    offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=program, args=[offline, "--disable-gpu"])
        try:
            yield browser
        finally:
            browser.close()


class Page:
    """One user's browser tab. `errors` holds the console errors and exceptions that come from the pack."""

    def __init__(self, browser, url, size=(1500, 950), **options):
        self.context = browser.new_context(
            viewport={"width": size[0], "height": size[1]},
            permissions=["clipboard-read", "clipboard-write"],
            reduced_motion="reduce",
            **options,
        )
        self.context.set_default_timeout(PATIENCE_MS)
        self.context.add_init_script(_NOTE_TOASTS)
        self.url, self.errors = url, []
        self.tab = self.context.new_page()
        self.tab.on("pageerror", lambda error: self._note(f"{error.message} {error.stack}"))
        self.tab.on("console", self._on_console)
        self.tab.on("dialog", lambda dialog: dialog.accept())
        self.context.request.post(f"{url}/settings", data=SETTINGS)
        self.panel = self.tab.locator(".ag-panel")
        self.js = self.tab.evaluate
        self.tab.goto(url)
        self._wait_until_ready()

    def _on_console(self, message):
        if message.type == "error" or "DEPRECAT" in message.text.upper():
            self._note(f"{message.text} {message.location['url']}")

    def _note(self, text):
        if "accelguard" in text.lower():
            self.errors.append(text)

    def _wait_until_ready(self):
        self.tab.wait_for_function(
            """() => window.app?.extensionManager?.workflow?.activeWorkflow && app.api.clientId
                && !app.extensionManager.spinner && document.querySelector(".side-bar-button .pi-shield")"""
        )

    def reset(self):
        """The usual settings, a blank workflow alone, and no cause that has had its toast."""
        if self.js("() => app.extensionManager.setting.get('Comfy.Locale')") != "en":
            self.set("Comfy.Locale", "en")
            self.reload()  # Else the frontend reopens the workflow at some later time, over the test's.
        self.toasts()
        self.tab.keyboard.press("Escape")
        self.js(
            """async (settings) => {
                const { setting, workflow, command, toast } = app.extensionManager;
                for (const [id, value] of Object.entries(settings))
                    if (setting.get(id) !== value) await setting.set(id, value);
                const others = [...workflow.openWorkflows];
                await command.execute("Comfy.NewBlankWorkflow");
                for (const other of others) await workflow.closeWorkflow(other);
                (await import("/extensions/accelguard/toasts.js")).forgetCauses();
                toast.dismissAll ? toast.dismissAll() : toast.removeAll();
                toasts.length = 0;
            }""",
            SETTINGS,
        )
        self.errors.clear()

    def reload(self):
        self.tab.reload()
        self._wait_until_ready()

    def set(self, setting, value):
        self.js("([id, value]) => app.extensionManager.setting.set(id, value)", [setting, value])

    def command(self, name):
        self.js("(name) => app.extensionManager.command.execute(name)", name)

    def open(self, workflow, name):
        self.js("([data, name]) => app.loadGraphData(data, true, true, name)", [workflow, name])

    def open_picture(self, workflow, name):
        """As when a saved picture is dropped on the page."""
        notes, file = PngImagePlugin.PngInfo(), io.BytesIO()
        notes.add_text("workflow", json.dumps(workflow))
        Image.new("RGB", (1, 1)).save(file, "PNG", pnginfo=notes)
        self.js(
            "([data, name]) => app.handleFile(new File([new Uint8Array(data)], name, { type: 'image/png' }))",
            [list(file.getvalue()), name],
        )

    def open_prompt(self, prompt, name):
        """Open an API graph as a workflow with every node on view. Its ids are numbered from 1, in order."""
        ids = {key: str(number) for number, key in enumerate(prompt, 1)}
        numbered = {
            ids[key]: {
                **node,
                "inputs": {
                    name: [ids[value[0]], value[1]] if isinstance(value, list) else value
                    for name, value in node["inputs"].items()
                },
            }
            for key, node in prompt.items()
        }
        self.js("([prompt, name]) => app.loadApiJson(prompt, name)", [numbered, name])
        self.js(
            """() => {
                for (const node of app.graph.nodes)
                    for (const widget of node.widgets ?? [])
                        if (widget.name === "control_after_generate") widget.value = "fixed";
            }"""
        )
        self.focus_on_guards()

    def focus_on_guards(self):
        """A node's body is drawn only while it is on view, at a size that can be read."""
        self.js(
            """() => {
                const { graph, ds } = app.canvas;
                const node = graph.nodes.find((node) => node.type.startsWith("AccelGuard")) ?? graph.nodes[0];
                ds.scale = 1;
                ds.offset = [560 - node.pos[0], 200 - node.pos[1]];
                app.canvas.setDirty(true, true);
            }"""
        )

    def queue(self):
        """Queue the open workflow as the Run button does, and return how the job ended."""
        return self.js(
            """() => new Promise((resolve, reject) => {
                for (const end of ["success", "error"])
                    app.api.addEventListener(`execution_${end}`, ({ detail }) => resolve({ end, ...detail }));
                app.queuePrompt(0).then(() => {
                    const refused = app.extensionManager.lastNodeErrors ?? {};
                    if (Object.keys(refused).length) reject(new Error(JSON.stringify(refused)));
                });
            })"""
        )

    def run(self):
        job = self.queue()
        assert job["end"] == "success", job
        return job

    def open_panel(self, tools=True):
        if not self.panel.count():
            self.tab.locator(".side-bar-button:has(.pi-shield)").click()
        self.panel.wait_for()
        self.js("(open) => document.querySelectorAll('.ag-tool').forEach((one) => (one.open = open))", tools)

    def node(self, guard):
        return self.tab.locator(f".ag-node[data-guard={guard}]:visible")

    def toasts(self):
        """The pack's toasts since the page was loaded, once it has drawn the server's present state."""
        return self.js(
            """async () => {
                const { current } = await import("/extensions/accelguard/server.js");
                const pause = () => new Promise((resolve) => setTimeout(resolve, 100));
                const fresh = async () => (await app.api.fetchApi("/accelguard/state")).json();
                const busy = async () => (await (await app.api.fetchApi("/prompt")).json()).exec_info;
                while ((await busy()).queue_remaining) await pause();
                for (let tries = 0; JSON.stringify(await fresh()) !== JSON.stringify(current()); tries++) {
                    if (tries > 600) throw new Error("the page has not caught up with the server");
                    await pause();
                }
                await pause();
                await new Promise(requestAnimationFrame);
                return toasts;
            }"""
        )

    def switch_to(self, name):
        self.tab.locator(".workflow-tabs").get_by_text(name, exact=True).click()
        self.tab.wait_for_function(
            "(name) => app.extensionManager.workflow.activeWorkflow.filename === name", arg=name
        )

    def clipboard(self):
        return self.js("() => navigator.clipboard.readText()")

/** The switches, which the server keeps, and the size of the compile cache. */

import { bytes } from "./charts.js";
import { Answer, button, element } from "./dom.js";
import { ask, current } from "./server.js";
import { text } from "./text.js";

export class Switches {
  /** @type {Map<Switch, HTMLInputElement>} */
  #boxes = new Map();
  #told = element("p", { class: "ag-muted", role: "status" });
  #cache = element("span");
  #answer = new Answer();
  #measured = "";
  #failure = "";
  /** @type {ServerState | null} */
  #shown = null;
  root = element(
    "section",
    { class: "ag-switches" },
    .../** @type {const} */ (["enabled", "shield", "attention", "compile", "vae"]).map((name) => this.#row(name)),
    element("p", { class: "ag-muted" }, text().nodesWin),
    .../** @type {const} */ (["resume", "restart"]).map((name) => this.#row(name)),
    this.#told,
    element("div", { class: "ag-row ag-cache" }, this.#cache, button(text().clearCache, () => this.#measure({}), "ag-small")),
    this.#answer.root,
  );

  /** @param {ServerState | null} state */
  paint(state) {
    const words = text();
    for (const [name, box] of this.#boxes) {
      box.checked = !!state?.settings.on[name];
      box.disabled = !state || state.settings.fixed.includes(name) || (name !== "enabled" && !state.settings.on.enabled);
    }
    if (state && this.#shown !== state && this.#failure === words.unreachable) this.#failure = "";
    this.#shown = state;
    const { needs_restart, fixed } = state?.settings ?? {};
    const notes = [this.#failure, needs_restart && words.needsRestart, fixed?.length && words.fixedByVariable];
    this.#told.textContent = notes.filter(Boolean).join(" ");
    const stamp = `${state?.start} ${state?.background} ${!state?.running}`;
    if (state && this.root.isConnected && stamp !== this.#measured) {
      this.#measured = stamp;
      this.#measure();
    }
  }

  /** @param {object} [clears] */
  #measure(clears) {
    return this.#answer.to(async () => {
      this.#cache.textContent = text().cacheSize(bytes((await ask(clears ? "cache/clear" : "cache", clears)).bytes));
      return [];
    });
  }

  /** @param {Switch} name */
  #row(name) {
    const box = element("input", { type: "checkbox", role: "switch" });
    box.addEventListener("change", async () => {
      try {
        const { saved } = await ask("settings", { [name]: box.checked });
        this.#failure = saved ? "" : text().notSaved;
        if (saved) return;
      } catch (error) {
        this.#failure = error instanceof Error ? error.message : "";
      }
      this.paint(current());
    });
    this.#boxes.set(name, box);
    return element("label", {}, box, text().switches[name]);
  }
}

/** Compare: the button, its progress, and the result with its recommendation. */

import { app } from "../../scripts/app.js";
import { seconds } from "./charts.js";
import { button, copy, element, update } from "./dom.js";
import { findingCard, prose } from "./findings.js";
import { executionIds } from "./nodes.js";
import { ask, current } from "./server.js";
import { text, told, toldList } from "./text.js";
import { openViewer } from "./viewer.js";
import { activeWorkflow, rootGraph } from "./workflows.js";

const BYPASSED = 4;
/** By comparison, the tab of the workflow that it ran. Node ids mean nothing in another. */
const tabs = new Map();

export class CompareBox {
  #body = element("div", { class: "ag-stack" });
  #message = element("div", { class: "ag-stack", role: "status" });
  root = element("section", { class: "ag-compare" }, element("h3", {}, text().compare), this.#body, this.#message);
  /** @type {{ prompt: object, runs: number, tab: string } | null} */
  #offer = null;

  /** @param {ServerState | null} state */
  paint(state) {
    const words = text();
    const made = state?.compare;
    const running = made?.state === "running" && made.progress;
    update(this.#body, [made?.id, made?.state, this.#offer?.runs], () => {
      if (running) {
        const stop = button(words.cancelCompare, () => this.#act(() => ask("compare/cancel", {}).then(() => [])));
        return [element("progress", { "aria-label": words.compare }), element("p", { class: "ag-muted" }), stop];
      }
      if (this.#offer) {
        const start = button(words.startRuns(this.#offer.runs), () => this.#act(() => this.#start()), "ag-primary");
        const leave = button(words.notNow, () => this.#setOffer(null));
        return [element("p", {}, words.compareOffer(this.#offer.runs)), element("div", { class: "ag-actions" }, start, leave)];
      }
      return [
        !made?.result && element("p", { class: "ag-muted" }, words.compareHint),
        button(words.compareButton, () => this.#act(() => this.#prepare())),
        made?.state === "cancelled" && element("p", { class: "ag-muted" }, words.compareCancelled),
        made?.error && element("p", { class: "ag-cause" }, told(made, "error")),
        ...(made?.result ? this.#result(made.id, made.result) : []),
      ];
    });
    // In place, so that the cancel button stays under the pointer.
    const [bar, line] = this.#body.children;
    if (running && bar instanceof HTMLProgressElement) {
      const { run, name, share } = running;
      bar.value = (run - 1 + (share ?? 0)) / (made.runs ?? 1);
      line.textContent = share === null ? words.compareQueued : words.compareRun(run, made.runs ?? 1, words.variants[name]);
    }
  }

  /** @param {() => Promise<import("./dom.js").Child[]>} action */
  async #act(action) {
    this.#message.replaceChildren();
    const said = await action().catch((error) => [error.message]);
    if (said.length) this.#message.replaceChildren(element("p", {}, ...said));
  }

  /** @param {{ prompt: object, runs: number, tab: string } | null} offer */
  #setOffer(offer) {
    this.#offer = offer;
    this.paint(current());
  }

  async #prepare() {
    // Not `queuePrompt`, which would move the seeds on.
    const { output: prompt } = await app.graphToPrompt();
    const { runs } = await ask("compare", { prompt, dry_run: true });
    this.#setOffer({ prompt, runs, tab: activeWorkflow().tab });
    return [];
  }

  async #start() {
    const offer = this.#offer;
    this.#setOffer(null);
    if (offer) tabs.set((await ask("compare", { prompt: offer.prompt })).id, offer.tab);
    return [];
  }

  /**
   * @param {string} id
   * @param {Comparison} result
   */
  #result(id, result) {
    const words = text();
    const { recommendation, runs, markdown } = result;
    const changes = recommendation.bypass.length + Object.keys(recommendation.switches).length;
    const copied = async () => [(await copy(markdown)) ? words.copied : element("textarea", { rows: "6", readonly: "" }, markdown)];
    return [
      ...runs.map((run) => runCard(run, result.memory)),
      runs[0].images.length > 0 && button(words.showPictures, () => openViewer(runs)),
      element("h4", {}, words.recommendation),
      element("p", { class: "ag-summary ag-advice" }, told(recommendation, "text")),
      ...[...toldList(recommendation, "by_hand"), ...toldList(result, "notes")].map((note) => element("p", { class: "ag-muted" }, ...prose(note))),
      !changes && !recommendation.by_hand.length && element("p", { class: "ag-muted" }, words.alreadySo),
      Object.keys(recommendation.switches).length > 0 && element("p", { class: "ag-muted" }, words.setsSwitches),
      element(
        "div",
        { class: "ag-actions" },
        changes > 0 && button(words.apply, () => this.#act(() => apply(id, recommendation)), "ag-primary"),
        button(words.copyMarkdown, () => this.#act(copied)),
      ),
    ];
  }
}

/**
 * @param {string} id
 * @param {Comparison["recommendation"]} recommendation
 */
async function apply(id, { switches, bypass }) {
  const words = text();
  if (bypass.length && tabs.get(id) !== activeWorkflow().tab) return [words.otherWorkflow];
  if (Object.keys(switches).length) await ask("settings", switches);
  for (const [node, ids] of executionIds(rootGraph())) if (ids.some((one) => bypass.includes(one))) node.mode = BYPASSED;
  app.extensionManager.workflow?.activeWorkflow?.changeTracker?.checkState();
  app.canvas.setDirty(true, true);
  return [words.applied(bypass.length)];
}

/**
 * @param {ComparedRun} run
 * @param {"RAM" | "VRAM"} memory
 */
function runCard(run, memory) {
  const words = text();
  /** @type {(label: string, value: string) => HTMLElement} */
  const pair = (label, value) =>
    element("div", { class: "ag-row" }, element("span", {}, label), element("span", { class: "ag-value" }, value));
  const spread = run.spread_seconds === null ? "" : ` ± ${seconds(run.spread_seconds)}`;
  const apart = /** @type {const} */ (["loading", "trial", "compile"]).filter((name) => run[`${name}_seconds`] >= 0.05);
  return element(
    "div",
    { class: "ag-run", "data-run": run.name },
    element("h4", {}, words.variants[run.name]),
    run.summary && element("p", { class: "ag-muted" }, told(run, "summary")),
    run.step_seconds !== null && pair(words.stepTime(run.steps), seconds(run.step_seconds) + spread),
    pair(words.peak[memory], `${(run.peak_bytes / 2 ** 30).toFixed(2)} GB`),
    (run.identical || run.psnr !== null) && pair("PSNR", run.psnr === null ? words.identical : `${run.psnr.toFixed(1)} dB`),
    ...apart.map((name) => element("p", { class: "ag-muted" }, words.labelled(words.apart[name], seconds(run[`${name}_seconds`])))),
    ...run.findings.map((finding) => findingCard(finding)),
  );
}

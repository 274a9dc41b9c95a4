/** Compare: the button, its progress, and the result with its recommendation. */

import { app } from "../../scripts/app.js";
import { changesFor, inWords, keepsItsNodes, make, wasUndone } from "./apply.js";
import { bytes, seconds } from "./charts.js";
import { Answer, button, copy, element, muted, pair, update } from "./dom.js";
import { findingCard, prose } from "./findings.js";
import { ask, current } from "./server.js";
import { text, told, toldList } from "./text.js";
import { openViewer } from "./viewer.js";
import { activeWorkflow } from "./workflows.js";

export class CompareBox {
  #body = element("div", { class: "ag-stack" });
  #applying = element("div", { class: "ag-stack ag-apply" });
  #answer = new Answer();
  root = element("section", { class: "ag-compare" }, this.#body, this.#applying, this.#answer.root);
  /** @type {(Told & { runs: number, notes: string[] }) | null} */
  #offer = null;
  /** @type {import("./apply.js").Changes | null} */
  #applied = null;
  #tab = "";

  /** @param {ServerState | null} state */
  paint(state) {
    const words = text();
    const made = state?.compare;
    const running = made?.state === "running" && made.progress;
    const { tab } = activeWorkflow();
    if (tab !== this.#tab) {
      [this.#tab, this.#offer] = [tab, null];
      this.#answer.clear();
    }
    const isHere = !made?.tab || made.tab === tab;
    update(this.#body, [made?.id, made?.state, this.#offer, isHere], () => {
      if (running) {
        const stop = button(words.cancelCompare, () => this.#answer.to(() => ask("compare/cancel", {}).then(() => [])));
        return [element("progress", { "aria-label": words.compare }), muted(), stop];
      }
      if (this.#offer) {
        const start = button(words.startRuns(this.#offer.runs), () => this.#answer.to(() => this.#ask(false)), "ag-primary");
        return [
          element("p", {}, words.compareOffer(this.#offer.runs)),
          ...toldList(this.#offer, "notes").map((note) => element("p", { class: "ag-cause" }, note)),
          element("div", { class: "ag-actions" }, start, button(words.notNow, () => this.#setOffer(null))),
        ];
      }
      return [
        !made?.result && muted(words.compareHint),
        button(words.compareButton, () => this.#answer.to(() => this.#ask(true))),
        isHere && made?.state === "cancelled" && muted(words.compareCancelled),
        isHere && made?.error && element("p", { class: "ag-cause" }, told(made, "error")),
        ...(made?.result ? this.#result(made.name || words.unnamed, made.result) : []),
      ];
    });
    this.paintChanges(state);
    // In place, so that the cancel button stays under the pointer.
    const [bar, line] = this.#body.children;
    if (running && bar instanceof HTMLProgressElement) {
      const { run, name, share } = running;
      bar.value = (run - 1 + (share ?? 0)) / (made.runs ?? 1);
      line.textContent = share === null ? words.compareQueued : words.compareRun(run, made.runs ?? 1, words.variants[name]);
    }
  }

  /** @param {ServerState | null} state It also follows edits of the workflow, of which the server knows nothing. */
  paintChanges(state) {
    if (this.#applied && wasUndone(this.#applied)) this.#undo();
    const words = text();
    const made = state?.compare;
    const advice = this.#offer ? null : made?.result?.recommendation;
    if (!state || !made || !advice || !Object.keys(advice.use).length) return update(this.#applying, null, () => []);
    if (made.tab !== this.#tab) return update(this.#applying, made.id, () => [muted(words.otherWorkflow(made.name || words.unnamed))]);
    const [said, isSo] = [inWords(changesFor(advice, state)), keepsItsNodes(advice) && !advice.by_hand.length];
    update(this.#applying, [said, isSo, !this.#applied], () => {
      if (this.#applied) return [element("div", { class: "ag-row" }, words.applied, button(words.undo, () => this.#undo()))];
      if (!said.length) return [isSo && muted(words.alreadySo)];
      const list = element("ul", {}, ...said.map((one) => element("li", {}, one)));
      return [muted(words.applyChanges), list, button(words.apply, () => this.#apply(advice), "ag-primary")];
    });
  }

  /** @param {Comparison["recommendation"]} advice */
  #apply(advice) {
    this.#answer.to(async () => {
      // The page's own copy of the switches lags behind, as it does just after an undo.
      const changes = changesFor(advice, await ask("state"));
      await make(changes, true);
      this.#applied = changes;
      return [];
    });
  }

  #undo() {
    const changes = this.#applied;
    this.#applied = null;
    if (changes) this.#answer.to(() => make(changes, false).then(() => [text().undone]));
  }

  /** @param {(Told & { runs: number, notes: string[] }) | null} offer */
  #setOffer(offer) {
    this.#offer = offer;
    this.paint(current());
  }

  /** @param {boolean} dry_run Each time with the workflow as it is now. */
  async #ask(dry_run) {
    this.#setOffer(null);
    // Not `queuePrompt`, which would move the seeds on.
    const { output: prompt } = await app.graphToPrompt();
    const { tab, name } = activeWorkflow();
    const reply = await ask("compare", { prompt, dry_run, tab, name });
    if (dry_run) this.#setOffer({ notes: [], ...reply });
    else this.#applied = null;
    return [];
  }

  /**
   * @param {string} name
   * @param {Comparison} result
   */
  #result(name, result) {
    const words = text();
    const { recommendation, runs, markdown } = result;
    const copied = async () => [(await copy(markdown)) ? words.copied : element("textarea", { rows: "6", readonly: "" }, markdown)];
    return [
      element("h4", {}, words.resultOf(name)),
      ...runs.map((run) => runCard(run, result.memory)),
      element(
        "div",
        { class: "ag-actions" },
        runs[0].images.length > 0 && button(words.showPictures, () => openViewer(runs)),
        button(words.copyMarkdown, () => this.#answer.to(copied)),
      ),
      element("h4", {}, words.recommendation),
      element("p", { class: "ag-summary ag-advice" }, told(recommendation, "text")),
      ...[...toldList(recommendation, "by_hand"), ...toldList(result, "notes")].map((note) => muted(...prose(note))),
    ];
  }
}

/**
 * @param {ComparedRun} run
 * @param {"RAM" | "VRAM"} memory
 */
function runCard(run, memory) {
  const words = text();
  const spread = run.spread_seconds === null ? "" : ` ± ${seconds(run.spread_seconds)}`;
  const apart = /** @type {const} */ (["loading", "trial", "compile"]).filter((name) => run[`${name}_seconds`] >= 0.05);
  return element(
    "div",
    { class: "ag-run", "data-run": run.name },
    element("h4", {}, words.variants[run.name]),
    run.verdict === "did not run" && element("p", { class: "ag-cause" }, words.notInUse),
    run.summary && muted(told(run, "summary")),
    run.step_seconds !== null && pair(words.stepTime(run.steps), seconds(run.step_seconds) + spread),
    pair(words.peak[memory], bytes(run.peak_bytes)),
    (run.identical || run.psnr !== null) && pair("PSNR", run.psnr === null ? words.identical : `${run.psnr.toFixed(1)} dB`),
    ...apart.map((name) => muted(words.labelled(words.apart[name], seconds(run[`${name}_seconds`])))),
    ...run.findings.map((finding) => findingCard(finding)),
  );
}

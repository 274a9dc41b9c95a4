/** This machine: what works on it, its check, its set-up script, and the bug report. */

import { Answer, button, copy, element, mark, update } from "./dom.js";
import { ask, current } from "./server.js";
import { abilityLines, saveScript } from "./setup.js";
import { language, text, titleOf, told, toldRows } from "./text.js";
import { forgetCauses } from "./toasts.js";

export class MachineBox {
  #words = text();
  #abilities = element("div", { class: "ag-stack ag-abilities" });
  #facts = element("div", { class: "ag-machine" });
  #progress = element("div", { class: "ag-stack ag-progress", role: "status" });
  #answer = new Answer();
  #checkButton = button(this.#words.checkMachine, (click) => this.#answer.to(() => this.#checkOrCancel(click)), "ag-primary");
  /** The server start for which the quick check has been asked. */
  #checkedStart = "";

  root = element(
    "section",
    {},
    this.#abilities,
    element(
      "div",
      { class: "ag-actions" },
      this.#checkButton,
      button(this.#words.saveScript, () => this.#answer.to(saveScript)),
      button(this.#words.copyReport, () => this.#answer.to(() => this.#copyReport())),
      button(this.#words.forget, () => this.#answer.to(() => this.#forget())),
    ),
    this.#progress,
    this.#answer.root,
    this.#facts,
  );

  /** @param {ServerState | null} state */
  paint(state) {
    const check = state?.check;
    update(this.#abilities, [!state, check?.result?.time, check?.error], () => abilityLines(check));
    this.#checkButton.textContent = canCancel(check) ? this.#words.cancelCheck : this.#words.checkMachine;
    update(this.#progress, [check?.progress, check?.error, check?.cancelled, check?.result?.time], () => (check ? progress(check) : []));
    update(this.#facts, check?.result ?? null, () => (check?.result ? [machine(check.result)] : []));
    // The first look at the panel collects the facts, which starts no trial.
    if (!state || !this.root.isConnected || state.check.result || state.start === this.#checkedStart) return;
    this.#checkedStart = state.start;
    this.#answer.to(() => ask("check", { probes: false }).then(() => []));
  }

  /** @param {MouseEvent} click */
  async #checkOrCancel(click) {
    // The second click of a double click would cancel what the first has started.
    if (click.detail < 2) await ask(canCancel(current()?.check) ? "cancel" : "check", {});
    return [];
  }

  async #copyReport() {
    const { markdown } = await ask("report");
    if (await copy(markdown)) return [this.#words.reportCopied];
    const area = element("textarea", { rows: "6", readonly: "", "aria-label": this.#words.copyReport }, markdown);
    return [this.#words.copyByHand, area];
  }

  async #forget() {
    const { forgotten } = await ask("forget", {});
    forgetCauses();
    return [this.#words.forgotten(forgotten)];
  }
}

/** @param {ServerState["check"] | undefined} check */
const canCancel = (check) => !!check?.progress && !check.progress.quick;

/** @param {ServerState["check"]} check */
function progress({ progress, result, error, cancelled }) {
  const words = text();
  if (progress) {
    const { done, total, waiting } = progress;
    const bar = element("progress", { "aria-label": words.checking, ...(total && { max: `${total}`, value: `${done}` }) });
    const doing = total ? words.checkingStep(done + 1, total, told(progress, "step")) : words.checking;
    return [bar, element("p", { class: "ag-muted" }, waiting ? words.waitingForJob : doing)];
  }
  if (error) return [element("p", { class: "ag-cause" }, words.labelled(words.checkFailed, error))];
  if (cancelled) return [element("p", { class: "ag-muted" }, words.checkCancelled)];
  if (!result) return [];
  const when = new Date(1000 * result.time).toLocaleTimeString(language(), { timeStyle: "short" });
  const passed = result.checks.filter((row) => row.status === "ok").length;
  const said = result.probes ? words.checkedAt(when, passed, result.checks.length) : words.onlyFacts;
  return [element("p", { class: "ag-muted" }, said)];
}

/** @param {Report} report */
function machine(report) {
  const words = text();
  const titles = new Map(report.findings.map((finding) => [finding.id, titleOf(finding)]));
  /** @param {string} detail A console shows a fault's id there. */
  const withTitles = (detail) => detail.replace(/[a-z0-9]+(?:-[a-z0-9]+)+/g, (id) => titles.get(id) ?? id);
  const kinds = /** @type {const} */ ({ ok: "ok", failed: "error", skipped: "idle", crashed: "warning" });
  return element(
    "details",
    {},
    element("summary", {}, words.thisMachine),
    element(
      "dl",
      {},
      ...toldRows(report, "facts").flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, value)]),
    ),
    ...report.checks.map((check) =>
      element(
        "div",
        { class: "ag-check" },
        element("div", { class: "ag-row" }, told(check, "name"), mark(kinds[check.status], words.checks[check.status])),
        check.detail && element("p", { class: "ag-muted" }, withTitles(told(check, "detail"))),
      ),
    ),
  );
}

/** The sidebar panel. Its frame is built once, so that a pasted log and the focus outlast each update. */

import { runCard } from "./charts.js";
import { CompareBox } from "./compare.js";
import { button, copy, element, mark, update } from "./dom.js";
import { ExplainBox } from "./explain.js";
import { findingCard, keepingPlace } from "./findings.js";
import { JobList } from "./jobs.js";
import { ask, current } from "./server.js";
import { abilityLines, saveScript } from "./setup.js";
import { GUARDS, headline, latest, problems, stateMark, worstFirst } from "./statuses.js";
import { Switches } from "./switches.js";
import { language, text, told, toldRows } from "./text.js";
import { forgetCauses } from "./toasts.js";

export class Panel {
  language = language();
  #words = text();
  #abilities = element("div", { class: "ag-stack ag-abilities" });
  #compare = new CompareBox();
  #explain = new ExplainBox();
  #guards = element("div", { class: "ag-guards" });
  #findings = element("div", { class: "ag-stack ag-findings" });
  #lastRun = element("div", { class: "ag-stack ag-last-run" });
  #jobs = new JobList();
  #switches = new Switches();
  #machine = element("section", { class: "ag-machine" });
  #progress = element("div", { class: "ag-stack ag-progress", role: "status" });
  #message = element("div", { class: "ag-stack ag-message", role: "status" });
  #checkButton = button(this.#words.checkAgain, (click) => this.#act(() => this.#checkOrCancel(click)), "ag-primary");
  /** The server start for which the quick check has been asked. */
  #checkedStart = "";

  root = element(
    "div",
    { class: "ag ag-panel", lang: this.language },
    element("h2", {}, "AccelGuard"),
    element(
      "section",
      {},
      this.#abilities,
      element(
        "div",
        { class: "ag-actions" },
        this.#checkButton,
        button(this.#words.saveScript, () => this.#act(saveScript)),
        button(this.#words.copyReport, () => this.#act(() => this.#copyReport())),
        button(this.#words.forget, () => this.#act(() => this.#forget())),
      ),
      this.#progress,
      this.#message,
    ),
    element("section", {}, element("h3", {}, this.#words.findings), this.#findings),
    this.#compare.root,
    this.#switches.root,
    element("section", {}, element("h3", {}, this.#words.lastRun), this.#guards, this.#lastRun),
    this.#jobs.root,
    this.#explain.root,
    this.#machine,
  );

  constructor() {
    this.#explain.takeDropsOn(this.root);
  }

  /** The first look at the panel collects the facts, which starts no trial. */
  opened() {
    const state = current();
    this.#jobs.paint(state);
    if (!state || state.check.result || state.start === this.#checkedStart) return;
    this.#checkedStart = state.start;
    ask("check", { probes: false }).catch((error) => this.#message.replaceChildren(element("p", {}, error.message)));
  }

  /** @param {ServerState | null} state */
  paint(state) {
    const words = this.#words;
    const lines = GUARDS.map((guard) => ({ guard, statuses: state ? worstFirst(latest(state, guard)) : [] }));
    update(this.#guards, lines, () => lines.map(({ guard, statuses }) => guardLine(guard, statuses)));

    const found = state && problems(state);
    const checked = state?.check.result;
    update(this.#abilities, [!state, checked?.time, state?.check.error], () => abilityLines(state?.check));
    keepingPlace(this.#findings, () => update(this.#findings, [found, checked?.time], () => findingList(found, checked)));
    if (state) this.#dropOldErrors();

    update(this.#lastRun, lines, () =>
      lines.flatMap(({ statuses }) => statuses.map((status) => runCard(status, statuses.length > 1))),
    );
    this.#compare.paint(state);

    this.#switches.paint(state);
    const check = state?.check;
    this.#checkButton.textContent = check?.progress ? words.cancelCheck : words.checkAgain;
    update(this.#progress, [check?.progress, check?.error, check?.result?.time], () => (check ? progress(check) : []));
    update(this.#machine, check?.result ?? null, () => (check?.result ? [machine(check.result)] : []));
    if (this.root.isConnected) this.opened();
  }

  /** The server has answered since they were shown. */
  #dropOldErrors() {
    for (const line of this.root.querySelectorAll("[role=status] > p, .ag-answer > p"))
      if (line.textContent === this.#words.unreachable) line.remove();
  }

  /** @param {() => Promise<import("./dom.js").Child[]>} action gives what to tell the user */
  async #act(action) {
    this.#message.replaceChildren();
    const said = await action().catch((error) => [error.message]);
    this.#message.replaceChildren(...said.flatMap((part) => (typeof part === "string" ? element("p", {}, part) : part || [])));
  }

  /** @param {MouseEvent} click */
  async #checkOrCancel(click) {
    // The second click of a double click would cancel what the first has started.
    if (click.detail < 2) await ask(current()?.check.progress ? "cancel" : "check", {});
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

/**
 * @param {import("./statuses.js").Problem[] | null} found
 * @param {Report | null | undefined} checked
 */
function findingList(found, checked) {
  const words = text();
  if (!found) return [element("p", { class: "ag-muted" }, words.unreachable)];
  if (found.length) return found.map(({ finding, sources }) => findingCard(finding, sources));
  const allWell = checked?.abilities?.every(({ state }) => state === "ready" || state === "not possible");
  return [allWell ? mark("ok", words.noProblem) : mark("idle", words.noneSoFar)];
}

/**
 * @param {Guard} guard
 * @param {NodeStatus[]} statuses worst first
 */
function guardLine(guard, statuses) {
  const words = text();
  const [worst] = statuses;
  const mixed = worst?.state === "off" && statuses.some((status) => status.state !== "off");
  const state = mixed ? "degraded" : worst?.part === "unused" ? "unused" : (worst?.state ?? "idle");
  const shown = worst ? stateMark(mixed ? { ...worst, state: "degraded" } : worst) : mark("idle", words.states.idle);
  return element(
    "div",
    { class: "ag-guard", "data-guard": guard, "data-state": state },
    element("div", { class: "ag-row" }, element("b", {}, words.guards[guard]), shown),
    ...statuses.map((status) =>
      status.part !== "unused" && element("p", { class: "ag-muted" }, statuses.length > 1 && `#${status.node} `, headline(status)),
    ),
  );
}

/** @param {ServerState["check"]} check */
function progress({ progress, result, error }) {
  const words = text();
  if (progress) {
    const { done, total, waiting } = progress;
    const bar = element("progress", { "aria-label": words.checking, ...(total && { max: `${total}`, value: `${done}` }) });
    const doing = total ? words.checkingStep(done + 1, total, told(progress, "step")) : words.checking;
    return [bar, element("p", { class: "ag-muted" }, waiting ? words.waitingForJob : doing)];
  }
  if (error) return [element("p", { class: "ag-cause" }, words.labelled(words.checkFailed, error))];
  if (!result) return [];
  const when = new Date(1000 * result.time).toLocaleTimeString(language(), { timeStyle: "short" });
  const passed = result.checks.filter((row) => row.status === "ok").length;
  const said = result.probes ? words.checkedAt(when, passed, result.checks.length) : words.onlyFacts;
  return [element("p", { class: "ag-muted" }, said)];
}

/** @param {Report} report */
function machine(report) {
  const words = text();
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
        check.detail && element("p", { class: "ag-muted" }, told(check, "detail")),
      ),
    ),
  );
}

/**
 * The sidebar panel: three questions, and below them the tools.
 *
 * Its frame is built once, so that a pasted log and the focus outlast each update.
 */

import { runCard } from "./charts.js";
import { CompareBox } from "./compare.js";
import { element, fold, mark, muted, update } from "./dom.js";
import { Done } from "./done.js";
import { ExplainBox } from "./explain.js";
import { findingCard, keepingPlace } from "./findings.js";
import { JobList } from "./jobs.js";
import { MachineBox } from "./machine.js";
import { Now } from "./now.js";
import { current, recorded } from "./server.js";
import { GUARDS, latest, problems, worstFirst } from "./statuses.js";
import { stored } from "./storage.js";
import { Switches } from "./switches.js";
import { language, text } from "./text.js";

const openFolds = stored("accelguard.folds");

export class Panel {
  language = language();
  #words = text();
  #now = new Now();
  #findings = element("div", { class: "ag-stack ag-findings" });
  #done = new Done();
  #lastRun = element("section", { class: "ag-last-run" });
  #jobs = new JobList();
  #compare = new CompareBox();
  #switches = new Switches();
  #explain = new ExplainBox();
  #machine = new MachineBox();

  root = element(
    "div",
    { class: "ag ag-panel", lang: this.language },
    element("h2", {}, "AccelGuard"),
    this.#now.root,
    element("section", {}, element("h3", {}, this.#words.questions.todo), this.#findings),
    this.#done.root,
    tool("figures", this.#words.folds.figures, this.#lastRun),
    tool("jobs", this.#words.jobs, this.#jobs.root),
    tool("compare", this.#words.compare, this.#compare.root),
    tool("switches", this.#words.folds.switches, this.#switches.root),
    tool("explain", this.#words.explainLog, this.#explain.root),
    tool("machine", this.#words.folds.machine, this.#machine.root),
  );

  constructor() {
    this.#explain.takeDropsOn(this.root);
  }

  /** For edits of the workflow. */
  look() {
    this.#compare.paintChanges(current());
  }

  opened() {
    this.paint(current());
  }

  /** @param {ServerState | null} state */
  paint(state) {
    const jobs = recorded();
    const found = state && problems(state, jobs[0]);
    const checked = state?.check.result;
    const statuses = GUARDS.map((guard) => (state ? worstFirst(latest(state, guard)) : []));
    this.#now.paint(state, jobs[0]);
    keepingPlace(this.#findings, () => update(this.#findings, [found, checked?.time], () => findingList(found, checked)));
    this.#done.paint(state, jobs);
    update(this.#lastRun, statuses, () => statuses.flatMap((some) => some.map((status) => runCard(status, some.length > 1))));
    this.#jobs.paint(jobs);
    for (const part of [this.#compare, this.#switches, this.#machine]) part.paint(state);
    if (state) this.#dropOldErrors();
  }

  /** The server has answered since they were shown. */
  #dropOldErrors() {
    for (const line of this.root.querySelectorAll("[role=status] > p, .ag-answer > p"))
      if (line.textContent === this.#words.unreachable) line.remove();
  }
}

/** @type {(name: string, label: string, body: HTMLElement) => HTMLElement} */
function tool(name, label, body) {
  const made = fold(label, body);
  Object.assign(made, { className: "ag-tool", open: !!openFolds.get(name) });
  made.addEventListener("toggle", () => openFolds.set(name, made.open));
  return made;
}

/**
 * @param {import("./statuses.js").Problem[] | null} found
 * @param {Report | null | undefined} checked
 */
function findingList(found, checked) {
  const words = text();
  if (!found) return [muted(words.unreachable)];
  if (found.length) return found.map(({ finding, sources }) => findingCard(finding, sources));
  const allWell = checked?.abilities?.every(({ state }) => state === "ready" || state === "not possible");
  return [allWell ? mark("ok", words.noProblem) : mark("idle", words.noneSoFar)];
}

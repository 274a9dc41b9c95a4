/** The jobs on record, so that after a night's batch one sees which fell back. */

import { element, mark } from "./dom.js";
import { findingCard } from "./findings.js";
import { ask } from "./server.js";
import { BAD_ITEM, headline, isUnverified, mainProblem } from "./statuses.js";
import { language, text, titleOf } from "./text.js";

const LATEST = 20;

export class JobList {
  #count = element("p", { class: "ag-muted" });
  #rows = element("div", { class: "ag-stack" });
  /** @type {Map<string, HTMLElement>} */
  #drawn = new Map();
  #asked = "";
  root = element("section", { class: "ag-jobs", hidden: "" }, element("h3", {}, text().jobs), this.#count, this.#rows);

  /** @param {ServerState | null} state */
  async paint(state) {
    const stamp = `${state?.start} ${state?.recorded}`;
    if (!state || stamp === this.#asked) return;
    this.#asked = stamp;
    /** @type {{ jobs: JobRecord[] } | null} */
    const reply = await ask("jobs").catch(() => null);
    if (stamp !== this.#asked) return;
    if (!reply) return void (this.#asked = "");
    const jobs = reply.jobs.reverse();
    const listed = jobs.filter((job, index) => index < LATEST || troubled(job));
    // A row that has not changed is kept, with its open fold.
    const keyed = listed.map((job) => /** @type {const} */ ([JSON.stringify(job), job]));
    this.#drawn = new Map(keyed.map(([key, job]) => [key, this.#drawn.get(key) ?? row(job)]));
    this.#rows.replaceChildren(...this.#drawn.values());
    this.#count.textContent = text().jobCount(jobs.length, jobs.filter(troubled).length, listed.length < jobs.length);
    this.root.hidden = !jobs.length;
  }
}

/** @param {JobRecord} job */
const troubled = (job) => job.outcome === "failed" || job.guards.some(mainProblem);

/** @param {JobRecord} job */
function endMark({ outcome, state, guards }) {
  const words = text();
  if (outcome !== "finished") return mark(outcome === "failed" ? "error" : "idle", words.outcomes[outcome]);
  if (guards.some(({ findings }) => findings.some(({ id }) => id === BAD_ITEM))) return mark("error", words.partlyBroken);
  if (guards.some(mainProblem)) return mark("warning", words.fellBack);
  return guards.some(isUnverified) ? mark("info", words.unverified) : mark(state, words.states[state]);
}

/** @param {JobRecord} job */
function row(job) {
  const words = text();
  const when = new Date(1000 * job.time).toLocaleString(language(), { dateStyle: "short", timeStyle: "medium" });
  const problem = job.guards.map(mainProblem).find(Boolean);
  const fold = element(
    "details",
    { class: "ag-job", "data-job": job.job, "data-state": job.state },
    element("summary", {}, when, " ", endMark(job), problem && element("p", { class: "ag-muted" }, titleOf(problem))),
  );
  const body = () =>
    job.guards.flatMap((guard) => [
      element("p", {}, words.labelled(`${words.guards[guard.guard]} #${guard.node}`, headline(guard))),
      ...guard.findings.map((finding) => findingCard(finding)),
    ]);
  fold.addEventListener("toggle", () => fold.append(element("div", { class: "ag-stack" }, ...body())), { once: true });
  return fold;
}

/** The jobs on record, so that after a night's batch one sees which fell back, failed or died. */

import { timeCharts } from "./charts.js";
import { element, mark, muted } from "./dom.js";
import { findingCard } from "./findings.js";
import { BAD_ITEM, headline, isGettingReady, isUnverified, mainProblem } from "./statuses.js";
import { language, text, titleOf } from "./text.js";

const LATEST = 20;

export class JobList {
  #count = muted();
  #rows = element("div", { class: "ag-stack" });
  /** @type {Map<string, HTMLElement>} */
  #drawn = new Map();
  /** @type {JobRecord[] | null} */
  #jobs = null;
  root = element("section", { class: "ag-jobs" }, this.#count, this.#rows);

  /** @param {JobRecord[]} jobs the newest first */
  paint(jobs) {
    if (jobs === this.#jobs) return;
    this.#jobs = jobs;
    const listed = jobs.filter((job, index) => index < LATEST || troubled(job));
    // A row that has not changed is kept, with its open fold.
    const keyed = listed.map((job) => /** @type {const} */ ([JSON.stringify(job), job]));
    this.#drawn = new Map(keyed.map(([key, job]) => [key, this.#drawn.get(key) ?? row(job)]));
    this.#rows.replaceChildren(...this.#drawn.values());
    this.#count.textContent = jobs.length ? text().jobCount(jobs.length, jobs.filter(troubled).length) : text().noJobYet;
  }
}

/** @param {JobRecord} job */
const hasFailed = ({ outcome }) => ["failed", "died", "unfinished"].includes(outcome);

/** @param {JobRecord} job */
const problemOf = (job) => job.findings?.[0] ?? job.guards.map(mainProblem).find(Boolean);

/** @param {JobRecord} job */
const troubled = (job) => hasFailed(job) || !!problemOf(job);

/** @param {Place} place */
export const placeOf = ({ node, node_type, step, steps }) => text().place(`${node_type} #${node}`, step, steps);

/** @param {{ name?: string, time: number }} job */
export function titleOfJob({ name, time }) {
  const when = new Date(1000 * time).toLocaleString(language(), { dateStyle: "short", timeStyle: "medium" });
  return `${name || text().unnamed} · ${when}`;
}

/** @param {JobRecord} job */
export function endMark(job) {
  const { outcome, state, guards } = job;
  const words = text();
  if (outcome !== "finished") return mark(hasFailed(job) ? "error" : outcome === "running" ? "busy" : "idle", words.outcomes[outcome]);
  if (guards.some(({ findings }) => findings.some(({ id }) => id === BAD_ITEM))) return mark("error", words.partlyBroken);
  if (guards.some((guard) => guard.guard !== "watch" && mainProblem(guard))) return mark("warning", words.fellBack);
  if (guards.some(isUnverified)) return mark("info", words.unverified);
  if (state === "off" && guards.some(isGettingReady)) return mark("info", words.gettingReady);
  return mark(problemOf(job) ? "warning" : "ok", words.outcomes.finished);
}

/**
 * Why it did not simply finish, and where.
 *
 * @param {JobRecord} job
 */
export function reasonOf(job) {
  const problem = problemOf(job);
  const source = job.guards.find((guard) => guard.source && mainProblem(guard) === problem);
  const where = hasFailed(job) && job.place?.node ? placeOf(job.place) : source && `${source.source_type} #${source.source}`;
  return [problem && titleOf(problem), where].filter(Boolean).join(" · ");
}

/** @param {JobRecord} job */
function row(job) {
  const words = text();
  const reason = reasonOf(job);
  const fold = element(
    "details",
    { class: "ag-job", "data-job": job.job, "data-state": job.state },
    element("summary", {}, titleOfJob(job), " ", endMark(job), reason && muted(reason)),
  );
  const body = () => [
    job.error && element("pre", {}, job.error),
    ...(job.findings ?? []).map((finding) => findingCard(finding)),
    ...(job.samplers ?? []).map(({ node, node_type, accelerated, cached_from }) =>
      muted(words.sampledWith(`${node_type} #${node}`, accelerated.join(", ")), cached_from && ` ${words.fromCache}`),
    ),
    ...job.guards.flatMap((guard) => [
      element("p", {}, words.labelled(`${words.guards[guard.guard]} #${guard.source || guard.node}`, headline(guard))),
      (guard.figures.from_step ?? 1) > 1 && muted(words.tookOver(guard.figures.from_step ?? 1)),
      ...guard.findings.map((finding) => findingCard(finding)),
    ]),
    ...timeCharts(job),
  ];
  fold.addEventListener("toggle", () => fold.append(element("div", { class: "ag-stack" }, ...body())), { once: true });
  return fold;
}

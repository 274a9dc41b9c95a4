/** What the server's state comes to: the latest statuses, their words, and all the findings. */

import { mark } from "./dom.js";
import { text, titleOf, told } from "./text.js";
import { ownStatuses } from "./workflows.js";

/** @type {Guard[]} */
export const GUARDS = ["attention", "compile", "vae"];
/** The one fault with which a job finishes although a part of its result is wrong. */
export const BAD_ITEM = "batch-item-not-finite";
const SEVERITIES = ["error", "warning", "info"];
const STATES = ["busy", "off", "degraded", "working"];

/** @param {NodeStatus[]} statuses */
export const worstFirst = (statuses) =>
  [...statuses].sort((a, b) => STATES.indexOf(a.state) - STATES.indexOf(b.state) || +isUnverified(b) - +isUnverified(a));

/**
 * The guard's nodes in the last job that had any.
 *
 * @param {ServerState} state
 * @param {Guard} guard
 */
export function latest(state, guard) {
  const all = state.nodes.filter((status) => status.guard === guard);
  const last = all.filter((status) => status.job === all.at(-1)?.job);
  const used = last.filter((status) => status.part !== "unused");
  return used.length ? used : last.slice(0, 1);
}

/** @param {GuardStatus} status */
export const mainProblem = (status) => status.findings.find((finding) => finding.severity !== "info");

/** @param {GuardStatus} status Some of its fast results could not be compared with plain ones. */
export const isUnverified = ({ figures }) => !!(figures.unverified_blocks || figures.unverified_calls);

/** @param {GuardStatus} status */
export const isGettingReady = (status) => !!(status.figures.pending_blocks || status.figures.built_since) && !mainProblem(status);

/**
 * What happened and whether that is fine, with no figure that needs explaining. Empty if there is no such sentence.
 *
 * @param {GuardStatus} status
 */
export function meaning(status) {
  const { calls, kernels = [], compiled_blocks, built_since } = status.figures;
  const words = text().meaning;
  if (status.state === "busy" || status.ending || mainProblem(status)) return "";
  const fast = kernels.reduce((sum, kernel) => sum + kernel.calls, 0);
  if (calls) return fast === calls ? words.allFast : fast ? words.partFast(Math.ceil((100 * fast) / calls)) : words.noneFast;
  if (compiled_blocks) return words.compiled;
  return isGettingReady(status) ? (built_since ? words.built : words.compiling) : "";
}

/** @param {NodeStatus} status */
export function stateMark(status, suffix = "") {
  const { state, ending, part } = status;
  const words = text();
  if (part === "unused") return mark("idle", words.unused + suffix);
  if (ending) return mark(ending === "cancelled" ? "idle" : "error", words.outcomes[ending] + suffix);
  if (state === "working" && isUnverified(status)) return mark("info", words.unverified + suffix);
  if (state === "off" && isGettingReady(status)) return mark("info", words.gettingReady + suffix);
  return mark(state, words.states[state] + suffix);
}

/**
 * One line in the user's language, where the figures allow it.
 *
 * @param {GuardStatus} status
 */
export function headline(status) {
  const { figures, state, ending } = status;
  const words = text();
  const problem = mainProblem(status);
  if (status.guard === "sampler" && problem) return titleOf(problem);
  if (state !== "busy" && !ending) {
    if (figures.calls) {
      const kernels = figures.kernels ?? [];
      const fast = kernels.reduce((sum, kernel) => sum + kernel.calls, 0);
      const names = kernels.map((kernel) => kernel.label).join(", ");
      return fast ? words.callsServed(names, fast, figures.calls) : words.allExact(figures.calls);
    }
    if (figures.compiled_blocks) return words.blocksCompiled(figures.compiled_blocks, figures.blocks ?? 0);
    if (figures.compiled_blocks === 0 && !figures.pending_blocks) return words.uncompiled;
    const steps = /** @type {const} */ (["encode", "decode"]).flatMap((direction) =>
      figures[direction] ? [words.labelled(words[direction], words.vaeStep(figures[direction].step))] : [],
    );
    if (steps.length) return steps.join(" · ");
  }
  return told(status, "summary").split("\n")[0];
}

/** @param {NodeStatus} status */
export const sourceOf = ({ guard, node, is_own, source }) =>
  is_own ? text().guards[guard] : `${text().guards[guard]} · ${text().inNode(source || node)}`;

/** @typedef {{ finding: Finding, sources: string[] }} Problem */

/**
 * Every finding that still stands, worst first, and each cause once.
 *
 * @param {ServerState} state
 * @param {JobRecord | undefined} last the latest job on record
 * @returns {Problem[]}
 */
export function problems(state, last) {
  const words = text();
  const statuses = new Set([
    .../** @type {Guard[]} */ ([...GUARDS, "sampler", "recovery", "watch"]).flatMap((guard) => latest(state, guard)),
    ...latest(state, "diagnostics"),
    ...ownStatuses(state),
  ]);
  /** @type {(findings: Finding[], source: string) => (Problem & { key: string })[]} */
  const from = (findings, source) =>
    findings.map((finding) => {
      // Sources word one fix differently, but within a source another fix means another problem.
      const fixes = new Set(findings.filter(({ id }) => id === finding.id).map(({ fix }) => fix));
      return { finding, sources: [source], key: `${finding.id} ${[...fixes].indexOf(finding.fix)}` };
    });
  const all = [
    ...[...state.failures].reverse().flatMap((job) => from(job.findings, words.nodeFailed(job.node_type))),
    ...[...statuses].flatMap((status) => from(status.findings, sourceOf(status))),
    ...from(last?.outcome === "failed" ? [] : (last?.findings ?? []), last?.name || words.unnamed),
    ...from(state.startup, words.atStart),
    ...from(state.outside, words.outsideAJob),
    ...from(state.crashes, words.earlierRun),
    ...from(state.check.result?.findings ?? [], words.machineCheck),
  ].sort((a, b) => SEVERITIES.indexOf(a.finding.severity) - SEVERITIES.indexOf(b.finding.severity));

  /** @type {Map<string, Problem>} */
  const merged = new Map();
  for (const { finding, sources, key } of all) {
    const first = merged.get(key) ?? { finding: { ...finding }, sources: [] };
    if (!first.finding.evidence.includes(finding.evidence)) first.finding.evidence += `\n\n${finding.evidence}`;
    first.sources = [...new Set([...first.sources, ...sources])];
    merged.set(key, first);
  }
  return [...merged.values()];
}

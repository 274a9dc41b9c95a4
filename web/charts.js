/** Draw the last run. A figure that was not measured is left out. */

import { element, muted, pair } from "./dom.js";
import { text, told } from "./text.js";

/** @typedef {import("./dom.js").Child} Child */

/**
 * @param {NodeStatus} status
 * @param {boolean} numbered whether the job had several nodes of this kind
 */
export function runCard(status, numbered) {
  const words = text();
  const parts = [...attention(status.figures), ...compile(status.figures), ...vae(status.figures)];
  if (typeof status.figures.error === "number") {
    parts.push(pair(words.largestError, percent(status.figures.error)));
  }
  const { unverified_blocks: blocks, unverified_calls: calls } = status.figures;
  if (blocks || calls) {
    parts.push(pair(blocks ? words.unverifiedBlocks : words.unverifiedCalls, String(blocks || calls)), muted(words.unverifiedMeans));
  }
  if (!parts.some(Boolean)) return null;
  const title = `${words.guards[status.guard]}${numbered ? ` #${status.node}` : ""}`;
  return element("div", { class: "ag-run", "data-guard": status.guard }, element("h4", {}, title), ...parts);
}

/**
 * @param {Figures} figures
 * @returns {Child[]}
 */
function attention({ calls, kernels = [], exact = [], repairs = [], ...figures }) {
  if (!calls) return [];
  const words = text();
  /** @type {(label: string, count: number, plain: boolean) => HTMLElement} */
  const share = (label, count, plain) => bar(label, `${count} · ${percent(count / calls)}`, count / calls, plain);
  return [
    chart(words.callsByKernel, [
      ...kernels.map((row) => share(row.label, row.calls, false)),
      ...exact.map((row) => share(words.labelled(words.exact, told(row, "text")), row.calls, true)),
    ]),
    race(words.timeInCalls, [words.fastKernels, figures.kernel_seconds], [words.exact, figures.exact_seconds]),
    repairs.length > 0 && muted(words.labelled(words.repairs, repairs.map((row) => told(row, "text")).join(", "))),
    figures.interpreted && muted(words.interpreted),
    figures.restarted && muted(words.restarted),
    !!figures.redone_steps && pair(words.redoneSteps, String(figures.redone_steps)),
  ];
}

/**
 * @param {Figures} figures
 * @returns {Child[]}
 */
function compile({ compile_seconds: spent, compiled_seconds: fast, eager_seconds: slow }) {
  const words = text();
  if (typeof fast !== "number" || typeof slow !== "number") {
    return [
      typeof fast === "number" && pair(words.timeInModel, seconds(fast)),
      !!spent && pair(words.spentCompiling, seconds(spent)),
      typeof fast === "number" && muted(words.gainNotMeasured),
    ];
  }
  const saved = slow - fast;
  return [
    race(words.timeInModel, [words.compiled, fast], [words.notCompiled, slow]),
    !!spent && race(words.payBack, [words.savedInJob, Math.max(saved, 0)], [words.spentCompiling, spent]),
    saved <= 0 && muted(words.noGain),
    !!spent && saved > 0 && saved < spent && muted(words.paidBackAfter(Math.ceil(spent / saved))),
  ];
}

/**
 * @param {Figures} figures
 * @returns {Child[]}
 */
function vae(figures) {
  const words = text();
  return /** @type {const} */ (["encode", "decode"]).map((direction) => {
    const run = figures[direction];
    if (!run) return null;
    const how = [words.vaeStep(run.step), run.dtype, run.device, run.tile && `${run.tile} px`];
    return pair(words[direction], [...new Set(how.filter(Boolean))].join(" · "));
  });
}

/**
 * Where a job's time went, and its steps.
 *
 * @param {JobRecord} job
 * @returns {Child[]}
 */
export function timeCharts({ phases = {}, steps = [] }) {
  const words = text();
  const names = /** @type {(keyof typeof phases)[]} */ (Object.keys(words.phases)).filter((name) => phases[name]);
  const total = names.reduce((sum, name) => sum + (phases[name] ?? 0), 0);
  const bars = names.map((name) => bar(words.phases[name], seconds(phases[name] ?? 0), (phases[name] ?? 0) / total, false));
  const [times, sizes] = [0, 1].map((column) => steps.map((step) => step[column]));
  return [
    bars.length > 0 && chart(words.whereTimeWent, bars),
    steps.length > 1 && plot(words.stepPlot(seconds(Math.max(...times))), times),
    steps.length > 1 && plot(words.memoryPlot(bytes(Math.max(...sizes) * 2 ** 20)), sizes),
  ];
}

/** @type {(caption: string, values: number[]) => HTMLElement} */
function plot(caption, values) {
  const most = Math.max(...values) || 1;
  const columns = values.map((value) => {
    const column = element("div", { class: "ag-fast" });
    column.style.height = `${(100 * value) / most}%`;
    return column;
  });
  return chart(caption, [element("div", { class: "ag-plot", "aria-hidden": "true" }, ...columns)]);
}

/**
 * Two times on one scale.
 *
 * @param {string} caption
 * @param {[string, number | null | undefined]} first
 * @param {[string, number | null | undefined]} second
 */
function race(caption, [label, time], [otherLabel, otherTime]) {
  if (typeof time !== "number" || typeof otherTime !== "number") return null;
  const longest = Math.max(time, otherTime) || 1;
  return chart(caption, [
    bar(label, seconds(time), time / longest, false),
    bar(otherLabel, seconds(otherTime), otherTime / longest, true),
  ]);
}

/**
 * @param {string} caption
 * @param {HTMLElement[]} bars
 */
const chart = (caption, bars) => element("figure", {}, element("figcaption", {}, caption), ...bars);

/**
 * @param {string} label
 * @param {string} value
 * @param {number} share from 0 to 1
 * @param {boolean} plain
 */
function bar(label, value, share, plain) {
  const fill = element("div", { class: plain ? "ag-plain" : "ag-fast" });
  fill.style.width = `${100 * share}%`;
  const track = element("div", { class: "ag-track", "aria-hidden": "true" }, fill);
  return element("div", { class: "ag-bar" }, pair(label, value), track);
}

/** @param {number} value */
const rounded = (value) => String(Number(value.toPrecision(3)));

/** @param {number} share */
const percent = (share) => (share > 0 && share < 1e-5 ? "< 0.001%" : `${rounded(100 * share)}%`);

/** @param {number} time */
export const seconds = (time) => (time >= 1 || time === 0 ? `${rounded(time)} s` : `${rounded(1000 * time)} ms`);

/** @param {number} count */
export const bytes = (count) => (count >= 2 ** 30 ? `${(count / 2 ** 30).toFixed(2)} GB` : `${Math.ceil(count / 2 ** 20)} MB`);

/** The status in the body of each of the pack's nodes. */

import { app } from "../../scripts/app.js";
import { paintBadge } from "./badges.js";
import { button, element, fold, mark, muted, update } from "./dom.js";
import { findingCard } from "./findings.js";
import { showFinding } from "./sidebar.js";
import { mainProblem, meaning, stateMark, worstFirst } from "./statuses.js";
import { language, text, titleOf, told } from "./text.js";
import { disown, ownStatuses, rootGraph } from "./workflows.js";

/** @type {Record<string, NodeGuard | undefined>} */
const GUARD_OF = {
  AccelGuardAttention: "attention",
  AccelGuardCompile: "compile",
  AccelGuardVAE: "vae",
  AccelGuardDiagnostics: "diagnostics",
};
// A fixed least size: a node that grew with its text would mark the workflow as changed.
const GUARD_SIZE = { width: 320, height: 112 };
const DIAGNOSTICS_SIZE = { width: 420, height: 260 };
const MARGIN = 10;

/** @type {WeakMap<GraphNode, { guard: NodeGuard, body: HTMLElement }>} */
const widgets = new WeakMap();
/**
 * Nodes that the user has added since the last painting, and not the loading of a workflow.
 *
 * @type {WeakSet<GraphNode>}
 */
let added = new WeakSet();

/** @param {GraphNode} node */
export function addStatusWidget(node) {
  if (!app.configuringGraph) added.add(node);
  const guard = GUARD_OF[node.comfyClass ?? ""];
  if (!guard) return;
  const { width, height } = guard === "diagnostics" ? DIAGNOSTICS_SIZE : GUARD_SIZE;
  const body = element("div", { class: "ag ag-node", tabindex: "0", role: "group", "data-capture-wheel": "true" });
  body.dataset.guard = guard;
  body.style.minHeight = `${height}px`;
  const host = /** @type {GraphNode & WithDomWidgets} */ (node);
  const widget = host.addDOMWidget("accelguard_status", "accelguard_status", body, {
    serialize: false, // out of the prompt
    margin: MARGIN,
    getMinHeight: () => height + 2 * MARGIN,
  });
  Object.assign(widget.options, { hideInPanel: true }); // which would draw it as an empty input
  widget.serialize = false; // out of the saved workflow
  node.setSize([Math.max(node.size[0], width), node.computeSize()[1]]);
  widgets.set(node, { guard, body });
}

/** @param {ServerState | null} state */
export function paintNodes(state) {
  const all = executionIds(rootGraph());
  const fresh = [...all].flatMap(([node, ids]) => (added.has(node) ? ids : []));
  added = new WeakSet();
  /** @type {(status: NodeStatus, ids: string[]) => boolean} */
  const within = (status, ids) => ids.some((id) => [status.node, status.source].some((node) => `${node}:`.startsWith(`${id}:`)));
  const known = state ? ownStatuses(state) : [];
  known.filter((status) => within(status, fresh)).forEach(disown);
  const own = known.filter((status) => !within(status, fresh));
  for (const [node, ids] of all) {
    paintBadge(node, own.filter((status) => !status.is_own && status.part !== "unused" && within(status, ids)));
    const widget = widgets.get(node);
    if (!widget) continue;
    const statuses = worstFirst(own.filter((status) => ids.includes(status.node) && status.guard === widget.guard));
    const shown = statuses.map(({ node, state, summary, findings, part }) => [node, state, summary, findings, part]);
    update(widget.body, [shown, language()], () => {
      const words = text();
      widget.body.setAttribute("aria-label", words.labelled("AccelGuard", words.guards[widget.guard]));
      widget.body.dataset.state = statuses[0]?.part === "unused" ? "unused" : (statuses[0]?.state ?? "idle");
      if (!statuses.length) return [mark("idle", words.states.idle), muted(words.hints[widget.guard])];
      return statuses.flatMap((status) =>
        status.guard === "diagnostics" && status.part !== "unused"
          ? diagnosticsBody(status)
          : guardBody(status, ids.length > 1),
      );
    });
  }
}

/**
 * Every node with its execution ids. A node in a subgraph has one for each use of that subgraph.
 *
 * @param {Graph} graph
 * @param {Map<GraphNode, string[]>} found
 */
export function executionIds(graph, prefix = "", found = new Map()) {
  for (const node of graph.nodes) {
    found.set(node, [...(found.get(node) ?? []), `${prefix}${node.id}`]);
    if (node.isSubgraphNode?.()) executionIds(node.subgraph, `${prefix}${node.id}:`, found);
  }
  return found;
}

/**
 * @param {NodeStatus} status
 * @param {boolean} numbered
 * @returns {import("./dom.js").Child[]}
 */
function guardBody(status, numbered) {
  const words = text();
  const [problem, said] = [mainProblem(status), meaning(status)];
  const summary = element("p", { class: "ag-summary" }, told(status, "summary"));
  return [
    element(
      "div",
      { class: "ag-row" },
      stateMark(status, numbered ? ` #${status.node}` : ""),
      problem && button(words.showFix, () => showFinding(problem.id), "ag-small"),
    ),
    problem && element("p", { class: "ag-cause" }, titleOf(problem)),
    ...(status.part === "unused" ? [] : said ? [element("p", {}, said), fold(words.details, summary)] : [summary]),
    status.part === "cached" && muted(words.fromCache),
  ];
}

/** @param {NodeStatus} status */
function diagnosticsBody(status) {
  const { state, summary, findings } = status;
  const words = text();
  if (state === "busy") return [mark("busy", words.checking), muted(told(status, "summary"))];
  const [verdict, ...details] = told(status, "summary").split("\n");
  const worst = findings.find((finding) => finding.severity !== "info");
  return [
    mark(worst?.severity ?? (summary.startsWith("No problem") ? "ok" : "info"), verdict),
    ...findings.map((finding) => findingCard(finding)),
    ...details.map((line) => muted(line)),
  ];
}

/** Apply a comparison's recommendation to the open workflow and the switches, and take that back. */

import { app } from "../../scripts/app.js";
import { executionIds } from "./nodes.js";
import { ask } from "./server.js";
import { text } from "./text.js";
import { activeWorkflow, rootGraph } from "./workflows.js";

const ACTIVE = 0;
const BYPASSED = 4;

/** @typedef {{ tab: string, nodes: string[], switches: [Switch, boolean][] }} Changes */

/** @param {string[]} ids */
const nodesOf = (ids) => [...executionIds(rootGraph())].flatMap(([node, own]) => (own.some((id) => ids.includes(id)) ? [node] : []));

/** @param {string} id */
const isActive = (id) => nodesOf([id]).some(({ mode }) => mode === ACTIVE);

/**
 * What is still to be changed, as things are now.
 *
 * @param {Comparison["recommendation"]} recommendation
 * @param {ServerState} state
 * @returns {Changes}
 */
export function changesFor({ needs, bypass }, state) {
  const wanted = /** @type {[Switch, boolean][]} */ (Object.entries(needs));
  return { tab: activeWorkflow().tab, nodes: bypass.filter(isActive), switches: wanted.filter(([name, on]) => state.settings.on[name] !== on) };
}

/** @param {Comparison["recommendation"]} recommendation */
export const keepsItsNodes = ({ keep }) => keep.every(isActive);

/** @param {Changes} changes */
export const inWords = ({ nodes, switches }) => [
  ...nodesOf(nodes).map((node) => text().bypasses(`${node.title} #${node.id}`)),
  ...switches.map(([name, on]) => text().flips(text().switches[name], on)),
];

/** @param {Changes} changes Ctrl+Z brings the nodes back, and knows nothing of the switches. */
export const wasUndone = ({ tab, nodes }) =>
  tab === activeWorkflow().tab && nodes.length > 0 && !app.configuringGraph && nodes.every(isActive);

/**
 * @param {Changes} changes
 * @param {boolean} forwards
 */
export async function make({ tab, nodes, switches }, forwards) {
  if (switches.length) await ask("settings", Object.fromEntries(switches.map(([name, on]) => [name, on === forwards])));
  if (tab !== activeWorkflow().tab) return;
  for (const node of nodesOf(nodes)) node.mode = forwards ? BYPASSED : ACTIVE;
  app.extensionManager.workflow?.activeWorkflow?.changeTracker?.checkState();
  app.canvas.setDirty(true, true);
}

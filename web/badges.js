/** A badge on any node in which a guard was at work, and on the subgraphs that hold it. Nothing is saved. */

import { showFinding, sidebarTab } from "./sidebar.js";
import { isUnverified, mainProblem } from "./statuses.js";
import { text } from "./text.js";

/** @typedef {Exclude<GraphNode["badges"][number], Function>} Badge */

/** @type {WeakMap<GraphNode, Badge>} */
const badges = new WeakMap();
const CHANGES = "badgeChanges";

/** @type {(options: Partial<Badge>) => Badge} */
const newBadge = (options) => new (Reflect.get(window, "LGraphBadge"))(options);

/** @param {GraphNode} node A badge with no text is not drawn. */
export function addBadge(node) {
  if (!Reflect.has(window, "LGraphBadge")) return;
  const blank = newBadge({ text: "" });
  node.badges.push(() => {
    // The Vue renderer asks again only when something reactive has changed, and our tab's record is that.
    Reflect.get(sidebarTab() ?? {}, CHANGES);
    return badges.get(node) ?? blank;
  });
}

/**
 * @param {GraphNode} node
 * @param {NodeStatus[]} statuses
 */
export function paintBadge(node, statuses) {
  const words = text();
  const problems = statuses.flatMap((status) => mainProblem(status) ?? []);
  const problem = problems.find(({ severity }) => severity === "error") ?? problems[0];
  const unverified = statuses.some(isUnverified);
  const ran = statuses.some(({ state, guard }) => state !== "off" && guard !== "watch") && (unverified ? words.unverified : words.guarded);
  const word = problem ? words.showFix : ran;
  const label = word ? `${problem ? "⚠ " : ""}${words.labelled("AccelGuard", word)}` : "";
  const old = badges.get(node);
  const onClick = problem && (() => showFinding(problem.id));
  if ((old?.text ?? "") === label) return void (old && Object.assign(old, { onClick }));
  if (!Reflect.has(window, "LGraphBadge")) return;
  const bgColor = problem ? "#92400e" : unverified ? "#1e40af" : "#166534";
  badges.set(node, newBadge({ text: label, fgColor: "#fff", bgColor, onClick }));
  Reflect.set(sidebarTab() ?? {}, CHANGES, {});
  node.setDirtyCanvas(true);
}

/** Which workflow a status belongs to. Node ids repeat in every workflow, and copies of a file share its id. */

import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";

/** ComfyUI 0.3.64's frontend has only `graph`. */
export const rootGraph = () => app.rootGraph ?? app.graph;

/**
 * A tab's name on the server: a hash, since every client can read it.
 *
 * @param {{ path: string } | null | undefined} workflow
 */
function tabOf(workflow) {
  let hash = 0;
  for (const letter of workflow?.path ?? "") hash = (Math.imul(hash, 31) + (letter.codePointAt(0) ?? 0)) | 0;
  return (hash >>> 0).toString(36);
}

export function activeWorkflow() {
  const store = app.extensionManager.workflow;
  /** @type {{ path: string }[]} */
  const open = store?.openWorkflows ?? [];
  return { id: rootGraph().id, tab: tabOf(store?.activeWorkflow), open: open.map(tabOf) };
}

/**
 * The statuses of the workflow on view, by execution id.
 *
 * @param {ServerState} state
 */
export function ownStatuses(state) {
  const { id, tab, open } = activeWorkflow();
  const own = state.nodes.filter((status) =>
    status.tab === tab
      ? !status.workflow || status.workflow === id
      : // Saving or renaming gives the same workflow another tab.
        status.workflow === id && !open.includes(status.tab),
  );
  return new Map(own.map((status) => [status.node, status]));
}

/** Tell the server the tab of each job. It takes the mark out again before anything is saved. */
export function markQueuedJobs() {
  const queuePrompt = api.queuePrompt;
  api.queuePrompt = function (number, data, ...rest) {
    const workflow = data?.workflow && { ...data.workflow, accelguard_tab: activeWorkflow().tab };
    return queuePrompt.call(this, number, workflow ? { ...data, workflow } : data, ...rest);
  };
}

/** Which workflow a status belongs to. Node ids repeat in every workflow, and copies of a file share its id. */

import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";
import { stored } from "./storage.js";

/** @typedef {{ path: string, isTemporary?: boolean }} Workflow */

/** A tab's name on the server, by its path. It outlasts a reload, and follows a save or a rename. */
const names = stored("accelguard.tabs");
/** By tab and node, the job whose status an earlier node of that id had left when this one was added. */
const inherited = stored("accelguard.added");
/** @type {Map<Workflow, { name: string, path: string }>} */
const open = new Map();

/** ComfyUI 0.3.64's frontend has only `graph`. */
export const rootGraph = () => app.rootGraph ?? app.graph;

/**
 * A saved workflow is known by a hash of its path, since every client can read the name. An unsaved one
 * gets a name by chance, since the next to be opened may have its path.
 *
 * @param {Workflow} workflow
 */
function firstName({ path, isTemporary }) {
  let hash = isTemporary ? Math.random() * 2 ** 31 : 0;
  for (const letter of path) hash = (Math.imul(hash, 31) + (letter.codePointAt(0) ?? 0)) | 0;
  return (hash >>> 0).toString(36);
}

export function activeWorkflow() {
  const store = app.extensionManager.workflow;
  /** @type {Workflow[]} */
  const now = store?.openWorkflows ?? [];
  for (const [workflow, { path }] of open) {
    const closed = !now.includes(workflow);
    if (closed ? workflow.isTemporary : path !== workflow.path) names.set(path, undefined);
    if (closed) open.delete(workflow);
  }
  for (const workflow of now) {
    const known = open.get(workflow);
    if (known?.path === workflow.path) continue;
    const name = known?.name ?? names.get(workflow.path) ?? firstName(workflow);
    open.set(workflow, { name, path: workflow.path });
    names.set(workflow.path, name);
  }
  return { id: rootGraph().id, tab: open.get(store?.activeWorkflow)?.name ?? "0", name: store?.activeWorkflow?.filename ?? "" };
}

/**
 * The statuses of the workflow on view.
 *
 * @param {ServerState} state
 */
export function ownStatuses(state) {
  const { id, tab } = activeWorkflow();
  const own = state.nodes.filter(
    (status) =>
      status.tab === tab &&
      (!status.workflow || status.workflow === id) &&
      inherited.get(`${tab} ${status.node}`) !== status.job,
  );
  // A workflow from an API-format file gets its id only after its first job.
  return [...new Map(own.map((status) => [`${status.node} ${status.guard}`, status])).values()];
}

/**
 * For a node that the user has just added: after an undo, the frontend gives out the same id again.
 *
 * @param {NodeStatus} status
 */
export const disown = (status) => inherited.set(`${status.tab} ${status.node}`, status.job);

/** Tell the server the tab and the name of each job. It takes the marks out again before anything is saved. */
export function markQueuedJobs() {
  const queuePrompt = api.queuePrompt;
  api.queuePrompt = function (number, data, ...rest) {
    const { tab, name } = activeWorkflow();
    const workflow = data?.workflow && { ...data.workflow, accelguard_tab: tab, accelguard_name: name };
    return queuePrompt.call(this, number, workflow ? { ...data, workflow } : data, ...rest);
  };
}

/** What did AccelGuard do for me? What it has saved, each guard's last run, and the cures that it remembers. */

import { element, mark, muted, update } from "./dom.js";
import { ask } from "./server.js";
import { GUARDS, headline, latest, meaning, stateMark, worstFirst } from "./statuses.js";
import { text, told } from "./text.js";

export class Done {
  #savings = element("dl", { class: "ag-savings" });
  #guards = element("div", { class: "ag-guards" });
  #cures = element("div", { class: "ag-stack ag-cures" });
  /** @type {JobRecord[] | null} */
  #counted = null;
  root = element("section", {}, element("h3", {}, text().questions.done), this.#savings, this.#guards, this.#cures);

  /**
   * @param {ServerState | null} state
   * @param {JobRecord[]} jobs
   */
  paint(state, jobs) {
    const words = text();
    const lines = GUARDS.map((guard) => ({ guard, statuses: state ? worstFirst(latest(state, guard)) : [] }));
    update(this.#guards, lines, () => lines.map(({ guard, statuses }) => guardLine(guard, statuses)));
    const cures = state?.cures ?? [];
    update(this.#cures, cures, () => [
      cures.length > 0 && element("h4", {}, words.cures),
      ...cures.map((cure) => element("div", {}, element("p", {}, words.labelled(told(cure, "title"), told(cure, "done"))), muted(told(cure, "cost")))),
    ]);
    if (state && this.root.isConnected && jobs !== this.#counted) this.#count(jobs);
  }

  /** @param {JobRecord[]} jobs */
  async #count(jobs) {
    this.#counted = jobs;
    /** @type {Record<string, number> | null} */
    const counts = await ask("savings").catch(() => null);
    if (!counts) return;
    update(this.#savings, counts, () =>
      Object.entries(text().savings).map(([name, label]) =>
        element("div", { "data-saved": name }, element("dt", {}, label), element("dd", {}, `${counts[name]}`)),
      ),
    );
  }
}

/**
 * @param {Guard} guard
 * @param {NodeStatus[]} statuses worst first
 */
function guardLine(guard, statuses) {
  const words = text();
  const [worst] = statuses;
  const mixed = worst?.state === "off" && statuses.some((status) => status.state !== "off");
  const state = mixed ? "degraded" : worst?.part === "unused" ? "unused" : (worst?.state ?? "idle");
  const shown = worst ? stateMark(mixed ? { ...worst, state: "degraded" } : worst) : mark("idle", words.states.idle);
  return element(
    "div",
    { class: "ag-guard", "data-guard": guard, "data-state": state },
    element("div", { class: "ag-row" }, element("b", {}, words.guards[guard]), shown),
    ...statuses
      .filter(({ part }) => part !== "unused")
      .map((status) => muted(statuses.length > 1 && `#${status.node} `, meaning(status) || headline(status))),
  );
}

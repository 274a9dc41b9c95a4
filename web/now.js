/** Is my job all right? The running or the last job, and those that can be resumed. */

import { Answer, button, element, mark, muted, update } from "./dom.js";
import { endMark, placeOf, reasonOf, titleOfJob } from "./jobs.js";
import { ask } from "./server.js";
import { mainProblem } from "./statuses.js";
import { text, titleOf, told } from "./text.js";

const OFFERS_LISTED = 5;

export class Now {
  #job = element("div", { class: "ag-stack", role: "status" });
  #offers = element("div", { class: "ag-stack ag-resume" });
  #answer = new Answer();
  root = element("section", { class: "ag-now" }, element("h3", {}, text().questions.now), this.#job, this.#offers, this.#answer.root);

  /**
   * @param {ServerState | null} state
   * @param {JobRecord | undefined} last
   */
  paint(state, last) {
    const troubles = state?.nodes.filter(({ job, part }) => job === state.running?.job && part === "ran").map(mainProblem);
    const trouble = troubles?.find(Boolean);
    update(this.#job, [!state, state?.settings.on.enabled, state?.running, trouble?.id, last], () => {
      const words = text();
      if (!state) return [mark("idle", words.unreachable)];
      if (!state.settings.on.enabled) return [mark("off", words.isOff)];
      if (state.running) {
        const { name, place } = state.running;
        const said = words.labelled(name || words.unnamed, words.outcomes.running);
        return [mark(trouble ? "warning" : "busy", said), place.node && muted(placeOf(place)), trouble && muted(titleOf(trouble))];
      }
      return last ? [endMark(last), muted(titleOfJob(last)), reasonOf(last) && element("p", {}, reasonOf(last))] : [muted(words.noJobYet)];
    });
    update(this.#offers, state?.resume ?? null, () => (state?.resume.jobs.length ? this.#offered(state.resume) : []));
  }

  /** @param {ServerState["resume"]} resume */
  #offered({ jobs, needs_restart }) {
    const words = text();
    /** @type {(label: string, route: string, body: object, kind?: string) => HTMLElement} */
    const action = (label, route, body, kind) => button(label, () => this.#answer.to(() => ask(route, body).then(() => [])), kind);
    const listed = jobs.filter((job, index) => index < OFFERS_LISTED || job.set_aside);
    return [
      mark("warning", needs_restart ? words.restartFirst : words.interrupted(jobs.length)),
      ...listed.map((one) =>
        element(
          "div",
          { class: "ag-offer" },
          element("p", {}, titleOfJob(one)),
          muted(one.place?.node ? placeOf(one.place) : words.waited),
          one.set_aside && element("p", { class: "ag-cause" }, told(one, "set_aside")),
          one.set_aside && one.may_be_forced && !needs_restart && action(words.resumeAnyway, "resume", { job: one.job }, "ag-small"),
        ),
      ),
      element(
        "div",
        { class: "ag-actions" },
        !needs_restart && jobs.some((one) => !one.set_aside) && action(words.resume, "resume", {}, "ag-primary"),
        action(words.discard, "discard", {}),
      ),
    ];
  }
}

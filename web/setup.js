/** What works on this machine, and the button that saves the set-up script. */

import { element, mark } from "./dom.js";
import { fixBlock, prose } from "./findings.js";
import { ask } from "./server.js";
import { text, told, toldList, toldRows } from "./text.js";

const MARKS = /** @type {const} */ ({ ready: "ok", "not ready": "warning", "not possible": "off", "not tried": "idle" });

/** @param {ServerState["check"] | undefined} check */
export function abilityLines(check) {
  const words = text();
  if (!check?.result) return check && !check.error ? [mark("busy", words.checking)] : [];
  const { abilities = [] } = check.result;
  const leftOut = toldRows(check.result, "left_out").map(([name, why]) => element("p", { class: "ag-muted" }, words.labelled(name, why)));
  return [
    ...abilities.map((one) =>
      element(
        "div",
        { class: "ag-ability", "data-ability": one.name, "data-state": one.state },
        element("div", { class: "ag-row" }, element("b", {}, told(one, "name")), mark(MARKS[one.state], words.abilities[one.state])),
        one.detail && element("p", { class: "ag-muted" }, told(one, "detail")),
      ),
    ),
    leftOut.length > 0 && element("details", { class: "ag-left-out" }, element("summary", {}, words.leftOut(leftOut.length)), ...leftOut),
  ];
}

/** Gives what to tell the user. */
export async function saveScript() {
  const words = text();
  /** @type {SetUp} */
  const plan = await ask("setup");
  const { steps, file, script } = plan;
  if (steps.length) {
    const address = URL.createObjectURL(new Blob([script], { type: "application/octet-stream" }));
    element("a", { href: address, download: file }).click();
    setTimeout(() => URL.revokeObjectURL(address), 60_000);
  }
  const list = steps.map((step, n) => `${n + 1}. ${told(step, "title")}\n    ${step.command}`).join("\n");
  return [
    element("p", {}, ...prose(steps.length ? words.scriptSaved(file) : words.noScript)),
    steps.length > 0 && element("details", {}, element("summary", {}, words.scriptSteps), fixBlock(list, "")),
    ...toldList(plan, "notes").map((note) => fixBlock(note, "")),
  ];
}

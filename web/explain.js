/** The box that takes a pasted or dropped log. */

import { button, element } from "./dom.js";
import { findingCard } from "./findings.js";
import { ask, MAX_LOG_BYTES } from "./server.js";
import { text } from "./text.js";

// A log's start describes the machine, and its end holds the fault. Even, so that UTF-16 stays in step.
const HEAD_BYTES = 2 ** 17;
// Laying out more than this in a text box freezes the page.
const LONGEST_SHOWN = 100_000;

export function explainBox() {
  const words = text();
  const area = element("textarea", {
    rows: "4",
    spellcheck: "false",
    placeholder: words.pasteHere,
    "aria-label": words.explainLog,
  });
  const picker = element("input", { type: "file", hidden: "" });
  const answer = element("div", { class: "ag-stack ag-answer", "aria-live": "polite" });
  let asked = 0;

  /** @param {Blob} log */
  async function explain(log) {
    const turn = ++asked;
    answer.replaceChildren(element("p", { class: "ag-muted" }, words.reading));
    const cut = log.size > MAX_LOG_BYTES;
    const tail = log.size - (MAX_LOG_BYTES - HEAD_BYTES);
    const sent = cut ? new Blob([log.slice(0, HEAD_BYTES), log.slice(tail + (tail % 2))]) : log;
    const parts = await ask("explain", sent).then(
      (/** @type {Report} */ report) => [
        ...[cut && words.logCut, report.note].map((note) => (note ? element("p", { class: "ag-summary" }, note) : "")),
        ...report.findings.map((finding) => findingCard(finding)),
      ],
      (error) => [element("p", { class: "ag-cause" }, error.message)],
    );
    if (turn !== asked) return;
    answer.replaceChildren(...parts);
    answer.scrollIntoView({ block: "nearest" });
  }

  /** @param {Blob | undefined} log one that is not shown in the box */
  function explainUnseen(log) {
    if (!log) return;
    area.value = "";
    explain(log);
  }

  const explainTyped = () => explain(new Blob([area.value]));
  area.addEventListener("paste", (event) => {
    const pasted = event.clipboardData?.getData("text") ?? "";
    const unseen = pasted.length > LONGEST_SHOWN ? new Blob([pasted]) : event.clipboardData?.files[0];
    if (unseen && (!pasted || pasted.length > LONGEST_SHOWN)) {
      event.preventDefault();
      explainUnseen(unseen);
    } else {
      setTimeout(explainTyped);
    }
  });
  picker.addEventListener("change", () => {
    explainUnseen(picker.files?.[0]);
    picker.value = "";
  });

  const actions = element(
    "div",
    { class: "ag-actions" },
    button(words.explain, explainTyped),
    button(words.chooseFile, () => picker.click()),
    picker,
  );
  const box = element("section", { class: "ag-explain" }, element("h3", {}, words.explainLog), area, actions, answer);
  box.addEventListener("dragover", (event) => {
    event.preventDefault();
    box.classList.add("ag-dropping");
  });
  box.addEventListener("dragleave", () => box.classList.remove("ag-dropping"));
  box.addEventListener("drop", (event) => {
    // Otherwise the frontend would try to open the file as a workflow.
    event.preventDefault();
    event.stopPropagation();
    box.classList.remove("ag-dropping");
    explainUnseen(event.dataTransfer?.files[0] ?? new Blob([event.dataTransfer?.getData("text") ?? ""]));
  });
  return box;
}

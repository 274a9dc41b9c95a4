/** The box that takes a pasted or dropped log. */

import { button, element, muted } from "./dom.js";
import { findingCard } from "./findings.js";
import { ask, MAX_LOG_BYTES } from "./server.js";
import { text, told } from "./text.js";

// A log's start describes the machine, and its end holds the fault. Even, so that UTF-16 stays in step.
const HEAD_BYTES = 2 ** 17;
// Laying out more than this in a text box freezes the page.
const LONGEST_SHOWN = 100_000;
const MOST_FILES = 10;
const LOG_NAME = /\.(log|txt|md|err|out)$/i;

/** @typedef {{ name: string, content: Blob }} Log */

export class ExplainBox {
  #area = element("textarea", { rows: "4", spellcheck: "false", placeholder: text().pasteHere, "aria-label": text().explainLog });
  #picker = element("input", { type: "file", multiple: "", hidden: "" });
  #answer = element("div", { class: "ag-stack ag-answer", "aria-live": "polite" });
  #asked = 0;
  /**
   * The logs that are not shown in the box, until something is typed there.
   *
   * @type {Log[]}
   */
  #unseen = [];

  root = element(
    "section",
    { class: "ag-explain" },
    this.#area,
    element(
      "div",
      { class: "ag-actions" },
      button(text().explain, () => this.#explain()),
      button(text().chooseFile, () => this.#picker.click()),
      button(text().clear, () => this.#clear()),
      this.#picker,
    ),
    this.#answer,
  );

  constructor() {
    this.#area.addEventListener("input", () => (this.#unseen = []));
    this.#area.addEventListener("paste", (event) => {
      const pasted = event.clipboardData?.getData("text") ?? "";
      const files = pasted ? [] : [...(event.clipboardData?.files ?? [])];
      if (pasted.length <= LONGEST_SHOWN && !files.length) {
        this.#area.select(); // so that it takes the last log's place
        return void setTimeout(() => this.#explain());
      }
      event.preventDefault();
      this.#take(pasted ? [{ name: "", content: new Blob([pasted]) }] : files.map(named));
    });
    this.#picker.addEventListener("change", () => {
      if (this.#picker.files?.length) this.#take([...this.#picker.files].map(named));
      this.#picker.value = "";
    });
  }

  /** @param {HTMLElement} target A file that misses the box would otherwise open in a new browser tab. */
  takeDropsOn(target) {
    target.addEventListener("dragover", (event) => {
      event.preventDefault();
      this.root.classList.add("ag-dropping");
    });
    target.addEventListener("dragleave", () => this.root.classList.remove("ag-dropping"));
    target.addEventListener("drop", async (event) => {
      event.preventDefault();
      event.stopPropagation(); // The frontend would open it as a workflow.
      this.root.classList.remove("ag-dropping");
      const items = [...(event.dataTransfer?.items ?? [])].filter(({ kind }) => kind === "file");
      const dragged = { name: "", content: new Blob([event.dataTransfer?.getData("text") ?? ""]) };
      const files = (await Promise.all(items.map(filesOf))).flat();
      if (items.length && !files.length) this.#show([element("p", { class: "ag-cause" }, text().noLogInFolder)]);
      else this.#take(items.length ? files.map(named) : [dragged]);
    });
  }

  #clear() {
    [this.#area.value, this.#unseen] = ["", []];
    this.#asked++;
    this.#answer.replaceChildren();
  }

  /** @param {Log[]} logs */
  #take(logs) {
    [this.#area.value, this.#unseen] = ["", logs];
    this.#explain();
  }

  async #explain() {
    const turn = ++this.#asked;
    const logs = this.#unseen.length ? this.#unseen : [{ name: "", content: new Blob([this.#area.value]) }];
    this.#answer.replaceChildren(muted(text().reading));
    const parts = (await Promise.all(logs.slice(0, MOST_FILES).map(answerTo))).flat();
    if (turn === this.#asked) this.#show([...parts, ...(logs.length > MOST_FILES ? [muted(text().onlyFirstFiles(MOST_FILES))] : [])]);
  }

  /** @param {HTMLElement[]} parts */
  #show(parts) {
    this.root.closest("details")?.setAttribute("open", "");
    this.#answer.replaceChildren(...parts);
    this.#answer.scrollIntoView({ block: "nearest" });
  }
}

/** @param {File} file */
const named = (file) => ({ name: file.name, content: file });

/**
 * The file, or the logs that lie directly in the folder.
 *
 * @param {DataTransferItem} item
 * @returns {Promise<File[]>}
 */
async function filesOf(item) {
  const [entry, file] = [item.webkitGetAsEntry(), item.getAsFile()];
  if (!entry?.isDirectory) return file ? [file] : [];
  const reader = /** @type {FileSystemDirectoryEntry} */ (entry).createReader();
  /** @type {FileSystemEntry[]} */
  const inside = await new Promise((resolve) => reader.readEntries(resolve, () => resolve([])));
  const logs = /** @type {FileSystemFileEntry[]} */ (inside.filter((one) => one.isFile && LOG_NAME.test(one.name)));
  return (await Promise.all(logs.map((log) => new Promise((resolve) => log.file(resolve, () => resolve([])))))).flat();
}

/** @param {Log} log */
async function answerTo({ name, content }) {
  const words = text();
  const heading = name ? [element("h4", {}, name)] : [];
  const cut = content.size > MAX_LOG_BYTES;
  const tail = content.size - (MAX_LOG_BYTES - HEAD_BYTES);
  const ends = cut ? new Blob([content.slice(0, HEAD_BYTES), content.slice(tail + (tail % 2))]) : content;
  try {
    // Read first: sending a file that cannot be read fails as if the server were away.
    const bytes = await ends.arrayBuffer().catch(() => Promise.reject(new Error(words.unreadable)));
    /** @type {Report} */
    const report = await ask("explain", new Blob([bytes]));
    const notes = [cut ? words.logCut : "", told(report, "note")].filter(Boolean).map((one) => element("p", { class: "ag-summary" }, one));
    return [...heading, ...notes, ...report.findings.map((finding) => findingCard(finding))];
  } catch (error) {
    return [...heading, element("p", { class: "ag-cause" }, error instanceof Error ? error.message : "")];
  }
}

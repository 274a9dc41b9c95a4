/** Draw a finding: its impact, its evidence, and its fix. */

import { button, copy, element, mark } from "./dom.js";
import { language, text, titleOf, told } from "./text.js";

const COMMAND = "    ";
// A fix may hold a path from a log, so only the sites that the catalogue names become links.
const ADDRESS = /(https:\/\/(?:github\.com|aka\.ms|www\.nvidia\.com|developer\.nvidia\.com|download\.pytorch\.org)\/[\w./+%-]*[\w/])/;

/**
 * @param {Finding} finding
 * @param {string[]} sources
 */
export function findingCard(finding, sources = []) {
  const words = text();
  return element(
    "article",
    { class: `ag-finding ag-edge-${finding.severity}`, "data-finding": finding.id, tabindex: "-1" },
    element(
      "div",
      { class: "ag-finding-top" },
      mark(finding.severity, words.severities[finding.severity]),
      element("span", { class: "ag-muted" }, sources.join(" · ")),
    ),
    element("h4", {}, titleOf(finding)),
    !!finding.remembered &&
      element("p", { class: "ag-muted" }, words.remembered(new Date(1000 * finding.remembered).toLocaleString(language()))),
    element("p", {}, ...prose(told(finding, "impact"))),
    fixBlock(told(finding, "fix"), words.fix),
    element(
      "details",
      {},
      element("summary", {}, words.evidence),
      element("pre", { tabindex: "0" }, `[${finding.id}] ${finding.evidence}`),
    ),
  );
}

/**
 * Run `redraw`, and give the new cards the focus, the open folds and the "Copied" of the old ones.
 *
 * @param {Element} list
 * @param {() => void} redraw
 */
export function keepingPlace(list, redraw) {
  const stops = () =>
    [...list.querySelectorAll("article")].flatMap((card) =>
      [card, ...card.querySelectorAll("button, details, summary, details > pre")].map(
        (part, index) => /** @type {const} */ ([`${card.dataset.finding} ${index}`, part]),
      ),
    );
  const before = new Map(stops());
  const focused = document.activeElement;
  const fixes = () => [...list.querySelectorAll(".ag-fix")];
  const oldFixes = new Map(fixes().map((block) => [block.getAttribute("data-fix"), block]));
  redraw();
  for (const block of fixes()) {
    const old = oldFixes.get(block.getAttribute("data-fix"));
    if (old && !old.isConnected) block.replaceWith(old);
  }
  for (const [key, part] of stops()) {
    const old = before.get(key);
    if (old instanceof HTMLDetailsElement && part instanceof HTMLDetailsElement) part.open = old.open;
    if (old === focused && part !== document.activeElement && part instanceof HTMLElement)
      part.focus({ preventScroll: true });
  }
}

/**
 * Prose, and each command with a button to copy it.
 *
 * @param {string} fixText
 * @param {string} heading
 */
export function fixBlock(fixText, heading) {
  /** @type {{ command: boolean, lines: string[] }[]} */
  const parts = [];
  for (const line of fixText.split("\n")) {
    const command = line.startsWith(COMMAND);
    if (!command || !parts.at(-1)?.command) parts.push({ command, lines: [] });
    parts.at(-1)?.lines.push(line.trim());
  }
  return element(
    "div",
    { class: "ag-fix", "data-fix": fixText },
    heading && element("h5", {}, heading),
    ...parts.map(({ command, lines }) =>
      command
        ? element("div", { class: "ag-command" }, element("pre", {}, lines.join("\n")), copyButton(lines.join("\n")))
        : element("p", {}, ...prose(lines[0])),
    ),
  );
}

/** @param {string} content */
function copyButton(content) {
  const words = text();
  const made = button(
    words.copy,
    async () => {
      made.textContent = (await copy(content)) ? words.copied : words.notCopied;
      setTimeout(() => (made.textContent = words.copy), 2000);
    },
    "ag-small",
  );
  made.setAttribute("aria-live", "polite");
  return made;
}

/**
 * The catalogue marks names and flags with backticks.
 *
 * @param {string} sentence
 */
export const prose = (sentence) =>
  sentence.split(/`([^`]+)`/).flatMap((piece, index) => (index % 2 ? [element("code", {}, piece)] : linked(piece)));

/** @type {(words: string) => (HTMLElement | string)[]} */
const linked = (words) =>
  words
    .split(ADDRESS)
    .map((piece, index) => (index % 2 ? element("a", { href: piece, target: "_blank", rel: "noreferrer" }, piece) : piece));

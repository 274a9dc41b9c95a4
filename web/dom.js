/**
 * The only way in which the pack makes an element. Strings become text nodes, so no log is ever read as HTML.
 *
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string>} attributes
 * @param {Child[]} children
 */
export function element(tag, attributes = {}, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...present(children));
  return made;
}

/** @typedef {Node | string | false | null | undefined} Child */

/** @param {Child[]} children */
const present = (children) => /** @type {(Node | string)[]} */ (children.filter(Boolean));

/**
 * @param {string} label
 * @param {(click: MouseEvent) => unknown} action
 */
export function button(label, action, kind = "") {
  const made = element("button", { type: "button", class: `ag-button ${kind}` }, label);
  made.addEventListener("click", action);
  return made;
}

/** @type {(label: string, ...children: Child[]) => HTMLDetailsElement} */
export const fold = (label, ...children) => element("details", {}, element("summary", {}, label), ...children);

/** @param {Child[]} children */
export const muted = (...children) => element("p", { class: "ag-muted" }, ...children);

/** @type {(label: string, value: Child) => HTMLElement} */
export const pair = (label, value) =>
  element("div", { class: "ag-row" }, element("span", {}, label), element("span", { class: "ag-value" }, value));

const SUCCESS_MS = 6000;

/** A place for the answer to a click. */
export class Answer {
  root = element("div", { class: "ag-stack ag-message", role: "status" });
  #timer = 0;

  /** @param {() => Promise<Child[]>} action gives what to tell. A plain word of success goes away by itself. */
  async to(action) {
    this.clear();
    let failed = false;
    const said = present(await action().catch((error) => ((failed = true), [error.message])));
    this.root.replaceChildren(...said.map((part) => (typeof part === "string" ? element("p", {}, part) : part)));
    if (!failed && said.every((part) => typeof part === "string")) this.#timer = window.setTimeout(() => this.clear(), SUCCESS_MS);
  }

  clear() {
    clearTimeout(this.#timer);
    this.root.replaceChildren();
  }
}

const ICONS = {
  working: "check-circle",
  ok: "check-circle",
  degraded: "exclamation-triangle",
  warning: "exclamation-triangle",
  off: "ban",
  error: "times-circle",
  info: "info-circle",
  busy: "spinner pi-spin",
  idle: "circle",
};

/**
 * A shape and a word, so that colour is never the only sign.
 *
 * @param {keyof typeof ICONS} kind
 * @param {string} word
 */
export function mark(kind, word) {
  const icon = element("i", { class: `pi pi-${ICONS[kind]}`, "aria-hidden": "true" });
  return element("span", { class: `ag-mark ag-${kind}` }, icon, word);
}

/** @type {WeakMap<Element, string>} */
const drawn = new WeakMap();

/**
 * Redraw only if `data` has changed, so that focus, selection and open folds outlast the news of each step.
 *
 * @param {Element} target
 * @param {unknown} data
 * @param {() => Child[]} draw
 */
export function update(target, data, draw) {
  const key = JSON.stringify(data);
  if (drawn.get(target) === key) return;
  drawn.set(target, key);
  target.replaceChildren(...present(draw()));
}

/**
 * @param {string} text
 * @returns {Promise<boolean>} whether the browser allowed it
 */
export async function copy(text) {
  try {
    await navigator.clipboard.writeText(text);
    return true;
  } catch {
    // There is no clipboard API over plain HTTP, which is how ComfyUI is reached on a home network.
    const focused = document.activeElement;
    const area = element("textarea", { class: "ag-unseen", readonly: "" }, text);
    document.body.append(area);
    area.select();
    const copied = document.execCommand("copy");
    area.remove();
    if (focused instanceof HTMLElement) focused.focus();
    return copied;
  }
}

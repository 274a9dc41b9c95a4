/** The pictures or videos of a comparison: side by side, under a slider, or as their difference. */

import { api } from "../../scripts/api.js";
import { button, element } from "./dom.js";
import { language, text } from "./text.js";

const FRAME_MS = 1000 / 16;
// An error that matters is often a few levels of 255.
const GAIN = 8;

/** @param {ComparedRun[]} runs the plain one first */
export function openViewer(runs) {
  const words = text();
  const [plain, ...others] = runs;
  const view = choice(words.view, Object.entries(words.views));
  const other = choice(words.against, others.map(({ name }) => [name, words.variants[name]]));
  const split = element("input", { type: "range", value: "50", "aria-label": words.views.slider });
  const frame = element("input", { type: "range", value: "0", max: `${plain.images.length - 1}`, "aria-label": words.frame });
  const stage = element("div", { class: "ag-stage" });
  const number = element("output", { class: "ag-value" });
  let playing = false;
  let drawn = 0;

  async function draw() {
    const turn = ++drawn;
    const chosen = others.find(({ name }) => name === other.value) ?? others[0];
    const shown = view.value === "side" ? runs : [plain, chosen];
    const pictures = await Promise.all(shown.map((run) => load(run, frame.valueAsNumber))).catch(() => null);
    if (turn !== drawn) return;
    number.textContent = `${frame.valueAsNumber + 1} / ${plain.images.length}`;
    other.hidden = view.value === "side";
    split.hidden = view.value !== "slider";
    stage.dataset.view = view.value;
    const names = shown.map(({ name }) => words.variants[name]);
    if (!pictures) stage.replaceChildren(words.picturesGone);
    else if (view.value === "side") stage.replaceChildren(...pictures.map((picture, n) => figure(picture, names[n])));
    else if (view.value === "slider") stage.replaceChildren(figure(divided(pictures, split.valueAsNumber / 100), names.join(" | ")));
    else stage.replaceChildren(figure(difference(pictures), words.amplified(GAIN)));
  }

  const play = button(words.play, async () => {
    playing = !playing;
    play.textContent = playing ? words.pause : words.play;
    while (playing && dialog.open) {
      frame.valueAsNumber = (frame.valueAsNumber + 1) % plain.images.length;
      await Promise.all([draw(), new Promise((resolve) => setTimeout(resolve, FRAME_MS))]);
    }
  });
  /** @type {HTMLDialogElement} */
  const dialog = element(
    "dialog",
    { class: "ag ag-viewer", lang: language(), "aria-label": words.compare },
    element("div", { class: "ag-actions" }, view, other, button(words.close, () => dialog.close())),
    stage,
    split,
    plain.images.length > 1 && element("div", { class: "ag-actions" }, play, frame, number),
  );
  dialog.addEventListener("input", draw);
  dialog.addEventListener("keydown", (event) => event.stopPropagation()); // ComfyUI's shortcuts act on the graph.
  dialog.addEventListener("close", () => dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
  draw();
}

/**
 * @param {string} label
 * @param {string[][]} options each a value and its words
 */
const choice = (label, options) =>
  element("select", { "aria-label": label }, ...options.map(([value, words]) => element("option", { value }, words)));

/** @type {(picture: HTMLElement, caption: string) => HTMLElement} */
const figure = (picture, caption) => element("figure", {}, picture, element("figcaption", {}, caption));

/** @type {(run: ComparedRun, frame: number) => Promise<HTMLImageElement>} */
async function load(run, frame) {
  const picture = element("img", { alt: "", src: api.apiURL(`/view?${new URLSearchParams(run.images[frame])}`) });
  await picture.decode();
  return picture;
}

/** @param {HTMLImageElement} picture */
function canvasOf(picture) {
  const canvas = element("canvas", { width: `${picture.naturalWidth}`, height: `${picture.naturalHeight}` });
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  pen.drawImage(picture, 0, 0);
  return pen;
}

/** @type {(pictures: HTMLImageElement[], share: number) => HTMLElement} */
function divided([left, right], share) {
  const pen = canvasOf(left);
  const { width, height } = pen.canvas;
  const x = Math.round(share * width);
  pen.drawImage(right, x, 0, width - x, height, x, 0, width - x, height);
  pen.fillStyle = "#fff";
  pen.fillRect(x, 0, Math.ceil(width / 500), height);
  return pen.canvas;
}

/** @param {HTMLImageElement[]} pictures */
function difference([first, second]) {
  const pen = canvasOf(first);
  pen.globalCompositeOperation = "difference";
  pen.drawImage(second, 0, 0);
  pen.globalCompositeOperation = "lighter";
  for (let gain = 1; gain < GAIN; gain *= 2) pen.drawImage(pen.canvas, 0, 0);
  return pen.canvas;
}

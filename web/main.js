import { app } from "../../scripts/app.js";
import { addBadge } from "./badges.js";
import { element } from "./dom.js";
import { addStatusWidget, paintNodes } from "./nodes.js";
import { Panel } from "./panel.js";
import { current, follow, recorded } from "./server.js";
import { registerTab, showCount } from "./sidebar.js";
import { problems } from "./statuses.js";
import { language } from "./text.js";
import { TOAST_SETTING, toastNews } from "./toasts.js";
import { activeWorkflow, markQueuedJobs } from "./workflows.js";

const NAME = "AccelGuard";
const LOOK_EVERY_MS = 250;

/** @type {ServerState | null} */
let painted = null;
let paintedView = "";
let nodesChanged = false;

function setup() {
  document.head.append(element("link", { rel: "stylesheet", href: new URL("style.css", import.meta.url).href }));
  let panel = new Panel();
  registerTab((container) => {
    if (panel.root.parentElement !== container) container.replaceChildren(panel.root);
    panel.opened();
  });

  function paint() {
    const state = current();
    const view = JSON.stringify([activeWorkflow(), language()]);
    if (state === painted && view === paintedView && !nodesChanged) return panel.look();
    [painted, paintedView, nodesChanged] = [state, view, false];
    if (panel.language !== language()) {
      const old = panel;
      panel = new Panel();
      old.root.replaceWith(panel.root);
    }
    paintNodes(state);
    panel.paint(state);
    showCount(state ? problems(state, recorded()[0]).filter(({ finding }) => finding.severity !== "info").length : 0);
  }

  markQueuedJobs();
  follow((state) => {
    paint();
    if (state) toastNews(state);
  });
  // The extension API has no event for a change of workflow tab that all frontends send.
  setInterval(paint, LOOK_EVERY_MS);
  addEventListener("pagehide", activeWorkflow); // A save or a rename since the last look must outlast a reload.
}

// A second copy of the pack serves these files again.
if (!app.extensions.some((extension) => extension.name === NAME)) {
  app.registerExtension({
    name: NAME,
    settings: [TOAST_SETTING],
    setup,
    nodeCreated(node) {
      addStatusWidget(node);
      addBadge(node);
      nodesChanged = true;
    },
  });
}

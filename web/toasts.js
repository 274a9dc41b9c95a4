/** One toast for each cause. What has been told is kept in the browser, so that a reload repeats nothing. */

import { app } from "../../scripts/app.js";
import { showFinding } from "./sidebar.js";
import { BAD_ITEM, GUARDS, mainProblem } from "./statuses.js";
import { stored } from "./storage.js";
import { text, titleOf } from "./text.js";

/** The frontend's types list only its own settings' ids. */
const SETTING_ID = /** @type {"Comfy.Locale"} */ ("AccelGuard.Toasts");
const CAUSES_KEPT = 200;
const LIFE_MS = 20_000;

export const TOAST_SETTING = /** @type {const} */ ({
  id: SETTING_ID,
  name: "Show a toast for a new fault",
  tooltip: "One for each cause: a failed job, a first fallback or an earlier crash.",
  type: "boolean",
  defaultValue: true,
});

/**
 * "causes" have had their toast. "events" are the sightings that have been looked at, so that
 * forgetting the causes does not bring an old one up again.
 */
const told = stored("accelguard.told");

/** @param {string} key */
const listOf = (key) => new Set([told.get(key) ?? []].flat());

/** @param {ServerState} state */
export function toastNews(state) {
  const [causes, events, all] = [listOf("causes"), listOf("events"), sightings(state)];
  for (const { event, cause, finding, lead, failed } of all) {
    if (events.has(event) || causes.has(cause)) continue;
    // The guard that later goes round a crash or a failure has nothing new to say.
    causes.add(cause).add(finding.id);
    if (app.extensionManager.setting.get(SETTING_ID)) show(finding, lead, failed);
  }
  told.set("causes", [...causes].slice(-CAUSES_KEPT));
  told.set("events", all.map(({ event }) => event));
}

export const forgetCauses = () => told.set("causes", []);

/** @param {ServerState} state */
function sightings(state) {
  const words = text();
  const crashes = state.crashes
    .filter((finding) => finding.severity !== "info")
    .slice(0, 1)
    .map((finding) => {
      const event = `${finding.id} ${finding.evidence}`;
      return { event, cause: event, finding, lead: words.crashedEarlier, failed: false };
    });
  // A failed job is news again after a restart, which is when a user learns whether the fix worked.
  // ComfyUI's own dialog already shows an error of which the pack knows no more.
  const known = state.failures.filter(({ findings }) => findings[0].id !== "unknown-failure");
  const failures = known.map(({ job, node_type, findings: [finding] }) => {
    const cause = `${finding.id} ${state.start}`;
    return { event: `${job} failed`, cause, finding, lead: words.stoppedBy(node_type), failed: true };
  });
  const fallbacks = state.nodes.flatMap((status) => {
    const finding = mainProblem(status);
    // The model's own error is told above, if its cause is known.
    if (!finding || status.guard === "diagnostics" || status.part !== "ran" || status.ending === "failed") return [];
    const isFastPath = GUARDS.includes(status.guard);
    const found = isFastPath ? words.foundBy(words.guards[status.guard]) : status.guard === "sampler" ? words.foundInResult : "";
    const lead = status.is_own ? found : words.labelled(words.inNode(status.source || status.node), found);
    const event = `${status.job} ${finding.id}`;
    // A broken picture is news each time.
    return [{ event, cause: finding.id === BAD_ITEM ? event : finding.id, finding, lead, failed: false }];
  });
  const startup = state.startup.map((finding) => {
    const event = `${finding.id} ${state.start}`;
    return { event, cause: event, finding, lead: words.foundAtStart, failed: false };
  });
  return [...crashes, ...startup, ...failures, ...fallbacks];
}

/**
 * @param {Finding} finding
 * @param {string} lead
 * @param {boolean} failed
 */
function show(finding, lead, failed) {
  const words = text();
  const { toast } = app.extensionManager;
  const title = words.labelled("AccelGuard", titleOf(finding));
  const detail = `${lead} ${words.fixIsInTab}`;
  // Newer frontends have a method for each kind of toast, and those take a button.
  const withButton = Reflect.get(toast, failed ? "error" : "warning");
  if (typeof withButton === "function") {
    const action = { label: words.showFix, onClick: () => showFinding(finding.id) };
    withButton(title, { description: detail, duration: LIFE_MS, action });
  } else {
    toast.add({ severity: failed ? "error" : "warn", summary: title, detail, life: LIFE_MS });
  }
}

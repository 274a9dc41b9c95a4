import { api } from "../../scripts/api.js";
import { text, told } from "./text.js";

export const MAX_LOG_BYTES = 2 * 2 ** 20;
const JOBS_READ = 200;
const PAUSE_MS = 200;

/** @type {ServerState | null} */
let state = null;

/** The server's state, or null while it cannot be reached. */
export const current = () => state;

/** @type {JobRecord[]} */
let records = [];

/** The latest jobs on record, the newest first. The page derives from these what it says of jobs. */
export const recorded = () => records;

/**
 * Rejects with a message for the user.
 *
 * @param {string} route
 * @param {Blob | object} [body] makes it a POST
 */
export async function ask(route, body) {
  const raw = body instanceof Blob;
  const options = body && {
    method: "POST",
    headers: { "Content-Type": raw ? "application/octet-stream" : "application/json" },
    body: raw ? body : JSON.stringify(body),
  };
  const reply = await api.fetchApi(`/accelguard/${route}`, options).catch(() => null);
  if (!reply) throw new Error(text().unreachable);
  const data = await reply.json().catch(() => null);
  if (!reply.ok || !data) throw new Error(data?.error ? told(data, "error") : `${reply.status} ${reply.statusText}`);
  return data;
}

/** @param {(state: ServerState | null) => void} changed */
export function follow(changed) {
  let asking = false;
  let stale = false;
  let read = "";

  // One request at a time, so that replies cannot overtake one another.
  async function refresh() {
    stale = true;
    if (asking) return;
    asking = true;
    try {
      while (stale) {
        stale = false;
        const fresh = await ask("state").catch(() => null);
        const stamp = `${fresh?.start} ${fresh?.running?.job} ${fresh?.running ? "" : fresh?.recorded}`;
        const reply = fresh && stamp !== read && (await ask(`jobs?limit=${JOBS_READ}`).catch(() => null));
        if (reply) [records, read] = [reply.jobs.reverse(), stamp];
        state = fresh;
        changed(state);
        await new Promise((resolve) => setTimeout(resolve, PAUSE_MS));
      }
    } finally {
      asking = false;
    }
  }

  // "status" comes when any client's job ends, and after a reconnection. It is null when the line drops.
  api.addEventListener("status", ({ detail }) => {
    if (detail) refresh();
    else changed((state = null));
  });
  // `addCustomEventListener` is the typed way, but ComfyUI 0.3.64's frontend lacks it.
  api.addEventListener(/** @type {"reconnected"} */ ("accelguard.changed"), refresh);
  refresh();
}

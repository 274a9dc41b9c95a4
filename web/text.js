import { app } from "../../scripts/app.js";
import { en } from "./text/en.js";
import { translate } from "./text/messages.js";
import { zh } from "./text/zh.js";

/** @type {Record<string, string>} Without it, the server's words are shown in English. */
const zhMessages = await fetch(new URL("text/zh-messages.json", import.meta.url), { cache: "no-cache" })
  .then((reply) => reply.json())
  .catch(() => ({}));

/** The frontend's "zh" is Simplified Chinese. */
export const language = () => (app.extensionManager.setting.get("Comfy.Locale") === "zh" ? "zh" : "en");

/** The page's own words. */
export const text = () => ({ en, zh })[language()];

/** @type {(english: string, message?: Message | string) => string} */
const shown = (english, message) => (language() === "zh" && message && translate(message, zhMessages)) || english;

/**
 * A field that holds the server's words, in the user's language.
 *
 * @type {<Field extends string>(data: Told & { [name in Field]?: string }, field: Field) => string}
 */
export const told = (data, field) => shown(data[field] ?? "", data.messages?.[field]);

/** @type {<Field extends string>(data: Told & { [name in Field]: string[] }, field: Field) => string[]} */
export const toldList = (data, field) => data[field].map((item, n) => shown(item, data.messages?.[field]?.[n]));

/** @type {<Field extends string>(data: Told & { [name in Field]?: Record<string, string> }, field: Field) => string[][]} */
export const toldRows = (data, field) =>
  Object.entries(data[field] ?? {}).map((row, n) => row.map((cell, side) => shown(cell, data.messages?.[field]?.[n]?.[side])));

/** @param {Finding} finding One from an earlier release's record has no messages, but has its fault's id. */
export const titleOf = (finding) => shown(finding.title, finding.messages ? finding.messages.title : { id: `${finding.id}.title`, args: {} });

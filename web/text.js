import { app } from "../../scripts/app.js";
import { en } from "./text/en.js";
import { zh } from "./text/zh.js";
import { zhFaults } from "./text/zh-faults.js";

/** The frontend's "zh" is Simplified Chinese. */
export const language = () => (app.extensionManager.setting.get("Comfy.Locale") === "zh" ? "zh" : "en");

export const text = () => ({ en, zh })[language()];

/** @param {Finding} finding */
export const titleOf = (finding) => (language() === "zh" && zhFaults[finding.id]) || finding.title;

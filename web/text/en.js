export const en = {
  guards: { attention: "Attention", compile: "Compile", vae: "VAE", sampler: "Sampler", recovery: "Recovery", diagnostics: "Diagnostics" },
  states: { idle: "Not run yet", busy: "Running", working: "Working", degraded: "Degraded", off: "Off" },
  outcomes: { stopped: "Stopped", failed: "Failed", cancelled: "Cancelled", unfinished: "Not finished" },
  unverified: "Unverified",
  unused: "Not used in the last job",
  fromCache: "From an earlier job, whose result ComfyUI used again.",
  severities: { error: "Error", warning: "Warning", info: "Note" },
  checks: { ok: "Passed", failed: "Failed", skipped: "Skipped", crashed: "Crashed" },
  hints: {
    attention: "After a run, this shows which kernel served the calls.",
    compile: "After a run, this shows what was compiled and the time that it saved.",
    vae: "After a run, this shows how the VAE was run.",
    diagnostics: "Run the workflow to check this machine.",
  },
  /** @type {(label: string, value: string) => string} */
  labelled: (label, value) => `${label}: ${value}`,

  /** @type {(kernels: string, fast: number, all: number) => string} */
  callsServed: (kernels, fast, all) => `${kernels} on ${fast} of ${all} calls`,
  /** @param {number} calls */
  allExact: (calls) => `Exact attention on all ${calls} calls`,
  /** @type {(compiled: number, all: number) => string} */
  blocksCompiled: (compiled, all) => `${compiled} of ${all} blocks compiled`,
  uncompiled: "The model runs uncompiled",
  encode: "Encode",
  decode: "Decode",
  /** @param {string} step */
  vaeStep: (step) => step,

  everyWorkflow: "Every workflow",
  switches: {
    shield: "Shield: guard Sage and torch.compile, whoever turned them on",
    attention: "Accelerate every model: fast attention",
    compile: "Accelerate every model: compile",
    vae: "Guard every VAE",
  },
  nodesWin: "A node in the workflow wins over these. Saved workflows do not change.",
  needsRestart: "Restart ComfyUI to raise the shield.",
  fixedByVariable: "An environment variable decides the greyed switches.",
  notSaved: "This could not be saved, and lasts until ComfyUI restarts.",
  guarded: "Guarded",
  atStart: "ComfyUI's start",
  outsideAJob: "Outside a job",
  startedWithout: "ComfyUI has started without SageAttention.",
  /** @param {string} node */
  inNode: (node) => `Node #${node}`,

  findings: "Findings",
  noProblem: "No problem found",
  noneSoFar: "None so far",
  evidence: "Evidence",
  fix: "Fix",
  /** @param {string} time */
  remembered: (time) => `Remembered from ${time}, and not tried again.`,
  showFix: "Show the fix",
  copy: "Copy",
  copied: "Copied",
  notCopied: "Not allowed",
  /** @param {string} node */
  nodeFailed: (node) => `${node} failed`,
  earlierRun: "Earlier run",
  machineCheck: "Machine check",
  unreachable: "ComfyUI's server cannot be reached.",

  abilities: { ready: "Ready", "not ready": "Not ready", "not possible": "Not possible here", "not tried": "Not tried yet" },
  /** @param {number} count */
  leftOut: (count) => `Checks left out: ${count}`,
  saveScript: "Save the set-up script",
  /** @param {string} file */
  scriptSaved: (file) => `Your browser has saved \`${file}\`. Close ComfyUI, and start that file on the computer that runs ComfyUI.`,
  scriptSteps: "What it does",
  noScript: "There is nothing for a script to install.",

  compare: "Compare",
  compareHint: "How much faster is this workflow with acceleration, and does the picture change?",
  compareButton: "Compare this workflow",
  /** @param {number} runs */
  compareOffer: (runs) =>
    `This makes ${runs} runs with the seed held: plain, with fast attention, and compiled as well. Nothing is saved.`,
  /** @param {number} runs */
  startRuns: (runs) => `Start ${runs} runs`,
  notNow: "Not now",
  /** @type {(run: number, runs: number, name: string) => string} */
  compareRun: (run, runs, name) => `Run ${run} of ${runs}: ${name}`,
  compareQueued: "Waiting in the queue.",
  cancelCompare: "Cancel the comparison",
  compareCancelled: "The comparison was cancelled.",
  variants: { plain: "Plain", attention: "Fast attention", compiled: "Compiled as well" },
  /** @param {number} steps */
  stepTime: (steps) => `A step (${steps} timed)`,
  peak: { RAM: "Peak RAM", VRAM: "Peak VRAM" },
  identical: "Identical",
  apart: { loading: "Loading and other nodes", trial: "Trials", compile: "Compiling" },
  recommendation: "Recommendation",
  alreadySo: "That is how it runs now.",
  setsSwitches: "Applying it changes the switches below, which hold for every workflow.",
  apply: "Apply",
  /** @param {number} nodes */
  applied: (nodes) => (nodes ? `Applied. Nodes bypassed: ${nodes}.` : "Applied."),
  otherWorkflow: "This result is for another workflow, or from before a reload. Open that one, or compare again.",
  copyMarkdown: "Copy as Markdown",
  showPictures: "Show the pictures",
  view: "View",
  views: { side: "Side by side", slider: "Slider", difference: "Difference" },
  against: "Against the plain run",
  /** @param {number} gain */
  amplified: (gain) => `The difference, ${gain} times brighter. Black is the same.`,
  frame: "Frame",
  play: "Play",
  pause: "Pause",
  close: "Close",
  picturesGone: "ComfyUI has deleted these previews.",

  checkAgain: "Check again",
  cancelCheck: "Cancel the check",
  checking: "Checking…",
  /** @type {(number: number, total: number, step: string) => string} */
  checkingStep: (number, total, step) => `Trial ${number} of ${total}: ${step}`,
  waitingForJob: "The GPU trials are waiting for the queue to finish.",
  checkFailed: "The check failed",
  /** @type {(time: string, passed: number, all: number) => string} */
  checkedAt: (time, passed, all) => `Checked at ${time}: ${passed} of ${all} checks passed.`,
  onlyFacts: "Only versions and files were read. “Check again” also tries the compilers and kernels.",
  thisMachine: "This machine",
  copyReport: "Copy bug report",
  reportCopied: "Copied, with user names, home folders and tokens taken out.",
  copyByHand: "The browser did not allow copying. Select the report here:",
  forget: "Forget remembered failures",
  /** @param {number} count */
  forgotten: (count) => `Remembered results forgotten: ${count}. The next job tries everything again.`,

  lastRun: "Last run",
  callsByKernel: "Calls by kernel",
  exact: "Exact attention",
  fastKernels: "Fast kernels",
  timeInCalls: "Time for the fast calls, from timed samples",
  repairs: "Repairs",
  interpreted: "Run by Triton's interpreter, which is for testing and is slow.",
  redoneSteps: "Steps redone",
  restarted: "The work was started again, because earlier results may have been wrong.",
  unverifiedBlocks: "Unverified blocks",
  unverifiedCalls: "Unverified calls",
  unverifiedMeans: "These ran as asked and were checked for NaN, but could not be compared with the plain way.",
  largestError: "Largest measured error",
  timeInModel: "Time in the model",
  gainNotMeasured: "No difference from uncompiled code was measured in this job.",
  compiled: "Compiled",
  notCompiled: "Uncompiled, from repeated timings",
  payBack: "Gain against cost",
  savedInJob: "Saved in this job",
  spentCompiling: "Spent compiling",
  noGain: "Compiling did not make this job faster.",
  /** @param {number} jobs */
  paidBackAfter: (jobs) => `It pays for itself after ${jobs} jobs like this one.`,

  jobs: "Jobs",
  fellBack: "Fell back",
  partlyBroken: "Partly broken",
  /** @type {(all: number, troubled: number, cut: boolean) => string} */
  jobCount: (all, troubled, cut) =>
    `On record: ${all}. Fell back or failed: ${troubled}.${cut ? " Those and the latest are listed." : ""}`,

  explainLog: "Explain a log",
  pasteHere: "Paste an error or a console log, or drop a file here.",
  explain: "Explain",
  chooseFile: "Choose a file…",
  reading: "Reading…",
  unreadable: "This file cannot be read.",
  noLogInFolder: "This folder holds no .log or .txt file.",
  /** @param {number} count */
  onlyFirstFiles: (count) => `Only the first ${count} files were read.`,
  logCut: "The log is over 2 MB, so only its start and its end were read.",

  crashedEarlier: "This ended an earlier run of ComfyUI.",
  /** @param {string} node */
  stoppedBy: (node) => `This is why ${node} failed.`,
  /** @param {string} guard */
  foundBy: (guard) => `The ${guard} guard caught it.`,
  foundInResult: "It was found in the sampler's result.",
  fixIsInTab: "The fix is in the sidebar, under the shield icon.",
};

export const en = {
  guards: { attention: "Attention", compile: "Compile", vae: "VAE", sampler: "Sampler", recovery: "Recovery", watch: "Speed", diagnostics: "Diagnostics" },
  states: { idle: "Not run yet", busy: "Running", working: "Working", degraded: "Degraded", off: "Off" },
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

  switches: {
    shield: "Shield: guard acceleration, whoever turned it on, and cure nodes that fail",
    attention: "Accelerate every model: fast attention",
    compile: "Accelerate every model: compile",
    vae: "Guard every VAE",
    enabled: "AccelGuard is on",
    resume: "Keep the queue and long jobs' steps on disk, to resume after a crash",
    restart: "Restart ComfyUI and resume by itself when the GPU is lost",
  },
  nodesWin: "A node in the workflow wins over these. Saved workflows and jobs that are already queued do not change.",
  needsRestart: "Restart ComfyUI to raise the shield.",
  fixedByVariable: "An environment variable decides the greyed switches.",
  notSaved: "This could not be saved, and lasts until ComfyUI restarts.",
  guarded: "Guarded",
  atStart: "ComfyUI's start",
  outsideAJob: "Outside a job",
  /** @param {string} node */
  inNode: (node) => `Node #${node}`,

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
  apply: "Apply",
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

  checkMachine: "Check this machine",
  cancelCheck: "Cancel the check",
  checking: "Checking…",
  /** @type {(number: number, total: number, step: string) => string} */
  checkingStep: (number, total, step) => `Trial ${number} of ${total}: ${step}`,
  waitingForJob: "The GPU trials are waiting for the queue to finish.",
  checkFailed: "The check failed",
  /** @type {(time: string, passed: number, all: number) => string} */
  checkedAt: (time, passed, all) => `Checked at ${time}: ${passed} of ${all} checks passed.`,
  onlyFacts: "Only versions and files were read. “Check this machine” also tries the compilers and kernels.",
  thisMachine: "Versions and checks",
  copyReport: "Copy bug report",
  reportCopied: "Copied, with user names, home folders and tokens taken out.",
  copyByHand: "The browser did not allow copying. Select the report here:",
  forget: "Forget remembered failures",
  /** @param {number} count */
  forgotten: (count) => `Remembered results forgotten: ${count}. The next job tries everything again.`,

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

  questions: { now: "Is my job all right?", todo: "What should I do?", done: "What did AccelGuard do for me?" },
  folds: { figures: "Figures of the last run", switches: "Switches", machine: "This machine and its set-up" },
  outcomes: {
    finished: "Finished",
    running: "Running",
    stopped: "Stopped",
    failed: "Failed",
    cancelled: "Cancelled",
    died: "ComfyUI ended in it",
    unfinished: "ComfyUI ended in it",
  },
  isOff: "AccelGuard is off. Jobs run as they would without it.",
  noJobYet: "No job has run yet.",
  unnamed: "From the API",
  /** @type {(node: string, step: number, steps: number) => string} */
  place: (node, step, steps) => (steps ? `In ${node}, after step ${step} of ${steps}` : `In ${node}`),
  /** @param {number} count */
  interrupted: (count) => `Interrupted or still waiting when ComfyUI ended: ${count}. Nothing starts by itself.`,
  waited: "Had not begun",
  resume: "Resume",
  resumeAnyway: "Resume it anyway",
  discard: "Discard",
  restartFirst: "The GPU was lost. Restart ComfyUI, and these jobs can be resumed.",
  savings: { jobs_rescued: "Jobs rescued", steps_kept: "Steps not redone", layers_repaired: "Layers repaired" },
  cures: "Cures that are remembered",
  details: "Details",
  gettingReady: "Getting ready",
  meaning: {
    allFast: "Fast attention did all the work, and passed its checks. Nothing needs doing.",
    /** @param {number} share */
    partFast: (share) => `Fast attention did ${share}% of the calls, and ordinary attention the rest. That is fine.`,
    noneFast: "Ordinary attention ran, so the result is right and no faster. The details say why.",
    compiled: "The model ran compiled. Nothing needs doing.",
    compiling: "The model is being compiled in the background. The job does not wait, and later steps or jobs gain.",
    built: "Compiling has ended since. The next job uses it.",
  },
  /** @param {number} step */
  tookOver: (step) => `Compiled code took over at step ${step}.`,
  /** @type {(all: number, troubled: number) => string} */
  jobCount: (all, troubled) => `Of the last ${all} jobs, fell back or failed: ${troubled}.`,
  /** @type {(node: string, how: string) => string} */
  sampledWith: (node, how) => `${node}: ${how || "not accelerated"}`,
  phases: { loading: "Loading", encoding: "Encoding", sampling: "Sampling", decoding: "Decoding", other: "Other" },
  whereTimeWent: "Where the time went",
  /** @param {string} most */
  stepPlot: (most) => `Time of each step, up to ${most}`,
  /** @param {string} most */
  memoryPlot: (most) => `Memory at each step, up to ${most}`,
  /** @param {string} size */
  cacheSize: (size) => `Compiled code on disk: ${size}`,
  clearCache: "Clear it",
  clear: "Clear",
  checkCancelled: "The check was cancelled.",
  foundAtStart: "It was found as ComfyUI started.",
  /** @param {string} name */
  resultOf: (name) => `Result for ${name}`,
  notInUse: "Its accelerator was not in use in this run.",
  /** @param {string} name */
  otherWorkflow: (name) => `Open ${name} to apply this.`,
  applyChanges: "Apply changes this:",
  /** @param {string} node */
  bypasses: (node) => `Bypass ${node}`,
  /** @type {(name: string, on: boolean) => string} */
  flips: (name, on) => `Turn ${on ? "on" : "off"} “${name}”, for every workflow`,
  applied: "Applied.",
  undo: "Undo",
  undone: "All is as it was.",
};

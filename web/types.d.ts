declare module "*/scripts/app.js" {
  export const app: import("@comfyorg/comfyui-frontend-types").ComfyApp;
}

declare module "*/scripts/api.js" {
  export const api: import("@comfyorg/comfyui-frontend-types").ComfyApi;
}

type ComfyApp = import("@comfyorg/comfyui-frontend-types").ComfyApp;
type Graph = ComfyApp["rootGraph"];
type GraphNode = Graph["nodes"][number];

/** The frontend adds this method to every node, but its published types leave it out. */
interface WithDomWidgets {
  addDOMWidget(name: string, type: string, element: HTMLElement, options: DomWidget["options"]): DomWidget;
}
type DomWidget = import("@comfyorg/comfyui-frontend-types").DOMWidget<HTMLElement, string>;

type Severity = "error" | "warning" | "info";
type NodeGuard = "attention" | "compile" | "vae" | "diagnostics";
/** "sampler" tells of a sampler that gave NaN with no accelerator at work. */
type Guard = NodeGuard | "sampler" | "recovery" | "watch";
type Switch = "enabled" | "shield" | "attention" | "compile" | "vae" | "resume" | "restart";
type GuardState = "busy" | "working" | "degraded" | "off";

/** `args` are by name, or are the parts that a `join.` id puts in a row. */
interface Message {
  id: string;
  args: Record<string, Message | string | number> | (Message | string)[];
}

/**
 * Beside the fields that hold English, by their names: a message; for a list, one for each item; for an
 * object such as `facts`, a pair for each row. Words with no id are left out, or stand there as they are.
 */
interface Told {
  messages?: Record<string, any>;
}

interface Finding extends Told {
  id: string;
  severity: Severity;
  title: string;
  evidence: string;
  impact: string;
  fix: string;
  /** When it was met, if it comes from memory and was not tried again. */
  remembered?: number;
}

interface Report extends Told {
  findings: Finding[];
  facts: Record<string, string>;
  checks: { name: string; status: "ok" | "failed" | "skipped" | "crashed"; detail: string }[];
  note: string;
  /** These two are of a machine, and not of a log. */
  abilities?: { name: string; state: "ready" | "not ready" | "not possible" | "not tried"; detail: string }[];
  left_out?: Record<string, string>;
}

/** The reply of /accelguard/setup. */
interface SetUp extends Told {
  steps: { id: string; title: string; command: string }[];
  notes: string[];
  file: string;
  script: string;
}

interface ComparedRun extends Told {
  name: "plain" | "attention" | "compiled";
  /** How many were timed, their mean, and their standard deviation. */
  steps: number;
  step_seconds: number | null;
  spread_seconds: number | null;
  /** Of each whole run. */
  seconds: number[];
  loading_seconds: number;
  trial_seconds: number;
  compile_seconds: number;
  peak_bytes: number;
  /** Against the plain run. Null if it is identical, or if there is no picture. */
  psnr: number | null;
  identical: boolean;
  images: Record<"filename" | "subfolder" | "type", string>[];
  summary: string;
  findings: Finding[];
  /** The rest are against the run that `against` names. `saved` is a share of its step, and `repaid_after` counts steps. */
  verdict?: "faster" | "slower" | "within the noise" | "too few steps" | "did not run";
  against?: ComparedRun["name"];
  saved?: number | null;
  repaid_after?: number | null;
}

interface Comparison extends Told {
  runs: ComparedRun[];
  recommendation: {
    /** Empty where there is no advice. */
    use: Partial<Record<"attention" | "compile", boolean>>;
    text: string;
    switches: Partial<Record<Switch, boolean>>;
    /** Every switch that matters, also those that were already so. */
    needs: Partial<Record<Switch, boolean>>;
    bypass: string[];
    keep: string[];
    by_hand: string[];
  };
  notes: string[];
  device: string;
  memory: "RAM" | "VRAM";
  markdown: string;
}

interface VaeRun {
  step: string;
  device: string;
  dtype: string;
  tile: number;
}

/** Each guard gives its own. Null or absent means not measured. */
interface Figures {
  error?: number | null;
  calls?: number;
  kernels?: { label: string; calls: number }[];
  exact?: { text: string; calls: number }[];
  repairs?: { text: string; calls: number }[];
  interpreted?: boolean;
  redone_steps?: number;
  restarted?: boolean;
  unverified_calls?: number;
  unverified_blocks?: number;
  kernel_seconds?: number | null;
  exact_seconds?: number | null;
  blocks?: number;
  compiled_blocks?: number;
  pending_blocks?: number;
  built_since?: boolean;
  from_step?: number | null;
  compile_seconds?: number;
  compiled_seconds?: number | null;
  eager_seconds?: number | null;
  encode?: VaeRun;
  decode?: VaeRun;
}

interface GuardStatus extends Told {
  node: string;
  guard: Guard;
  state: GuardState;
  summary: string;
  findings: Finding[];
  figures: Figures;
  ending: "" | "stopped" | "failed" | "cancelled";
  /** The other pack's node that turned the accelerator on, if one did. */
  source?: string;
  source_type?: string;
}

interface Place {
  node: string;
  node_type: string;
  step: number;
  steps: number;
}

interface Offer extends Told {
  job: string;
  time: number;
  name: string;
  /** Null if it had not begun. */
  place: Place | null;
  set_aside: string;
  may_be_forced: boolean;
}

interface NodeStatus extends GuardStatus {
  workflow: string;
  tab: string;
  job: string;
  time: number;
  /** The guard's part in that job. If "cached", the rest is from the run whose result was used. */
  part: "ran" | "cached" | "unused";
  /** False for any other node in which the shield, or a switch's guard, was at work. */
  is_own: boolean;
}

/** One of the jobs in the reply of /accelguard/jobs. */
interface JobRecord {
  job: string;
  time: number;
  state: GuardState;
  outcome: "finished" | "failed" | "cancelled" | "running" | "died" | "unfinished";
  guards: GuardStatus[];
  /** Records of earlier releases lack the rest. */
  name?: string;
  place?: Place | null;
  error?: string;
  findings?: Finding[];
  samplers?: { node: string; node_type: string; accelerated: string[]; cached_from: string | null }[];
  phases?: Partial<Record<"loading" | "encoding" | "sampling" | "decoding" | "other", number>>;
  /** Seconds and megabytes. */
  steps?: number[][];
}

/** The reply of /accelguard/state. Nodes and failures come oldest first. */
interface ServerState {
  start: string;
  nodes: NodeStatus[];
  failures: { job: string; node_type: string; findings: Finding[] }[];
  crashes: Finding[];
  startup: Finding[];
  outside: Finding[];
  running: { job: string; name: string; place: Place } | null;
  resume: { jobs: Offer[]; needs_restart: boolean };
  cures: (Told & { fault: string; title: string; done: string; cost: string })[];
  /** `fixed` are those that an environment variable decides. */
  settings: { on: Record<Switch, boolean>; fixed: Switch[]; needs_restart: boolean };
  /** Rises whenever the list of jobs changes. */
  recorded: number;
  /** Trials and builds that are under way in child processes, or waiting for one. */
  background: number;
  /** Also the reply of GET /accelguard/compare. `share` is null while other jobs come first. */
  compare: {
    id: string;
    state: "idle" | "running" | "done" | "cancelled" | "failed";
    runs?: number;
    name?: string;
    tab?: string;
    progress?: { run: number; name: ComparedRun["name"]; share: number | null } | null;
    result?: Comparison;
    error?: string;
  };
  check: {
    progress: { done: number; total: number; step: string; waiting: boolean; quick?: true } | null;
    result: (Report & { probes: boolean; time: number }) | null;
    error: string;
    cancelled: boolean;
  };
}

// What crates/view/src/html writes. Times are nanoseconds from `origin`, and a missing index is -1.

export const NONE = -1;

export interface Header {
  hostname: string | null;
  os_release: string | null;
  recorder_version: string | null;
  arch: string | null;
  cpu: string | null;
  cpus_online: number | null;
  command_line: string[] | null;
  events: { name: string; frequency: number | null; period: number | null }[];
}

export interface Count {
  event: string;
  /** A decimal number, or else why there is none. */
  value: string;
  unit: string;
  percentRunning: number | null;
  metric: number | null;
  metricUnit: string;
}

export interface SampledEvent {
  name: string;
  samples: number;
  /** Whether it counts nanoseconds. */
  isTime: boolean;
  hasStacks: boolean;
}

export interface Thread {
  pid: number;
  tid: number;
  name: string;
}

export interface CodeFunction {
  name: string;
  dso: string;
  isNamed: boolean;
  isInlined: boolean;
  isKernel: boolean;
}

export interface Ratio {
  name: string;
  numerator: number;
  /** `null` for nanoseconds. */
  denominator: number | null;
  scale: number;
}

export interface Track {
  name: string;
  unit: "number" | "bytes";
  /** If not 0, a level is a mean over up to so long. */
  resolution: number;
  times: number[];
  /** Each holds until the next time. A string says why nothing was measured. */
  readings: (number | string)[];
}

export interface Facts {
  header: Header;
  elapsed: number | null;
  counts: Count[];
  warnings: string[];
  isPartial: boolean;
  /** Whether times are numbers of instructions, as in a hardware trace without a clock. */
  countsInstructions: boolean;
  /** Whether spans are the calls of a hardware trace. They have names among those of regions. */
  hasCalls: boolean;
  origin: string;
  /** 0 if the recording has no times. */
  duration: number;
  events: SampledEvent[];
  firstEvent: number | null;
  threads: Thread[];
  /** The number of each CPU. A `core` is a position in this. */
  cores: number[];
  functions: CodeFunction[];
  files: string[];
  regionNames: string[];
  regionEvents: string[];
  /** The names of the regions that were open together. */
  regionPaths: number[][];
  ratios: Ratio[];
  criticalTime: number;
  tracks: Track[];
}

type Table<Numbers extends string, Indices extends string> = Record<Numbers, Float64Array> &
  Record<Indices, Int32Array>;

export interface Tables {
  /** In order of time. */
  samples: Table<"time" | "period", "event" | "thread" | "core" | "call" | "regions">;
  /** Each is followed at once by all that are under it. */
  calls: Table<never, "caller" | "function" | "line">;
  lines: Table<"number", "file">;
  /** By thread, and then by start. */
  spans: Table<"start" | "duration" | "nested", "name" | "thread" | "row" | "core" | "flags">;
  /** For each region event, what it counted in each span. */
  spanCounts: Record<number, Float64Array>;
  links: Table<never, "span" | "dependency">;
  criticalPath: Table<never, "span">;
  /** In order of their starts. The `wait` after one is 0 if it is not known. */
  stays: Table<"start" | "duration" | "wait", "thread" | "core" | "migratedFrom" | "departure">;
  losses: Table<"time" | "records", never>;
}

export type Data = Facts & Tables;

export const SpanFlag = { unfinished: 1, recursive: 2, scaled: 4, uncounted: 8 } as const;
export const Departure = { preempted: 0, blocked: 1, exited: 2, unknown: 3 } as const;

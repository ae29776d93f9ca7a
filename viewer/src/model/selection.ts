// The one selection that every view follows.

import { type Data, NONE } from "../data/types";
import { countBelow } from "./sorted";

/** From a start, up to but not including an end. */
export type TimeRange = readonly [number, number];

export interface Selection {
  readonly event: number;
  readonly time: TimeRange | null;
  readonly thread: number;
  readonly core: number;
  /** A region's name. */
  readonly region: number;
}

export type Pickable = "thread" | "core" | "region";

export const EVERYTHING = { time: null, thread: NONE, core: NONE, region: NONE } as const;

export class SelectionStore {
  current: Selection;
  private readonly listeners: (() => void)[] = [];

  constructor(data: Data) {
    const sampled = data.events.findIndex((event) => event.samples > 0);
    this.current = { ...EVERYTHING, event: data.firstEvent ?? Math.max(sampled, 0) };
  }

  set(change: Partial<Selection>): void {
    this.current = { ...this.current, ...change };
    for (const listener of this.listeners) listener();
  }

  /** Picks `value`, or lets go of it if it is picked already. */
  toggle(key: Pickable, value: number): void {
    this.set({ [key]: this.current[key] === value ? NONE : value });
  }

  onChange(listener: () => void): void {
    this.listeners.push(listener);
  }

  /** Computes a value at most once for each selection. */
  derive<T>(compute: (selection: Selection) => T): () => T {
    let known: [Selection, T] | null = null;
    return () => {
      if (known?.[0] !== this.current) known = [this.current, compute(this.current)];
      return known[1];
    };
  }
}

export function forEachSample(
  data: Data,
  selection: Selection,
  visit: (sample: number) => void,
): void {
  const { samples } = data;
  const { event, time, thread, core, region } = selection;
  // Picking a call only marks it in the timeline.
  const takesAll = region === NONE || data.hasCalls;
  const isInRegion = data.regionPaths.map((names) => takesAll || names.includes(region));
  const end = countBelow(samples.time, time?.[1] ?? Infinity);
  for (let at = countBelow(samples.time, time?.[0] ?? -Infinity); at < end; at++) {
    if (
      samples.event[at] === event &&
      (thread === NONE || samples.thread[at] === thread) &&
      (core === NONE || samples.core[at] === core) &&
      isInRegion[samples.regions[at]]
    ) {
      visit(at);
    }
  }
}

/** The flags that make `report` select the same samples, as a shell takes them. */
export function reportFlags(data: Data, { time, thread, core, region }: Selection): string[] {
  const seconds = (offset: number): string => {
    const digits = (BigInt(data.origin) + BigInt(offset)).toString().padStart(10, "0");
    return `${digits.slice(0, -9)}.${digits.slice(-9)}`;
  };
  const quoted = (name: string): string =>
    /^[\w.:-]+$/.test(name) ? name : `'${name.replaceAll("'", "'\\''")}'`;
  const flags = [];
  if (time && !data.hasCalls) flags.push(`--time ${seconds(time[0])},${seconds(time[1] - 1)}`);
  if (thread !== NONE) flags.push(`--tid ${data.threads[thread].tid}`);
  if (core !== NONE) flags.push(`--cpu ${data.cores[core]}`);
  if (region !== NONE && !data.hasCalls) flags.push(`--region=${quoted(data.regionNames[region])}`);
  return flags;
}

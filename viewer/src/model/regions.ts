// The selected instances of each region, added up as `corescope regions` does.

import { type Data, NONE, type Ratio, SpanFlag } from "../data/types";
import type { Selection } from "./selection";

export interface RegionSummary {
  name: number;
  /** Shortest first. */
  durations: Float64Array;
  time: number;
  selfTime: number;
  /** Of the calls that have counts. */
  counted: { calls: number; time: number; counts: number[] };
  scaledCalls: number;
  uncountedCalls: number;
}

export function spanNoun({ hasCalls }: Data): string {
  return hasCalls ? "Call" : "Region";
}

export function spanEnd({ spans }: Data, span: number): number {
  return spans.start[span] + spans.duration[span];
}

/** NaN if there is nothing to divide by. */
export function ratioOf(ratio: Ratio, count: (event: number) => number, time: number): number {
  const below = ratio.denominator === null ? time : count(ratio.denominator);
  return below > 0 ? (ratio.scale * count(ratio.numerator)) / below : NaN;
}

/** NaN if the span was not counted. */
export function spanRatio({ spans, spanCounts }: Data, ratio: Ratio, span: number): number {
  if (spans.flags[span] & SpanFlag.uncounted) return NaN;
  return ratioOf(ratio, (event) => spanCounts[event][span], spans.duration[span]);
}

/** Of the finished instances that began in the selected time, thread and core. */
export function summarise(data: Data, { time, thread, core }: Selection): RegionSummary[] {
  const { spans } = data;
  const [from, to] = time ?? [-Infinity, Infinity];
  const instances = data.regionNames.map((): number[] => []);
  for (let span = 0; span < spans.start.length; span++) {
    if (
      !(spans.flags[span] & SpanFlag.unfinished) &&
      spans.start[span] >= from &&
      spans.start[span] < to &&
      (thread === NONE || spans.thread[span] === thread) &&
      (core === NONE || spans.core[span] === core)
    ) {
      instances[spans.name[span]].push(span);
    }
  }
  return instances.flatMap((of, name) => (of.length > 0 ? [addUp(data, name, of)] : []));
}

function addUp(data: Data, name: number, instances: number[]): RegionSummary {
  const { duration, nested, flags, thread } = data.spans;
  const counted = { calls: 0, time: 0, counts: data.regionEvents.map(() => 0) };
  const durations = new Float64Array(instances.length);
  const sum = { name, durations, time: 0, selfTime: 0, counted, scaledCalls: 0, uncountedCalls: 0 };
  let outer = NONE;
  instances.forEach((span, at) => {
    durations[at] = duration[span];
    sum.selfTime += duration[span] - nested[span];
    // The selection may leave out the instance that a recursive one lies in.
    const isInOuter = thread[outer] === thread[span] && spanEnd(data, span) <= spanEnd(data, outer);
    if (flags[span] & SpanFlag.recursive && isInOuter) return;
    outer = span;
    sum.time += duration[span];
    if (flags[span] & SpanFlag.uncounted) {
      sum.uncountedCalls++;
      return;
    }
    if (flags[span] & SpanFlag.scaled) sum.scaledCalls++;
    counted.calls++;
    counted.time += duration[span];
    for (let event = 0; event < counted.counts.length; event++) {
      counted.counts[event] += data.spanCounts[event][span];
    }
  });
  durations.sort();
  return sum;
}

// How spans look, and what is said of them.

import { NONE, type Ratio, SpanFlag } from "../data/types";
import type { App } from "../model/app";
import { spanEnd, spanRatio } from "../model/regions";
import { clamp, percentile } from "../model/sorted";
import { type Colour, fade, heatColour, NEUTRAL, regionColour } from "../ui/colours";
import { duration, moment, short, whole } from "../ui/format";
import { theme } from "../ui/theme";
import type { Tip } from "../ui/tip";
import { IntervalBand, Intervals, type Style } from "./intervals";
import type { Hit, Lane } from "./lane";

export const SPAN_HEIGHT = 18;
export const FADED = 0.22;
/** A scale of colours is fitted to about so many spans. */
const FITTED_SPANS = 20_000;

export interface Scale {
  ratio: Ratio;
  low: number;
  high: number;
}

export class SpanStyle implements Style {
  /** The span that was clicked or stepped to. */
  current = NONE;
  /** `null` while spans are coloured by name. */
  scale: Scale | null = null;
  /** For each span, its step on the critical path from 1, or else 0. */
  readonly step: Int32Array;

  constructor(private readonly app: App) {
    const { spans, criticalPath } = app.data;
    this.step = new Int32Array(spans.start.length);
    criticalPath.span.forEach((span, at) => (this.step[span] = at + 1));
  }

  /** The ends of the scale leave out the few extreme values, which would flatten the rest. */
  colourBy(ratio: Ratio | undefined): void {
    this.scale = null;
    if (!ratio) return;
    const { data } = this.app;
    const count = data.spans.start.length;
    const fitted = Math.min(count, FITTED_SPANS);
    // A fixed stride could keep step with the program's own loop.
    const pick = (at: number): number =>
      count === fitted ? at : Math.floor(((at * Math.SQRT2) % 1) * count);
    const values = Float64Array.from({ length: fitted }, (_, at) =>
      spanRatio(data, ratio, pick(at)),
    )
      .filter((value) => !Number.isNaN(value))
      .sort();
    this.scale = { ratio, low: percentile(values, 2) ?? NaN, high: percentile(values, 98) ?? NaN };
  }

  colour(span: number): Colour {
    const colour = this.scale ? this.heat(span, this.scale) : regionColour(this.nameOf(span));
    return this.isSelected(span) ? colour : fade(colour, FADED);
  }

  label(span: number): string {
    return this.app.data.regionNames[this.nameOf(span)];
  }

  outline(span: number): Colour | null {
    if (span === this.current) return theme().text;
    return this.step[span] > 0 && this.isSelected(span) ? theme().critical : null;
  }

  hit(span: number): Hit {
    const { data } = this.app;
    const { start, duration: durations, nested, thread, core, flags } = data.spans;
    const time = durations[span];
    const isUnfinished = flags[span] & SpanFlag.unfinished;
    const facts: Tip["facts"] = [["Time", duration(time) + (isUnfinished ? ", never ended" : "")]];
    if (nested[span] > 0) facts.push(["Self", duration(time - nested[span])]);
    facts.push(["Start", moment(start[span], time / 100)]);
    facts.push(["Thread", this.app.threadLabel(thread[span])]);
    if (core[span] !== NONE) facts.push(["Began on CPU", String(data.cores[core[span]])]);
    data.regionEvents.forEach((name, event) => {
      const count = whole(data.spanCounts[event][span]);
      const caveat = flags[span] & SpanFlag.scaled ? " (scaled)" : "";
      facts.push([name, flags[span] & SpanFlag.uncounted ? "not counted" : count + caveat]);
    });
    for (const ratio of data.ratios) facts.push([ratio.name, short(spanRatio(data, ratio, span))]);
    if (this.step[span] > 0) {
      facts.push(["Critical path", `step ${this.step[span]} of ${data.criticalPath.span.length}`]);
    }
    const extent = [start[span], spanEnd(data, span)] as const;
    return { tip: { title: this.label(span), facts }, extent, span };
  }

  private nameOf(span: number): number {
    return this.app.data.spans.name[span];
  }

  private isSelected(span: number): boolean {
    const { region, thread } = this.app.selection.current;
    return (
      (region === NONE || region === this.nameOf(span)) &&
      (thread === NONE || thread === this.app.data.spans.thread[span])
    );
  }

  private heat(span: number, { ratio, low, high }: Scale): Colour {
    const value = spanRatio(this.app.data, ratio, span);
    if (Number.isNaN(value)) return NEUTRAL;
    return heatColour(high > low ? clamp((value - low) / (high - low), 0, 1) : 0.5);
  }
}

/** Each step shows from the end of the one before, which is the part of it that counts. */
export function criticalPathLane({ data }: App, style: SpanStyle): Lane {
  const steps = new Intervals();
  let ready = -Infinity;
  for (const span of data.criticalPath.span) {
    steps.add(Math.max(data.spans.start[span], ready), spanEnd(data, span), span);
    ready = spanEnd(data, span);
  }
  return { title: "Critical path", bands: [new IntervalBand(SPAN_HEIGHT, steps, style)] };
}

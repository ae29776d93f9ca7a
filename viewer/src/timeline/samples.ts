// Samples in time: a tick for each in a lane, and the selected ones as a chart.

import { NONE } from "../data/types";
import type { App } from "../model/app";
import { forEachSample } from "../model/selection";
import { countBelow, lazy } from "../model/sorted";
import { fade } from "../ui/colours";
import { duration, moment, plural, short, whole } from "../ui/format";
import type { Pen } from "../ui/pen";
import { theme } from "../ui/theme";
import type { Tip } from "../ui/tip";
import { IntervalBand, Intervals, type Style } from "./intervals";
import type { Band, Hit, Lane } from "./lane";
import type { Viewport } from "./viewport";

const STACK_LINES = 8;
const NARROWEST_BAR = 3;
/** With fewer in an average bar, the chart would show the sampling and not the program. */
const SAMPLES_IN_A_BAR = 8;

function sampleHit(app: App, sample: number): Hit {
  const { samples, calls, functions, events } = app.data;
  const facts: Tip["facts"] = [
    ["At", moment(samples.time[sample], 1000)],
    ["Thread", app.threadLabel(samples.thread[sample])],
  ];
  let call = samples.call[sample];
  for (let line = 0; line < STACK_LINES && call !== NONE; line++, call = calls.caller[call]) {
    facts.push([line === 0 ? "In" : "", functions[calls.function[call]].name]);
  }
  return { tip: { title: `Sample of ${events[samples.event[sample]].name}`, facts } };
}

/** Those of `all` that are of the selected event. */
export function sampleBand(app: App, all: () => number[], height: number): Band {
  const { samples, calls, functions } = app.data;
  const style: Style = {
    colour: (sample) => {
      const { isKernel } = functions[calls.function[samples.call[sample]]];
      return isKernel ? theme().kernel : fade(theme().muted, 0.6);
    },
    hit: (sample) => sampleHit(app, sample),
  };
  const bands = app.data.events.map((_, event) =>
    lazy(() => {
      const ticks = new Intervals();
      for (const at of all()) {
        if (samples.event[at] === event) ticks.add(samples.time[at], samples.time[at], at);
      }
      return new IntervalBand(height, ticks, style);
    }),
  );
  const band = (): Band => bands[app.selection.current.event]();
  return {
    height,
    draw: (pen, view, y) => band().draw(pen, view, y),
    hit: (time, view) => band().hit(time, view),
  };
}

interface Series {
  times: Float64Array;
  /** The sum of the periods before each sample, and then of all. */
  before: Float64Array;
}

/** The rate of the selected event, whatever time is selected. */
class ActivityBand implements Band {
  readonly height = 36;
  private peak = 0;
  private readonly series: () => Series;

  constructor(private readonly app: App) {
    const { samples } = app.data;
    const times = new Float64Array(samples.time.length);
    const before = new Float64Array(times.length + 1);
    this.series = app.selection.derive((selection) => {
      let count = 0;
      forEachSample(app.data, { ...selection, time: null }, (sample) => {
        times[count] = samples.time[sample];
        before[count + 1] = before[count] + samples.period[sample];
        count++;
      });
      return { times: times.subarray(0, count), before };
    });
  }

  subtitle(): string {
    return `${this.app.event.name}, up to ${this.rate(this.peak)}`;
  }

  private rate(perNanosecond: number): string {
    return this.app.event.isTime
      ? `${perNanosecond.toFixed(1)} CPUs`
      : `${short(perNanosecond * 1e9)}/s`;
  }

  /** A power of two, so that the bars keep their heights while the view pans. */
  private barTime(view: Viewport): number {
    const sparse = (SAMPLES_IN_A_BAR * view.duration) / Math.max(this.app.event.samples, 100);
    return 2 ** Math.ceil(Math.log2(Math.max(NARROWEST_BAR * view.grain, sparse, 1)));
  }

  private bar(start: number, length: number): { samples: number; rate: number } {
    const { times, before } = this.series();
    const first = countBelow(times, start);
    const last = countBelow(times, start + length, first);
    return { samples: last - first, rate: (before[last] - before[first]) / length };
  }

  draw(pen: Pen, view: Viewport, y: number): void {
    const length = this.barTime(view);
    const first = Math.floor(view.from / length) * length;
    const rates = Array.from(
      { length: Math.ceil((view.to - first) / length) },
      (_, at) => this.bar(first + at * length, length).rate,
    );
    this.peak = Math.max(...rates);
    rates.forEach((rate, at) => {
      if (rate === 0) return;
      const [left, right] = [at, at + 1].map((it) => Math.round(view.nearX(first + it * length)));
      const height = Math.max(1, (this.height * rate) / this.peak);
      pen.box(
        left,
        y + this.height - height,
        right - left - 1,
        height,
        fade(pen.theme.accent, 0.6),
      );
    });
  }

  hit(time: number, view: Viewport): Hit {
    const length = this.barTime(view);
    const start = Math.floor(time / length) * length;
    const { samples, rate } = this.bar(start, length);
    const facts: Tip["facts"] = [
      ["Rate", this.rate(rate)],
      ["From", `${plural(samples, "sample")} in ${duration(length)}`],
    ];
    return { tip: { title: this.app.event.name, facts }, extent: [start, start + length] };
  }
}

export function activityLane(app: App): Lane {
  const band = new ActivityBand(app);
  return { title: "Samples", subtitle: () => band.subtitle(), bands: [band] };
}

export function lossLane({ data }: App): Lane {
  const ticks = new Intervals();
  data.losses.time.forEach((time, loss) => ticks.add(time, time, loss));
  const style: Style = {
    colour: () => theme().critical,
    hit: (loss) => ({
      tip: { title: "Lost just before", facts: [["Records", whole(data.losses.records[loss])]] },
    }),
  };
  return { title: "Lost records", bands: [new IntervalBand(16, ticks, style)] };
}

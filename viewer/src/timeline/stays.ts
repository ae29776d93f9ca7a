// How a thread's time on and off the CPUs looks, and what is said of it.

import { Departure, NONE } from "../data/types";
import type { App } from "../model/app";
import { countBelow } from "../model/sorted";
import { type Colour, fade, threadColour } from "../ui/colours";
import { duration, moment } from "../ui/format";
import type { Pen } from "../ui/pen";
import { theme } from "../ui/theme";
import type { Tip } from "../ui/tip";
import { IntervalBand, Intervals, type Style } from "./intervals";
import type { Band, Hit } from "./lane";
import { FADED } from "./spans";
import type { Viewport } from "./viewport";

/** By `Departure`. */
const DEPARTURES = ["was preempted", "blocked", "exited", "was not seen again"];
const MARKER = 4;

export function stayEnd({ data }: App, stay: number): number {
  return data.stays.start[stay] + data.stays.duration[stay];
}

function stretch(title: string, start: number, end: number, more: Tip["facts"] = []): Hit {
  const facts: Tip["facts"] = [
    ["Time", duration(end - start)],
    ["Start", moment(start, (end - start) / 100)],
    ...more,
  ];
  return { tip: { title, facts }, extent: [start, end] };
}

function stayHit(app: App, stay: number): Hit {
  const { stays, cores } = app.data;
  const facts: Tip["facts"] = [];
  if (stays.core[stay] !== NONE) facts.push(["CPU", String(cores[stays.core[stay]])]);
  if (stays.migratedFrom[stay] !== NONE) {
    facts.push(["Migrated from CPU", String(stays.migratedFrom[stay])]);
  }
  facts.push(["Then it", DEPARTURES[stays.departure[stay]]]);
  const title = `${app.threadLabel(stays.thread[stay])} running`;
  return stretch(title, stays.start[stay], stayEnd(app, stay), facts);
}

/** Marks where a thread arrived from another CPU. */
class WithMigrations implements Band {
  readonly height: number;
  private readonly times: number[];

  constructor(
    private readonly band: Band,
    { data }: App,
    stays: number[],
  ) {
    this.height = band.height;
    const moved = stays.filter((stay) => data.stays.migratedFrom[stay] !== NONE);
    this.times = moved.map((stay) => data.stays.start[stay]);
  }

  draw(pen: Pen, view: Viewport, y: number): void {
    const { times } = this;
    this.band.draw(pen, view, y);
    for (let at = countBelow(times, view.from); times[at] <= view.to;) {
      const x = view.x(times[at]);
      const tip: [number, number] = [x, y + MARKER - 1];
      pen.polygon([[x - MARKER, y - 3], [x + MARKER, y - 3], tip], pen.theme.text);
      at = countBelow(times, times[at] + 2 * MARKER * view.grain, at + 1);
    }
  }

  hit(time: number, view: Viewport): Hit | null {
    return this.band.hit(time, view);
  }
}

function faded(app: App, stay: number, colour: Colour): Colour {
  const { thread } = app.selection.current;
  return thread === NONE || thread === app.data.stays.thread[stay] ? colour : fade(colour, FADED);
}

/** Which thread had a core. A tall band has room for their names. */
export function occupancyBand(app: App, stays: number[], height: number): Band {
  const { start, thread } = app.data.stays;
  const intervals = new Intervals();
  for (const stay of stays) intervals.add(start[stay], stayEnd(app, stay), stay);
  const style: Style = {
    colour: (stay) => faded(app, stay, threadColour(thread[stay])),
    label: height > 12 ? (stay) => app.threadLabel(thread[stay]) : undefined,
    hit: (stay) => stayHit(app, stay),
    hitGap: (time) => {
      const next = countBelow(intervals.start, time);
      const [from, to] = [intervals.end[next - 1] ?? 0, intervals.start[next] ?? app.data.duration];
      return stretch("Idle, or running what was not recorded", from, to);
    },
  };
  return new WithMigrations(new IntervalBand(height, intervals, style), app, stays);
}

/** Whether a thread ran, was preempted or was blocked. */
export function stateBand(app: App, stays: number[], height: number): Band {
  const { start, wait, departure } = app.data.stays;
  // Twice the position of a stay stands for it, and one more for the wait after it.
  const intervals = new Intervals();
  const isPreempted = (at: number): boolean => departure[stays[at]] === Departure.preempted;
  const waitEnd = (stay: number): number => stayEnd(app, stay) + wait[stay];
  stays.forEach((stay, at) => {
    intervals.add(start[stay], stayEnd(app, stay), 2 * at);
    if (wait[stay] > 0) intervals.add(stayEnd(app, stay), waitEnd(stay), 2 * at + 1);
  });
  const style: Style = {
    colour: (item) => {
      const { running, preempted, line } = theme();
      return item % 2 === 0 ? running : isPreempted(item >> 1) ? preempted : line;
    },
    hit: (item) => {
      const at = item >> 1;
      if (item % 2 === 0) return stayHit(app, stays[at]);
      const title = isPreempted(at) ? "Preempted" : "Blocked, and then waiting for a CPU";
      return stretch(title, stayEnd(app, stays[at]), waitEnd(stays[at]));
    },
  };
  return new WithMigrations(new IntervalBand(height, intervals, style), app, stays);
}

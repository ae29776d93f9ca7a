// A quantity over time, as a chart of steps, with its gaps labelled.

import type { Track } from "../data/types";
import { countBelow } from "../model/sorted";
import { css, fade } from "../ui/colours";
import { bytes, duration, short } from "../ui/format";
import type { Pen } from "../ui/pen";
import type { Tip } from "../ui/tip";
import type { Band, Hit, Lane } from "./lane";
import type { Viewport } from "./viewport";

interface Step {
  left: number;
  right: number;
  reading: number | string;
}

class TrackBand implements Band {
  readonly height = 28;
  /** Of what is in view. */
  peak = 0;

  constructor(private readonly track: Track) {}

  format(level: number): string {
    return this.track.unit === "bytes" ? bytes(level) : short(level);
  }

  /** Readings that share a pixel become their mean, over the time that was measured. */
  private steps(view: Viewport): Step[] {
    const { times, readings } = this.track;
    const steps: Step[] = [];
    const endOf = (at: number): number => times[at + 1] ?? view.duration;
    let at = Math.max(0, countBelow(times, view.from) - 1);
    while (at < times.length && times[at] < view.to) {
      const first = at;
      const limit = times[first] + 2 * view.grain;
      let [sum, measured] = [0, 0];
      do {
        const reading = readings[at];
        if (typeof reading === "number") {
          sum += reading * (endOf(at) - times[at]);
          measured += endOf(at) - times[at];
        }
        at++;
      } while (at < times.length && endOf(at) <= limit);
      const reading = at > first + 1 && measured > 0 ? sum / measured : readings[first];
      steps.push({ left: view.nearX(times[first]), right: view.nearX(endOf(at - 1)), reading });
    }
    return steps;
  }

  draw(pen: Pen, view: Viewport, y: number): void {
    const steps = this.steps(view);
    const { context, theme } = pen;
    const levels = steps.map(({ reading }) => (typeof reading === "number" ? reading : 0));
    this.peak = Math.max(0, ...levels);
    // A path for the whole chart would be slow to fill, as its edges are many.
    context.fillStyle = css(fade(theme.accent, 0.4));
    const snap = (x: number): number => Math.round(x * devicePixelRatio) / devicePixelRatio;
    steps.forEach(({ left, right }, at) => {
      if (levels[at] <= 0) return;
      const height = Math.max(1, Math.round((this.height * levels[at]) / this.peak));
      context.fillRect(snap(left), y + this.height - height, snap(right) - snap(left), height);
    });
    for (const { left, right, reading } of steps) {
      if (typeof reading === "number" || right - left < 1) continue;
      pen.box(left, y, right - left, this.height, fade(theme.muted, 0.12));
      const x = Math.max(left, view.left) + 6;
      if (right - x > 60) pen.text(reading, x, y + this.height / 2, right - x - 6, theme.muted);
    }
  }

  hit(time: number): Hit | null {
    const { name, times, readings, resolution } = this.track;
    const at = countBelow(times, time) - 1;
    if (at < 0) return null;
    const reading = readings[at];
    const facts: Tip["facts"] = [
      typeof reading === "number" ? ["Level", this.format(reading)] : ["Not measured", reading],
    ];
    if (resolution > 0) facts.push(["Averaged over", `up to ${duration(resolution)}`]);
    return { tip: { title: name, facts } };
  }
}

export function trackLane(track: Track): Lane {
  const band = new TrackBand(track);
  return {
    title: track.name,
    subtitle: () => `all threads · up to ${band.format(band.peak)}`,
    bands: [band],
  };
}

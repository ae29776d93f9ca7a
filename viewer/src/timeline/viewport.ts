import type { TimeRange } from "../model/selection";
import { clamp } from "../model/sorted";

const SHORTEST = 50;

/** Which time is in view, and between which pixels. */
export class Viewport {
  from = 0;
  to: number;
  left = 0;
  right = 1;

  constructor(readonly duration: number) {
    this.to = duration;
  }

  get length(): number {
    return this.to - this.from;
  }

  /** The time that one pixel stands for. */
  get grain(): number {
    return this.length / (this.right - this.left);
  }

  x(time: number): number {
    return this.left + (time - this.from) / this.grain;
  }

  /** As `x`, but never far outside the view, where a canvas loses precision. */
  nearX(time: number): number {
    return clamp(this.x(time), this.left - 8, this.right + 8);
  }

  time(x: number): number {
    return this.from + (x - this.left) * this.grain;
  }

  show(from: number, length: number): void {
    length = Math.min(Math.max(length, SHORTEST), this.duration);
    this.from = clamp(from, 0, this.duration - length);
    this.to = this.from + length;
  }

  /** With so much of its length free on each side. */
  frame([from, to]: TimeRange, margin: number): void {
    this.show(from - (to - from) * margin, (to - from) * (1 + 2 * margin));
  }

  zoom(factor: number, around = (this.from + this.to) / 2): void {
    factor = Math.max(factor, SHORTEST / this.length);
    this.show(around - (around - this.from) * factor, this.length * factor);
  }

  pan(time: number): void {
    this.show(this.from + time, this.length);
  }

  /** Round times, about 100 pixels apart, and the step between them. */
  ticks(): { times: number[]; step: number } {
    const least = Math.max(1, 90 * this.grain);
    const power = 10 ** Math.floor(Math.log10(least));
    const step = power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10);
    const first = Math.ceil(this.from / step);
    const length = Math.floor(this.to / step) - first + 1;
    return { times: Array.from({ length }, (_, at) => (first + at) * step), step };
  }
}

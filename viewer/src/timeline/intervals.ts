// A row of intervals, drawn in time that follows the pixels and not the number of intervals.

import { countBelow } from "../model/sorted";
import { type Colour, INK, isFaded } from "../ui/colours";
import type { Pen } from "../ui/pen";
import type { Band, Hit } from "./lane";
import type { Viewport } from "./viewport";

/** In CSS pixels. A narrower interval is drawn as plain columns of pixels. */
const NARROWEST_BOX = 4;
/** An outline would fill a narrower box, so that is underlined. */
const NARROWEST_OUTLINE = 14;
const POINTER_SLACK = 3;

/** In order of time, without overlaps. Each has the number of what it stands for. */
export class Intervals {
  readonly start: number[] = [];
  readonly end: number[] = [];
  readonly item: number[] = [];

  add(start: number, end: number, item: number): void {
    this.start.push(start);
    this.end.push(end);
    this.item.push(item);
  }

  /** Where one item's pieces end, if gaps under `slack` do not count. It looks as far as `until`. */
  lastPiece(first: number, slack: number, until: number): number {
    const { start, end, item } = this;
    let at = first;
    while (item[at + 1] === item[at] && start[at + 1] - end[at] < slack && end[at] <= until) at++;
    return at;
  }

  /** The item at `time`, or else one within `slack` of it. */
  find(time: number, slack: number): number | null {
    const at = countBelow(this.end, time);
    if (this.start[at] <= time) return this.item[at];
    if (time - this.end[at - 1] <= slack) return this.item[at - 1];
    return this.start[at] - time <= slack ? this.item[at] : null;
  }
}

export interface Style {
  colour(item: number): Colour;
  label?(item: number): string;
  outline?(item: number): Colour | null;
  hit(item: number): Hit;
  /** What it means that nothing is at this time. */
  hitGap?(time: number): Hit | null;
}

/** One row of pixels. Stretching it costs far less than a rectangle for each pixel. */
class Strip {
  private readonly canvas = document.createElement("canvas");
  private readonly context = this.canvas.getContext("2d")!;
  private image = new ImageData(1, 1);
  private pixels = new Int32Array(0);

  cleared(width: number): Int32Array {
    if (this.pixels.length !== width) {
      [this.canvas.width, this.canvas.height] = [width, 1];
      this.image = new ImageData(width, 1);
      this.pixels = new Int32Array(this.image.data.buffer);
    }
    return this.pixels.fill(0);
  }

  draw({ context }: Pen, x: number, y: number, height: number): void {
    this.context.putImageData(this.image, 0, 0);
    context.imageSmoothingEnabled = false;
    context.drawImage(this.canvas, x, y, this.pixels.length / devicePixelRatio, height);
  }
}

const strip = new Strip();

export class IntervalBand implements Band {
  constructor(
    readonly height: number,
    private readonly intervals: Intervals,
    private readonly style: Style,
  ) {}

  draw(pen: Pen, view: Viewport, y: number): void {
    const { start, end, item } = this.intervals;
    const grain = view.grain / devicePixelRatio;
    const pixels = strip.cleared(Math.ceil(view.length / grain));
    const boxes: [first: number, last: number][] = [];
    let hasPixels = false;
    for (let at = countBelow(end, view.from); at < start.length && start[at] <= view.to;) {
      const piece = this.intervals.lastPiece(at, view.grain, view.to);
      if (end[piece] - start[at] >= NARROWEST_BOX * view.grain) {
        boxes.push([at, piece]);
        at = piece + 1;
        continue;
      }
      const first = Math.max(0, Math.floor((start[at] - view.from) / grain));
      const last = Math.max(first + 1, Math.floor((end[at] - view.from) / grain));
      const colour = this.style.colour(item[at]);
      for (let pixel = first; pixel < last; pixel++) pixels[pixel] = colour;
      hasPixels = true;
      at = countBelow(end, view.from + last * grain, at + 1);
    }
    if (hasPixels) strip.draw(pen, view.left, y, this.height - 1);
    for (const [first, last] of boxes) this.box(pen, view, y, first, last);
  }

  private box(pen: Pen, view: Viewport, y: number, at: number, last: number): void {
    const { start, end, item } = this.intervals;
    const { style } = this;
    const x = view.nearX(start[at]);
    const [width, height] = [view.nearX(end[last]) - x - 0.75, this.height - 1];
    const colour = style.colour(item[at]);
    pen.box(x, y, width, height, colour, height > 10 ? 2 : 0);
    const outline = style.outline?.(item[at]);
    if (outline && width >= NARROWEST_OUTLINE) pen.outline(x, y, width, height, outline);
    else if (outline) pen.box(x, y + height - 2, width, 2, outline);
    const textX = Math.max(x, view.left) + 5;
    const room = Math.min(x + width, view.right) - textX - 3;
    if (style.label && room > 18) {
      const ink = isFaded(colour) ? pen.theme.muted : INK;
      pen.text(style.label(item[at]), textX, y + height / 2, room, ink);
    }
  }

  hit(time: number, view: Viewport): Hit | null {
    const item = this.intervals.find(time, POINTER_SLACK * view.grain);
    return item === null ? (this.style.hitGap?.(time) ?? null) : this.style.hit(item);
  }
}

// A scrolling list of lanes, with their titles on the left.

import { NONE } from "../data/types";
import type { Selection, TimeRange } from "../model/selection";
import { countBelow } from "../model/sorted";
import { fade } from "../ui/colours";
import { moment } from "../ui/format";
import type { Pen } from "../ui/pen";
import { Surface } from "../ui/surface";
import { type Band, type Hit, type Lane, LANE_PADDING, laneHeight } from "./lane";
import type { Viewport } from "./viewport";

const TITLE_X = 14;

/** What all the sheets of a timeline show alike. */
export interface Scene {
  readonly view: Viewport;
  selection(): Selection;
  /** The selected time, or that which is being dragged over. */
  marked(): TimeRange | null;
}

export class Sheet {
  readonly surface: Surface;
  lanes: Lane[] = [];
  /** The lane that the keyboard is on. */
  cursor = NONE;
  /** Draws over the lanes. */
  overlay?: (pen: Pen) => void;
  /** Of each lane, and then the bottom of the last. */
  private tops = [0];
  private scrolled = 0;

  constructor(
    className: string,
    label: string,
    private readonly scene: Scene,
  ) {
    this.surface = new Surface(className, label, (pen, scrolled) => this.draw(pen, scrolled));
  }

  show(lanes: Lane[]): void {
    [this.lanes, this.tops, this.cursor] = [lanes, [0], NONE];
    lanes.forEach((lane, at) => this.tops.push(this.tops[at] + laneHeight(lane)));
    this.surface.setHeight(this.tops[lanes.length]);
  }

  reveal(lane: number): void {
    this.surface.reveal(this.tops[lane], this.tops[lane + 1]);
    this.surface.redraw();
  }

  /** On the canvas. */
  middleOf(lane: number, band: number): number {
    const { bands } = this.lanes[lane];
    const above = bands.slice(0, band).reduce((sum, { height }) => sum + height, 0);
    return this.tops[lane] + LANE_PADDING + above + (bands[band].height - 1) / 2 - this.scrolled;
  }

  laneAt(y: number): Lane | undefined {
    return this.lanes[this.indexAt(y)];
  }

  hit(x: number, y: number): Hit | null {
    const { view } = this.scene;
    let top = this.tops[this.indexAt(y)] + LANE_PADDING - this.scrolled;
    const band = this.laneAt(y)?.bands.find(({ height }) => y < (top += height));
    return band && x >= view.left && x <= view.right ? band.hit(view.time(x), view) : null;
  }

  private indexAt(y: number): number {
    return countBelow(this.tops, y + this.scrolled + 0.01) - 1;
  }

  private draw(pen: Pen, scrolled: number): void {
    this.scrolled = scrolled;
    const { view } = this.scene;
    const { theme, height } = pen;
    const [first, last] = [this.indexAt(0), Math.min(this.indexAt(height), this.lanes.length - 1)];
    pen.clipped(view.left, 0, view.right - view.left, height, () => {
      for (const time of view.ticks().times) {
        pen.box(Math.round(view.x(time)), 0, 1, height, fade(theme.line, 0.6));
      }
      for (let lane = first; lane <= last; lane++) this.drawBands(pen, lane);
      this.overlay?.(pen);
      this.drawMarked(pen);
    });
    for (let lane = first; lane <= last; lane++) this.drawTitle(pen, lane);
  }

  private drawBands(pen: Pen, index: number): void {
    const lane = this.lanes[index];
    const picked = lane.picks ? this.scene.selection()[lane.picks[0]] : NONE;
    let y = this.tops[index] + LANE_PADDING - this.scrolled;
    for (const band of lane.bands) {
      if (y + band.height > 0 && y < pen.height) band.draw(pen, this.scene.view, y);
      y += band.height;
    }
    if (picked !== NONE && picked !== lane.picks?.[1]) {
      const top = this.tops[index] - this.scrolled;
      pen.box(0, top, pen.width, laneHeight(lane), fade(pen.theme.panel, 0.55));
    }
  }

  private drawMarked(pen: Pen): void {
    const { view } = this.scene;
    const marked = this.scene.marked();
    if (!marked) return;
    const [left, right] = marked.map((time) => Math.round(view.nearX(time)));
    const veil = fade(pen.theme.panel, 0.6);
    pen.box(0, 0, left, pen.height, veil);
    pen.box(right, 0, pen.width, pen.height, veil);
    pen.box(left, 0, right - left, pen.height, fade(pen.theme.accent, 0.05));
    for (const x of [left, right - 1]) pen.box(x, 0, 1, pen.height, pen.theme.accent);
  }

  private drawTitle(pen: Pen, index: number): void {
    const { title, subtitle, picks } = this.lanes[index];
    const { theme } = pen;
    const { left } = this.scene.view;
    const [top, bottom] = [index, index + 1].map((at) => this.tops[at] - this.scrolled);
    if (picks && this.scene.selection()[picks[0]] === picks[1]) {
      pen.box(0, top, left, bottom - top, fade(theme.accent, 0.12));
      pen.box(0, top, 3, bottom - top, theme.accent);
    }
    pen.box(0, bottom - 1, pen.width, 1, theme.line);
    if (index === this.cursor) pen.outline(0, top, left - 4, bottom - top - 1, theme.accent);
    const detail = subtitle?.();
    const y = Math.min(Math.max(top, 0), bottom - (detail ? 34 : 24)) + (detail ? 11 : 12);
    const room = left - TITLE_X - 6;
    pen.text(title, TITLE_X, y, room, theme.text, { size: 12, isBold: true });
    if (detail) pen.text(detail, TITLE_X, y + 13, room, theme.muted, { size: 10.5 });
  }
}

export function axisLane(): Lane {
  const band: Band = {
    height: 16,
    draw: (pen, view, y) => {
      const { times, step } = view.ticks();
      for (const time of times) {
        const [x, label] = [view.x(time) + 5, moment(time, step, view.to)];
        if (x + 7 * label.length < view.right) pen.text(label, x, y + 8, 120, pen.theme.muted);
      }
    },
    hit: () => null,
  };
  return { title: "", bands: [band] };
}

// Draws a tree as a flame graph, and lets one move in it. What its frames mean is up to a `Look`.

import { clamp } from "../model/sorted";
import { type Colour, INK, isFaded } from "../ui/colours";
import { element, type Keys, onKeys } from "../ui/dom";
import type { Pen } from "../ui/pen";
import { Surface } from "../ui/surface";
import { hideTip, showTip, StatusLine, type Tip } from "../ui/tip";

const ROW = 19;
const LETTER = 6;
const MARGIN = 12;
const NARROWEST = 0.4;
const HINT = "Click a frame to zoom in. Arrow keys move, Enter zooms, Backspace zooms out.";

export interface Frame<Self> {
  /** Tells it from its siblings, in every tree of one kind. */
  readonly key: number;
  readonly parent: Self | null;
  /** At least that of its children together. */
  readonly width: number;
  /** From left to right. */
  children(): Self[];
}

export interface Look<F> {
  /** About so many letters fit. */
  label(frame: F, letters: number): string;
  colour(frame: F): Colour;
  describe(frame: F): Tip;
}

interface Box<F> {
  frame: F;
  x: number;
  width: number;
}

function lineage<F extends Frame<F>>(frame: F): F[] {
  const frames = [];
  for (let at: F | null = frame; at; at = at.parent) frames.push(at);
  return frames.reverse();
}

/** The frame of another tree that is reached as `frame` is, or the nearest above it. */
function counterpart<F extends Frame<F>>(frame: F, root: F): F {
  for (const { key } of lineage(frame).slice(1)) {
    const child = root.children().find((child) => child.key === key);
    if (!child) break;
    root = child;
  }
  return root;
}

export class FlameGraph<F extends Frame<F>> {
  readonly node: HTMLElement;
  private readonly surface = new Surface("flame", "Flame graph", (pen, top) => this.draw(pen, top));
  private readonly status = new StatusLine("Frame", HINT);
  /** The frame that fills the width. */
  private zoomed: F;
  private cursor: F | null = null;
  private rows: Box<F>[][] = [];
  private laidOutFor = 0;

  constructor(
    private root: F,
    private readonly look: Look<F>,
    private readonly onMove: (cursor: F | null) => void,
    moreKeys: Keys,
  ) {
    this.zoomed = root;
    this.node = element("div", {}, this.status.node, this.surface.node);
    const { canvas, node } = this.surface;
    canvas.addEventListener("pointermove", (event) => {
      const frame = this.frameAt(event);
      canvas.style.cursor = frame ? "pointer" : "";
      showTip(frame && look.describe(frame), event);
    });
    canvas.addEventListener("pointerleave", hideTip);
    canvas.addEventListener("click", (event) => this.zoom(this.frameAt(event)));
    const move = (to: (from: F) => F | null | undefined) => (): void =>
      this.moveTo(this.cursor ? (to(this.cursor) ?? this.cursor) : this.zoomed);
    const sibling = (by: number) => (frame: F) =>
      frame.parent?.children()[frame.parent.children().indexOf(frame) + by];
    onKeys(node, {
      ArrowDown: move((frame) => frame.children()[0]),
      ArrowUp: move((frame) => frame.parent),
      ArrowLeft: move(sibling(-1)),
      ArrowRight: move(sibling(1)),
      Enter: () => this.zoom(this.cursor),
      Backspace: () => this.zoom(this.zoomed.parent),
      "0": () => this.reset(),
      ...moreKeys,
    });
  }

  /** Stays on the same calls, as far as the new tree has them. */
  show(root: F): void {
    this.root = root;
    this.zoomed = counterpart(this.zoomed, root);
    this.layOut();
    this.moveTo(this.cursor && counterpart(this.cursor, root));
  }

  reset(): void {
    this.zoomed = this.root;
    this.layOut();
    this.moveTo(null);
  }

  private zoom(frame: F | null): void {
    if (!frame) return;
    hideTip();
    this.zoomed = frame;
    this.layOut();
    this.moveTo(frame);
  }

  private moveTo(frame: F | null): void {
    this.cursor = frame;
    const frames = frame ? lineage(frame) : [];
    if (frame && !frames.includes(this.zoomed) && !lineage(this.zoomed).includes(frame)) {
      return this.zoom(frame);
    }
    this.status.show(frame && this.look.describe(frame));
    this.surface.reveal(Math.max(0, frames.length - 2) * ROW, (frames.length + 6) * ROW);
    this.surface.redraw();
    this.onMove(frame);
  }

  private layOut(): void {
    this.laidOutFor = this.surface.width;
    const width = this.laidOutFor - 2 * MARGIN;
    const scale = width / (this.zoomed.width || 1);
    this.rows = lineage(this.zoomed).map((frame) => [{ frame, x: MARGIN, width }]);
    for (let above = this.rows[this.rows.length - 1]; above.length > 0;) {
      const row: Box<F>[] = [];
      for (const box of above) {
        let { x } = box;
        for (const frame of box.frame.children()) {
          if (frame.width * scale >= NARROWEST) row.push({ frame, x, width: frame.width * scale });
          x += frame.width * scale;
        }
      }
      this.rows.push((above = row));
    }
    this.surface.setHeight(this.rows.length * ROW);
  }

  private frameAt(event: MouseEvent): F | null {
    const { x, y } = this.surface.locate(event);
    const row = this.rows.at(Math.floor(Math.max(0, y + this.surface.node.scrollTop) / ROW));
    return row?.find((box) => x >= box.x && x < box.x + box.width)?.frame ?? null;
  }

  private draw(pen: Pen, scrolled: number): void {
    if (this.laidOutFor !== pen.width) this.layOut();
    const above = lineage(this.zoomed).length - 1;
    const last = clamp(Math.ceil((scrolled + pen.height) / ROW), 0, this.rows.length);
    for (let depth = Math.floor(scrolled / ROW); depth < last; depth++) {
      const y = depth * ROW - scrolled;
      for (const { frame, x, width } of this.rows[depth]) {
        const colour = this.look.colour(frame);
        const shown = width > 3 ? width - 1 : width * 0.75;
        pen.context.globalAlpha = depth < above ? 0.45 : 1;
        pen.box(x, y, shown, ROW - 1, colour, 2);
        pen.context.globalAlpha = 1;
        const ink = isFaded(colour) || depth < above ? pen.theme.text : INK;
        if (width > 28)
          pen.text(
            this.look.label(frame, width / LETTER),
            x + 5,
            y + ROW / 2 - 0.5,
            width - 9,
            ink,
          );
        if (frame === this.cursor) pen.outline(x, y, shown, ROW - 1, pen.theme.text);
      }
    }
  }
}

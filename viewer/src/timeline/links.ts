// An arrow from the end of each span to those that waited for it.

import type { Data } from "../data/types";
import { type Colour, css, fade } from "../ui/colours";
import type { Pen } from "../ui/pen";
import type { SpanStyle } from "./spans";
import type { Viewport } from "./viewport";

/** More would hide the spans. Those of the critical path go last, and of the current span never. */
const MOST_ARROWS = 150;

type Place = (span: number, time: number) => number | null;

export class Links {
  private readonly starts: Float64Array;
  private readonly ends: Float64Array;
  private readonly isCritical: Uint8Array;

  constructor(
    private readonly data: Data,
    private readonly style: SpanStyle,
  ) {
    const { spans, links } = data;
    const { step } = style;
    this.starts = new Float64Array(links.span.length);
    this.ends = new Float64Array(links.span.length);
    this.isCritical = new Uint8Array(links.span.length);
    links.span.forEach((span, link) => {
      const dependency = links.dependency[link];
      const ready = spans.start[dependency] + spans.duration[dependency];
      this.starts[link] = ready;
      this.ends[link] = Math.min(
        Math.max(ready, spans.start[span]),
        spans.start[span] + spans.duration[span],
      );
      this.isCritical[link] = Number(step[dependency] > 0 && step[span] === step[dependency] + 1);
    });
  }

  /** Gives the number of links in view that were left out. */
  draw(pen: Pen, view: Viewport, place: Place, wantsAll: boolean): number {
    const { span, dependency } = this.data.links;
    const { starts, ends, isCritical } = this;
    const { from, to } = view;
    const { current } = this.style;
    const [plain, critical, own]: number[][] = [[], [], []];
    let inView = 0;
    for (let link = 0; link < starts.length; link++) {
      if (ends[link] < from || starts[link] > to) continue;
      const isOwn = span[link] === current || dependency[link] === current;
      const kind = isOwn ? own : isCritical[link] ? critical : plain;
      if (kind === plain && !wantsAll) continue;
      inView++;
      if (kind.length <= MOST_ARROWS) kind.push(link);
    }
    if (plain.length + critical.length > MOST_ARROWS) plain.length = 0;
    if (critical.length > MOST_ARROWS) critical.length = 0;
    const { theme } = pen;
    for (const link of plain) this.arrow(pen, view, place, link, fade(theme.text, 0.4), 1);
    for (const link of critical) this.arrow(pen, view, place, link, theme.critical, 1.75);
    for (const link of own) this.arrow(pen, view, place, link, theme.text, 1.75);
    return inView - plain.length - critical.length - own.length;
  }

  private arrow(
    pen: Pen,
    view: Viewport,
    place: Place,
    link: number,
    colour: Colour,
    width: number,
  ): void {
    const { span, dependency } = this.data.links;
    const y0 = place(dependency[link], this.starts[link]);
    const y1 = place(span[link], this.ends[link]);
    if (y0 === null || y1 === null) return;
    const far = (time: number): number => Math.max(-1e5, Math.min(view.x(time), 1e5));
    const [x0, x1] = [far(this.starts[link]), far(this.ends[link])];
    // One that follows at once in the same row needs no arrow.
    if (y0 === y1 && x1 - x0 < 8) return;
    const bend = Math.min(Math.max((x1 - x0) / 2, 16), 80);
    const lift = y0 === y1 ? Math.min((x1 - x0) / 4, 18) : 0;
    const { context } = pen;
    context.strokeStyle = context.fillStyle = css(colour);
    context.lineWidth = width;
    context.beginPath();
    context.moveTo(x0, y0);
    context.bezierCurveTo(x0 + bend, y0 - lift, x1 - bend, y1 - lift, x1 - 4, y1);
    context.stroke();
    context.beginPath();
    context.arc(x0, y0, width + 0.75, 0, 2 * Math.PI);
    context.fill();
    const head = 2 + width;
    const tip: [number, number] = [x1 + 1, y1];
    pen.polygon([[x1 - 2 * head + 1, y1 - head], [x1 - 2 * head + 1, y1 + head], tip], colour);
  }
}

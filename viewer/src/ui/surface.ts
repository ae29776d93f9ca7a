import { element } from "./dom";
import { Pen } from "./pen";
import { onThemeChange } from "./theme";

export interface Point {
  x: number;
  y: number;
}

/** A scrolling picture of any height. Only the part in view has pixels. */
export class Surface {
  readonly node: HTMLElement;
  readonly canvas = element("canvas");
  private readonly content = element("div", {}, this.canvas);
  private isStale = false;

  constructor(
    className: string,
    label: string,
    private readonly paint: (pen: Pen, scrolled: number) => void,
  ) {
    const attributes = { tabindex: 0, role: "application", "aria-label": label };
    this.node = element("div", { class: `surface ${className}`, ...attributes }, this.content);
    this.node.addEventListener("scroll", () => this.redraw());
    new ResizeObserver(() => this.redraw()).observe(this.node);
    onThemeChange(() => this.redraw());
  }

  get width(): number {
    return this.node.clientWidth;
  }

  setHeight(height: number): void {
    this.content.style.height = `${height}px`;
    this.redraw();
  }

  /** Where the pointer is on the canvas. */
  locate(event: MouseEvent): Point {
    const { left, top } = this.canvas.getBoundingClientRect();
    return { x: event.clientX - left, y: event.clientY - top };
  }

  /** Scrolls as little as it takes to show this part, under `covered` pixels at the top. */
  reveal(top: number, bottom: number, covered = 0): void {
    const { node } = this;
    node.scrollTop = Math.min(Math.max(node.scrollTop, bottom - node.clientHeight), top - covered);
  }

  redraw(): void {
    if (this.isStale) return;
    this.isStale = true;
    requestAnimationFrame(() => this.draw());
  }

  private draw(): void {
    this.isStale = false;
    const { canvas, width } = this;
    const height = this.node.clientHeight;
    if (width === 0 || height === 0) return;
    const [columns, rows] = [width, height].map((size) => Math.round(size * devicePixelRatio));
    if (canvas.width !== columns || canvas.height !== rows) {
      [canvas.width, canvas.height] = [columns, rows];
    }
    [canvas.style.width, canvas.style.height] = [`${width}px`, `${height}px`];
    const context = canvas.getContext("2d", { alpha: false })!;
    context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    const pen = new Pen(context, width, height);
    pen.box(0, 0, width + 1, height + 1, pen.theme.panel);
    this.paint(pen, this.node.scrollTop);
  }
}

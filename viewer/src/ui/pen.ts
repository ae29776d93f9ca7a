import { type Colour, css } from "./colours";
import { theme } from "./theme";

interface TextStyle {
  size?: number;
  isBold?: boolean;
  isRightAligned?: boolean;
}

/** Draws in CSS pixels. */
export class Pen {
  readonly theme = theme();
  private font = "";

  constructor(
    readonly context: CanvasRenderingContext2D,
    readonly width: number,
    readonly height: number,
  ) {
    context.textBaseline = "middle";
    // Ligatures would turn the punctuation in a name into other signs.
    context.textRendering = "optimizeSpeed";
  }

  box(x: number, y: number, width: number, height: number, colour: Colour, radius = 0): void {
    const { context } = this;
    context.fillStyle = css(colour);
    if (radius === 0 || width < 4 * radius) return context.fillRect(x, y, width, height);
    context.beginPath();
    context.roundRect(x, y, width, height, radius);
    context.fill();
  }

  outline(x: number, y: number, width: number, height: number, colour: Colour): void {
    const { context } = this;
    context.strokeStyle = css(colour);
    context.lineWidth = 2;
    context.beginPath();
    context.roundRect(x + 1, y + 1, Math.max(width - 2, 0.5), height - 2, 2);
    context.stroke();
  }

  polygon(points: [number, number][], colour: Colour): void {
    const { context } = this;
    context.fillStyle = css(colour);
    context.beginPath();
    for (const [x, y] of points) context.lineTo(x, y);
    context.fill();
  }

  /** Centred on `y`, and shortened to fit in `room`. */
  text(text: string, x: number, y: number, room: number, colour: Colour, style?: TextStyle): void {
    const { context } = this;
    if (room <= 0) return;
    const font = `${style?.isBold ? 600 : 400} ${style?.size ?? 11}px ${this.theme.font}`;
    if (font !== this.font) context.font = this.font = font;
    // No letter is narrower than two pixels, and some names are very long.
    let shown = text.slice(0, room / 2);
    let { width } = context.measureText(shown);
    for (let letters = shown.length; width > room; width = context.measureText(shown).width) {
      letters = Math.min(letters - 1, Math.floor((letters * room) / width));
      if (letters < 2) return;
      shown = `${text.slice(0, letters)}…`;
    }
    context.fillStyle = css(colour);
    context.fillText(shown, style?.isRightAligned ? x - width : x, y + 0.5);
  }

  clipped(x: number, y: number, width: number, height: number, draw: () => void): void {
    const { context } = this;
    context.save();
    context.beginPath();
    context.rect(x, y, width, height);
    context.clip();
    draw();
    context.restore();
    this.font = "";
  }
}

/** Red in the low byte and opacity in the high one, as a pixel of `ImageData` has them. */
export type Colour = number;

export function fromHex(hex: string): Colour {
  const digits = hex.length === 4 ? hex.slice(1).replace(/./g, "$&$&") : hex.slice(1);
  const [red, green, blue] = [0, 2, 4].map((at) => parseInt(digits.slice(at, at + 2), 16));
  return red | (green << 8) | (blue << 16) | (0xff << 24);
}

export function fade(colour: Colour, opacity: number): Colour {
  return (colour & 0xffffff) | (Math.round(opacity * 255) << 24);
}

export function isFaded(colour: Colour): boolean {
  return colour >>> 24 < 0xff;
}

export function mix(from: Colour, to: Colour, share: number): Colour {
  const channel = (shift: number): number =>
    Math.round(((from >>> shift) & 0xff) * (1 - share) + ((to >>> shift) & 0xff) * share) << shift;
  return channel(0) | channel(8) | channel(16) | channel(24);
}

const spelled = new Map<Colour, string>();

export function css(colour: Colour): string {
  let text = spelled.get(colour);
  if (text === undefined) {
    const bytes = [0, 8, 16, 24].map((shift) => (colour >>> shift) & 0xff);
    text = `#${bytes.map((byte) => byte.toString(16).padStart(2, "0")).join("")}`;
    spelled.set(colour, text);
  }
  return text;
}

/** Text on any of the colours below, which serve both themes. */
export const INK = fromHex("#161a23");

const palette = (hexes: string): Colour[] => hexes.split(" ").map(fromHex);
const REGIONS = palette(
  "#7db4f5 #f6b762 #79cfa4 #bda4f2 #6fcfdd #f29fc0 #c9d46b #dba88a #9aa8e8 #f0d875 #8fc9bd #dc9fe0",
);
const THREADS = palette("#8fa9d6 #8fc2b0 #c9ae8a #b39fcf #86b9c9 #cf9fa9 #aab985 #a3a9b8");
const HEAT = palette("#9cc7f2 #c5dfd0 #f5e58f #f7b267 #f27b5f");
const HEAT_STEPS = Array.from({ length: 65 }, (_, step) => {
  const stop = Math.min(step >> 4, HEAT.length - 2);
  return mix(HEAT[stop], HEAT[stop + 1], step / 16 - stop);
});

export const regionColour = (name: number): Colour => REGIONS[name % REGIONS.length];
export const threadColour = (thread: number): Colour => THREADS[thread % THREADS.length];
/** `share` is from 0 to 1. */
export const heatColour = (share: number): Colour => HEAT_STEPS[Math.round(share * 64)];
export const HEAT_GRADIENT = `linear-gradient(90deg, ${HEAT.map(css).join(", ")})`;
export const NEUTRAL = fromHex("#b9bfcb");

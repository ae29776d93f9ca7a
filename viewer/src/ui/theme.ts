// The style sheet's colours, for drawing on a canvas.

import { type Colour, fromHex } from "./colours";

const NAMES = [
  "panel",
  "text",
  "muted",
  "line",
  "accent",
  "critical",
  "running",
  "preempted",
  "kernel",
] as const;

export type Theme = Record<(typeof NAMES)[number], Colour> & { font: string };

const darkMode = matchMedia("(prefers-color-scheme: dark)");
let known: Theme | null = null;
darkMode.addEventListener("change", () => (known = null));

export function theme(): Theme {
  if (!known) {
    const style = getComputedStyle(document.body);
    const read = (name: string): Colour => fromHex(style.getPropertyValue(`--${name}`).trim());
    const colours = Object.fromEntries(NAMES.map((name) => [name, read(name)]));
    known = { ...colours, font: style.fontFamily } as Theme;
  }
  return known;
}

export function onThemeChange(listener: () => void): void {
  darkMode.addEventListener("change", listener);
}

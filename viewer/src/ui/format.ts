import type { SampledEvent } from "../data/types";

type Units = readonly (readonly [size: number, name: string])[];

let timeUnits: Units = [
  [1e9, " s"],
  [1e6, " ms"],
  [1e3, " µs"],
  [1, " ns"],
];
const INSTRUCTION_UNITS: Units = [
  [1e9, "G instr."],
  [1e6, "M instr."],
  [1e3, "k instr."],
  [1, " instr."],
];
const COUNT_UNITS: Units = [
  [1e12, "T"],
  [1e9, "G"],
  [1e6, "M"],
  [1e3, "k"],
  [1, ""],
];
const BYTE_UNITS: Units = [
  [2 ** 30, " GiB"],
  [2 ** 20, " MiB"],
  [2 ** 10, " KiB"],
  [1, " B"],
];

export function countInstructions(): void {
  timeUnits = INSTRUCTION_UNITS;
}

function unitOf(value: number, units: Units): Units[number] {
  return units.find(([size]) => Math.abs(value) >= size) ?? units[units.length - 1];
}

function scaled(value: number, units: Units): string {
  const [size, name] = unitOf(value, units);
  const part = value / size;
  if (size === 1 && Number.isInteger(value)) return `${value}${name}`;
  return `${part >= 100 ? part.toFixed(1) : part.toPrecision(3)}${name}`;
}

export const duration = (nanoseconds: number): string => scaled(nanoseconds, timeUnits);
export const bytes = (value: number): string => scaled(value, BYTE_UNITS);
export const short = (value: number): string =>
  Number.isNaN(value) ? "–" : scaled(value, COUNT_UNITS);
export const whole = (value: number): string => Math.round(value).toLocaleString("en-US");

export function plural(count: number, noun: string): string {
  return `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;
}

export function percent(part: number, all: number): string {
  const share = all > 0 ? (100 * part) / all : 0;
  return share > 0 && share < 0.05 ? "<0.1%" : `${share.toFixed(1)}%`;
}

/** A moment, in the unit that suits `largest`, and with digits to tell it from one `step` away. */
export function moment(time: number, step: number, largest = time): string {
  const [size, name] = unitOf(largest, timeUnits);
  const decimals = Math.ceil(Math.log10(size / Math.max(step, 1)) - 1e-9);
  return `${(time / size).toFixed(Math.max(0, decimals))}${name}`;
}

export function amount(period: number, event: SampledEvent): string {
  return event.isTime ? duration(period) : whole(period);
}

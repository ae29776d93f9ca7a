// A timeline is a list of lanes, and a lane is a stack of bands.

import type { TimeRange } from "../model/selection";
import type { Pen } from "../ui/pen";
import type { Tip } from "../ui/tip";
import type { Viewport } from "./viewport";

export interface Hit {
  tip: Tip;
  extent?: TimeRange;
  span?: number;
}

export interface Band {
  readonly height: number;
  draw(pen: Pen, view: Viewport, y: number): void;
  hit(time: number, view: Viewport): Hit | null;
}

export interface Lane {
  title: string;
  subtitle?: () => string;
  bands: Band[];
  /** What a click on its title selects. */
  picks?: readonly ["thread" | "core", number];
}

export const LANE_PADDING = 4;
const LOWEST_LANE = 24;

export function laneHeight({ bands }: Lane): number {
  const content = bands.reduce((sum, band) => sum + band.height, 0);
  return Math.max(content + 2 * LANE_PADDING, LOWEST_LANE);
}

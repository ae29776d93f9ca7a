// What the mouse does on a sheet.

import type { TimeRange } from "../model/selection";
import { clamp } from "../model/sorted";
import { hideTip, showTip } from "../ui/tip";
import type { Hit, Lane } from "./lane";
import type { Sheet } from "./sheet";
import type { Viewport } from "./viewport";

/** A press that moves less is a click. */
const LEAST_DRAG = 4;

export interface Gestures {
  readonly view: Viewport;
  /** The view has changed. */
  moved(): void;
  drag(time: TimeRange, isDone: boolean): void;
  pickLane(lane: Lane): void;
  click(hit: Hit | null): void;
}

/** `axisHeight` is how much of the sheet's top pans when it is dragged. */
export function followPointer(sheet: Sheet, on: Gestures, axisHeight = 0): void {
  const { surface } = sheet;
  const { canvas } = surface;
  const { view } = on;
  let press: { x: number; time: number; pans: boolean; hasMoved: boolean } | null = null;
  const dragged = (from: number, x: number): TimeRange => {
    const to = view.time(clamp(x, view.left, view.right));
    const start = Math.round(Math.min(from, to));
    return [start, Math.max(start + 1, Math.round(Math.max(from, to)))];
  };

  canvas.addEventListener("pointerdown", (event) => {
    const { x, y } = surface.locate(event);
    const lane = sheet.laneAt(y);
    if (event.button > 1) return;
    if (x < view.left) return lane && on.pickLane(lane);
    const pans = event.shiftKey || event.button === 1 || y < axisHeight;
    press = { x, time: view.time(Math.min(x, view.right)), pans, hasMoved: false };
    canvas.setPointerCapture(event.pointerId);
  });
  canvas.addEventListener("pointermove", (event) => {
    const { x, y } = surface.locate(event);
    if (!press) {
      const onTitle = sheet.laneAt(y)?.picks ? "pointer" : "";
      canvas.style.cursor = x < view.left ? onTitle : y < axisHeight ? "grab" : "crosshair";
      return showTip(sheet.hit(x, y)?.tip ?? null, event);
    }
    press.hasMoved ||= Math.abs(x - press.x) >= LEAST_DRAG;
    if (!press.hasMoved) return;
    hideTip();
    if (!press.pans) return on.drag(dragged(press.time, x), false);
    view.pan(press.time - view.time(x));
    on.moved();
  });
  const release = (event: PointerEvent): void => {
    const { x, y } = surface.locate(event);
    if (press?.hasMoved && !press.pans) on.drag(dragged(press.time, x), true);
    else if (press && !press.hasMoved && event.type === "pointerup") on.click(sheet.hit(x, y));
    press = null;
  };
  canvas.addEventListener("pointerup", release);
  canvas.addEventListener("pointercancel", release);
  canvas.addEventListener("pointerleave", hideTip);
  canvas.addEventListener("dblclick", (event) => {
    const { x, y } = surface.locate(event);
    const extent = sheet.hit(x, y)?.extent;
    if (extent) view.frame(extent, 0.1);
    on.moved();
  });
  const wheel = (event: WheelEvent): void => {
    const { deltaX, deltaY } = event;
    hideTip();
    if (event.ctrlKey || event.metaKey) {
      view.zoom(Math.exp(clamp(deltaY, -40, 40) / 100), view.time(surface.locate(event).x));
    } else if (event.shiftKey || Math.abs(deltaX) > Math.abs(deltaY)) {
      view.pan((deltaX || deltaY) * view.grain);
    } else {
      return;
    }
    event.preventDefault();
    on.moved();
  };
  canvas.addEventListener("wheel", wheel, { passive: false });
}

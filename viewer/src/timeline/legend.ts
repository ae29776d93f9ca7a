import type { Data } from "../data/types";
import { css, HEAT_GRADIENT, regionColour, threadColour } from "../ui/colours";
import { type Child, element, swatch } from "../ui/dom";
import { short } from "../ui/format";
import type { Scale } from "./spans";

const MOST_NAMES = 8;

/** What the colours and marks in the lanes mean. */
export function legend(data: Data, scale: Scale | null, isByCore: boolean): Child[] {
  const entry = (mark: HTMLElement, text: string): HTMLElement => element("span", {}, mark, text);
  const themed = (name: string, text: string, kind = ""): HTMLElement =>
    entry(swatch(`var(--${name})`, kind), text);
  const names = data.regionNames.length <= MOST_NAMES ? data.regionNames : [];
  const spans = scale
    ? [
        element(
          "span",
          {},
          `${short(scale.low)} `,
          swatch(HEAT_GRADIENT, "scale"),
          `${short(scale.high)} ${scale.ratio.name}`,
        ),
      ]
    : names.map((name, at) => entry(swatch(css(regionColour(at))), name));
  const states = [
    themed("running", "Running"),
    themed("preempted", "Preempted"),
    themed("line", "Blocked"),
  ];
  const occupant = element(
    "span",
    {},
    ...[0, 1].map((thread) => swatch(css(threadColour(thread)))),
    "Thread on the core",
  );
  return [
    ...spans,
    data.criticalPath.span.length > 0 && entry(swatch("none", "critical"), "Critical path"),
    ...(data.stays.start.length === 0 ? [] : isByCore ? [occupant] : states),
    data.stays.migratedFrom.some((cpu) => cpu >= 0) && themed("text", "Migration", "marker"),
    themed("muted", "Sample", "tick"),
    themed("kernel", "Kernel sample", "tick"),
  ];
}

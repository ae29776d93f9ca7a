// The top of the page: what was run, what it counted, and what is amiss in the data.

import type { Count, Data } from "../data/types";
import { spanNoun } from "../model/regions";
import { type Child, element, exact } from "../ui/dom";
import { duration, percent, plural, short, whole } from "../ui/format";

const PARTIAL =
  "This page was exported with a selection, so it shows part of the recording. The counts and the critical path's time are of all of it.";

/** The recorded command, without the recorder and its options where they can be told apart. */
export function commandOf({ header }: Data): string {
  const words = header.command_line ?? [];
  const dashes = words.indexOf("--");
  const isBare = words.length > 2 && !words[2].startsWith("-");
  return words.slice(dashes >= 0 ? dashes + 1 : isBare ? 2 : 0).join(" ") || "Profile";
}

export function masthead(data: Data): HTMLElement {
  const { hostname, cpu, cpus_online: cpus } = data.header;
  const machine = [hostname, cpu, cpus && plural(cpus, "CPU")].filter(Boolean).join(" · ");
  const logo = element("span", "logo", ...[0, 1, 2].map(() => element("i")));
  return element(
    "header",
    "masthead",
    element("span", "brand", logo, "corescope"),
    element("h1", { title: commandOf(data) }, commandOf(data)),
    element("span", "machine", machine),
  );
}

function tile(name: string, value: Child, remark: string): HTMLElement {
  const parts = [
    element("dd", {}, value),
    element("dd", { class: "muted", title: remark }, remark),
  ];
  return element("div", {}, element("dt", { title: name }, name), ...parts);
}

function countTile({ event, value, unit, percentRunning, metric, metricUnit }: Count): HTMLElement {
  const count = Number(value);
  const text =
    unit === "msec" ? duration(count * 1e6) : `${(count < 1e7 ? whole : short)(count)} ${unit}`;
  const remarks = [
    percentRunning !== null && percentRunning < 100 && `scaled from ${percentRunning.toFixed(0)}%`,
    metric !== null && `${short(metric)} ${metricUnit}`,
  ];
  return tile(event, exact(count, text.trim()), remarks.filter(Boolean).join(", "));
}

function criticalTile(data: Data): HTMLElement | false {
  const { criticalTime: time, elapsed } = data;
  const steps = plural(data.criticalPath.span.length, "step");
  const remark = elapsed ? `${steps}, ${percent(time, elapsed)} of elapsed` : steps;
  return time > 0 && tile("Critical path", exact(time, duration(time)), remark);
}

/** Each reason why an event has no count, with those events. */
function absences(counts: Count[]): string[] {
  const reasons = [...new Set(counts.map(({ value }) => value))];
  return reasons.map((reason) => {
    const events = counts.filter(({ value }) => value === reason).map(({ event }) => event);
    return `${events.join(", ")}: ${reason.replace(/[<>]/g, "")}`;
  });
}

export function summary(data: Data): HTMLElement {
  const isMeasured = ({ value }: Count): boolean => Number.isFinite(Number(value));
  const [samples, regions] = [data.samples.time.length, data.spans.start.length];
  const time = data.elapsed ?? data.duration;
  const threads = plural(data.threads.length, "thread");
  const sampled = data.events.filter((event) => event.samples > 0).map(({ name }) => name);
  const tiles = [
    time > 0 && tile(data.elapsed ? "Elapsed" : "Recorded", exact(time, duration(time)), threads),
    ...data.counts.filter(isMeasured).map(countTile),
    tile("Samples", exact(samples, whole(samples)), sampled.join(", ")),
    regions > 0 &&
      tile(
        `${spanNoun(data)}s`,
        exact(regions, whole(regions)),
        plural(data.regionNames.length, "name"),
      ),
    criticalTile(data),
  ];
  const isNews = (note: string): boolean => !data.warnings.some((it) => it.startsWith(note));
  const notes = [
    ...absences(data.counts.filter((count) => !isMeasured(count))).filter(isNews),
    ...(data.isPartial ? [PARTIAL] : []),
  ];
  const list = (className: string, label: string, lines: string[]): HTMLElement | false =>
    lines.length > 0 &&
    element(
      "ul",
      { class: className, "aria-label": label },
      ...lines.map((line) => element("li", {}, line)),
    );
  return element(
    "section",
    { class: "card summary", "aria-label": "Summary" },
    element("dl", "tiles", ...tiles),
    list("notes", "Notes", notes),
    list("warnings", "Warnings", data.warnings),
  );
}

// The table of regions, and the steps of the critical path.

import type { Data } from "../data/types";
import type { App } from "../model/app";
import { ratioOf, type RegionSummary, spanEnd, spanNoun, summarise } from "../model/regions";
import { percentile } from "../model/sorted";
import { css, regionColour } from "../ui/colours";
import { type Child, element, exact, swatch } from "../ui/dom";
import { duration, short, whole } from "../ui/format";
import { type Column, Table } from "../ui/table";
import type { View } from "../ui/tabs";

const PERCENTILES = { min: 0, p50: 50, p90: 90, p99: 99, max: 100 };
const NOTE =
  "Of the instances that began in the selection. Totals and counts include nested regions.";
const NOTE_ON_CALLS = "Of the calls that began in the selection. Totals include their callees.";

function numbers<Row>(
  title: string,
  value: (row: Row) => number,
  format: (value: number) => string,
): Column<Row> {
  return {
    title,
    key: (row) => (Number.isNaN(value(row)) ? -1 : value(row)),
    cell: (row) => (Number.isNaN(value(row)) ? "–" : exact(value(row), format(value(row)))),
  };
}

function names<Row>(data: Data, name: (row: Row) => number): Column<Row> {
  const text = (row: Row): string => data.regionNames[name(row)];
  const cell = (row: Row): Child =>
    element("span", { title: text(row) }, swatch(css(regionColour(name(row)))), text(row));
  return { title: spanNoun(data), kind: "name", key: (row) => text(row).toLowerCase(), cell };
}

function counts(title: string, event: number): Column<RegionSummary> {
  const cell = ({ counted, scaledCalls, uncountedCalls }: RegionSummary): Child => {
    if (counted.calls === 0) return element("span", "muted", "not counted");
    const caveats = [scaledCalls > 0 && "scaled", uncountedCalls > 0 && "some calls not counted"];
    const caveat = caveats.filter(Boolean).join(", ");
    const count = counted.counts[event];
    return exact(count, whole(count) + (caveat && ` (${caveat})`));
  };
  return { title, key: (row) => row.counted.counts[event], cell };
}

function summaryColumns(data: Data): Column<RegionSummary>[] {
  type Row = RegionSummary;
  return [
    names(data, (row) => row.name),
    numbers("Calls", (row) => row.durations.length, whole),
    numbers("Total", (row) => row.time, duration),
    numbers("Self", (row) => row.selfTime, duration),
    ...Object.entries(PERCENTILES).map(([title, share]) =>
      numbers(title, (row: Row) => percentile(row.durations, share), duration),
    ),
    ...data.regionEvents.map(counts),
    ...data.ratios.map((ratio) => {
      const value = ({ counted }: Row): number =>
        ratioOf(ratio, (event) => counted.counts[event], counted.time);
      return numbers(ratio.name, value, short);
    }),
  ];
}

function pathTable(app: App, showSpan: (span: number) => void): Table<number> {
  const { data } = app;
  const { spans } = data;
  const path = data.criticalPath.span;
  const thread = (step: number): string => app.threadLabel(spans.thread[path[step]]);
  const waited = (step: number): number =>
    step > 0 ? Math.max(0, spans.start[path[step]] - spanEnd(data, path[step - 1])) : NaN;
  const table = new Table<number>({
    label: "Critical path",
    columns: [
      numbers("Step", (step) => step + 1, whole),
      names(data, (step) => spans.name[path[step]]),
      { title: "Thread", kind: "text", key: thread, cell: thread },
      numbers("CPU", (step) => data.cores[spans.core[path[step]]] ?? NaN, String),
      numbers("Start", (step) => spans.start[path[step]], duration),
      numbers("Waited", waited, duration),
      numbers("Time", (step) => spans.duration[path[step]], duration),
    ],
    sortBy: 0,
    isAscending: true,
    empty: "No region depends on another. A program links them with depends_on.",
    pick: (step) => showSpan(path[step]),
  });
  table.show([...path.keys()]);
  return table;
}

export function regionsView(app: App, showSpan: (span: number) => void): View {
  const { data, selection } = app;
  const summaries = selection.derive((current) => summarise(data, current));
  const table = new Table<RegionSummary>({
    label: `${spanNoun(data)}s`,
    columns: summaryColumns(data),
    sortBy: 2,
    empty: `No ${spanNoun(data).toLowerCase()} began in the selection.`,
    pick: ({ name }) => selection.toggle("region", name),
    isPicked: ({ name }) => name === selection.current.region,
  });
  const note = data.hasCalls ? NOTE_ON_CALLS : NOTE;
  const node = element("div", "stack", table.node, element("p", "note", note));
  const update = (): void => {
    table.show(summaries());
    if (data.hasCalls || node.querySelector("h3")) return;
    const about = element("span", "muted", " The chain of linked regions with the most time in it");
    node.append(element("h3", {}, "Critical path", about), pathTable(app, showSpan).node);
  };
  return { title: `${spanNoun(data)}s`, node, update };
}

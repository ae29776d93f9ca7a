// The table of functions, and the callers, callees and source lines of one of them.

import { NONE } from "../data/types";
import type { App } from "../model/app";
import type { Weight, Weights } from "../model/profile";
import { type Child, element, exact, fill } from "../ui/dom";
import { percent, whole } from "../ui/format";
import { type Column, meter, Table } from "../ui/table";
import type { View } from "../ui/tabs";
import type { Search } from "./search";

/** A function or a line. */
interface Row {
  index: number;
  own: Weight;
  total: Weight;
}

function rowsOf({ own, total }: { own: Weights; total: Weights }): Row[] {
  const rows = total.used().map((index) => ({ index, own: own.at(index), total: total.at(index) }));
  return rows.sort((a, b) => b.total.period - a.total.period);
}

export class FunctionsView implements View {
  readonly title = "Functions";
  readonly node: HTMLElement;
  readonly tools: HTMLElement[];
  private readonly functions: Table<Row>;
  private readonly callers: Table<Row>;
  private readonly callees: Table<Row>;
  private readonly lines: Table<Row>;
  private readonly heading = element("h3");
  private picked = NONE;
  /** The function in detail: the picked one, or else the table's first. */
  private shown = NONE;

  constructor(
    private readonly app: App,
    private readonly search: Search,
  ) {
    const { functions } = app.data;
    const pick = ({ index }: Row): void => {
      this.pick(index);
      this.showDetails();
    };
    const named = (title: string): Column<Row> => ({
      title,
      kind: "name",
      key: ({ index }) => functions[index].name.toLowerCase(),
      cell: ({ index }) => this.name(index),
    });
    const [own, total] = [this.weighed("Self", "own"), this.weighed("Total", "total")];
    const dso = ({ index }: Row): string => functions[index].dso;
    this.functions = new Table({
      label: "Functions",
      columns: [
        own,
        total,
        named("Function"),
        { title: "Binary", kind: "text", key: dso, cell: dso },
      ],
      sortBy: 0,
      empty: "No function matches.",
      pick,
      isPicked: ({ index }) => index === this.shown,
    });
    const neighbours = (label: string, empty: string): Table<Row> =>
      new Table({ label, columns: [total, named(label)], sortBy: 0, empty, pick });
    this.callers = neighbours("Callers", "No callers were recorded.");
    this.callees = neighbours("Callees", "No callees were sampled.");
    this.lines = new Table({
      label: "Source lines",
      columns: [own, total, this.lineColumn()],
      sortBy: 0,
      empty: "No source lines. They need a binary with debug information.",
    });
    const parts = [this.lines.node, this.callers.node, this.callees.node];
    const details = element("aside", {}, this.heading, ...parts);
    this.node = element("div", "split", this.functions.node, details);
    this.tools = [search.node];
  }

  pick(index: number): void {
    this.picked = index;
  }

  update(): void {
    const { found } = this.search;
    const rows = rowsOf(this.app.profile().byFunction());
    this.functions.show(found ? rows.filter(({ index }) => found[index]) : rows);
    this.showDetails();
  }

  private showDetails(): void {
    const profile = this.app.profile();
    const shown = this.picked === NONE ? (this.functions.first?.index ?? NONE) : this.picked;
    this.shown = shown;
    this.functions.render();
    fill(this.heading, shown === NONE ? "No function" : this.app.data.functions[shown].name);
    const [callers, callees] = [profile.callers(shown), profile.callees(shown)];
    this.callers.show(rowsOf({ own: callers, total: callers }));
    this.callees.show(rowsOf({ own: callees, total: callees }));
    this.lines.show(rowsOf(profile.byLine(shown)));
  }

  private name(index: number): Child {
    const { name, isInlined } = this.app.data.functions[index];
    return element("span", { class: isInlined ? "code muted" : "code", title: name }, name);
  }

  private weighed(title: string, part: "own" | "total"): Column<Row> {
    const cell = (row: Row): Child => {
      const { samples, period } = row[part];
      const all = this.app.profile().all.period;
      const share = exact(period, percent(period, all));
      const label = element("span", {}, exact(samples, whole(samples)), share);
      label.firstElementChild?.setAttribute("title", "Samples");
      return meter(period / (all || 1), label);
    };
    return { title, key: (row) => row[part].period, cell };
  }

  private lineColumn(): Column<Row> {
    const { lines, files } = this.app.data;
    const path = ({ index }: Row): string => files[lines.file[index]];
    const cell = (row: Row): Child => {
      const place = `${path(row)}:${lines.number[row.index]}`;
      const tail = place.split("/").slice(-2).join("/");
      return element("span", { class: "code", title: place }, tail);
    };
    const key = (row: Row): string => path(row) + String(lines.number[row.index]).padStart(10);
    return { title: "Source line", kind: "name", key, cell };
  }
}

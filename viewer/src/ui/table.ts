import { button, type Child, element, fill, onKeys } from "./dom";
import { whole } from "./format";

const ROWS_AT_ONCE = 200;

export interface Column<Row> {
  title: string;
  /** What it sorts by: text from A to Z at first, and numbers from the largest. */
  key: (row: Row) => number | string;
  cell: (row: Row) => Child;
  /** `name` takes the room that the others leave. */
  kind?: "name" | "text";
}

export interface TableOptions<Row> {
  label: string;
  columns: Column<Row>[];
  sortBy: number;
  isAscending?: boolean;
  empty: string;
  pick?: (row: Row) => void;
  isPicked?: (row: Row) => boolean;
}

/** A sortable table, whose rows can be walked with the arrow keys and picked with Enter. */
export class Table<Row> {
  readonly node: HTMLElement;
  private readonly body = element("tbody");
  private readonly foot = element("div", "table-foot");
  private readonly headings: HTMLElement[];
  private rows: Row[] = [];
  private limit = ROWS_AT_ONCE;
  private sortBy: number;
  private isAscending: boolean;

  constructor(private readonly options: TableOptions<Row>) {
    this.sortBy = options.sortBy;
    this.isAscending = options.isAscending ?? false;
    this.headings = options.columns.map(({ title, kind }, at) =>
      element(
        "th",
        { scope: "col", class: kind ?? "number" },
        button(title, () => this.sort(at)),
      ),
    );
    const head = element("thead", {}, element("tr", {}, ...this.headings));
    const table = element("table", { "aria-label": options.label }, head, this.body);
    this.node = element("div", "table", table, this.foot);
    const focus = (row: Element | null | undefined): void => (row as HTMLElement | null)?.focus();
    const pick = (): void => (document.activeElement as HTMLElement).click();
    onKeys(this.body, {
      ArrowDown: () => focus(document.activeElement?.nextElementSibling),
      ArrowUp: () => focus(document.activeElement?.previousElementSibling),
      Home: () => focus(this.body.firstElementChild),
      End: () => focus(this.body.lastElementChild),
      Enter: pick,
      " ": pick,
    });
  }

  get first(): Row | undefined {
    return this.rows[0];
  }

  show(rows: Row[]): void {
    const { key } = this.options.columns[this.sortBy];
    const sign = this.isAscending ? 1 : -1;
    this.rows = rows
      .map((row) => ({ row, key: key(row) }))
      .sort((a, b) => (a.key < b.key ? -sign : a.key > b.key ? sign : 0))
      .map(({ row }) => row);
    this.render();
  }

  render(): void {
    const order = this.isAscending ? "ascending" : "descending";
    this.headings.forEach((heading, at) =>
      heading.setAttribute("aria-sort", at === this.sortBy ? order : "none"),
    );
    const focused = [...this.body.children].findIndex((row) => row === document.activeElement);
    const rows = this.rows.slice(0, this.limit).map((row) => this.row(row));
    fill(this.body, ...rows);
    if (this.options.pick && rows.length > 0) {
      const entry = rows[Math.min(Math.max(focused, 0), rows.length - 1)];
      entry.tabIndex = 0;
      if (focused >= 0) entry.focus({ preventScroll: true });
    }
    const left = this.rows.length - rows.length;
    const more = (): void => {
      this.limit *= 2;
      this.render();
    };
    fill(
      this.foot,
      rows.length === 0 && this.options.empty,
      left > 0 && button(`Show more (${whole(left)} left)`, more),
    );
  }

  private sort(column: number): void {
    const isText = this.options.columns[column].kind !== undefined;
    this.isAscending = column === this.sortBy ? !this.isAscending : isText;
    this.sortBy = column;
    this.show(this.rows);
  }

  private row(row: Row): HTMLElement {
    const { columns, pick, isPicked } = this.options;
    const cells = columns.map(({ cell, kind }) => element("td", kind ?? "number", cell(row)));
    const node = element("tr", { "aria-current": isPicked?.(row) ?? false }, ...cells);
    if (pick) {
      node.tabIndex = -1;
      node.addEventListener("click", () => pick(row));
    }
    return node;
  }
}

/** `label` over a bar that is filled to `share`. */
export function meter(share: number, label: Child): HTMLElement {
  const node = element("span", "meter", label);
  node.style.setProperty("--share", `${100 * share}%`);
  return node;
}

import { button, element, fill, onKeys } from "./dom";

export interface View {
  title: string;
  node: HTMLElement;
  /** Shown beside the tabs. */
  tools?: HTMLElement[];
  /** Catches up with the selection. Only the open view is asked to. */
  update(): void;
}

export class Tabs {
  readonly node: HTMLElement;
  private readonly tabs: HTMLElement[];
  private readonly tools = element("div", "tools");
  private readonly panel = element("div", { role: "tabpanel" });
  private current = 0;

  constructor(private readonly views: View[]) {
    this.tabs = views.map((view) => button(view.title, () => this.open(view), { role: "tab" }));
    const list = element("div", { role: "tablist" }, ...this.tabs);
    const step = (by: number) => (): void =>
      this.enter(views[(this.current + by + views.length) % views.length]);
    onKeys(list, { ArrowLeft: step(-1), ArrowRight: step(1) });
    this.node = element(
      "section",
      "card views",
      element("header", {}, list, this.tools),
      this.panel,
    );
  }

  open(view: View): void {
    this.current = this.views.indexOf(view);
    this.tabs.forEach((tab, at) => {
      tab.setAttribute("aria-selected", String(at === this.current));
      tab.tabIndex = at === this.current ? 0 : -1;
    });
    this.panel.setAttribute("aria-label", view.title);
    fill(this.panel, view.node);
    fill(this.tools, ...(view.tools ?? []));
    view.update();
  }

  /** Opens a view, and moves the keyboard to its tab. */
  enter(view: View): void {
    this.open(view);
    this.tabs[this.current].focus();
  }

  update(): void {
    this.views[this.current].update();
  }
}

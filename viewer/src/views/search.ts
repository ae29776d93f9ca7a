import type { App } from "../model/app";
import { element, exact, fill, onKeys } from "../ui/dom";
import { percent, plural } from "../ui/format";

/** Finds functions by a part of their name, in any letter case. */
export class Search {
  readonly node: HTMLElement;
  readonly input = element("input", {
    type: "search",
    placeholder: "Search functions",
    "aria-label": "Search functions",
    spellcheck: false,
  });
  /** For each function, whether it matches. `null` while nothing is typed. */
  found: boolean[] | null = null;
  private readonly result = element("output", { "aria-label": "Matches" });

  constructor(
    private readonly app: App,
    onChange: () => void,
  ) {
    this.node = element("div", "search", this.result, this.input);
    const search = (): void => {
      const wanted = this.input.value.trim().toLowerCase();
      const { functions } = app.data;
      this.found = wanted
        ? functions.map(({ name, isNamed }) => isNamed && name.toLowerCase().includes(wanted))
        : null;
      this.count();
      onChange();
    };
    this.input.addEventListener("input", search);
    onKeys(this.input, {
      Escape: () => {
        this.input.value = "";
        search();
        this.input.blur();
      },
    });
    app.selection.onChange(() => this.count());
  }

  private count(): void {
    if (!this.found) return fill(this.result);
    const profile = this.app.profile();
    const { samples, period } = profile.matching(this.found);
    const share = percent(period, profile.all.period);
    fill(this.result, `${share} in `, exact(samples, plural(samples, "sample")));
  }
}

import { NONE } from "../data/types";
import type { App } from "../model/app";
import { spanNoun } from "../model/regions";
import { EVERYTHING, type Pickable, reportFlags } from "../model/selection";
import { button, type Choice, element, exact, fill, Menu } from "../ui/dom";
import { duration, moment, percent, plural } from "../ui/format";

/** Shows the selection, and has a menu for each part of it that offers a choice. */
export function selectionBar(app: App): HTMLElement {
  const { data, selection } = app;
  const menu = (key: Pickable, label: string, names: string[]): { key: Pickable; menu: Menu } => {
    const choices: Choice[] = [[NONE, "All"], ...names.entries()];
    const menu = new Menu(label, choices, (value) => selection.set({ [key]: value }));
    menu.node.hidden = names.length < (key === "region" ? 1 : 2);
    return { key, menu };
  };
  const threads = data.threads.map((_, thread) => app.threadLabel(thread));
  const menus = [
    menu("thread", "Thread", threads),
    menu("core", "CPU", app.pickableCores.map(String)),
    menu("region", spanNoun(data), data.regionNames),
  ];
  const events = data.events.flatMap(({ name, samples }, event): Choice[] =>
    samples > 0 || event === selection.current.event ? [[event, name]] : [],
  );
  const eventMenu = new Menu("Event", events, (event) => selection.set({ event }));
  const time = button("", () => selection.set({ time: null }), {
    class: "chip",
    title: "Select all of the time",
  });
  const clear = button("Clear", () => selection.set(EVERYTHING));
  const flags = element("code", { title: "The flags that make corescope report select the same" });
  const count = element("output", { "aria-label": "Selected" });

  const update = (): void => {
    const { current } = selection;
    eventMenu.show(current.event);
    for (const { key, menu } of menus) menu.show(current[key], current[key] !== NONE);
    time.hidden = !current.time;
    if (current.time) {
      const [from, to] = current.time;
      const [start, end] = [from, to].map((at) => moment(at, (to - from) / 100, to));
      fill(time, `${start} to ${end} (${duration(to - from)})`);
    }
    const words = reportFlags(data, current);
    clear.hidden = words.length === 0;
    fill(flags, words.join(" "));
    const { samples } = app.profile().all;
    const share = samples < app.event.samples && ` (${percent(samples, app.event.samples)})`;
    fill(count, exact(samples, plural(samples, "sample")), share);
  };
  selection.onChange(update);
  update();
  const parts = [eventMenu.node, ...menus.map(({ menu }) => menu.node), time, clear, flags, count];
  return element("section", { class: "selection", "aria-label": "Selection" }, ...parts);
}

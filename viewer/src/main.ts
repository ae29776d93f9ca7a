import { load } from "./data/load";
import type { Data } from "./data/types";
import { FlameView } from "./flame/view";
import { App } from "./model/app";
import { EVERYTHING } from "./model/selection";
import { TimelineView } from "./timeline/view";
import { element, fill, type Keys, onKeys } from "./ui/dom";
import { countInstructions } from "./ui/format";
import { Tabs, type View } from "./ui/tabs";
import { aboutView } from "./views/about";
import { FunctionsView } from "./views/functions";
import { regionsView } from "./views/regions";
import { Search } from "./views/search";
import { selectionBar } from "./views/selection-bar";
import { commandOf, masthead, summary } from "./views/summary";

function show(data: Data): void {
  if (data.countsInstructions) countInstructions();
  const app = new App(data);
  const timeline = data.duration > 0 && new TimelineView(app);
  const search = new Search(app, () => tabs.update());
  const functions = new FunctionsView(app, search);
  const flame = new FlameView(app, search, (index) => {
    functions.pick(index);
    tabs.enter(functions);
  });
  const views: View[] = [flame, functions];
  if (timeline && data.regionNames.length > 0) {
    views.push(regionsView(app, (span) => timeline.showSpan(span)));
  }
  views.push(aboutView(data));
  const tabs = new Tabs(views);
  app.selection.onChange(() => tabs.update());

  document.title = `${commandOf(data)} · corescope`;
  const parts = [summary(data), selectionBar(app), timeline && timeline.node, tabs.node];
  fill(document.body, masthead(data), element("main", {}, ...parts));
  tabs.open(flame);

  const keys: Keys = {
    Escape: () => app.selection.set(EVERYTHING),
    "/": () => {
      if (!search.input.isConnected) tabs.open(functions);
      search.input.select();
      search.input.focus();
    },
  };
  views.forEach((view, at) => (keys[at + 1] = () => tabs.enter(view)));
  onKeys(document.body, keys);
  // What is typed into a field or a menu is no shortcut.
  document.querySelector("main")?.addEventListener("keydown", (event) => {
    const isField = (event.target as Element).matches("input, select");
    if (isField && event.key !== "Escape") event.stopPropagation();
  });
}

load(document.getElementById("data")?.textContent ?? "")
  .then(show)
  .catch((error: unknown) => {
    const advice = "If the file is cut short or damaged, export it again.";
    fill(
      document.body,
      element("p", "splash", `This page cannot open: ${String(error)}. ${advice}`),
    );
    throw error;
  });
